#include "protocol/view.h"

#include "protocol/fields.h"

/* A field and the kind of its value. A known field of the wrong kind thus matches no case and is
 * skipped, as Java does. */
#define NUMBER(field) ((field) << 3 | WIRE_VARINT)
#define BYTES(field) ((field) << 3 | WIRE_BYTES)

struct view_field {
    uint64_t tag, number;
    struct span bytes;
};

static ALWAYS_INLINE bool take_bytes(struct span *rest, uint64_t size, struct span *bytes)
{
    if (size > rest->size)
        return false;
    *bytes = (struct span){ rest->data, size };
    *rest = (struct span){ rest->data + size, rest->size - size };
    return true;
}

static ALWAYS_INLINE bool take_varint(struct span *rest, uint64_t *value)
{
    struct span taken;
    if (__builtin_expect(rest->size > 0 && rest->data[0] < 0x80, true)) {
        *value = rest->data[0];
        return take_bytes(rest, 1, &taken);
    }
    *value = 0;
    for (size_t i = 0; i < rest->size && i < WIRE_VARINT_MAX; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
        if (rest->data[i] < 0x80)
            return take_bytes(rest, i + 1, &taken);
    }
    return false;
}

static ALWAYS_INLINE bool take_value(struct span *rest, struct view_field *f)
{
    switch (f->tag & 7) {
    case WIRE_VARINT:
        return take_varint(rest, &f->number);
    case WIRE_BYTES:
        return take_varint(rest, &f->number) && take_bytes(rest, f->number, &f->bytes);
    case WIRE_FIXED64:
        return take_bytes(rest, sizeof(uint64_t), &f->bytes);
    case WIRE_FIXED32:
        return take_bytes(rest, sizeof(uint32_t), &f->bytes);
    default:
        return false;
    }
}

/* Consumes nothing on failure, so a message was whole if and only if nothing is left of it. */
static ALWAYS_INLINE bool take_field(struct span *message, struct view_field *f)
{
    struct span rest = *message;
    *f = (struct view_field){ 0 };
    if (!take_varint(&rest, &f->tag) || f->tag < NUMBER(1) || !take_value(&rest, f))
        return false;
    *message = rest;
    return true;
}

bool view_next(struct view_list *list, struct span *value)
{
    for (struct view_field f; take_field(&list->rest, &f);) {
        if (f.tag == BYTES(list->field)) {
            *value = f.bytes;
            return true;
        }
    }
    list->broken |= list->rest.size > 0;
    return false;
}

bool view_next_field(struct span *message, unsigned *field, struct span *value)
{
    struct span rest = *message;
    struct view_field f;
    if (!take_field(&rest, &f) || (f.tag & 7) != WIRE_BYTES || f.tag > UINT32_MAX)
        return false;
    *message = rest;
    *field = (unsigned)(f.tag >> 3);
    *value = f.bytes;
    return true;
}

bool view_number(struct span message, unsigned field, uint64_t *value)
{
    for (struct view_field f; take_field(&message, &f);)
        if (f.tag == NUMBER(field))
            *value = f.number;
    return message.size == 0;
}

bool view_bytes(struct span message, unsigned field, struct span *value)
{
    struct view_list list = view_list(message, field);
    while (view_next(&list, value))
        continue;
    return !list.broken;
}

const char *view_event_name(enum entry_event event)
{
    static const char *const names[] = {
        [EVENT_INSERT] = "INSERT",         [EVENT_UPDATE] = "UPDATE",
        [EVENT_DELETE] = "DELETE",         [EVENT_CREATE] = "CREATE",
        [EVENT_ALTER] = "ALTER",           [EVENT_ERASE] = "ERASE",
        [EVENT_QUERY] = "QUERY",           [EVENT_TRUNCATE] = "TRUNCATE",
        [EVENT_RENAME] = "RENAME",         [EVENT_CINDEX] = "CINDEX",
        [EVENT_DINDEX] = "DINDEX",         [EVENT_XACOMMIT] = "XACOMMIT",
        [EVENT_XAROLLBACK] = "XAROLLBACK",
    };
    return (size_t)event < COUNT_OF(names) ? names[event] : NULL;
}

/* entry_write puts the props side by side, and rowsCount last. */
static void extend_props(struct span *props, const uint8_t *start, struct span pair)
{
    static const uint8_t rows_count[] = "\x0a\x09rowsCount"; /* as the field PAIR_KEY */
    if (pair.size >= sizeof rows_count && memcmp(pair.data, rows_count, sizeof rows_count - 1) == 0)
        return;
    props->data = props->data ? props->data : start;
    props->size = (size_t)(pair.data + pair.size - props->data);
}

static bool read_header(struct span message, struct entry *e)
{
    const uint8_t *start = message.data;
    for (struct view_field f; take_field(&message, &f); start = message.data) {
        if (f.tag == BYTES(HEADER_LOGFILE_NAME))
            e->origin.file = f.bytes;
        else if (f.tag == NUMBER(HEADER_LOGFILE_OFFSET))
            e->origin.offset = f.number;
        else if (f.tag == NUMBER(HEADER_SERVER_ID))
            e->origin.server_id = f.number;
        else if (f.tag == NUMBER(HEADER_EXECUTE_TIME))
            e->origin.time_ms = (int64_t)f.number;
        else if (f.tag == BYTES(HEADER_SCHEMA_NAME))
            e->schema = f.bytes;
        else if (f.tag == BYTES(HEADER_TABLE_NAME))
            e->table = f.bytes;
        else if (f.tag == NUMBER(HEADER_EVENT_LENGTH))
            e->origin.length = f.number;
        else if (f.tag == BYTES(HEADER_GTID))
            e->origin.gtid = f.bytes;
        else if (f.tag == BYTES(HEADER_PROPS))
            extend_props(&e->origin.props, start, f.bytes);
    }
    return message.size == 0;
}

static bool read_prop(struct span pair, struct entry *e)
{
    struct span key = { 0 };
    if (!view_bytes(pair, PAIR_KEY, &key))
        return false;
    if (span_equal(key, span_of("XA_TYPE")))
        return view_bytes(pair, PAIR_VALUE, &e->xa_type);
    return !span_equal(key, span_of("XA_XID")) || view_bytes(pair, PAIR_VALUE, &e->xa_xid);
}

static bool read_transaction(struct span message, struct entry *e)
{
    for (struct view_field f; take_field(&message, &f);) {
        if (f.tag == BYTES(TRANSACTION_ID))
            e->transaction_id = f.bytes;
        else if (f.tag == NUMBER(TRANSACTION_THREAD_ID))
            e->thread_id = f.number;
        else if (f.tag == BYTES(TRANSACTION_PROPS) && !read_prop(f.bytes, e))
            return false;
    }
    return message.size == 0;
}

static bool read_change(struct span message, struct entry *e)
{
    e->rows = message;
    e->event = EVENT_UPDATE;
    for (struct view_field f; take_field(&message, &f);) {
        if (f.tag == BYTES(CHANGE_ROW_DATAS))
            e->row_count++;
        else if (f.tag == NUMBER(CHANGE_TABLE_ID))
            e->table_id = f.number;
        else if (f.tag == NUMBER(CHANGE_EVENT_TYPE))
            e->event = f.number <= EVENT_XAROLLBACK ? (enum entry_event)f.number : EVENT_NONE;
        else if (f.tag == NUMBER(CHANGE_IS_DDL))
            e->is_ddl = f.number ? FLAG_TRUE : FLAG_FALSE;
        else if (f.tag == BYTES(CHANGE_SQL))
            e->sql = f.bytes;
        else if (f.tag == BYTES(CHANGE_DDL_SCHEMA_NAME))
            e->ddl_schema = f.bytes;
        else if (f.tag == BYTES(CHANGE_PROPS) && !read_prop(f.bytes, e))
            return false;
    }
    return message.size == 0 && view_event_name(e->event);
}

bool view_entry(struct span entry, struct entry *e)
{
    struct span header = { 0 }, store_value = { 0 }, routing = { 0 };
    uint64_t type = ENTRY_ROWDATA;
    for (struct view_field f; take_field(&entry, &f);) {
        if (f.tag == BYTES(ENTRY_HEADER))
            header = f.bytes;
        else if (f.tag == NUMBER(ENTRY_ENTRY_TYPE))
            type = f.number;
        else if (f.tag == BYTES(ENTRY_STORE_VALUE))
            store_value = f.bytes;
        else if (f.tag == BYTES(ENTRY_ROUTING))
            routing = f.bytes;
    }
    if (entry.size > 0 || !header.data || !store_value.data || type < ENTRY_BEGIN ||
        type > ENTRY_END)
        return false;
    *e = (struct entry){ .type = (enum entry_type)type, .routing = routing };
    return read_header(header, e) &&
           (type == ENTRY_ROWDATA ? read_change(store_value, e) : read_transaction(store_value, e));
}

bool view_head(struct span written, struct view_head *head)
{
    struct view_field f;
    *head = (struct view_head){ 0 };
    if (!take_field(&written, &f) || f.tag != BYTES(MESSAGES_ENTRY))
        return false;
    struct span entry = f.bytes;
    while (take_field(&entry, &f) && f.tag == BYTES(ENTRY_ROUTING))
        head->routing = f.bytes;
    if (f.tag != BYTES(ENTRY_HEADER))
        return false;
    struct span header = f.bytes;
    while (take_field(&header, &f)) {
        if (f.tag == BYTES(HEADER_SCHEMA_NAME)) {
            head->schema = f.bytes;
        } else if (f.tag == BYTES(HEADER_TABLE_NAME)) {
            head->table = f.bytes;
        } else if (f.tag == NUMBER(HEADER_EVENT_TYPE)) {
            head->event = (enum entry_event)f.number;
            return f.number <= EVENT_XAROLLBACK;
        }
    }
    return header.size == 0;
}

bool view_has_prop(const struct entry *e, const char *key)
{
    struct view_list props = view_list(e->origin.props, HEADER_PROPS);
    for (struct span pair, name = { 0 }; view_next(&props, &pair);) {
        if (view_bytes(pair, PAIR_KEY, &name) && span_equal(name, span_of(key)))
            return true;
    }
    return false;
}

struct view_list view_entries(struct span messages)
{
    return view_list(messages, MESSAGES_ENTRY);
}

struct view_list view_rows(const struct entry *e)
{
    return view_list(e->rows, CHANGE_ROW_DATAS);
}

struct view_list view_before(struct span row)
{
    return view_list(row, ROWDATA_BEFORE);
}

struct view_list view_after(struct span row)
{
    return view_list(row, ROWDATA_AFTER);
}

bool view_next_column(struct view_list *image, struct view_column *column)
{
    struct span message;
    if (!view_next(image, &message))
        return false;
    *column = (struct view_column){ 0 };
    for (struct view_field f; take_field(&message, &f);) {
        if (f.tag == NUMBER(COLUMN_INDEX))
            column->index = (int32_t)f.number;
        else if (f.tag == NUMBER(COLUMN_SQL_TYPE))
            column->sql_type = (int32_t)f.number;
        else if (f.tag == BYTES(COLUMN_NAME))
            column->name = f.bytes;
        else if (f.tag == NUMBER(COLUMN_IS_KEY))
            column->key = f.number;
        else if (f.tag == NUMBER(COLUMN_UPDATED))
            column->updated = f.number;
        else if (f.tag == NUMBER(COLUMN_IS_NULL))
            column->null = f.number;
        else if (f.tag == BYTES(COLUMN_VALUE))
            column->value = f.bytes;
        else if (f.tag == BYTES(COLUMN_MYSQL_TYPE))
            column->type = f.bytes;
    }
    image->broken |= message.size > 0;
    return message.size == 0;
}

struct view_updates view_updates(struct span row)
{
    return (struct view_updates){ view_after(row), { .index = -1 } };
}

bool view_was_updated(struct view_updates *updates, int32_t index)
{
    while (updates->column.index < index)
        if (!view_next_column(&updates->after, &updates->column))
            return false;
    return updates->column.index == index && updates->column.updated;
}
