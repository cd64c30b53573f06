/* An entry's rows are spread over partitions, and each partition's share is then cut to the size
 * limit. In the flat form each piece is a message. In the protobuf form it is an entry, and joins
 * the packet that is open for its partition until that is full or the batch ends.
 *
 * Where canal's messages would leave a partition's consumer with a wrong copy, partition.c rewrites
 * an UPDATE first, and plan_copies() has a statement repeated. */
#include "output/mq/encoder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "config/oversize.h"
#include "output/mq/partition.h"
#include "output/mq/routes.h"
#include "protocol/alloc.h"
#include "protocol/fields.h"
#include "protocol/flat.h"
#include "protocol/packet.h"
#include "protocol/update.h"
#include "protocol/view.h"

enum {
    CACHED_ROUTES = 4096,
};

struct open_packet {
    char *topic;
    int32_t partition;
    struct buf entries;
    bool reducible;
};

struct partitioned_row {
    struct span bytes;
    int32_t partition;
};

/* A statement that removes rows, such as TRUNCATE, is copied to each partition that may have those
 * rows, and to the one where canal sends it. These are its copies in one topic that name one table.
 * Those of a dropped database name none. */
struct mq_copies {
    struct span schema, table; /* within the entry */
    char topic[ROUTE_TOPIC_MAX + 1];
    int32_t *partitions; /* in ascending order */
    size_t count;
    size_t number; /* its place in the list, from 1 */
    struct mq_copies *next;
};

struct copy_plan {
    struct map by_topic; /* for a dropped database */
    struct mq_copies *first, *last;
};

struct mq_encoder {
    const struct instance_settings *instance;
    const struct mq_settings *settings;
    struct mq_encoder_output output;
    size_t limit, reducible_limit; /* for any message, and for one that is reducible */
    struct map route_cache;        /* schema, zero byte, table -> struct route */
    struct buf key;
    struct flat *flat;
    struct map packets; /* partition, topic -> struct open_packet */

    int64_t batch_id, now_ms;
    struct error *err;

    struct view_list entries; /* those still to come of one span */
    size_t largest_bytes;     /* of the batch's entries with rows so far */
    struct span largest_schema, largest_table;

    /* The current entry. */
    struct span bytes;
    struct entry entry;
    const struct route *route;
    struct partitioned_row *rows;
    size_t *order; /* of the rows: by partition, and within one as they came */
    size_t row_room;
};

struct mq_encoder *mq_encoder_new(const struct instance_settings *s,
                                  struct mq_encoder_output output)
{
    struct mq_encoder *enc = xcalloc(1, sizeof *enc);
    enc->instance = s;
    enc->settings = mq_settings_of(s);
    enc->output = output;
    enc->limit = enc->reducible_limit =
        (size_t)enc->settings->max_message_bytes - enc->settings->broker->message_overhead;
    enc->flat = flat_new();
    return enc;
}

void mq_encoder_reduce(struct mq_encoder *enc, size_t bytes)
{
    enc->reducible_limit = bytes;
}

static void free_packet(void *packet)
{
    struct open_packet *p = packet;
    free(p->topic);
    buf_free(&p->entries);
    free(p);
}

void mq_encoder_free(struct mq_encoder *enc)
{
    if (!enc)
        return;
    map_clear(&enc->route_cache, free);
    buf_free(&enc->key);
    flat_free(enc->flat);
    free(enc->rows);
    free(enc->order);
    free(enc);
}

static bool find_route(struct mq_encoder *enc)
{
    enc->key.size = 0;
    buf_add_span(&enc->key, enc->entry.schema);
    buf_add_byte(&enc->key, 0);
    buf_add_span(&enc->key, enc->entry.table);
    if ((enc->route = map_get(&enc->route_cache, buf_span(&enc->key))))
        return true;
    struct route found;
    if (!routes_find(enc->settings->routes, enc->entry.schema, enc->entry.table, &found, enc->err))
        return false;
    if (enc->route_cache.count == CACHED_ROUTES)
        map_clear(&enc->route_cache, free);
    struct route *kept = memcpy(xmalloc(sizeof found), &found, sizeof found);
    map_put(&enc->route_cache, buf_span(&enc->key), kept);
    enc->route = kept;
    return true;
}

static int compare_rows(const void *first, const void *second, void *all)
{
    const struct partitioned_row *rows = all;
    size_t a = *(const size_t *)first, b = *(const size_t *)second;
    if (rows[a].partition != rows[b].partition)
        return rows[a].partition < rows[b].partition ? -1 : 1;
    return a < b ? -1 : a > b;
}

/* Finds the partition of each row. Returns whether a row is rekeyed: see partition.h. */
static bool spread_rows(struct mq_encoder *enc)
{
    if (enc->entry.row_count > enc->row_room) {
        size_t room = 2 * enc->entry.row_count;
        enc->rows = xrealloc(enc->rows, room, sizeof *enc->rows);
        enc->order = xrealloc(enc->order, room, sizeof *enc->order);
        enc->row_room = room;
    }
    struct view_list list = view_rows(&enc->entry);
    size_t count = 0;
    bool rekeyed = false;
    for (struct span row; view_next(&list, &row); count++) {
        enc->rows[count] = (struct partitioned_row){ row, mq_row_partition(&enc->entry, enc->route,
                                                                           row, &rekeyed) };
        enc->order[count] = count;
    }
    if (enc->route->spread != ROUTE_FIXED)
        qsort_r(enc->order, count, sizeof *enc->order, compare_rows, enc->rows);
    return rekeyed;
}

static bool refuse_size(const struct mq_encoder *enc, bool row, size_t size)
{
    const struct mq_broker *broker = enc->settings->broker;
    const struct entry *e = &enc->entry;
    struct buf what = { 0 };
    buf_add_text(&what, row ? "a row" : "a statement");
    if (e->table.size > 0) {
        buf_add_text(&what, " of ");
        buf_add_span(&what, e->schema);
        buf_add_byte(&what, '.');
        buf_add_span(&what, e->table);
    }
    buf_add_text(&what, " at ");
    buf_add_span(&what, e->origin.file);
    error_set(enc->err, "%s:%" PRIu64 " needs a message of %zu bytes, and %s is %" PRId64,
              buf_text(&what), e->origin.offset, size + broker->message_overhead, broker->size_key,
              enc->settings->max_message_bytes);
    buf_free(&what);
    broker->refuse(enc->err, MQ_TOO_LARGE, enc->err->cause);
    const char *leave_out = "such statements out with canal.instance.filter.query.dml";
    if (row)
        leave_out = "the large column out with canal.instance.filter.black.field";
    else if (e->is_ddl == FLAG_TRUE)
        leave_out = "DDL out with canal.instance.filter.query.ddl";
    return error_hint(enc->err, "Raise it, and %s with it, or leave %s.", broker->topic_size_limit,
                      leave_out);
}

static uint8_t *add_message(const struct mq_encoder *enc, const struct mq_envelope *to, size_t size)
{
    uint8_t *room = enc->output.add(enc->output.arg, to, size);
    if (!room)
        error_retry(enc->err, "the batch was given up");
    return room;
}

/* With rules, canal builds packets anew, without the batch's id and without begin and end. */
static int64_t packet_id(const struct mq_encoder *enc)
{
    return enc->settings->dynamic_topic || enc->settings->partition_hash ? PACKET_NO_ID
                                                                         : enc->batch_id;
}

static bool send_packet(const struct mq_encoder *enc, struct open_packet *p,
                        const char *const *headers)
{
    if (p->entries.size == 0)
        return true;
    struct mq_envelope to = { p->topic, p->partition, headers, p->reducible };
    uint8_t *room = add_message(enc, &to, packet_size(packet_id(enc), p->entries.size));
    if (room)
        packet_write(packet_id(enc), buf_span(&p->entries), room);
    p->entries.size = 0;
    p->reducible = false;
    return room != NULL;
}

static struct open_packet *find_packet(struct mq_encoder *enc, const char *topic, int32_t partition)
{
    enc->key.size = 0;
    buf_add(&enc->key, &partition, sizeof partition);
    buf_add_text(&enc->key, topic);
    struct open_packet *p = map_get(&enc->packets, buf_span(&enc->key));
    if (!p) {
        p = xcalloc(1, sizeof *p);
        *p = (struct open_packet){ .topic = xstrdup(topic), .partition = partition };
        map_put(&enc->packets, buf_span(&enc->key), p);
    }
    return p;
}

/* Returns the entries of a packet that has room for size more bytes of them. */
static struct buf *packet_for(struct mq_encoder *enc, int32_t partition, size_t size,
                              bool reducible)
{
    struct open_packet *p = find_packet(enc, enc->route->topic, partition);
    if (packet_size(packet_id(enc), p->entries.size + size) > enc->reducible_limit &&
        !send_packet(enc, p, NULL))
        return NULL;
    p->reducible = reducible || p->entries.size > 0;
    return &p->entries;
}

static bool accompanies_rows(const struct entry *e)
{
    return e->event == EVENT_QUERY && e->is_ddl == FLAG_UNSET;
}

static size_t row_size(const struct mq_encoder *enc, size_t row)
{
    return enc->settings->flat ? flat_row_size(enc->flat, row)
                               : packet_row_size(enc->rows[row].bytes);
}

/* The size of a message that has nothing but the current entry, with that many bytes of rows. */
static size_t message_size(const struct mq_encoder *enc, size_t rows_size)
{
    if (enc->settings->flat)
        return flat_base_size(enc->flat) + rows_size;
    return packet_size(packet_id(enc), packet_entry_size(enc->bytes, &enc->entry, rows_size));
}

/* Sends `count` of the current entry's rows, whose indexes are in `rows`, to one partition. */
static bool put_piece(struct mq_encoder *enc, int32_t partition, const size_t *rows, size_t count,
                      size_t rows_size)
{
    size_t size = message_size(enc, rows_size);
    bool reducible = count > 1 || accompanies_rows(&enc->entry);
    if (size > enc->limit)
        return refuse_size(enc, count > 0, size);
    if (enc->settings->flat) {
        uint8_t *room = add_message(
            enc, &(struct mq_envelope){ enc->route->topic, partition, NULL, reducible }, size);
        if (room)
            flat_write(enc->flat, rows, count, room);
        return room != NULL;
    }
    struct buf *entries = packet_for(
        enc, partition, packet_entry_size(enc->bytes, &enc->entry, rows_size), reducible);
    if (!entries)
        return false;
    packet_add_entry(entries, enc->bytes, &enc->entry, rows_size);
    for (size_t n = 0; n < count; n++)
        packet_add_row(entries, enc->rows[rows[n]].bytes);
    return true;
}

static void load_flat(struct mq_encoder *enc)
{
    if (enc->settings->flat && !flat_load(enc->flat, &enc->entry, enc->batch_id, enc->now_ms))
        abort(); /* the ring holds only what entry_write wrote */
}

/* Sends the current entry's rows to the partitions that enc->rows have. */
static bool put_rows(struct mq_encoder *enc)
{
    bool singly = !enc->settings->flat && enc->route->spread != ROUTE_FIXED; /* as canal does */
    load_flat(enc);
    if (enc->settings->flat && flat_row_count(enc->flat) == 0)
        return put_piece(enc, enc->route->statement_partition, NULL, 0, 0);
    for (size_t first = 0, end; first < enc->entry.row_count; first = end) {
        int32_t partition = enc->rows[enc->order[first]].partition;
        size_t size = row_size(enc, enc->order[first]);
        for (end = first + 1; end < enc->entry.row_count && !singly; end++) {
            size_t row = enc->order[end], larger = size + row_size(enc, row);
            if (enc->rows[row].partition != partition ||
                message_size(enc, larger) > enc->reducible_limit)
                break;
            size = larger;
        }
        if (!put_piece(enc, partition, enc->order + first, end - first, size))
            return false;
    }
    return true;
}

static bool put_rows_everywhere(struct mq_encoder *enc)
{
    for (int32_t partition = 0; partition < enc->route->partitions; partition++) {
        for (size_t n = 0; n < enc->entry.row_count; n++)
            enc->rows[n].partition = partition;
        if (!put_rows(enc))
            return false;
    }
    return true;
}

/* Makes enc->bytes the current entry, and cuts off its routing field, which is not canal's. */
static void read_entry(struct mq_encoder *enc)
{
    if (!view_entry(enc->bytes, &enc->entry))
        abort(); /* the ring holds only what entry_write wrote */
    if (enc->entry.routing.data) {
        size_t size = wire_field_size(ENTRY_ROUTING, enc->entry.routing.size);
        enc->bytes = span_from(enc->bytes, size);
    }
}

/* Sends what mq_rewrite_update makes of the current entry. */
static bool put_rewritten_update(struct mq_encoder *enc)
{
    struct buf entries = { 0 };
    bool good = mq_rewrite_update(&enc->entry, enc->route, &entries, enc->err);
    for (struct view_list list = view_entries(buf_span(&entries));
         good && view_next(&list, &enc->bytes);) {
        read_entry(enc);
        spread_rows(enc);
        good = put_rows(enc);
    }
    buf_free(&entries);
    return good;
}

static bool put_change(struct mq_encoder *enc)
{
    const struct entry *e = &enc->entry;
    if (!mq_check_hash_columns(e, enc->route, enc->err))
        return false;
    if (spread_rows(enc) || update_is_partial(e))
        return put_rewritten_update(enc);
    return mq_needs_all_partitions(e, enc->route) ? put_rows_everywhere(enc) : put_rows(enc);
}

/* The entry with snapshotReplaces has one row or none. The table's other partitions get it without
 * a row, so that their consumers empty their copies too. The flat form has no props. */
static bool put_replacement(struct mq_encoder *enc)
{
    struct view_list rows = view_rows(&enc->entry);
    struct span row;
    bool has_row = view_next(&rows, &row), unused = false;
    row = has_row ? row : span_of("");
    int32_t own = mq_row_partition(&enc->entry, enc->route, row, &unused);
    bool spread = !enc->settings->flat && mq_spreads_table(enc->route, row);
    for (int32_t partition = 0; spread && partition < enc->route->partitions; partition++) {
        if (partition != own && !put_piece(enc, partition, NULL, 0, 0))
            return false;
    }
    return has_row ? put_change(enc) : enc->settings->flat || put_piece(enc, own, NULL, 0, 0);
}

static bool put_statement(struct mq_encoder *enc)
{
    const struct entry *e = &enc->entry;
    load_flat(enc);
    if (!accompanies_rows(e) || message_size(enc, 0) <= enc->reducible_limit)
        return put_piece(enc, enc->route->statement_partition, NULL, 0, 0);
    log_info(enc->instance->name,
             "the SQL text ahead of the rows at %.*s:%" PRIu64 " is over "
             "%s or a topic's limit, so the rows are published without it",
             (int)e->origin.file.size, e->origin.file.data, e->origin.offset,
             enc->settings->broker->size_key);
    return true;
}

bool mq_removes_rows(const struct entry *e)
{
    return e->sql.data && e->routing.data;
}

static void add_partition(struct mq_copies *copies, int32_t partition)
{
    size_t at = copies->count;
    while (at > 0 && copies->partitions[at - 1] > partition)
        at--;
    if (at > 0 && copies->partitions[at - 1] == partition)
        return;
    copies->partitions = xrealloc(copies->partitions, ++copies->count, sizeof partition);
    memmove(copies->partitions + at + 1, copies->partitions + at,
            (copies->count - 1 - at) * sizeof partition);
    copies->partitions[at] = partition;
}

static struct mq_copies *append_copies(struct copy_plan *plan, struct span schema,
                                       struct span table, const struct route *route)
{
    struct mq_copies *copies = xmalloc(sizeof *copies);
    *copies = (struct mq_copies){ .schema = schema,
                                  .table = table,
                                  .number = plan->last ? plan->last->number + 1 : 1 };
    memcpy(copies->topic, route->topic, sizeof copies->topic);
    add_partition(copies, route->statement_partition);
    *(plan->last ? &plan->last->next : &plan->first) = copies;
    map_put(&plan->by_topic, span_of(route->topic), copies);
    return plan->last = copies;
}

static struct mq_copies *copies_for(struct copy_plan *plan, struct span schema, struct span table,
                                    const struct route *route)
{
    struct mq_copies *own = plan->first;
    if (own->table.size == 0) {
        struct mq_copies *known = map_get(&plan->by_topic, span_of(route->topic));
        return known ? known : append_copies(plan, own->schema, own->table, route);
    }
    if (span_equal(own->schema, schema) && span_equal(own->table, table))
        return own;
    return append_copies(plan, schema, table, route);
}

/* own is the route for the names in e's header. The list starts with the copies for those. */
static struct mq_copies *plan_copies(const struct entry *e, const struct route *own,
                                     const struct routes *routes)
{
    struct copy_plan plan = { 0 };
    append_copies(&plan, e->schema, e->table, own);
    struct view_list emptied = view_list(e->routing, ROUTING_EMPTIED);
    for (struct span pair; view_next(&emptied, &pair);) {
        struct span schema = { 0 }, table = { 0 };
        struct route route;
        struct error unused; /* no row can have been published of a table without a route */
        if (!view_bytes(pair, PAIR_KEY, &schema) || !view_bytes(pair, PAIR_VALUE, &table) ||
            !routes_find(routes, schema, table, &route, &unused))
            continue;
        struct mq_copies *copies = copies_for(&plan, schema, table, &route);
        if (route.spread == ROUTE_FIXED)
            add_partition(copies, route.partition);
        for (int32_t n = 0; route.spread != ROUTE_FIXED && n < route.partitions; n++)
            add_partition(copies, n);
    }
    map_clear(&plan.by_topic, NULL);
    return plan.first;
}

static void free_copies(struct mq_copies *list)
{
    for (struct mq_copies *next; list; list = next) {
        next = list->next;
        free(list->partitions);
        free(list);
    }
}

/* A copy is a message of its own, so that its headers are about nothing else. */
static bool put_copy(struct mq_encoder *enc, const struct mq_envelope *to)
{
    size_t size = message_size(enc, 0), header_size = 0;
    for (const char *const *text = to->headers; *text; text++)
        header_size += strlen(*text) + enc->settings->broker->header_overhead;
    if (size + header_size > enc->limit)
        return refuse_size(enc, false, size + header_size);
    if (enc->settings->flat) {
        uint8_t *room = add_message(enc, to, size);
        if (room)
            flat_write(enc->flat, NULL, 0, room);
        return room != NULL;
    }
    struct open_packet *p = find_packet(enc, to->topic, to->partition);
    if (!send_packet(enc, p, NULL))
        return false;
    packet_add_entry(&p->entries, enc->bytes, &enc->entry, 0);
    return send_packet(enc, p, to->headers);
}

static bool put_copies(struct mq_encoder *enc, const struct mq_copies *copies)
{
    struct buf bytes = { 0 }, count = { 0 };
    struct entry e = enc->entry;
    struct entry_sizes sizes;
    e.schema = copies->schema;
    e.table = copies->table;
    e.routing = (struct span){ 0 };
    size_t size = entry_measure(&e, &sizes);
    entry_write(&e, &sizes, buf_reserve(&bytes, size));
    enc->bytes = (struct span){ bytes.data + size - sizes.entry, sizes.entry };
    struct entry original = enc->entry;
    read_entry(enc);
    load_flat(enc);

    char *id = xasprintf("%.*s:%" PRIu64 ":%" PRId64 ":%zu", (int)e.origin.file.size,
                         e.origin.file.data, e.origin.offset, e.origin.time_ms, copies->number);
    buf_printf(&count, "%zu", copies->count);
    const char *headers[] = { "canald.ddl.id", id, "canald.ddl.copies", buf_text(&count), NULL };
    bool good = true;
    for (size_t n = 0; good && n < copies->count; n++)
        good = put_copy(
            enc, &(struct mq_envelope){ copies->topic, copies->partitions[n], headers, false });
    enc->entry = original;
    free(id);
    buf_free(&count);
    buf_free(&bytes);
    return good;
}

static bool put_removal(struct mq_encoder *enc)
{
    struct mq_copies *list = plan_copies(&enc->entry, enc->route, enc->settings->routes);
    bool good = true;
    for (const struct mq_copies *copies = list; good && copies; copies = copies->next)
        good = put_copies(enc, copies);
    free_copies(list);
    return good;
}

static bool put_entry(struct mq_encoder *enc)
{
    read_entry(enc);
    if (enc->bytes.size > enc->largest_bytes && enc->entry.row_count > 0) {
        enc->largest_bytes = enc->bytes.size;
        enc->largest_schema = enc->entry.schema;
        enc->largest_table = enc->entry.table;
    }
    if (enc->entry.type != ENTRY_ROWDATA && (enc->settings->flat || packet_id(enc) == PACKET_NO_ID))
        return true;
    if (!find_route(enc))
        return false;
    if (enc->entry.event == EVENT_INSERT && view_has_prop(&enc->entry, "snapshotReplaces"))
        return put_replacement(enc);
    if (enc->entry.row_count > 0)
        return put_change(enc);
    return mq_removes_rows(&enc->entry) ? put_removal(enc) : put_statement(enc);
}

static bool put_entries(void *encoder, struct error *err)
{
    struct mq_encoder *enc = encoder;
    (void)err;
    while (view_next(&enc->entries, &enc->bytes)) {
        if (!put_entry(enc))
            return false;
    }
    return true;
}

static bool send_packets(void *encoder, struct error *err)
{
    struct mq_encoder *enc = encoder;
    (void)err;
    for (struct map_walk w = { 0 }; map_next(&enc->packets, &w);) {
        if (!send_packet(enc, w.value, NULL))
            return false;
    }
    return true;
}

bool mq_encode(struct mq_encoder *enc, int64_t batch_id, const struct span *entries,
               size_t span_count, struct error *err)
{
    enc->batch_id = batch_id;
    enc->now_ms = clock_wall_ms();
    enc->err = err;
    enc->largest_bytes = 0;
    bool good = true;
    for (size_t n = 0; good && n < span_count; n++) {
        enc->entries = view_entries(entries[n]);
        good = oversize_guard(put_entries, enc, err);
    }
    if (good || err->code)
        good &= oversize_guard(send_packets, enc, err);
    if (!good && oversize_is_no_memory(err) && enc->largest_bytes > 0)
        oversize_name_table(enc->largest_schema, enc->largest_table, err);
    map_clear(&enc->packets, free_packet);
    flat_clear(enc->flat);
    return good;
}
