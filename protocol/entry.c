/* An entry is a header and a store value, each described once for wire.h to count and to write:
 *
 *   Messages.messages { Entry { header { ... } entryType storeValue { ... rows ... } } }
 *
 * The rows are in wire form already; entry_row.c makes them. */
#include "protocol/entry.h"

#include "protocol/decimal.h"
#include "protocol/fields.h"
#include "protocol/wire.h"

enum {
    FORMAT_VERSION = 1,
    /* Every entry has this sourceType, whatever its source. Canal's enum has no value for DM8, and
     * its clients have only ever had MYSQL from it. Consumers may rely on that. */
    SOURCE_MYSQL = 2,
};

static ALWAYS_INLINE bool holds_rows(const struct entry *e)
{
    return e->type == ENTRY_ROWDATA && !e->sql.data;
}

static ALWAYS_INLINE void put_pair(struct wire *w, unsigned field, const char *key,
                                   struct span value)
{
    struct span name = span_of(key);
    if (!value.data)
        return;
    wire_open(w, field,
              wire_field_size(PAIR_KEY, name.size) + wire_field_size(PAIR_VALUE, value.size));
    wire_bytes(w, PAIR_KEY, name);
    wire_bytes(w, PAIR_VALUE, value);
}

static ALWAYS_INLINE void put_header(struct wire *w, const struct entry *e)
{
    wire_number(w, HEADER_VERSION, FORMAT_VERSION);
    wire_bytes(w, HEADER_LOGFILE_NAME, e->origin.file);
    wire_number(w, HEADER_LOGFILE_OFFSET, e->origin.offset);
    wire_number(w, HEADER_SERVER_ID, e->origin.server_id);
    wire_bytes(w, HEADER_SERVER_ENCODING, span_of("UTF-8"));
    wire_number(w, HEADER_EXECUTE_TIME, (uint64_t)e->origin.time_ms);
    wire_number(w, HEADER_SOURCE_TYPE, SOURCE_MYSQL);
    wire_bytes(w, HEADER_SCHEMA_NAME, e->schema);
    wire_bytes(w, HEADER_TABLE_NAME, e->table);
    wire_number(w, HEADER_EVENT_LENGTH, e->origin.length);
    if (e->event != EVENT_NONE)
        wire_number(w, HEADER_EVENT_TYPE, e->event);
    wire_raw(w, e->origin.props);
    if (holds_rows(e))
        put_pair(w, HEADER_PROPS, "rowsCount", decimal_of(&(struct decimal){ 0 }, e->row_count));
    wire_bytes(w, HEADER_GTID, e->origin.gtid);
}

static ALWAYS_INLINE void put_xa(struct wire *w, unsigned field, const struct entry *e)
{
    put_pair(w, field, "XA_TYPE", e->xa_type);
    put_pair(w, field, "XA_XID", e->xa_xid);
}

static ALWAYS_INLINE void put_rows(struct wire *w, const struct entry *e)
{
    wire_number(w, CHANGE_TABLE_ID, e->table_id);
    wire_number(w, CHANGE_EVENT_TYPE, e->event);
    wire_number(w, CHANGE_IS_DDL, false);
    wire_raw(w, e->rows);
}

static ALWAYS_INLINE void put_statement(struct wire *w, const struct entry *e)
{
    wire_number(w, CHANGE_EVENT_TYPE, e->event);
    if (e->is_ddl != FLAG_UNSET)
        wire_number(w, CHANGE_IS_DDL, e->is_ddl == FLAG_TRUE);
    wire_bytes(w, CHANGE_SQL, e->sql);
    put_xa(w, CHANGE_PROPS, e);
    wire_bytes(w, CHANGE_DDL_SCHEMA_NAME, e->ddl_schema);
}

static ALWAYS_INLINE void put_store_value(struct wire *w, const struct entry *e)
{
    if (e->type == ENTRY_BEGIN) {
        put_xa(w, TRANSACTION_PROPS, e);
        wire_number(w, TRANSACTION_THREAD_ID, e->thread_id);
    } else if (e->type == ENTRY_END) {
        wire_bytes(w, TRANSACTION_ID, e->transaction_id);
        put_xa(w, TRANSACTION_PROPS, e);
    } else if (holds_rows(e)) {
        put_rows(w, e);
    } else {
        put_statement(w, e);
    }
}

size_t entry_measure(const struct entry *restrict e, struct entry_sizes *restrict sizes)
{
    struct wire header = wire_counter(), store_value = wire_counter(), frame = wire_counter();
    put_header(&header, e);
    put_store_value(&store_value, e);
    wire_bytes(&frame, ENTRY_ROUTING, e->routing);
    wire_open(&frame, ENTRY_HEADER, header.size);
    wire_number(&frame, ENTRY_ENTRY_TYPE, e->type);
    wire_open(&frame, ENTRY_STORE_VALUE, store_value.size);
    sizes->header = header.size;
    sizes->store_value = store_value.size;
    sizes->entry = frame.size + header.size + store_value.size;
    return sizes->whole = wire_field_size(MESSAGES_ENTRY, sizes->entry);
}

void entry_write(const struct entry *restrict e, const struct entry_sizes *restrict sizes,
                 uint8_t *restrict to)
{
    struct wire w = wire_writer(to);
    wire_open(&w, MESSAGES_ENTRY, sizes->entry);
    wire_bytes(&w, ENTRY_ROUTING, e->routing);
    wire_open(&w, ENTRY_HEADER, sizes->header);
    put_header(&w, e);
    wire_number(&w, ENTRY_ENTRY_TYPE, e->type);
    wire_open(&w, ENTRY_STORE_VALUE, sizes->store_value);
    put_store_value(&w, e);
}

static void add_pair(struct buf *to, unsigned field, const char *key, struct span value)
{
    struct wire counter = wire_counter();
    put_pair(&counter, field, key, value);
    struct wire w = wire_append(to, counter.size);
    put_pair(&w, field, key, value);
    wire_finish(&w, to);
}

void entry_add_prop(struct buf *props, const char *key, struct span value)
{
    add_pair(props, HEADER_PROPS, key, value);
}

void entry_add_emptied(struct buf *routing, const char *schema, const char *table)
{
    add_pair(routing, ROUTING_EMPTIED, schema, span_of(table));
}
