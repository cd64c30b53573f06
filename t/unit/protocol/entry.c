/* The entry writer against protobuf-c and against bytes that canal sent, and view.c against both.
 */
#include "protocol/canal_entry.pb-c.h"
#include "protocol/canal_packet.pb-c.h"
#include "protocol/view.h"

#include "entry_sample.h"
#include "hex.h"
#include "t/unit/tap.h"

#define SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))
#define SET_TEXT(message, field, text)                                                             \
    ((message)->has_##field = (text).data != NULL, (message)->field = binary(text))

static ProtobufCBinaryData binary(struct span text)
{
    return (ProtobufCBinaryData){ text.size, (uint8_t *)text.data };
}

static void *new_message(const ProtobufCMessageDescriptor *descriptor)
{
    void *message = sample_alloc(descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static struct span pack(const void *message)
{
    uint8_t *bytes = sample_alloc(protobuf_c_message_get_packed_size(message));
    return (struct span){ bytes, protobuf_c_message_pack(message, bytes) };
}

static void add_pair(Canal__Pair ***pairs, size_t *count, const char *key, struct span value)
{
    if (!value.data)
        return;
    if (!*pairs)
        *pairs = sample_alloc(2 * sizeof(void *));
    Canal__Pair *pair = (*pairs)[(*count)++] = new_message(&canal__pair__descriptor);
    pair->key = (char *)key;
    SET_TEXT(pair, value, value);
}

static void add_xa(Canal__Pair ***pairs, size_t *count, const struct entry *e)
{
    add_pair(pairs, count, "XA_TYPE", e->xa_type);
    add_pair(pairs, count, "XA_XID", e->xa_xid);
}

static Canal__Column *make_column(const struct entry_column *c, struct entry_value v, bool after)
{
    Canal__Column *m = new_message(&canal__column__descriptor);
    SET(m, index, (int32_t)c->index);
    SET(m, sql_type, c->sql_type);
    if (v.state != VALUE_PRESENT)
        m->sql_type = v.state == VALUE_NULL ? c->sql_type_null : c->sql_type_promoted;
    m->name = (char *)c->name;
    SET(m, is_key, c->key);
    SET(m, updated, after && v.updated);
    SET(m, is_null, v.state == VALUE_NULL);
    if (v.state != VALUE_NULL)
        SET(m, value, binary(v.text));
    m->mysql_type = (char *)c->type;
    return m;
}

static Canal__Column **make_image(const struct sample *s, const struct entry_value *values,
                                  bool after, size_t *count)
{
    Canal__Column **columns = sample_alloc(s->column_count * sizeof(void *));
    for (size_t i = 0; values && i < s->column_count; i++)
        if (values[i].state != VALUE_ABSENT)
            columns[(*count)++] = make_column(&s->columns[i], values[i], after);
    return columns;
}

static void *make_change(const struct sample *s)
{
    const struct entry *e = &s->entry;
    Canal__RowChange *m = new_message(&canal__row_change__descriptor);
    SET(m, event_type, (Canal__EventType)e->event);
    if (!e->sql.data)
        SET(m, table_id, (int64_t)e->table_id);
    if (!e->sql.data || e->is_ddl != FLAG_UNSET)
        SET(m, is_ddl, e->is_ddl == FLAG_TRUE);
    SET_TEXT(m, sql, e->sql);
    SET_TEXT(m, ddl_schema_name, e->ddl_schema);
    add_xa(&m->props, &m->n_props, e);
    m->n_row_datas = e->row_count;
    m->row_datas = sample_alloc(e->row_count * sizeof(void *));
    for (size_t i = 0; i < e->row_count; i++) {
        Canal__RowData *row = m->row_datas[i] = new_message(&canal__row_data__descriptor);
        row->before_columns = make_image(s, s->rows[i].before, false, &row->n_before_columns);
        row->after_columns = make_image(s, s->rows[i].after, true, &row->n_after_columns);
    }
    return m;
}

static void *make_store_value(const struct sample *s)
{
    const struct entry *e = &s->entry;
    if (e->type == ENTRY_ROWDATA)
        return make_change(s);
    if (e->type == ENTRY_BEGIN) {
        Canal__TransactionBegin *m = new_message(&canal__transaction_begin__descriptor);
        SET(m, thread_id, (int64_t)e->thread_id);
        add_xa(&m->props, &m->n_props, e);
        return m;
    }
    Canal__TransactionEnd *m = new_message(&canal__transaction_end__descriptor);
    SET_TEXT(m, transaction_id, e->transaction_id);
    add_xa(&m->props, &m->n_props, e);
    return m;
}

static Canal__Header *make_header(const struct sample *s)
{
    const struct entry *e = &s->entry;
    Canal__Header *m = new_message(&canal__header__descriptor);
    SET(m, version, 1);
    SET_TEXT(m, logfile_name, e->origin.file);
    SET(m, logfile_offset, (int64_t)e->origin.offset);
    SET(m, server_id, (int64_t)e->origin.server_id);
    m->server_encoding = (char *)"UTF-8";
    SET(m, execute_time, e->origin.time_ms);
    SET(m, source_type, CANAL__SOURCE_TYPE__MYSQL);
    SET_TEXT(m, schema_name, e->schema);
    SET_TEXT(m, table_name, e->table);
    SET(m, event_length, (int64_t)e->origin.length);
    if (e->type == ENTRY_ROWDATA)
        SET(m, event_type, (Canal__EventType)e->event);
    add_pair(&m->props, &m->n_props, "curtGtidSn", s->sequence);
    if (e->type == ENTRY_ROWDATA && !e->sql.data)
        add_pair(&m->props, &m->n_props, "rowsCount",
                 span_of(sample_keep(xasprintf("%zu", e->row_count))));
    SET_TEXT(m, gtid, e->origin.gtid);
    return m;
}

static bool written_like_protobuf_c(const struct sample *s)
{
    Canal__Entry *entry = new_message(&canal__entry__descriptor);
    entry->header = make_header(s);
    SET(entry, entry_type, (Canal__EntryType)s->entry.type);
    SET(entry, store_value, binary(pack(make_store_value(s))));

    ProtobufCBinaryData only = binary(pack(entry));
    Canal__Messages batch = CANAL__MESSAGES__INIT;
    batch.n_messages = 1;
    batch.messages = &only;
    return span_equal(sample_write(s), pack(&batch));
}

/* What was read, written again, must be what was written. The rows have their own test in flat.c.
 */
static bool read_back(struct sample s)
{
    struct view_list entries = view_entries(sample_write(&s));
    struct span written, extra;
    if (!view_next(&entries, &written) || view_next(&entries, &extra) || entries.broken)
        return false;
    return view_entry(written, &s.entry) && span_equal(sample_entry(&s), written);
}

static void test_random_entries(void)
{
    int miswritten = 0, misread = 0;
    for (int i = 0; i < 3000; i++) {
        struct sample s = sample_new();
        miswritten += !written_like_protobuf_c(&s);
        misread += !read_back(s);
        sample_release();
    }
    is_number(miswritten, 0, "random entries have the bytes that protobuf-c gives");
    is_number(misread, 0, "and are read back whole");
}

/* A value lies inside five lengths. Going up to an edge in ones takes each of them across it. */
static void test_edge(size_t edge, size_t from)
{
    uint8_t *text = xmalloc(edge + 1);
    for (size_t i = 0; i <= edge; i++)
        text[i] = (uint8_t)(i % 127);
    int wrong = 0;
    for (size_t size = from; size <= edge + 1; size++) {
        struct entry_value value = { { text, size }, VALUE_PRESENT, true };
        struct sample s = {
            .entry = { .type = ENTRY_ROWDATA, .event = EVENT_INSERT, .row_count = 1 },
            .column_count = 1,
            .columns = { { .name = "v", .type = "blob", .sql_type = -4 } },
            .rows = { { .after = &value } },
        };
        wrong += !written_like_protobuf_c(&s);
        sample_release();
    }
    free(text);
    ok(wrong == 0, "every length is right on both sides of %zu", edge);
}

static void test_bytes_of_canal(void)
{
    struct entry_value values[] = {
        { span_of("0"), VALUE_PRESENT, false },
        { span_of(""), VALUE_PRESENT, false },
        { .state = VALUE_NULL },
    };
    entry_mark_updated(NULL, values, COUNT_OF(values));
    struct sample s = {
        .entry = { .type = ENTRY_ROWDATA, .event = EVENT_INSERT, .table_id = 18, .row_count = 1 },
        .column_count = 3,
        .columns = { { "id", "int(11)", 0, true, 4, 4, 4 },
                     { "v", "varchar(2000)", 1, false, 12, 12, 12 },
                     { "n", "int(11)", 2, false, 4, 4, 4 } },
        .rows = { { .after = values } },
    };
    struct span got = sample_entry(&s);
    struct span expected =
        hex_bytes("1a5c 0812 1001 5000 6254"
                  "121a 0800 1004 1a026964 2001 2801 3000 420130 5207696e7428313129"
                  "121e 0801 100c 1a0176 2000 2801 3000 4200 520d76617263686172283230303029"
                  "1216 0802 1004 1a016e 2000 2801 3001 5207696e7428313129");
    ok(memmem(got.data, got.size, expected.data, expected.size),
       "zero, the empty text and NULL are written as canal writes them");
    sample_release();
}

static void test_updated(void)
{
    const struct entry_value absent = { span_of("a"), VALUE_ABSENT, false },
                             null = { span_of("stale"), VALUE_NULL, false },
                             other_null = { .state = VALUE_NULL },
                             empty = { span_of(""), VALUE_PRESENT, false },
                             a = { span_of("a"), VALUE_PRESENT, false },
                             promoted = { span_of("a"), VALUE_PROMOTED, false },
                             a0b = { { (const uint8_t *)"a\0b", 3 }, VALUE_PRESENT, false },
                             a0c = { { (const uint8_t *)"a\0c", 3 }, VALUE_PRESENT, false };
    const struct {
        const char *name;
        struct entry_value before, after;
        bool updated;
    } cases[] = {
        { "the same text", a, a, false },
        { "the same text with another sqlType", a, promoted, false },
        { "NULL twice", null, other_null, false },
        { "NULL, then the empty text", other_null, empty, true },
        { "the empty text, then NULL", empty, other_null, true },
        { "no before value", absent, a, true },
        { "no before value, then NULL", absent, null, true },
        { "a longer text", a, a0b, true },
        { "a change after a NUL", a0b, a0c, true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct entry_value after = cases[i].after;
        after.updated = !cases[i].updated;
        entry_mark_updated(&cases[i].before, &after, 1);
        ok(after.updated == cases[i].updated, "updated: %s", cases[i].name);
    }
}

int main(void)
{
    test_bytes_of_canal();
    test_updated();
    test_random_entries();
    test_edge(1 << 7, 0);
    test_edge(1 << 14, (1 << 14) - 128);
    test_edge(1 << 21, (1 << 21) - 128);
    return done_testing();
}
