/* canal's file, with its spelling of "postion". A client has no cursor before its first ack.
 *
 *   {"clientDatas": [{
 *     "clientIdentity": {"clientId": 1001, "filter": "..."},
 *     "cursor": {"identity": {"sourceAddress": {"address": "db1", "port": 3306}},
 *                "postion": {"journalName": "bin.000007", "position": 4711, "gtid": "",
 *                            "timestamp": 1700000000000, "serverId": 1}}}]}
 */
#include "source/canal_cursor.h"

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

/* Sets *out to a member of that type, or to NULL if the member is missing or null. */
static bool get_member(const json_t *object, const char *key, json_type type, const json_t **out,
                       struct error *err)
{
    const json_t *member = json_object_get(object, key);
    *out = json_is_null(member) ? NULL : member;
    return !*out || json_typeof(*out) == type || error_set(err, "\"%s\" has the wrong type", key);
}

static bool get_text(const json_t *object, const char *key, const char **out, struct error *err)
{
    const json_t *member;
    if (!get_member(object, key, JSON_STRING, &member, err))
        return false;
    *out = json_string_length(member) > 0 ? json_string_value(member) : NULL;
    return true;
}

/* canal writes -1 for what it does not know. */
static bool get_number(const json_t *object, const char *key, int64_t *out, struct error *err)
{
    const json_t *member;
    if (!get_member(object, key, JSON_INTEGER, &member, err))
        return false;
    *out = json_integer_value(member) > 0 ? json_integer_value(member) : 0;
    return true;
}

static bool read_cursor(const json_t *cursor, struct meta_client *c, struct error *err)
{
    const json_t *identity, *address, *at;
    if (!get_member(cursor, "identity", JSON_OBJECT, &identity, err) ||
        !get_member(identity, "sourceAddress", JSON_OBJECT, &address, err) ||
        !get_text(address, "address", &c->host, err) ||
        !get_number(address, "port", &c->port, err) ||
        !get_member(cursor, "postion", JSON_OBJECT, &at, err) ||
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
    if (!get_member(data, "clientIdentity", JSON_OBJECT, &identity, err) ||
        !get_number(identity, "clientId", &c->id, err) ||
        !get_text(identity, "filter", &c->filter, err) ||
        !get_member(data, "cursor", JSON_OBJECT, &cursor, err))
        return false;
    if (!identity || c->id > INT_MAX)
        return error_set(err, "a client has no valid \"clientIdentity\"");
    return !cursor || read_cursor(cursor, c, err);
}

/* Compares files and offsets if both cursors are of one server, and otherwise times. */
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

static void set_cursor(struct canal_cursor *canal, const struct meta_client *c)
{
    canal->has_cursor = c->has_cursor;
    canal->host = xstrdup(c->host);
    canal->port = c->port;
    canal->journal_name = xstrdup(c->journal_name);
    canal->gtid = xstrdup(c->gtid);
    canal->whole_position = xstrdup(c->whole_position);
    canal->position = c->position;
    canal->timestamp_ms = c->timestamp_ms;
    canal->server_id = c->server_id;
}

static struct meta_client cursor_of(const struct canal_cursor *canal)
{
    return (struct meta_client){ .has_cursor = canal->has_cursor,
                                 .host = canal->host,
                                 .journal_name = canal->journal_name,
                                 .gtid = canal->gtid,
                                 .whole_position = canal->whole_position,
                                 .port = canal->port,
                                 .position = canal->position,
                                 .timestamp_ms = canal->timestamp_ms,
                                 .server_id = canal->server_id };
}

/* canal has one filter for an instance. When it starts, the last client that has one sets it. */
static bool read_clients(const json_t *root, struct canal_cursor *canal, struct error *err)
{
    const json_t *clients = json_object_get(root, "clientDatas");
    if (!json_is_array(clients))
        return error_set(err, "it has no \"clientDatas\" list");
    struct meta_client oldest = { 0 };
    const char *filter = NULL;
    canal->client_ids = xcalloc(json_array_size(clients) + 1, sizeof *canal->client_ids);
    for (size_t i = 0; i < json_array_size(clients); i++) {
        struct meta_client c = { 0 };
        if (!read_client(json_array_get(clients, i), &c, err))
            return false;
        canal->client_ids[canal->client_count++] = (int)c.id;
        if (c.filter)
            filter = c.filter;
        if (c.has_cursor && (!oldest.has_cursor || is_older(&c, &oldest)))
            oldest = c;
    }
    canal->filter = xstrdup(filter);
    set_cursor(canal, &oldest);
    return true;
}

static json_t *load_json(struct span text, struct error *err)
{
    json_error_t failure;
    json_t *root = json_loadb((const char *)text.data, text.size, 0, &failure);
    if (!root)
        error_set(err, "it is not JSON: %s", failure.text);
    return root;
}

static struct canal_cursor *parse(struct span text, const char *origin, struct error *err)
{
    json_t *root = load_json(text, err);
    if (!root)
        return NULL;
    struct canal_cursor *canal = xcalloc(1, sizeof *canal);
    canal->origin = xstrdup(origin);
    if (!read_clients(root, canal, err)) {
        canal_cursor_free(canal);
        canal = NULL;
    }
    json_decref(root);
    return canal;
}

/* A meta.dat in a hidden directory looks like none, and the instance would start at the binlog's
 * end. */
static bool validate_data_dir(const char *path, struct error *err)
{
    char *copy = xstrdup(path);
    const char *dir = dirname(dirname(copy));
    bool exists = access(dir, F_OK) == 0;
    if (!exists) {
        error_fatal(err, "meta-dat-unreadable",
                    "cannot look for canal's cursor: canal.file.data.dir is %s, which does not "
                    "exist, or is hidden by the service's sandbox",
                    dir);
        error_hint(err, "Copy each NAME/meta.dat, if canal left any, beside its "
                        "instance.properties, and remove the key.");
    }
    free(copy);
    return exists;
}

/* Completes err for a meta.dat that cannot be used, and returns false. Keeps the remedy that err
 * has, if any. */
static bool refuse_file(const char *path, struct error *err)
{
    char *copy = xstrdup(path);
    if (!err->remedy[0])
        error_hint(
            err,
            "Repair or restore the file, or choose a position with canalctl seek %s --time TIME.",
            basename(dirname(copy)));
    free(copy);
    err->code = "meta-dat-unreadable";
    return error_prefix(err, "cannot take over canal's cursor");
}

bool canal_cursor_read(const char *path, struct canal_cursor **out, struct error *err)
{
    struct buf bytes = { 0 };
    bool missing;
    *out = NULL;
    bool good = text_read_file(path, &bytes, &missing, err) &&
                text_validate_not_utf16(path, buf_span(&bytes), err) &&
                text_validate_utf8(path, 1, buf_span(&bytes), err);
    if (good && !missing) {
        *out = parse(text_without_bom(buf_span(&bytes)), path, err);
        good = *out || error_prefix(err, "%s", path);
    }
    buf_free(&bytes);
    if (!good)
        return refuse_file(path, err);
    return !missing || validate_data_dir(path, err);
}

bool canal_cursor_add(struct canal_cursor **canal, struct span text, const char *origin,
                      struct error *err)
{
    json_t *root = load_json(text, err);
    struct meta_client c = { 0 }, oldest = *canal ? cursor_of(*canal) : c;
    bool good = root && read_cursor(root, &c, err);
    if (good && (!oldest.has_cursor || is_older(&c, &oldest))) {
        canal_cursor_free(*canal);
        *canal = xcalloc(1, sizeof **canal);
        (*canal)->origin = xstrdup(origin);
        set_cursor(*canal, &c);
    }
    json_decref(root);
    return good;
}

struct canal_cursor *canal_cursor_copy(const struct canal_cursor *canal)
{
    if (!canal)
        return NULL;
    struct canal_cursor *copy = xcalloc(1, sizeof *copy);
    struct meta_client c = cursor_of(canal);
    set_cursor(copy, &c);
    copy->origin = xstrdup(canal->origin);
    copy->filter = xstrdup(canal->filter);
    copy->client_ids = xcalloc(canal->client_count + 1, sizeof *copy->client_ids);
    for (; copy->client_count < canal->client_count; copy->client_count++)
        copy->client_ids[copy->client_count] = canal->client_ids[copy->client_count];
    return copy;
}

void canal_cursor_free(struct canal_cursor *canal)
{
    if (!canal)
        return;
    free(canal->origin);
    free(canal->filter);
    free(canal->client_ids);
    free(canal->host);
    free(canal->journal_name);
    free(canal->gtid);
    free(canal->whole_position);
    free(canal);
}
