/* An entry's rows are spread over partitions, and each partition's share is then cut to the size
 * limit. In the flat form each piece is a message. In the protobuf form it is an entry, and joins
 * the packet that is open for its partition until that is full or the batch ends.
 *
 * Where canal's messages would leave a partition's consumer with a wrong copy, partition.c rewrites
 * an UPDATE first, and copies.c has a statement repeated. */
#include "output/mq/encoder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/oversize.h"
#include "output/mq/copies.h"
#include "output/mq/partition.h"
#include "output/mq/routes.h"
#include "protocol/alloc.h"
#include "protocol/fields.h"
#include "protocol/flat.h"
#include "protocol/packet.h"
#include "protocol/update.h"
#include "protocol/view.h"

enum {
    RECORD_OVERHEAD = 100, /* more than Kafka puts around one message */
    HEADER_OVERHEAD = 5,   /* the same for the name or the value of a header */
    KEPT_ROUTES = 4096,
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

struct mq_encoder {
    const struct instance_settings *instance;
    const struct kafka_settings *settings;
    struct mq_encoder_output output;
    size_t limit, reducible_limit; /* for any message, and for one that is reducible */
    struct routes *routes;
    struct map known; /* schema, zero byte, table -> struct route */
    struct buf key;
    struct flat *flat;
    struct map packets; /* partition, topic -> struct open_packet */

    int64_t batch_id, now_ms;
    struct error *err;

    struct view_list entries; /* those still to come of one span */
    size_t largest_bytes;     /* of the batch's entries with rows so far */
    struct span largest_schema, largest_table;

    /* The entry in hand. */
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
    struct mq_encoder *c = xcalloc(1, sizeof *c);
    struct error unused;
    const char *key;
    c->instance = s;
    c->settings = s->kafka;
    c->output = output;
    c->limit = c->reducible_limit = (size_t)s->kafka->max_request_bytes - RECORD_OVERHEAD;
    c->routes = xcheck(routes_new(s, NULL, &key, &unused));
    c->flat = flat_new();
    return c;
}

void mq_encoder_reduce(struct mq_encoder *c, size_t bytes)
{
    c->reducible_limit = bytes;
}

static void free_packet(void *packet)
{
    struct open_packet *p = packet;
    free(p->topic);
    buf_free(&p->entries);
    free(p);
}

void mq_encoder_free(struct mq_encoder *c)
{
    if (!c)
        return;
    routes_free(c->routes);
    map_clear(&c->known, free);
    buf_free(&c->key);
    flat_free(c->flat);
    free(c->rows);
    free(c->order);
    free(c);
}

static bool find_route(struct mq_encoder *c)
{
    c->key.size = 0;
    buf_add_span(&c->key, c->entry.schema);
    buf_add_byte(&c->key, 0);
    buf_add_span(&c->key, c->entry.table);
    if ((c->route = map_get(&c->known, buf_span(&c->key))))
        return true;
    struct route found;
    if (!routes_find(c->routes, c->entry.schema, c->entry.table, &found, c->err))
        return false;
    if (c->known.count == KEPT_ROUTES)
        map_clear(&c->known, free);
    struct route *kept = memcpy(xmalloc(sizeof found), &found, sizeof found);
    map_put(&c->known, buf_span(&c->key), kept);
    c->route = kept;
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

/* Returns whether a row is rekeyed: see partition.h. */
static bool spread_rows(struct mq_encoder *c)
{
    if (c->entry.row_count > c->row_room) {
        size_t room = 2 * c->entry.row_count;
        c->rows = xrealloc(c->rows, room, sizeof *c->rows);
        c->order = xrealloc(c->order, room, sizeof *c->order);
        c->row_room = room;
    }
    struct view_list list = view_rows(&c->entry);
    size_t count = 0;
    bool rekeyed = false;
    for (struct span row; view_next(&list, &row); count++) {
        c->rows[count] =
            (struct partitioned_row){ row, mq_row_partition(&c->entry, c->route, row, &rekeyed) };
        c->order[count] = count;
    }
    if (c->route->spread != ROUTE_FIXED)
        qsort_r(c->order, count, sizeof *c->order, compare_rows, c->rows);
    return rekeyed;
}

static bool refuse_size(const struct mq_encoder *c, bool row, size_t size)
{
    const struct entry *e = &c->entry;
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
    error_fatal(
        c->err, "kafka-row-too-large",
        "%s:%" PRIu64 " needs a message of %zu bytes, and kafka.max.request.size is %" PRId64,
        buf_text(&what), e->origin.offset, size + RECORD_OVERHEAD, c->settings->max_request_bytes);
    buf_free(&what);
    return error_hint(c->err, "Raise it, and the topic's max.message.bytes with it, or leave %s.",
                      row ? "the large column out with canal.instance.filter.black.field"
                      : e->is_ddl == FLAG_TRUE
                          ? "DDL out with canal.instance.filter.query.ddl"
                          : "such statements out with canal.instance.filter.query.dml");
}

static uint8_t *add_message(const struct mq_encoder *c, const struct mq_envelope *to, size_t size)
{
    uint8_t *room = c->output.add(c->output.arg, to, size);
    if (!room)
        error_retry(c->err, "the batch was given up");
    return room;
}

/* With rules, canal builds packets anew, without the batch's id and without begin and end. */
static int64_t packet_id(const struct mq_encoder *c)
{
    return c->settings->dynamic_topic || c->settings->partition_hash ? PACKET_NO_ID : c->batch_id;
}

static bool send_packet(const struct mq_encoder *c, struct open_packet *p,
                        const char *const *headers)
{
    if (p->entries.size == 0)
        return true;
    struct mq_envelope to = { p->topic, p->partition, headers, p->reducible };
    uint8_t *room = add_message(c, &to, packet_size(packet_id(c), p->entries.size));
    if (room)
        packet_write(packet_id(c), buf_span(&p->entries), room);
    p->entries.size = 0;
    p->reducible = false;
    return room != NULL;
}

static struct open_packet *find_packet(struct mq_encoder *c, const char *topic, int32_t partition)
{
    c->key.size = 0;
    buf_add(&c->key, &partition, sizeof partition);
    buf_add_text(&c->key, topic);
    struct open_packet *p = map_get(&c->packets, buf_span(&c->key));
    if (!p) {
        p = xcalloc(1, sizeof *p);
        *p = (struct open_packet){ .topic = xstrdup(topic), .partition = partition };
        map_put(&c->packets, buf_span(&c->key), p);
    }
    return p;
}

/* Returns the entries of a packet that has room for size more bytes of them. */
static struct buf *packet_for(struct mq_encoder *c, int32_t partition, size_t size, bool reducible)
{
    struct open_packet *p = find_packet(c, c->route->topic, partition);
    if (packet_size(packet_id(c), p->entries.size + size) > c->reducible_limit &&
        !send_packet(c, p, NULL))
        return NULL;
    p->reducible = reducible || p->entries.size > 0;
    return &p->entries;
}

static bool accompanies_rows(const struct entry *e)
{
    return e->event == EVENT_QUERY && e->is_ddl == FLAG_UNSET;
}

static size_t row_size(const struct mq_encoder *c, size_t row)
{
    return c->settings->flat ? flat_row_size(c->flat, row) : packet_row_size(c->rows[row].bytes);
}

/* The size of a message that has nothing but the entry in hand, with that many bytes of rows. */
static size_t message_size(const struct mq_encoder *c, size_t rows_size)
{
    if (c->settings->flat)
        return flat_base_size(c->flat) + rows_size;
    return packet_size(packet_id(c), packet_entry_size(c->bytes, &c->entry, rows_size));
}

static bool put_piece(struct mq_encoder *c, int32_t partition, const size_t *rows, size_t count,
                      size_t rows_size)
{
    size_t size = message_size(c, rows_size);
    bool reducible = count > 1 || accompanies_rows(&c->entry);
    if (size > c->limit)
        return refuse_size(c, count > 0, size);
    if (c->settings->flat) {
        uint8_t *room = add_message(
            c, &(struct mq_envelope){ c->route->topic, partition, NULL, reducible }, size);
        if (room)
            flat_write(c->flat, rows, count, room);
        return room != NULL;
    }
    struct buf *entries =
        packet_for(c, partition, packet_entry_size(c->bytes, &c->entry, rows_size), reducible);
    if (!entries)
        return false;
    packet_add_entry(entries, c->bytes, &c->entry, rows_size);
    for (size_t n = 0; n < count; n++)
        packet_add_row(entries, c->rows[rows[n]].bytes);
    return true;
}

static void load_flat(struct mq_encoder *c)
{
    if (c->settings->flat && !flat_load(c->flat, &c->entry, c->batch_id, c->now_ms))
        abort(); /* the ring holds only what entry_write wrote */
}

/* To the partitions that c->rows have. */
static bool put_rows(struct mq_encoder *c)
{
    bool singly = !c->settings->flat && c->route->spread != ROUTE_FIXED; /* as canal does */
    load_flat(c);
    if (c->settings->flat && flat_row_count(c->flat) == 0)
        return put_piece(c, c->route->statement_partition, NULL, 0, 0);
    for (size_t first = 0, end; first < c->entry.row_count; first = end) {
        int32_t partition = c->rows[c->order[first]].partition;
        size_t size = row_size(c, c->order[first]);
        for (end = first + 1; end < c->entry.row_count && !singly; end++) {
            size_t row = c->order[end], larger = size + row_size(c, row);
            if (c->rows[row].partition != partition || message_size(c, larger) > c->reducible_limit)
                break;
            size = larger;
        }
        if (!put_piece(c, partition, c->order + first, end - first, size))
            return false;
    }
    return true;
}

static bool put_rows_everywhere(struct mq_encoder *c)
{
    for (int32_t partition = 0; partition < c->route->partitions; partition++) {
        for (size_t n = 0; n < c->entry.row_count; n++)
            c->rows[n].partition = partition;
        if (!put_rows(c))
            return false;
    }
    return true;
}

/* Takes c->bytes in hand, and cuts off the field that is not canal's. */
static void read_entry(struct mq_encoder *c)
{
    if (!view_entry(c->bytes, &c->entry))
        abort(); /* the ring holds only what entry_write wrote */
    if (c->entry.routing.data) {
        size_t size = wire_field_size(ENTRY_ROUTING, c->entry.routing.size);
        c->bytes = (struct span){ c->bytes.data + size, c->bytes.size - size };
    }
}

static bool put_rewritten_update(struct mq_encoder *c)
{
    struct buf entries = { 0 };
    bool good = mq_rewrite_update(&c->entry, c->route, &entries, c->err);
    for (struct view_list list = view_entries(buf_span(&entries));
         good && view_next(&list, &c->bytes);) {
        read_entry(c);
        spread_rows(c);
        good = put_rows(c);
    }
    buf_free(&entries);
    return good;
}

static bool put_change(struct mq_encoder *c)
{
    const struct entry *e = &c->entry;
    if (!mq_check_hash_columns(e, c->route, c->err))
        return false;
    if (spread_rows(c) || update_is_partial(e))
        return put_rewritten_update(c);
    return mq_needs_all_partitions(e, c->route) ? put_rows_everywhere(c) : put_rows(c);
}

/* The entry with snapshotReplaces has one row or none. The table's other partitions get it without
 * a row, so that their consumers empty their copies too. The flat form has no props. */
static bool put_replacement(struct mq_encoder *c)
{
    struct view_list rows = view_rows(&c->entry);
    struct span row;
    bool has_row = view_next(&rows, &row), unused = false;
    row = has_row ? row : span_of("");
    int32_t own = mq_row_partition(&c->entry, c->route, row, &unused);
    bool spread = !c->settings->flat && mq_spreads_table(c->route, row);
    for (int32_t partition = 0; spread && partition < c->route->partitions; partition++) {
        if (partition != own && !put_piece(c, partition, NULL, 0, 0))
            return false;
    }
    return has_row ? put_change(c) : c->settings->flat || put_piece(c, own, NULL, 0, 0);
}

static bool put_statement(struct mq_encoder *c)
{
    const struct entry *e = &c->entry;
    load_flat(c);
    if (!accompanies_rows(e) || message_size(c, 0) <= c->reducible_limit)
        return put_piece(c, c->route->statement_partition, NULL, 0, 0);
    log_info(c->instance->name,
             "the SQL text ahead of the rows at %.*s:%" PRIu64 " is over "
             "kafka.max.request.size or a topic's limit, so the rows are published without it",
             (int)e->origin.file.size, e->origin.file.data, e->origin.offset);
    return true;
}

/* A copy is a message of its own, so that its headers are about nothing else. */
static bool put_copy(struct mq_encoder *c, const struct mq_envelope *to)
{
    size_t size = message_size(c, 0), header_size = 0;
    for (const char *const *text = to->headers; *text; text++)
        header_size += strlen(*text) + HEADER_OVERHEAD;
    if (size + header_size > c->limit)
        return refuse_size(c, false, size + header_size);
    if (c->settings->flat) {
        uint8_t *room = add_message(c, to, size);
        if (room)
            flat_write(c->flat, NULL, 0, room);
        return room != NULL;
    }
    struct open_packet *p = find_packet(c, to->topic, to->partition);
    if (!send_packet(c, p, NULL))
        return false;
    packet_add_entry(&p->entries, c->bytes, &c->entry, 0);
    return send_packet(c, p, to->headers);
}

static bool put_copies(struct mq_encoder *c, const struct mq_copies *copies)
{
    struct buf bytes = { 0 }, count = { 0 };
    struct entry e = c->entry;
    struct entry_sizes sizes;
    e.schema = copies->schema;
    e.table = copies->table;
    e.routing = (struct span){ 0 };
    size_t size = entry_measure(&e, &sizes);
    entry_write(&e, &sizes, buf_reserve(&bytes, size));
    c->bytes = (struct span){ bytes.data + size - sizes.entry, sizes.entry };
    struct entry original = c->entry;
    read_entry(c);
    load_flat(c);

    char *id = xasprintf("%.*s:%" PRIu64 ":%" PRId64 ":%zu", (int)e.origin.file.size,
                         e.origin.file.data, e.origin.offset, e.origin.time_ms, copies->number);
    buf_printf(&count, "%zu", copies->count);
    const char *headers[] = { "canald.ddl.id", id, "canald.ddl.copies", buf_text(&count), NULL };
    bool good = true;
    for (size_t n = 0; good && n < copies->count; n++)
        good = put_copy(
            c, &(struct mq_envelope){ copies->topic, copies->partitions[n], headers, false });
    c->entry = original;
    free(id);
    buf_free(&count);
    buf_free(&bytes);
    return good;
}

static bool put_removal(struct mq_encoder *c)
{
    struct mq_copies *list = mq_plan_copies(&c->entry, c->route, c->routes);
    bool good = true;
    for (const struct mq_copies *copies = list; good && copies; copies = copies->next)
        good = put_copies(c, copies);
    mq_free_copies(list);
    return good;
}

static bool put_entry(struct mq_encoder *c)
{
    read_entry(c);
    if (c->bytes.size > c->largest_bytes && c->entry.row_count > 0) {
        c->largest_bytes = c->bytes.size;
        c->largest_schema = c->entry.schema;
        c->largest_table = c->entry.table;
    }
    if (c->entry.type != ENTRY_ROWDATA && (c->settings->flat || packet_id(c) == PACKET_NO_ID))
        return true;
    if (!find_route(c))
        return false;
    if (c->entry.event == EVENT_INSERT && view_has_prop(&c->entry, "snapshotReplaces"))
        return put_replacement(c);
    if (c->entry.row_count > 0)
        return put_change(c);
    return mq_removes_rows(&c->entry) ? put_removal(c) : put_statement(c);
}

static bool put_entries(void *encoder, struct error *err)
{
    struct mq_encoder *c = encoder;
    (void)err;
    while (view_next(&c->entries, &c->bytes)) {
        if (!put_entry(c))
            return false;
    }
    return true;
}

static bool send_packets(void *encoder, struct error *err)
{
    struct mq_encoder *c = encoder;
    (void)err;
    for (struct map_walk w = { 0 }; map_next(&c->packets, &w);) {
        if (!send_packet(c, w.value, NULL))
            return false;
    }
    return true;
}

bool mq_encode(struct mq_encoder *c, int64_t batch_id, const struct span *entries,
               size_t span_count, struct error *err)
{
    c->batch_id = batch_id;
    c->now_ms = clock_wall_ms();
    c->err = err;
    c->largest_bytes = 0;
    bool good = true;
    for (size_t n = 0; good && n < span_count; n++) {
        c->entries = view_entries(entries[n]);
        good = oversize_guard(put_entries, c, err);
    }
    if (good || err->code)
        good &= oversize_guard(send_packets, c, err);
    if (!good && oversize_is_no_memory(err) && c->largest_bytes > 0)
        oversize_name_table(c->largest_schema, c->largest_table, err);
    map_clear(&c->packets, free_packet);
    flat_clear(c->flat);
    return good;
}
