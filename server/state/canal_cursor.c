/* canal's file, with its spelling of "postion". A client has no cursor before its first ack.
 *
 *   {"clientDatas": [{
 *     "clientIdentity": {"clientId": 1001, "filter": "..."},
 *     "cursor": {"identity": {"sourceAddress": {"address": "db1", "port": 3306}},
 *                "postion": {"journalName": "bin.000007", "position": 4711, "gtid": "",
 *                            "timestamp": 1700000000000, "serverId": 1}}}]}
 */
#include "state/canal_cursor.h"

#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "protocol/alloc.h"

/* Its texts belong to the JSON document. */
struct meta_client {
    int64_t id;
    const char *filter;
    bool has_cursor;
    const char *host, *journal_name, *gtid, *whole_position;
    int64_t port, position, timestamp_ms, server_id;
};

/* A member that is missing or null gives NULL. */
static bool get(const json_t *object, const char *key, json_type type, const json_t **out,
                struct error *err)
{
    const json_t *member = json_object_get(object, key);
    *out = json_is_null(member) ? NULL : member;
    return !*out || json_typeof(*out) == type || error_set(err, "\"%s\" has the wrong type", key);
}

static bool get_text(const json_t *object, const char *key, const char **out, struct error *err)
{
    const json_t *member;
    if (!get(object, key, JSON_STRING, &member, err))
        return false;
    *out = json_string_length(member) > 0 ? json_string_value(member) : NULL;
    return true;
}

/* canal writes -1 for what it does not know. */
static bool get_number(const json_t *object, const char *key, int64_t *out, struct error *err)
{
    const json_t *member;
    if (!get(object, key, JSON_INTEGER, &member, err))
        return false;
    *out = json_integer_value(member) > 0 ? json_integer_value(member) : 0;
    return true;
}

static bool read_cursor(const json_t *cursor, struct meta_client *c, struct error *err)
{
    const json_t *identity, *address, *at;
    if (!get(cursor, "identity", JSON_OBJECT, &identity, err) ||
        !get(identity, "sourceAddress", JSON_OBJECT, &address, err) ||
        !get_text(address, "address", &c->host, err) ||
        !get_number(address, "port", &c->port, err) ||
        !get(cursor, "postion", JSON_OBJECT, &at, err) ||
        !get_text(at, "journalName", &c->journal_name, err) ||
        !get_number(at, "position", &c->position, err) || !get_text(at, "gtid", &c->gtid, err) ||
        !get_number(at, "timestamp", &c->timestamp_ms, err) ||
        !get_number(at, "serverId", &c->server_id, err) ||
        !get_text(cursor, CANAL_CURSOR_WHOLE_POSITION, &c->whole_position, err))
        return false;
    c->has_cursor = true;
    return c->journal_name || c->gtid || c->timestamp_ms > 0 ||
           error_set(err, "a cursor has no file, GTID or time");
}

static bool read_client(const json_t *data, struct meta_client *c, struct error *err)
{
    const json_t *identity, *cursor;
    if (!get(data, "clientIdentity", JSON_OBJECT, &identity, err) ||
        !get_number(identity, "clientId", &c->id, err) ||
        !get_text(identity, "filter", &c->filter, err) ||
        !get(data, "cursor", JSON_OBJECT, &cursor, err))
        return false;
    if (!identity || c->id > INT_MAX)
        return error_set(err, "a client has no valid \"clientIdentity\"");
    return !cursor || read_cursor(cursor, c, err);
}

/* Offsets are exact, but mean nothing between servers. */
static bool is_older(const struct meta_client *a, const struct meta_client *b)
{
    if (!a->journal_name || !b->journal_name || a->server_id != b->server_id)
        return a->timestamp_ms < b->timestamp_ms;
    size_t a_size = strlen(a->journal_name), b_size = strlen(b->journal_name);
    if (a_size != b_size) /* the number in the name outgrew its six digits */
        return a_size < b_size;
    int order = strcmp(a->journal_name, b->journal_name);
    return order != 0 ? order < 0 : a->position < b->position;
}

static void set_cursor(struct canal_cursor *t, const struct meta_client *c)
{
    t->has_cursor = c->has_cursor;
    t->host = xstrdup(c->host);
    t->port = c->port;
    t->journal_name = xstrdup(c->journal_name);
    t->gtid = xstrdup(c->gtid);
    t->whole_position = xstrdup(c->whole_position);
    t->position = c->position;
    t->timestamp_ms = c->timestamp_ms;
    t->server_id = c->server_id;
}

static struct meta_client cursor_of(const struct canal_cursor *t)
{
    return (struct meta_client){ .has_cursor = t->has_cursor,
                                 .host = t->host,
                                 .journal_name = t->journal_name,
                                 .gtid = t->gtid,
                                 .whole_position = t->whole_position,
                                 .port = t->port,
                                 .position = t->position,
                                 .timestamp_ms = t->timestamp_ms,
                                 .server_id = t->server_id };
}

/* canal has one filter for an instance. When it starts, the last client that has one sets it. */
static bool read_clients(const json_t *root, struct canal_cursor *t, struct error *err)
{
    const json_t *clients = json_object_get(root, "clientDatas");
    if (!json_is_array(clients))
        return error_set(err, "it has no \"clientDatas\" list");
    struct meta_client oldest = { 0 };
    const char *filter = NULL;
    t->client_ids = xcalloc(json_array_size(clients) + 1, sizeof *t->client_ids);
    for (size_t i = 0; i < json_array_size(clients); i++) {
        struct meta_client c = { 0 };
        if (!read_client(json_array_get(clients, i), &c, err))
            return false;
        t->client_ids[t->client_count++] = (int)c.id;
        if (c.filter)
            filter = c.filter;
        if (c.has_cursor && (!oldest.has_cursor || is_older(&c, &oldest)))
            oldest = c;
    }
    t->filter = xstrdup(filter);
    set_cursor(t, &oldest);
    return true;
}

static json_t *load(struct span text, struct error *err)
{
    json_error_t failure;
    json_t *root = json_loadb((const char *)text.data, text.size, 0, &failure);
    if (!root)
        error_set(err, "it is not JSON: %s", failure.text);
    return root;
}

static struct canal_cursor *parse(struct span text, const char *origin, struct error *err)
{
    json_t *root = load(text, err);
    if (!root)
        return NULL;
    struct canal_cursor *t = xcalloc(1, sizeof *t);
    t->origin = xstrdup(origin);
    if (!read_clients(root, t, err)) {
        canal_cursor_free(t);
        t = NULL;
    }
    json_decref(root);
    return t;
}

/* A meta.dat that is out of sight looks like none, and the start would be at the log's end. */
static bool check_data_dir(const char *path, struct error *err)
{
    char *copy = xstrdup(path);
    const char *dir = dirname(dirname(copy));
    bool there = access(dir, F_OK) == 0;
    if (!there) {
        error_fatal(err, "meta-dat-unreadable",
                    "cannot look for canal's cursor: canal.file.data.dir is %s, which does not "
                    "exist, or is hidden by the service's sandbox",
                    dir);
        error_hint(err, "Copy each NAME/meta.dat, if canal left any, beside its "
                        "instance.properties, and remove the key.");
    }
    free(copy);
    return there;
}

bool canal_cursor_read(const char *path, struct canal_cursor **out, struct error *err)
{
    struct buf bytes = { 0 };
    bool missing;
    *out = NULL;
    bool done = text_read_file(path, &bytes, &missing, err);
    if (done && !missing) {
        *out = parse(text_without_bom(buf_span(&bytes)), path, err);
        done = *out || error_prefix(err, "%s", path);
    }
    buf_free(&bytes);
    if (done)
        return !missing || check_data_dir(path, err);
    error_fatal(err, "meta-dat-unreadable", "cannot take over canal's cursor: %s", err->cause);
    char *copy = xstrdup(path);
    error_hint(err,
               "Mend or restore the file, or choose a position with canalctl seek %s --time TIME.",
               basename(dirname(copy)));
    free(copy);
    return false;
}

bool canal_cursor_add(struct canal_cursor **t, struct span text, const char *origin,
                      struct error *err)
{
    json_t *root = load(text, err);
    struct meta_client c = { 0 }, held = *t ? cursor_of(*t) : c;
    bool good = root && read_cursor(root, &c, err);
    if (good && (!held.has_cursor || is_older(&c, &held))) {
        canal_cursor_free(*t);
        *t = xcalloc(1, sizeof **t);
        (*t)->origin = xstrdup(origin);
        set_cursor(*t, &c);
    }
    json_decref(root);
    return good;
}

struct canal_cursor *canal_cursor_copy(const struct canal_cursor *t)
{
    if (!t)
        return NULL;
    struct canal_cursor *copy = xcalloc(1, sizeof *copy);
    struct meta_client c = cursor_of(t);
    set_cursor(copy, &c);
    copy->origin = xstrdup(t->origin);
    copy->filter = xstrdup(t->filter);
    copy->client_ids = xcalloc(t->client_count + 1, sizeof *copy->client_ids);
    for (; copy->client_count < t->client_count; copy->client_count++)
        copy->client_ids[copy->client_count] = t->client_ids[copy->client_count];
    return copy;
}

void canal_cursor_free(struct canal_cursor *t)
{
    if (!t)
        return;
    free(t->origin);
    free(t->filter);
    free(t->client_ids);
    free(t->host);
    free(t->journal_name);
    free(t->gtid);
    free(t->whole_position);
    free(t);
}
