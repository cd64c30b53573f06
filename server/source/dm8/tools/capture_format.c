#include "source/dm8/tools/capture_format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

static const char *const rba_columns[] = { "RBASQN", "RBABLK", "RBABYTE" };

json_t *dm8_header_to_json(struct dm8_syntax syntax)
{
    return xcheck(json_pack("{si ss sb sb sb sb}", "capture", DM8_CAPTURE_FORMAT, "canald",
                            PACKAGE_VERSION, "case_sensitive", !syntax.ignores_case,
                            "backslash_escape", syntax.backslash_escapes, "dates_hold_time",
                            syntax.dates_hold_time, "decimal_floats", syntax.decimal_floats));
}

json_t *dm8_table_to_json(const struct dm8_table *t)
{
    json_t *columns = xcheck(json_array());
    for (size_t i = 0; i < t->def.column_count; i++) {
        const struct column *c = &t->def.columns[i];
        json_array_append_new(columns,
                              xcheck(json_pack("{ss ss so* so*}", "name", c->name, "type",
                                               c->type.text, "key", c->key ? json_true() : NULL,
                                               "virtual", dm8_is_virtual(c) ? json_true() : NULL)));
    }
    return xcheck(json_pack("{sI ss ss so ss*}", "id", (json_int_t)t->id, "schema", t->def.schema,
                            "name", t->def.name, "columns", columns, "key_name", t->key_name));
}

static bool is_set(const json_t *flag)
{
    return json_is_true(flag) || json_integer_value(flag) != 0;
}

static bool add_column(struct dm8_table *t, json_t *object, json_error_t *why)
{
    const char *name, *type;
    json_t *key = NULL, *computed = NULL;
    if (json_unpack_ex(object, why, 0, "{ss ss s?o s?o}", "name", &name, "type", &type, "key", &key,
                       "virtual", &computed) != 0)
        return false;
    struct column *c = dm8_table_add_column(t, name, type);
    c->key = is_set(key);
    c->origin = is_set(computed) ? COLUMN_GENERATED : COLUMN_PLAIN;
    return true;
}

struct dm8_table *dm8_table_from_json(json_t *object, struct error *err)
{
    json_int_t id;
    const char *schema, *name, *key_name = NULL;
    json_t *columns;
    json_error_t why;
    bool good = json_unpack_ex(object, &why, 0, "{sI ss ss so s?s}", "id", &id, "schema", &schema,
                               "name", &name, "columns", &columns, "key_name", &key_name) == 0;
    if (good && (!json_is_array(columns) || json_array_size(columns) > DM8_MAX_COLUMNS)) {
        error_set(err, "the table's columns are not a list of at most %d", DM8_MAX_COLUMNS);
        return NULL;
    }
    struct dm8_table *t = good ? dm8_table_new((uint64_t)id, schema, name) : NULL;
    for (size_t i = 0; good && i < json_array_size(columns); i++)
        good = add_column(t, json_array_get(columns, i), &why);
    if (!good) {
        dm8_table_free(t);
        error_set(err, "the table is malformed: %s", why.text);
        return NULL;
    }
    text_replace(&t->key_name, key_name);
    if (t->def.column_count == 0)
        dm8_table_set_unknown(t, "the capture lists no column of it");
    return t;
}

static void set_number(json_t *object, const char *name, int64_t value)
{
    json_object_set_new(object, name, xcheck(json_integer(value)));
}

static void set_text(json_t *object, const char *name, struct span text)
{
    if (text.size == 0)
        return;
    struct buf valid = { 0 };
    utf8_add_repaired(&valid, text);
    json_object_set_new(object, name, xcheck(json_stringn(buf_text(&valid), valid.size)));
    buf_free(&valid);
}

json_t *dm8_row_to_json(const struct dm8_row *row)
{
    json_t *o = xcheck(json_object());
    set_number(o, "SCN", (int64_t)row->scn);
    struct buf hex = { 0 };
    if (row->has_xid)
        buf_printf(&hex, "%016" PRIX64, row->xid);
    set_text(o, "XID", buf_span(&hex));
    if (row->code >= 0)
        set_number(o, "OPERATION_CODE", row->code);
    set_number(o, "ROLL_BACK", row->undone);
    set_number(o, "SSN", (int64_t)row->fragment);
    set_number(o, "CSF", row->continued);
    set_text(o, "RS_ID", row->rs_id);
    for (size_t i = 0; i < COUNT_OF(rba_columns); i++)
        set_number(o, rba_columns[i], row->rba[i]);
    set_text(o, "TIMESTAMP", row->time);
    if (row->object)
        set_number(o, "DATA_OBJ#", (int64_t)row->object);
    set_text(o, "ROW_ID", row->row_id);
    set_text(o, "SEG_OWNER", row->owner);
    set_text(o, "SQL_REDO", row->text);
    hex.size = 0;
    for (size_t i = utf8_valid(row->text) ? row->text.size : 0; i < row->text.size; i++)
        buf_printf(&hex, "%02X", row->text.data[i]);
    set_text(o, "SQL_REDO_HEX", buf_span(&hex));
    buf_free(&hex);
    return o;
}

/* A row's JSON object, and the name of a member that was found malformed, or NULL. */
struct row_json {
    json_t *object;
    const char *malformed;
};

static json_t *get_member(const struct row_json *m, const char *name)
{
    json_t *value = json_object_get(m->object, name);
    return json_is_null(value) ? NULL : value;
}

static struct span span_of_json(const json_t *string)
{
    const char *text = json_string_value(string);
    return (struct span){ (const uint8_t *)(text ? text : ""), json_string_length(string) };
}

static struct span get_text(struct row_json *m, const char *name)
{
    json_t *value = get_member(m, name);
    if (value && !json_is_string(value))
        m->malformed = name;
    return span_of_json(value);
}

/* Tools that export a view often quote its numbers. */
static int64_t get_number(struct row_json *m, const char *name, int64_t absent)
{
    json_t *value = get_member(m, name);
    uint64_t quoted;
    if (json_is_integer(value))
        return json_integer_value(value);
    if (number_parse(span_of_json(value), &quoted) && quoted <= INT64_MAX)
        return (int64_t)quoted;
    if (value)
        m->malformed = name;
    return absent;
}

static uint64_t get_non_negative(struct row_json *m, const char *name)
{
    int64_t value = get_number(m, name, 0);
    return value > 0 ? (uint64_t)value : 0;
}

static void read_xid(struct row_json *m, struct dm8_row *row)
{
    struct span hex = get_text(m, "XID");
    const char *start = (const char *)hex.data;
    char *end;
    row->xid = strtoull(start, &end, 16);
    row->has_xid = hex.size > 0;
    size_t max_size = strncasecmp(start, "0x", 2) == 0 ? 18 : 16;
    if (row->has_xid && (!isxdigit(hex.data[0]) || end != start + hex.size || hex.size > max_size))
        m->malformed = "XID";
}

static void read_sql_redo(struct row_json *m, struct dm8_row *row, struct buf *scratch)
{
    struct span hex = get_text(m, "SQL_REDO_HEX");
    scratch->size = 0;
    for (size_t i = 0; i < hex.size; i += 2) {
        const char pair[] = { (char)hex.data[i], (char)hex.data[i + 1], '\0' };
        if (!isxdigit(hex.data[i]) || !isxdigit(hex.data[i + 1]))
            m->malformed = "SQL_REDO_HEX";
        buf_add_byte(scratch, (uint8_t)strtoul(pair, NULL, 16));
    }
    row->text = hex.size > 0 ? buf_span(scratch) : get_text(m, "SQL_REDO");
}

bool dm8_row_from_json(struct dm8_row *row, json_t *object, struct buf *scratch, struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, "the row is not an object");
    struct row_json m = { object, NULL };
    json_t *rs_id = get_member(&m, "RS_ID");
    if (json_is_integer(rs_id))
        json_object_set_new(object, "RS_ID",
                            json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(rs_id)));
    *row = (struct dm8_row){ 0 };
    row->scn = get_non_negative(&m, "SCN");
    row->code = get_number(&m, "OPERATION_CODE", -1);
    row->undone = get_number(&m, "ROLL_BACK", 0) != 0;
    row->continued = get_number(&m, "CSF", 0) != 0;
    row->fragment = get_non_negative(&m, "SSN");
    row->object = get_non_negative(&m, "DATA_OBJ#");
    for (size_t i = 0; i < COUNT_OF(rba_columns); i++)
        row->rba[i] = get_number(&m, rba_columns[i], 0);
    row->rs_id = get_text(&m, "RS_ID");
    row->row_id = get_text(&m, "ROW_ID");
    row->time = get_text(&m, "TIMESTAMP");
    row->owner = get_text(&m, "SEG_OWNER");
    read_xid(&m, row);
    read_sql_redo(&m, row, scratch);
    if (row->scn == 0)
        m.malformed = "SCN";
    return !m.malformed || error_set(err, "the row's %s is malformed", m.malformed);
}
