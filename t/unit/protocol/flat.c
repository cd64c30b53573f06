/* Flat JSON against what jansson makes of the entry as protobuf-c reads it. */
#include "protocol/flat.h"

#include <jansson.h>

#include "protocol/canal_entry.pb-c.h"

#include "entry_sample.h"
#include "t/unit/tap.h"

enum {
    BATCH_ID = 7,
    NOW_MS = 1234,
    INDEX_MAX = 40 * SAMPLE_COLUMNS_MAX,
};

static json_t *string_of(ProtobufCBinaryData text)
{
    return json_stringn(text.len ? (const char *)text.data : "", text.len);
}

static json_t *value_of(const Canal__Column *c)
{
    return c->is_null ? json_null() : string_of(c->value);
}

static json_t *old_of(const Canal__RowData *row)
{
    json_t *old = json_object(), *updated = json_object();
    for (size_t i = 0; i < row->n_after_columns; i++)
        if (row->after_columns[i]->updated)
            json_object_set_new(updated, row->after_columns[i]->name, json_true());
    for (size_t i = 0; i < row->n_before_columns; i++) {
        const Canal__Column *before = row->before_columns[i];
        if (json_object_get(updated, before->name))
            json_object_set_new(old, before->name, value_of(before));
    }
    json_decref(updated);
    return old;
}

static void append(json_t *flat, const char *key, json_t *member)
{
    if (json_is_null(json_object_get(flat, key)))
        json_object_set_new(flat, key, json_array());
    json_array_append_new(json_object_get(flat, key), member);
}

static void put(json_t *flat, const char *key, const char *name, json_t *member)
{
    if (json_is_null(json_object_get(flat, key)))
        json_object_set_new(flat, key, json_object());
    json_object_set_new(json_object_get(flat, key), name, member);
}

static const Canal__Column *find(Canal__Column **columns, size_t count, int32_t index)
{
    for (size_t i = 0; i < count; i++)
        if (columns[i]->index == index)
            return columns[i];
    return NULL;
}

static bool is_partial(const Canal__RowData *row)
{
    for (size_t i = 0; i < row->n_before_columns; i++)
        if (!find(row->after_columns, row->n_after_columns, row->before_columns[i]->index))
            return true;
    return false;
}

static void expect_row(json_t *flat, const Canal__RowData *row, const Canal__RowChange *change)
{
    Canal__EventType event = change->event_type;
    bool deleted = event == CANAL__EVENT_TYPE__DELETE;
    bool completed = event == CANAL__EVENT_TYPE__UPDATE && is_partial(change->row_datas[0]);
    json_t *data = json_object();
    for (int32_t index = 0; index <= INDEX_MAX; index++) {
        const Canal__Column *c =
            deleted ? NULL : find(row->after_columns, row->n_after_columns, index);
        if (!c && (deleted || completed))
            c = find(row->before_columns, row->n_before_columns, index);
        if (!c)
            continue;
        json_object_set_new(data, c->name, value_of(c));
        if (c->is_key && !json_object_get(json_object_get(flat, "sqlType"), c->name))
            append(flat, "pkNames", json_string(c->name));
        put(flat, "mysqlType", c->name, json_string(c->mysql_type));
        put(flat, "sqlType", c->name, json_integer(c->sql_type));
    }
    append(flat, "data", data);
    if (event == CANAL__EVENT_TYPE__UPDATE)
        append(flat, "old", old_of(row));
}

static json_t *expect(struct span bytes)
{
    Canal__Entry *entry = xcheck(canal__entry__unpack(NULL, bytes.size, bytes.data));
    Canal__RowChange *change =
        xcheck(canal__row_change__unpack(NULL, entry->store_value.len, entry->store_value.data));
    const Canal__Header *h = entry->header;
    const ProtobufCEnumValue *type = protobuf_c_enum_descriptor_get_value(
        &canal__event_type__descriptor, (int)change->event_type);
    json_t *flat =
        xcheck(json_pack("{sn so sI so si sb sn sn sn so sn so si ss}", "data", "database",
                         string_of(h->schema_name), "es", (json_int_t)h->execute_time, "gtid",
                         string_of(h->gtid), "id", BATCH_ID, "isDdl", change->is_ddl, "mysqlType",
                         "old", "pkNames", "sql", string_of(change->sql), "sqlType", "table",
                         string_of(h->table_name), "ts", NOW_MS, "type", type->name));
    for (size_t i = 0; i < change->n_row_datas; i++)
        expect_row(flat, change->row_datas[i], change);
    if (json_is_null(json_object_get(flat, "sqlType"))) { /* no row has a column */
        json_object_set_new(flat, "data", json_null());
        json_object_set_new(flat, "old", json_null());
    }
    canal__row_change__free_unpacked(change, NULL);
    canal__entry__free_unpacked(entry, NULL);
    return flat;
}

/* As text, so that the order of keys counts. */
static const char *dump(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text ? sample_keep(text) : "not JSON";
}

static bool flattened_right(const struct sample *s, struct buf *json)
{
    struct span entry = sample_entry(s);
    if (!flat_append(json, entry, BATCH_ID, NOW_MS))
        return false;
    if (s->entry.type != ENTRY_ROWDATA)
        return json->size == 0;
    json_t *got =
        json_loadb(buf_text(json), json->size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    return strcmp(dump(got), dump(expect(entry))) == 0 && !memchr(json->data, '\n', json->size);
}

static void test_random_entries(struct buf *json)
{
    int wrong = 0;
    for (int i = 0; i < 2000; i++) {
        struct sample s = sample_new();
        buf_clear(json);
        wrong += !flattened_right(&s, json);
        sample_release();
    }
    is_number(wrong, 0, "random entries give the expected object, on one line");
}

static void test_update(struct buf *json)
{
    struct entry_value one = { span_of("1"), VALUE_PRESENT, false },
                       two = { span_of("2"), VALUE_PRESENT, false },
                       odd = { { (const uint8_t *)"a\0\"\n", 4 }, VALUE_PRESENT, false },
                       null = { .state = VALUE_NULL };
    struct entry_value images[][2] = { { one, null }, { one, odd }, { one, odd }, { two, odd } };
    struct sample s = {
        .entry = { .type = ENTRY_ROWDATA,
                   .event = EVENT_UPDATE,
                   .origin.time_ms = 1000,
                   .schema = span_of("shop"),
                   .table = span_of("t"),
                   .row_count = 2 },
        .column_count = 2,
        .columns = { { "id", "bigint", 0, true, -5, -5, 3 },
                     { "v", "text", 1, false, 12, 12, 12 } },
        .rows = { { images[0], images[1] }, { images[2], images[3] } },
    };
    for (size_t i = 0; i < s.entry.row_count; i++)
        entry_mark_updated(s.rows[i].before, s.rows[i].after, s.column_count);
    buf_clear(json);
    ok(flat_append(json, sample_entry(&s), BATCH_ID, NOW_MS), "an update is read");
    is_text(buf_text(json),
            "{\"data\":[{\"id\":\"1\",\"v\":\"a\\u0000\\\"\\n\"},"
            "{\"id\":\"2\",\"v\":\"a\\u0000\\\"\\n\"}],"
            "\"database\":\"shop\",\"es\":1000,\"gtid\":\"\",\"id\":7,\"isDdl\":false,"
            "\"mysqlType\":{\"id\":\"bigint\",\"v\":\"text\"},"
            "\"old\":[{\"v\":null},{\"id\":\"1\"}],"
            "\"pkNames\":[\"id\"],\"sql\":\"\","
            "\"sqlType\":{\"id\":-5,\"v\":12},\"table\":\"t\",\"ts\":1234,\"type\":\"UPDATE\"}",
            "old holds what changed in each row, and not in one before it");
    sample_release();
}

static void test_cut_entries(struct buf *json)
{
    int taken = 0;
    buf_clear(json);
    for (int i = 0; i < 2000; i++) {
        struct sample s = sample_new();
        struct span entry = sample_entry(&s);
        entry.size = sample_below(entry.size);
        taken += flat_append(json, sample_copy(entry), BATCH_ID, NOW_MS);
        sample_release();
    }
    ok(taken == 0 && json->size == 0, "an entry that is cut short is refused, and adds nothing");
}

static void test_damaged_entries(struct buf *json)
{
    int refused = 0, left_over = 0;
    for (int i = 0; i < 3000; i++) {
        struct sample s = sample_new();
        struct span entry = sample_entry(&s);
        size_t at = sample_below(entry.size);
        ((uint8_t *)entry.data)[at] = (uint8_t)sample_bits();
        buf_clear(json);
        if (!flat_append(json, entry, BATCH_ID, NOW_MS)) {
            refused++;
            left_over += json->size > 0;
        }
        sample_release();
    }
    ok(refused > 0 && left_over == 0, "nor does one that is refused halfway");
}

int main(void)
{
    struct buf json = { 0 };
    test_update(&json);
    test_random_entries(&json);
    test_cut_entries(&json);
    test_damaged_entries(&json);
    buf_free(&json);
    return done_testing();
}
