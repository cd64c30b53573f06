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
    CHECKSUM_DIGITS = 8,
};

/* The node `position`. Its lines are the members below as a kvline, the cursor, and the CRC-32 of
 * those two. */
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
    char *path, *running, *term_path, *position, *first_start, *history;
    struct canal_clients clients;
    struct zk_history history_nodes;
    struct position_node position_node;
    int32_t last_term;   /* the last that this process won, or 0 */
    int32_t seen_term;   /* the last that anyone had won at zk_state_read */
    int32_t stored_term; /* the last in which this process wrote its state */
    bool unverified;     /* the nodes may differ from what is known of them */
};

struct zk_state *zk_state_new(struct zk *zk, const char *name)
{
    struct zk_state *zs = xcalloc(1, sizeof *zs);
    zs->path = xasprintf(CANAL_NODES_DESTINATIONS "/%s", name);
    zs->running = xasprintf("%s/running", zs->path);
    zs->term_path = xasprintf("%s/canald", zs->path);
    zs->position = xasprintf("%s/position", zs->term_path);
    zs->first_start = xasprintf("%s/first-start", zs->term_path);
    zs->history = xasprintf("%s/history", zs->term_path);
    zs->fence = (struct zk_fence){ .zk = zk, .present = zs->running, .versioned = zs->term_path };
    zs->clients = (struct canal_clients){ .fence = &zs->fence, .path = zs->path };
    zs->history_nodes = (struct zk_history){ .fence = &zs->fence, .path = zs->history };
    return zs;
}

static void clear_position_node(struct position_node *h)
{
    buf_free(&h->node.data);
    free(h->source);
    free(h->cursor);
    free(h->subscribers);
    *h = (struct position_node){ 0 };
}

void zk_state_free(struct zk_state *zs)
{
    clear_position_node(&zs->position_node);
    canal_clients_clear(&zs->clients);
    free(zs->path);
    free(zs->running);
    free(zs->term_path);
    free(zs->position);
    free(zs->first_start);
    free(zs->history);
    free(zs);
}

const char *zk_state_path(const struct zk_state *zs)
{
    return zs->path;
}

const char *zk_state_running_path(const struct zk_state *zs)
{
    return zs->running;
}

const char *zk_state_first_start_path(const struct zk_state *zs)
{
    return zs->first_start;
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

static void format_position_node(const struct zk_state *zs, const struct state_row *row,
                                 const char *as_canal_cursor, struct buf *out)
{
    kvline_add_number(out, "format", FORMAT);
    kvline_add_number(out, "term", (uint32_t)zs->fence.version);
    if (row->source)
        kvline_add(out, "source", span_of(row->source));
    kvline_add_number(out, "batch_limit", (uint64_t)row->batch_limit);
    kvline_add_number(out, "paused", row->paused);
    format_subscribers(buf_span(&row->clients), out);
    kvline_add_number(out, "history_first", zs->history_nodes.range.first);
    kvline_add_number(out, "history_end", zs->history_nodes.range.end);
    kvline_add_number(out, "canal", checksum(span_of(as_canal_cursor)));
    buf_printf(out, "\n%s\n", row->cursor ? row->cursor : "");
    buf_printf(out, "%0*" PRIx64, CHECKSUM_DIGITS, checksum(buf_span(out)));
}

static bool parse_position_node(struct position_node *h, uint64_t *format)
{
    const char *text = buf_text(&h->node.data);
    const char *cursor = strchr(text, '\n'), *crc = strrchr(text, '\n');
    if (!cursor || cursor == crc)
        return false;
    char *fields = xstrndup(text, (size_t)(cursor++ - text));
    h->source = kvline_get(fields, "source");
    h->subscribers = kvline_get(fields, "subscribers");
    h->cursor = cursor < crc ? xstrndup(cursor, (size_t)(crc - cursor)) : NULL;
    struct span checked = { h->node.data.data, (size_t)(++crc - text) };
    bool good = kvline_get_number(fields, "format", format) && *format == FORMAT &&
                strlen(crc) == CHECKSUM_DIGITS && strtoull(crc, NULL, 16) == checksum(checked) &&
                kvline_get_number(fields, "term", &h->term) &&
                kvline_get_number(fields, "batch_limit", &h->batch_limit) &&
                kvline_get_number(fields, "paused", &h->paused) &&
                kvline_get_number(fields, "history_first", &h->range.first) &&
                kvline_get_number(fields, "history_end", &h->range.end) &&
                kvline_get_number(fields, "canal", &h->canal);
    free(fields);
    return good;
}

static bool hint_damage(const struct zk_state *zs, struct error *err)
{
    return !err->transient && !err->remedy[0] &&
           error_hint(err,
                      "Remove %s and what is under it; canald-cluster(7) says under DAMAGE where "
                      "the instance then goes on.",
                      zs->term_path);
}

static bool read_position_node(struct zk_state *zs, struct error *err)
{
    uint64_t format = 0;
    clear_position_node(&zs->position_node);
    if (!zk_read(zs->fence.zk, zs->position, &zs->position_node.node, err))
        return false;
    bool good = !zs->position_node.node.exists || parse_position_node(&zs->position_node, &format);
    zs->history_nodes.range = zs->position_node.range;
    if (good)
        return true;
    if (format <= FORMAT)
        return error_set(err, "%s in ZooKeeper is damaged", zs->position) || hint_damage(zs, err);
    error_set(err, "%s in ZooKeeper has format %" PRIu64 ", and this canald knows format %d",
              zs->position, format, FORMAT);
    return error_hint(err, "Run the newer canald that wrote it.");
}

static bool read_term(struct zk_state *zs, int32_t *term, struct error *err)
{
    struct zk_node node = { 0 };
    bool good = zk_read(zs->fence.zk, zs->term_path, &node, err);
    *term = node.exists ? node.version : ZK_ANY;
    buf_free(&node.data);
    return good;
}

bool zk_state_term_of(struct zk_state *zs, const char *address, int32_t *term, struct error *err)
{
    struct zk_node node = { 0 };
    bool good = zk_read(zs->fence.zk, zs->term_path, &node, err);
    *term = span_equal(buf_span(&node.data), span_of(address)) ? node.version : 0;
    buf_free(&node.data);
    return good;
}

bool zk_state_end_term(struct zk_state *zs, int32_t term, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_CHECK, term, span_of(NULL), "%s", zs->term_path);
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s", zs->running);
    return zk_commit(zs->fence.zk, &b, err);
}

/* Whether canal or an operator has written the cursor since canald did. */
static bool is_foreign(const struct position_node *h, const struct zk_node *cursor)
{
    return cursor->data.size > 0 && (!h->cursor || (cursor->written > h->node.written &&
                                                    checksum(buf_span(&cursor->data)) != h->canal));
}

static bool read_foreign_cursors(struct zk_state *zs, struct canal_cursor **out, struct error *err)
{
    for (const struct canal_client *n = zs->clients.at; n < zs->clients.at + zs->clients.count;
         n++) {
        if (!is_foreign(&zs->position_node, &n->cursor))
            continue;
        char *path = xasprintf("ZooKeeper's %s/%d/cursor", zs->path, n->id);
        bool good = canal_cursor_add(out, buf_span(&n->cursor.data), path, err) ||
                    error_prefix(err, "cannot take over %s", path) ||
                    error_hint(err, "Repair that node, or remove it.");
        free(path);
        if (!good)
            return false;
    }
    return true;
}

/* A cursor that someone else has written counts as a seek, which unfinished snapshots outlast. */
static void record_seek(struct buf *records, const char *cursor)
{
    struct history *h = history_new();
    history_apply(h, buf_span(records));
    undo_log_leave(h, cursor);
    records->size = 0;
    history_export(h, records);
    history_free(h);
}

static bool read_cursor(struct zk_state *zs, const struct canal_nodes_origin *origin,
                        struct zk_state_contents *out, struct error *err)
{
    const struct position_node *h = &zs->position_node;
    if (!read_foreign_cursors(zs, &out->canal_cursor, err))
        return false;
    if (out->canal_cursor && !origin->source->reads_canal_cursors) {
        error_set(err, "%s is not canald's own, and cannot hold a %s position",
                  out->canal_cursor->origin, origin->source->title);
        return error_hint(err, "Remove that node. canalctl seek moves the cursor.");
    }
    if (out->canal_cursor || !h->cursor) {
        out->kind = out->canal_cursor ? ZK_STATE_CANAL : ZK_STATE_EMPTY;
        bool good = !out->canal_cursor ||
                    zk_history_read(&zs->history_nodes, &out->stored.pending.changes, err) ||
                    hint_damage(zs, err);
        record_seek(&out->stored.pending.changes, h->cursor);
        return good;
    }
    out->stored.source = xstrdup(h->source);
    out->stored.cursor = xstrdup(h->cursor);
    bool own =
        zs->last_term != 0 && zs->seen_term == zs->last_term && h->term == (uint32_t)zs->last_term;
    out->kind = own ? ZK_STATE_OWN : ZK_STATE_CANALD;
    return own || zk_history_read(&zs->history_nodes, &out->stored.pending.changes, err) ||
           hint_damage(zs, err);
}

/* Canal's nodes are the second choice: they have room for few ids, and 1001 has one whether or not
 * it has subscribed. */
static void list_subscribers(const struct zk_state *zs, struct zk_state_contents *out)
{
    if (!zs->position_node.subscribers || out->kind == ZK_STATE_CANAL) {
        canal_clients_list_ids(&zs->clients, &out->stored.clients);
        return;
    }
    struct span rest = span_of(zs->position_node.subscribers), item;
    for (uint64_t id; text_next_item(&rest, ',', &item) && number_parse(item, &id);)
        buf_add(&out->stored.clients, &(uint16_t){ (uint16_t)id }, sizeof(uint16_t));
}

/* Fails unless the term that was seen is over, and no other has begun. */
static bool still_vacant(struct zk_state *zs, struct error *err)
{
    struct zk_node running = { 0 };
    int32_t term;
    bool good = zk_read(zs->fence.zk, zs->running, &running, err) && read_term(zs, &term, err);
    buf_free(&running.data);
    if (good && (running.exists || term != zs->seen_term))
        return error_retry(err, "another server has been elected meanwhile");
    return good;
}

static bool read_creation(struct zk_state *zs, int64_t *created_ms, struct error *err)
{
    struct zk_node node = { 0 };
    bool good = zk_read(zs->fence.zk, zs->path, &node, err);
    *created_ms = node.created_ms;
    buf_free(&node.data);
    return good;
}

/* Another server may win at any time. If it did before the term was read, its later writes would
 * be missed, and the claim would not show that. If it does afterwards, it replaces the history's
 * nodes, and that is no damage. */
bool zk_state_read(struct zk_state *zs, const struct canal_nodes_origin *origin,
                   struct zk_state_contents *out, struct error *err)
{
    *out = (struct zk_state_contents){ 0 };
    if (!zk_make(zs->fence.zk, zs->history, err) || !read_term(zs, &zs->seen_term, err) ||
        !read_creation(zs, &out->created_ms, err) || !still_vacant(zs, err))
        return false;
    if (!read_position_node(zs, err) || !canal_clients_read(&zs->clients, err) ||
        !read_cursor(zs, origin, out, err)) {
        struct error elected_meanwhile;
        if (!still_vacant(zs, &elected_meanwhile))
            *err = elected_meanwhile;
        return false;
    }
    out->unused = zs->seen_term == 0;
    out->stored.filter = xstrdup(canal_clients_filter(&zs->clients));
    out->stored.batch_limit = (int64_t)zs->position_node.batch_limit;
    out->stored.paused = zs->position_node.paused != 0;
    list_subscribers(zs, out);
    return true;
}

void zk_state_contents_free(struct zk_state_contents *contents)
{
    state_row_free(&contents->stored);
    canal_cursor_free(contents->canal_cursor);
    free(contents->first_start);
}

bool zk_state_claim(struct zk_state *zs, const char *address, const char *first_start,
                    struct error *err)
{
    struct zk_batch b = { 0 };
    struct zk_node earlier = { 0 };
    bool good = !first_start || zk_read(zs->fence.zk, zs->first_start, &earlier, err);
    buf_free(&earlier.data);
    if (!good)
        return false;
    char *body = canal_nodes_running(address);
    zk_add(&b, ZK_CREATE_EPHEMERAL, ZK_ANY, span_of(body), "%s", zs->running);
    zk_add(&b, ZK_SET, zs->seen_term, span_of(address), "%s", zs->term_path);
    if (first_start)
        zk_add(&b, earlier.exists ? ZK_SET : ZK_CREATE, ZK_ANY, span_of(first_start), "%s",
               zs->first_start);
    bool won = zk_commit(zs->fence.zk, &b, err);
    free(body);
    if (won)
        zs->last_term = zs->fence.version = zs->seen_term + 1;
    zs->stored_term = 0;
    zs->unverified = true;
    return won;
}

/* A write whose answer was lost may or may not have been made. Since changes can be applied twice,
 * it is enough to go on from whatever is there. A read could come from a server that is behind,
 * unless it follows a commit. */
static bool reread_nodes(struct zk_state *zs, struct error *err)
{
    struct zk_batch nothing = { 0 };
    struct error refusal;
    int32_t term;
    bool current = zk_commit_fenced(&zs->fence, &nothing, &refusal);
    if (!read_term(zs, &term, err))
        return false;
    if (term != zs->fence.version)
        return error_set(err, "%s in ZooKeeper has been removed, or another server has won",
                         zs->term_path);
    if (!current)
        *err = refusal;
    return current && acl_close_destination(zs->fence.zk, zs->path, err) &&
           zk_make(zs->fence.zk, zs->history, err) && read_position_node(zs, err) &&
           (zs->position_node.node.exists || zs->stored_term != term ||
            error_set(err, "%s in ZooKeeper has been removed", zs->position)) &&
           canal_clients_read(&zs->clients, err) && zk_history_prune(&zs->history_nodes, err);
}

static bool commit(struct zk_state *zs, const struct canal_nodes_origin *origin,
                   const struct state_row *row, struct error *err)
{
    struct zk_node *node = &zs->position_node.node;
    struct zk_batch b = { 0 };
    struct buf text = { 0 };
    char *cursor = row->cursor ? canal_nodes_cursor(origin, row->cursor) : NULL;
    format_position_node(zs, row, cursor, &text);
    zk_add(&b, node->exists ? ZK_SET : ZK_CREATE, node->version, buf_span(&text), "%s",
           zs->position);
    struct canal_clients_update update = { buf_span(&row->clients), cursor, row->filter };
    bool good = canal_clients_commit(&zs->clients, &update, &b, err);
    crash_point("cursor-shared");
    node->version = node->exists ? node->version + 1 : 0;
    node->exists = true;
    if (good)
        zs->stored_term = zs->fence.version;
    free(cursor);
    buf_free(&text);
    return good;
}

bool zk_state_write(struct zk_state *zs, const struct canal_nodes_origin *origin,
                    const struct state_row *row, struct error *err)
{
    if (zs->unverified && !reread_nodes(zs, err))
        return false;
    uint64_t first = zs->history_nodes.range.first;
    struct span changes = buf_span(&row->pending.changes);
    zs->unverified =
        !(row->pending.replaces_records ? zk_history_replace
                                        : zk_history_append)(&zs->history_nodes, changes, err) ||
        !commit(zs, origin, row, err) ||
        (zs->history_nodes.range.first != first && !zk_history_prune(&zs->history_nodes, err));
    return !zs->unverified;
}
