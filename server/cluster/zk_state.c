#include "cluster/zk_state.h"

#include <inttypes.h>
#include <stdlib.h>

#include <zlib.h>

#include "base/crash.h"
#include "base/kvline.h"
#include "base/number.h"
#include "base/text.h"
#include "cluster/acl.h"
#include "cluster/canal_clients.h"
#include "cluster/zk_history.h"
#include "protocol/alloc.h"
#include "schema/undo_log.h"

enum {
    FORMAT = 1,
    SEAL_DIGITS = 8,
};

/* The node `position`. Its lines are the words below, the cursor, and the CRC-32 of those two. */
struct position_node {
    struct zk_node node;
    char *source, *cursor;
    char *subscribers; /* their ids as uint16_t, between commas; NULL if it does not list them */
    uint64_t term, batch_limit, paused;
    uint64_t canal; /* the CRC-32 of the cursor in canal's form that was written with it */
    struct zk_history_range range;
};

struct zk_state {
    struct zk_fence fence;
    char *path, *running, *instance_env, *position, *first_start, *history;
    struct canal_clients clients;
    struct zk_history pieces;
    struct position_node head;
    int32_t last_term;   /* the last that this process won, or 0 */
    int32_t seen_term;   /* the last that anyone had won at zk_state_read */
    int32_t stored_term; /* the last in which this process wrote a ledger */
    bool doubtful;       /* the nodes may differ from what is known of them */
};

struct zk_state *zk_state_new(struct zk *zk, const char *name)
{
    struct zk_state *v = xcalloc(1, sizeof *v);
    v->path = xasprintf(CANAL_NODES_DESTINATIONS "/%s", name);
    v->running = xasprintf("%s/running", v->path);
    v->instance_env = xasprintf("%s/canald", v->path);
    v->position = xasprintf("%s/position", v->instance_env);
    v->first_start = xasprintf("%s/first-start", v->instance_env);
    v->history = xasprintf("%s/history", v->instance_env);
    v->fence = (struct zk_fence){ .zk = zk, .present = v->running, .versioned = v->instance_env };
    v->clients = (struct canal_clients){ .fence = &v->fence, .path = v->path };
    v->pieces = (struct zk_history){ .fence = &v->fence, .path = v->history };
    return v;
}

static void clear_head(struct position_node *h)
{
    buf_free(&h->node.data);
    free(h->source);
    free(h->cursor);
    free(h->subscribers);
    *h = (struct position_node){ 0 };
}

void zk_state_free(struct zk_state *v)
{
    clear_head(&v->head);
    canal_clients_clear(&v->clients);
    free(v->path);
    free(v->running);
    free(v->instance_env);
    free(v->position);
    free(v->first_start);
    free(v->history);
    free(v);
}

const char *zk_state_path(const struct zk_state *v)
{
    return v->path;
}

const char *zk_state_running_path(const struct zk_state *v)
{
    return v->running;
}

const char *zk_state_first_start_path(const struct zk_state *v)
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
    kvline_add(out, "subscribers", buf_span(&list));
    buf_free(&list);
}

static void format_head(const struct zk_state *v, const struct state_buffer *p,
                        const char *as_canal_cursor, struct buf *out)
{
    kvline_add_number(out, "format", FORMAT);
    kvline_add_number(out, "term", (uint32_t)v->fence.version);
    if (p->source)
        kvline_add(out, "source", span_of(p->source));
    kvline_add_number(out, "batch_limit", (uint64_t)p->batch_limit);
    kvline_add_number(out, "paused", p->paused);
    format_subscribers(buf_span(&p->clients), out);
    kvline_add_number(out, "history_first", v->pieces.range.first);
    kvline_add_number(out, "history_end", v->pieces.range.end);
    kvline_add_number(out, "canal", checksum(span_of(as_canal_cursor)));
    buf_printf(out, "\n%s\n", p->cursor ? p->cursor : "");
    buf_printf(out, "%0*" PRIx64, SEAL_DIGITS, checksum(buf_span(out)));
}

static bool parse_head(struct position_node *h, uint64_t *format)
{
    const char *text = buf_text(&h->node.data);
    const char *cursor = strchr(text, '\n'), *seal = strrchr(text, '\n');
    if (!cursor || cursor == seal)
        return false;
    char *words = xstrndup(text, (size_t)(cursor++ - text));
    h->source = kvline_get(words, "source");
    h->subscribers = kvline_get(words, "subscribers");
    h->cursor = cursor < seal ? xstrndup(cursor, (size_t)(seal - cursor)) : NULL;
    struct span sealed = { h->node.data.data, (size_t)(++seal - text) };
    bool good = kvline_get_number(words, "format", format) && *format == FORMAT &&
                strlen(seal) == SEAL_DIGITS && strtoull(seal, NULL, 16) == checksum(sealed) &&
                kvline_get_number(words, "term", &h->term) &&
                kvline_get_number(words, "batch_limit", &h->batch_limit) &&
                kvline_get_number(words, "paused", &h->paused) &&
                kvline_get_number(words, "history_first", &h->range.first) &&
                kvline_get_number(words, "history_end", &h->range.end) &&
                kvline_get_number(words, "canal", &h->canal);
    free(words);
    return good;
}

static bool hint_damage(const struct zk_state *v, struct error *err)
{
    return !err->transient && !err->remedy[0] &&
           error_hint(err,
                      "Remove %s and what is under it; canald-cluster(7) says under DAMAGE where "
                      "the instance then goes on.",
                      v->instance_env);
}

static bool read_head(struct zk_state *v, struct error *err)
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

static bool read_term(struct zk_state *v, int32_t *term, struct error *err)
{
    struct zk_node instance_env = { 0 };
    bool good = zk_read(v->fence.zk, v->instance_env, &instance_env, err);
    *term = instance_env.exists ? instance_env.version : ZK_ANY;
    buf_free(&instance_env.data);
    return good;
}

bool zk_state_term_of(struct zk_state *v, const char *address, int32_t *term, struct error *err)
{
    struct zk_node instance_env = { 0 };
    bool good = zk_read(v->fence.zk, v->instance_env, &instance_env, err);
    *term = span_equal(buf_span(&instance_env.data), span_of(address)) ? instance_env.version : 0;
    buf_free(&instance_env.data);
    return good;
}

bool zk_state_end_term(struct zk_state *v, int32_t term, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_CHECK, term, span_of(NULL), "%s", v->instance_env);
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s", v->running);
    return zk_commit(v->fence.zk, &b, err);
}

/* Whether canal or an operator has written the cursor since canald did. */
static bool is_foreign(const struct position_node *h, const struct zk_node *cursor)
{
    return cursor->data.size > 0 && (!h->cursor || (cursor->written > h->node.written &&
                                                    checksum(buf_span(&cursor->data)) != h->canal));
}

static bool read_foreign_cursors(struct zk_state *v, struct canal_cursor **out, struct error *err)
{
    for (const struct canal_client *n = v->clients.at; n < v->clients.at + v->clients.count; n++) {
        if (!is_foreign(&v->head, &n->cursor))
            continue;
        char *path = xasprintf("ZooKeeper's %s/%d/cursor", v->path, n->id);
        bool good = canal_cursor_add(out, buf_span(&n->cursor.data), path, err) ||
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

static bool read_cursor(struct zk_state *v, const struct canal_nodes_origin *origin,
                        struct zk_state_contents *out, struct error *err)
{
    const struct position_node *h = &v->head;
    if (!read_foreign_cursors(v, &out->canal_cursor, err))
        return false;
    if (out->canal_cursor && origin->kind == SOURCE_DM8) {
        error_set(err, "%s is not canald's own, and cannot hold a DM8 position",
                  out->canal_cursor->origin);
        return error_hint(err, "Remove that node. canalctl seek moves the cursor.");
    }
    if (out->canal_cursor || !h->cursor) {
        out->kind = out->canal_cursor ? ZK_STATE_CANAL : ZK_STATE_EMPTY;
        bool good = !out->canal_cursor || zk_history_read(&v->pieces, &out->stored.changes, err) ||
                    hint_damage(v, err);
        leave_cursor(&out->stored.changes, h->cursor);
        return good;
    }
    out->stored.source = xstrdup(h->source);
    out->stored.cursor = xstrdup(h->cursor);
    bool own =
        v->last_term != 0 && v->seen_term == v->last_term && h->term == (uint32_t)v->last_term;
    out->kind = own ? ZK_STATE_OWN : ZK_STATE_CANALD;
    return own || zk_history_read(&v->pieces, &out->stored.changes, err) || hint_damage(v, err);
}

/* Canal's nodes are the second choice: they have room for few ids, and 1001 has one whether or not
 * it has subscribed. */
static void list_subscribers(const struct zk_state *v, struct zk_state_contents *out)
{
    if (!v->head.subscribers || out->kind == ZK_STATE_CANAL) {
        canal_clients_list_ids(&v->clients, &out->stored.clients);
        return;
    }
    struct span rest = span_of(v->head.subscribers), item;
    for (uint64_t id; text_next_item(&rest, ',', &item) && number_parse(item, &id);)
        buf_add(&out->stored.clients, &(uint16_t){ (uint16_t)id }, sizeof(uint16_t));
}

/* Whether the term that was seen is over, and no other has begun. */
static bool still_vacant(struct zk_state *v, struct error *err)
{
    struct zk_node running = { 0 };
    int32_t term;
    bool good = zk_read(v->fence.zk, v->running, &running, err) && read_term(v, &term, err);
    buf_free(&running.data);
    if (good && (running.exists || term != v->seen_term))
        return error_retry(err, "another server has been elected meanwhile");
    return good;
}

static bool read_creation(struct zk_state *v, int64_t *created_ms, struct error *err)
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
bool zk_state_read(struct zk_state *v, const struct canal_nodes_origin *origin,
                   struct zk_state_contents *out, struct error *err)
{
    *out = (struct zk_state_contents){ 0 };
    if (!zk_make(v->fence.zk, v->history, err) || !read_term(v, &v->seen_term, err) ||
        !read_creation(v, &out->created_ms, err) || !still_vacant(v, err))
        return false;
    if (!read_head(v, err) || !canal_clients_read(&v->clients, err) ||
        !read_cursor(v, origin, out, err)) {
        struct error overtaken;
        if (!still_vacant(v, &overtaken))
            *err = overtaken;
        return false;
    }
    out->unused = v->seen_term == 0;
    out->stored.filter = xstrdup(canal_clients_filter(&v->clients));
    out->stored.batch_limit = (int64_t)v->head.batch_limit;
    out->stored.paused = v->head.paused != 0;
    list_subscribers(v, out);
    return true;
}

void zk_state_contents_free(struct zk_state_contents *contents)
{
    state_buffer_free(&contents->stored);
    canal_cursor_free(contents->canal_cursor);
    free(contents->first_start);
}

bool zk_state_claim(struct zk_state *v, const char *address, const char *first_start,
                    struct error *err)
{
    struct zk_batch b = { 0 };
    struct zk_node earlier = { 0 };
    bool good = !first_start || zk_read(v->fence.zk, v->first_start, &earlier, err);
    buf_free(&earlier.data);
    if (!good)
        return false;
    char *body = canal_nodes_running(address);
    zk_add(&b, ZK_CREATE_EPHEMERAL, ZK_ANY, span_of(body), "%s", v->running);
    zk_add(&b, ZK_SET, v->seen_term, span_of(address), "%s", v->instance_env);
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
static bool settle_doubt(struct zk_state *v, struct error *err)
{
    struct zk_batch nothing = { 0 };
    struct error refusal;
    int32_t term;
    bool current = zk_commit_fenced(&v->fence, &nothing, &refusal);
    if (!read_term(v, &term, err))
        return false;
    if (term != v->fence.version)
        return error_set(err, "%s in ZooKeeper has been removed, or another server has won",
                         v->instance_env);
    if (!current)
        *err = refusal;
    return current && acl_close_destination(v->fence.zk, v->path, err) &&
           zk_make(v->fence.zk, v->history, err) && read_head(v, err) &&
           (v->head.node.exists || v->stored_term != term ||
            error_set(err, "%s in ZooKeeper has been removed", v->position)) &&
           canal_clients_read(&v->clients, err) && zk_history_prune(&v->pieces, err);
}

static bool commit(struct zk_state *v, const struct canal_nodes_origin *origin,
                   const struct state_buffer *p, struct error *err)
{
    struct zk_node *node = &v->head.node;
    struct zk_batch b = { 0 };
    struct buf text = { 0 };
    char *cursor = p->cursor ? canal_nodes_cursor(origin, p->cursor) : NULL;
    format_head(v, p, cursor, &text);
    zk_add(&b, node->exists ? ZK_SET : ZK_CREATE, node->version, buf_span(&text), "%s",
           v->position);
    struct canal_clients_update update = { buf_span(&p->clients), cursor, p->filter };
    bool good = canal_clients_commit(&v->clients, &update, &b, err);
    crash_point("cursor-shared");
    node->version = node->exists ? node->version + 1 : 0;
    node->exists = true;
    if (good)
        v->stored_term = v->fence.version;
    free(cursor);
    buf_free(&text);
    return good;
}

bool zk_state_write(struct zk_state *v, const struct canal_nodes_origin *origin,
                    const struct state_buffer *p, struct error *err)
{
    if (v->doubtful && !settle_doubt(v, err))
        return false;
    uint64_t first = v->pieces.range.first;
    struct span changes = buf_span(&p->changes);
    v->doubtful = !(p->forget ? zk_history_replace : zk_history_append)(&v->pieces, changes, err) ||
                  !commit(v, origin, p, err) ||
                  (v->pieces.range.first != first && !zk_history_prune(&v->pieces, err));
    return !v->doubtful;
}
