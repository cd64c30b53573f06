#include "cluster/zk_state.h"

#include <inttypes.h>
#include <stdlib.h>

#include <zlib.h>

#include "base/crash.h"
#include "base/number.h"
#include "base/kvline.h"
#include "cluster/acl.h"
#include "cluster/canal_clients.h"
#include "cluster/zk_history.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/undo_log.h"

enum {
    FORMAT = 1,
    SEAL_DIGITS = 8,
};

/* The node `position`. Its lines are the words below, the cursor, and the CRC-32 of those two. */
struct head {
    struct zk_node node;
    char *source, *cursor;
    char *subscribers; /* their ids as uint16_t, between commas; NULL if it does not list them */
    uint64_t term, batch_limit, paused;
    uint64_t canal; /* the CRC-32 of the cursor in canal's form that was written with it */
    struct pieces_range range;
};

struct vault {
    struct zk_fence fence;
    char *path, *running, *home, *position, *first_start, *history;
    struct clients clients;
    struct pieces pieces;
    struct head head;
    int32_t last_term;   /* the last that this process won, or 0 */
    int32_t seen_term;   /* the last that anyone had won at vault_read */
    int32_t stored_term; /* the last in which this process wrote a ledger */
    bool doubtful;       /* the nodes may differ from what is known of them */
};

struct vault *vault_new(struct zk *zk, const char *name)
{
    struct vault *v = xcalloc(1, sizeof *v);
    v->path = xasprintf(FORMS_DESTINATIONS "/%s", name);
    v->running = xasprintf("%s/running", v->path);
    v->home = xasprintf("%s/canald", v->path);
    v->position = xasprintf("%s/position", v->home);
    v->first_start = xasprintf("%s/first-start", v->home);
    v->history = xasprintf("%s/history", v->home);
    v->fence = (struct zk_fence){ .zk = zk, .present = v->running, .versioned = v->home };
    v->clients = (struct clients){ .fence = &v->fence, .path = v->path };
    v->pieces = (struct pieces){ .fence = &v->fence, .path = v->history };
    return v;
}

static void clear_head(struct head *h)
{
    buf_free(&h->node.data);
    free(h->source);
    free(h->cursor);
    free(h->subscribers);
    *h = (struct head){ 0 };
}

void vault_free(struct vault *v)
{
    clear_head(&v->head);
    clients_clear(&v->clients);
    free(v->path);
    free(v->running);
    free(v->home);
    free(v->position);
    free(v->first_start);
    free(v->history);
    free(v);
}

const char *vault_path(const struct vault *v)
{
    return v->path;
}

const char *vault_running_path(const struct vault *v)
{
    return v->running;
}

const char *vault_first_start_path(const struct vault *v)
{
    return v->first_start;
}

static uint64_t checksum(struct span bytes)
{
    return crc32_z(0, bytes.data, bytes.size);
}

static void format_subscribers(struct span ids, struct buf *out)
{
    struct buf list = { 0 };
    for (size_t at = 0; at < ids.size; at += sizeof(uint16_t)) {
        uint16_t id;
        memcpy(&id, ids.data + at, sizeof id);
        buf_printf(&list, "%s%u", at > 0 ? "," : "", id);
    }
    words_add(out, "subscribers", buf_span(&list));
    buf_free(&list);
}

static void format_head(const struct vault *v, const struct parcel *p, const char *canal_cursor,
                        struct buf *out)
{
    words_add_number(out, "format", FORMAT);
    words_add_number(out, "term", (uint32_t)v->fence.version);
    if (p->source)
        words_add(out, "source", span_of(p->source));
    words_add_number(out, "batch_limit", (uint64_t)p->batch_limit);
    words_add_number(out, "paused", p->paused);
    format_subscribers(buf_span(&p->clients), out);
    words_add_number(out, "history_first", v->pieces.range.first);
    words_add_number(out, "history_end", v->pieces.range.end);
    words_add_number(out, "canal", checksum(span_of(canal_cursor)));
    buf_printf(out, "\n%s\n", p->cursor ? p->cursor : "");
    buf_printf(out, "%0*" PRIx64, SEAL_DIGITS, checksum(buf_span(out)));
}

static bool parse_head(struct head *h, uint64_t *format)
{
    const char *text = buf_text(&h->node.data);
    const char *cursor = strchr(text, '\n'), *seal = strrchr(text, '\n');
    if (!cursor || cursor == seal)
        return false;
    char *words = xstrndup(text, (size_t)(cursor++ - text));
    h->source = words_get(words, "source");
    h->subscribers = words_get(words, "subscribers");
    h->cursor = cursor < seal ? xstrndup(cursor, (size_t)(seal - cursor)) : NULL;
    struct span sealed = { h->node.data.data, (size_t)(++seal - text) };
    bool good = words_get_number(words, "format", format) && *format == FORMAT &&
                strlen(seal) == SEAL_DIGITS && strtoull(seal, NULL, 16) == checksum(sealed) &&
                words_get_number(words, "term", &h->term) &&
                words_get_number(words, "batch_limit", &h->batch_limit) &&
                words_get_number(words, "paused", &h->paused) &&
                words_get_number(words, "history_first", &h->range.first) &&
                words_get_number(words, "history_end", &h->range.end) &&
                words_get_number(words, "canal", &h->canal);
    free(words);
    return good;
}

static bool hint_damage(const struct vault *v, struct error *err)
{
    return !err->transient && !err->remedy[0] &&
           error_hint(err,
                      "Remove %s and what is under it; canald-cluster(7) says under DAMAGE where "
                      "the instance then goes on.",
                      v->home);
}

static bool read_head(struct vault *v, struct error *err)
{
    uint64_t format = 0;
    clear_head(&v->head);
    if (!zk_read(v->fence.zk, v->position, &v->head.node, err))
        return false;
    bool good = !v->head.node.exists || parse_head(&v->head, &format);
    v->pieces.range = v->head.range;
    if (good)
        return true;
    if (format <= FORMAT)
        return error_set(err, "%s in ZooKeeper is damaged", v->position) || hint_damage(v, err);
    error_set(err, "%s in ZooKeeper has format %" PRIu64 ", and this canald knows format %d",
              v->position, format, FORMAT);
    return error_hint(err, "Run the newer canald that wrote it.");
}

static bool read_term(struct vault *v, int32_t *term, struct error *err)
{
    struct zk_node home = { 0 };
    bool good = zk_read(v->fence.zk, v->home, &home, err);
    *term = home.exists ? home.version : ZK_ANY;
    buf_free(&home.data);
    return good;
}

bool vault_term_of(struct vault *v, const char *address, int32_t *term, struct error *err)
{
    struct zk_node home = { 0 };
    bool good = zk_read(v->fence.zk, v->home, &home, err);
    *term = span_equal(buf_span(&home.data), span_of(address)) ? home.version : 0;
    buf_free(&home.data);
    return good;
}

bool vault_end_term(struct vault *v, int32_t term, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_CHECK, term, span_of(NULL), "%s", v->home);
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s", v->running);
    return zk_commit(v->fence.zk, &b, err);
}

/* Whether canal or an operator has written the cursor since canald did. */
static bool is_foreign(const struct head *h, const struct zk_node *cursor)
{
    return cursor->data.size > 0 && (!h->cursor || (cursor->written > h->node.written &&
                                                    checksum(buf_span(&cursor->data)) != h->canal));
}

static bool read_foreign_cursors(struct vault *v, struct takeover **out, struct error *err)
{
    for (const struct client_nodes *n = v->clients.at; n < v->clients.at + v->clients.count; n++) {
        if (!is_foreign(&v->head, &n->cursor))
            continue;
        char *path = xasprintf("ZooKeeper's %s/%d/cursor", v->path, n->id);
        bool good = takeover_add_cursor(out, buf_span(&n->cursor.data), path, err) ||
                    error_prefix(err, "cannot take over %s", path) ||
                    error_hint(err, "Mend that node, or remove it.");
        free(path);
        if (!good)
            return false;
    }
    return true;
}

/* A cursor that someone else has written counts as a seek, which unfinished snapshots outlast. */
static void leave_cursor(struct buf *records, const char *cursor)
{
    struct history *h = history_new();
    history_apply(h, buf_span(records));
    undo_log_leave(h, cursor);
    records->size = 0;
    history_export(h, records);
    history_free(h);
}

static bool read_cursor(struct vault *v, const struct forms_origin *origin,
                        struct vault_contents *out, struct error *err)
{
    const struct head *h = &v->head;
    if (!read_foreign_cursors(v, &out->takeover, err))
        return false;
    if (out->takeover && origin->kind == SOURCE_DM8) {
        error_set(err, "%s is not canald's own, and cannot hold a DM8 position",
                  out->takeover->origin);
        return error_hint(err, "Remove that node. canalctl seek moves the cursor.");
    }
    if (out->takeover || !h->cursor) {
        out->kind = out->takeover ? VAULT_CANAL : VAULT_EMPTY;
        bool good = !out->takeover || pieces_read(&v->pieces, &out->ledger.changes, err) ||
                    hint_damage(v, err);
        leave_cursor(&out->ledger.changes, h->cursor);
        return good;
    }
    out->ledger.source = xstrdup(h->source);
    out->ledger.cursor = xstrdup(h->cursor);
    bool own =
        v->last_term != 0 && v->seen_term == v->last_term && h->term == (uint32_t)v->last_term;
    out->kind = own ? VAULT_OWN : VAULT_CANALD;
    return own || pieces_read(&v->pieces, &out->ledger.changes, err) || hint_damage(v, err);
}

/* Canal's nodes are the second choice: they have room for few ids, and 1001 has one whether or not
 * it has subscribed. */
static void list_subscribers(const struct vault *v, struct vault_contents *out)
{
    if (!v->head.subscribers || out->kind == VAULT_CANAL) {
        clients_list_ids(&v->clients, &out->ledger.clients);
        return;
    }
    struct span rest = span_of(v->head.subscribers), item;
    for (uint64_t id; text_next_item(&rest, ',', &item) && number_parse(item, &id);)
        buf_add(&out->ledger.clients, &(uint16_t){ (uint16_t)id }, sizeof(uint16_t));
}

/* Whether the term that was seen is over, and no other has begun. */
static bool still_vacant(struct vault *v, struct error *err)
{
    struct zk_node running = { 0 };
    int32_t term;
    bool good = zk_read(v->fence.zk, v->running, &running, err) && read_term(v, &term, err);
    buf_free(&running.data);
    if (good && (running.exists || term != v->seen_term))
        return error_retry(err, "another server has been elected meanwhile");
    return good;
}

static bool read_creation(struct vault *v, int64_t *created_ms, struct error *err)
{
    struct zk_node node = { 0 };
    bool good = zk_read(v->fence.zk, v->path, &node, err);
    *created_ms = node.created_ms;
    buf_free(&node.data);
    return good;
}

/* Another server may win at any moment. If it did before the term was read, its later writes would
 * be missed, and the claim would not show that. If it does afterwards, it replaces the pieces, and
 * that is no damage. */
bool vault_read(struct vault *v, const struct forms_origin *origin, struct vault_contents *out,
                struct error *err)
{
    *out = (struct vault_contents){ 0 };
    if (!zk_make(v->fence.zk, v->history, err) || !read_term(v, &v->seen_term, err) ||
        !read_creation(v, &out->created_ms, err) || !still_vacant(v, err))
        return false;
    if (!read_head(v, err) || !clients_read(&v->clients, err) ||
        !read_cursor(v, origin, out, err)) {
        struct error overtaken;
        if (!still_vacant(v, &overtaken))
            *err = overtaken;
        return false;
    }
    out->unused = v->seen_term == 0;
    out->ledger.filter = xstrdup(clients_filter(&v->clients));
    out->ledger.batch_limit = (int64_t)v->head.batch_limit;
    out->ledger.paused = v->head.paused != 0;
    list_subscribers(v, out);
    return true;
}

void vault_contents_free(struct vault_contents *contents)
{
    parcel_free(&contents->ledger);
    takeover_free(contents->takeover);
    free(contents->first_start);
}

bool vault_claim(struct vault *v, const char *address, const char *first_start, struct error *err)
{
    struct zk_batch b = { 0 };
    struct zk_node earlier = { 0 };
    bool good = !first_start || zk_read(v->fence.zk, v->first_start, &earlier, err);
    buf_free(&earlier.data);
    if (!good)
        return false;
    char *body = forms_running(address);
    zk_add(&b, ZK_CREATE_EPHEMERAL, ZK_ANY, span_of(body), "%s", v->running);
    zk_add(&b, ZK_SET, v->seen_term, span_of(address), "%s", v->home);
    if (first_start)
        zk_add(&b, earlier.exists ? ZK_SET : ZK_CREATE, ZK_ANY, span_of(first_start), "%s",
               v->first_start);
    bool won = zk_commit(v->fence.zk, &b, err);
    free(body);
    if (won)
        v->last_term = v->fence.version = v->seen_term + 1;
    v->stored_term = 0;
    v->doubtful = true;
    return won;
}

/* A write whose answer was lost may or may not have been made. Since changes can be applied twice,
 * it is enough to go on from whatever is there. A read could come from a server that is behind,
 * unless it follows a commit. */
static bool settle_doubt(struct vault *v, struct error *err)
{
    struct zk_batch nothing = { 0 };
    struct error refusal;
    int32_t term;
    bool current = zk_commit_fenced(&v->fence, &nothing, &refusal);
    if (!read_term(v, &term, err))
        return false;
    if (term != v->fence.version)
        return error_set(err, "%s in ZooKeeper has been removed, or another server has won",
                         v->home);
    if (!current)
        *err = refusal;
    return current && acl_close_destination(v->fence.zk, v->path, err) &&
           zk_make(v->fence.zk, v->history, err) && read_head(v, err) &&
           (v->head.node.exists || v->stored_term != term ||
            error_set(err, "%s in ZooKeeper has been removed", v->position)) &&
           clients_read(&v->clients, err) && pieces_sweep(&v->pieces, err);
}

static bool commit(struct vault *v, const struct forms_origin *origin, const struct parcel *p,
                   struct error *err)
{
    struct zk_node *node = &v->head.node;
    struct zk_batch b = { 0 };
    struct buf text = { 0 };
    char *cursor = p->cursor ? forms_cursor(origin, p->cursor) : NULL;
    format_head(v, p, cursor, &text);
    zk_add(&b, node->exists ? ZK_SET : ZK_CREATE, node->version, buf_span(&text), "%s",
           v->position);
    struct clients_wish wish = { buf_span(&p->clients), cursor, p->filter };
    bool good = clients_commit(&v->clients, &wish, &b, err);
    crash_point("cursor-shared");
    node->version = node->exists ? node->version + 1 : 0;
    node->exists = true;
    if (good)
        v->stored_term = v->fence.version;
    free(cursor);
    buf_free(&text);
    return good;
}

bool vault_write(struct vault *v, const struct forms_origin *origin, const struct parcel *p,
                 struct error *err)
{
    if (v->doubtful && !settle_doubt(v, err))
        return false;
    uint64_t first = v->pieces.range.first;
    struct span changes = buf_span(&p->changes);
    v->doubtful = !(p->forget ? pieces_replace : pieces_append)(&v->pieces, changes, err) ||
                  !commit(v, origin, p, err) ||
                  (v->pieces.range.first != first && !pieces_sweep(&v->pieces, err));
    return !v->doubtful;
}
