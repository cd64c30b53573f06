/* A stored table, where each text follows its size (4):
 *
 *     format (1) | id (8) | state (1) | schema | name | unknown_reason | key name
 *     name | type | flags (1)     ...for each column; the flags are 1 key, 2 virtual
 *
 * If the columns' ids are not their positions, the format has the bit WITH_IDS. The last id given
 * (4) then follows the key name, and each column's id (4) follows its flags. */
#include "source/dm8/ddl/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/input.h"
#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"

enum {
    OLD_FORMAT = 1,
    FORMAT = 2,
    WITH_IDS = 0x80,
    FLAG_KEY = 1,
    FLAG_VIRTUAL = 2,
};

uint64_t dm8_redo_object(const char *name)
{
    static const char prefix[] = "OBJ# ";
    uint64_t id;
    if (!name || !text_starts_with(name, prefix) ||
        !number_parse(span_of(name + strlen(prefix)), &id))
        return 0;
    return id;
}

const char *dm8_declared_type(struct dm8_syntax syntax, const char *declared)
{
    if (syntax.dates_hold_time && dm8_type_starts_with(declared, "DATE"))
        return "TIMESTAMP(0)";
    if (syntax.decimal_floats &&
        (dm8_type_starts_with(declared, "FLOAT") || strcasestr(declared, "DOUBLE PRECISION")))
        return "NUMBER";
    return declared;
}

struct dm8_table *dm8_table_new(uint64_t id, const char *schema, const char *name)
{
    struct dm8_table *t = xmalloc(sizeof *t);
    *t =
        (struct dm8_table){ .def = { .schema = xstrdup(schema), .name = xstrdup(name) }, .id = id };
    return t;
}

void dm8_table_free(void *table)
{
    struct dm8_table *t = table;
    if (!t)
        return;
    table_clear(&t->def);
    free(t->key_name);
    free(t);
}

struct dm8_table *dm8_table_copy(const struct dm8_table *t)
{
    struct dm8_table *copy = xmalloc(sizeof *copy);
    *copy = *t;
    copy->def = table_copy(&t->def);
    copy->key_name = xstrdup(t->key_name);
    return copy;
}

struct column *dm8_table_add_column(struct dm8_table *t, const char *name, const char *type)
{
    struct column *column = table_add_column(&t->def, name);
    dm8_type_parse(&column->type, type);
    column->nullable = column->nullable_unsure = true;
    return column;
}

void dm8_table_set_unknown(struct dm8_table *t, const char *reason)
{
    if (t->def.state != TABLE_KNOWN)
        return;
    t->def.state = TABLE_UNKNOWN;
    text_replace(&t->def.unknown_reason, reason);
    table_remove_columns(&t->def);
}

static bool equal_but_for_case(const char *a, const char *b)
{
    return strcasecmp(a, b) == 0;
}

bool dm8_same_name(struct dm8_syntax syntax, const char *a, const char *b)
{
    return syntax.ignores_case ? equal_but_for_case(a, b) : strcmp(a, b) == 0;
}

struct buf dm8_name_key(struct dm8_syntax syntax, const char *schema, const char *name)
{
    struct buf key = { 0 };
    table_name_key(&key, (struct table_name){ schema, name });
    for (size_t i = 0; syntax.ignores_case && i < key.size; i++)
        key.data[i] = key.data[i] < 0x80 ? (uint8_t)toupper(key.data[i]) : key.data[i];
    return key;
}

static name_equal_fn *name_rule(struct dm8_syntax syntax)
{
    return syntax.ignores_case ? equal_but_for_case : NULL;
}

void dm8_table_inherit_ids(struct dm8_table *t, const struct dm8_table *former,
                           struct dm8_syntax syntax)
{
    table_inherit_ids(&t->def, &former->def, name_rule(syntax));
}

struct column *dm8_table_column(const struct dm8_table *t, struct dm8_syntax syntax,
                                const char *name)
{
    return table_find_column(&t->def, name, name_rule(syntax));
}

void dm8_add_name(struct buf *sql, const char *name)
{
    buf_add_byte(sql, '"');
    for (; *name; name++) {
        if (*name == '"')
            buf_add_byte(sql, '"');
        buf_add_byte(sql, (uint8_t)*name);
    }
    buf_add_byte(sql, '"');
}

void dm8_add_string(struct buf *sql, const char *text, struct dm8_syntax syntax)
{
    buf_add_byte(sql, '\'');
    for (; *text; text++) {
        if (*text == '\'' || (*text == '\\' && syntax.backslash_escapes))
            buf_add_byte(sql, (uint8_t)*text);
        buf_add_byte(sql, (uint8_t)*text);
    }
    buf_add_byte(sql, '\'');
}

void dm8_add_table_name(struct buf *sql, const struct dm8_table *t)
{
    dm8_add_name(sql, t->def.schema);
    buf_add_byte(sql, '.');
    dm8_add_name(sql, t->def.name);
}

void dm8_add_definition(struct buf *sql, const struct dm8_table *t)
{
    buf_add_text(sql, "CREATE TABLE ");
    dm8_add_table_name(sql, t);
    for (size_t i = 0; i < t->def.column_count; i++) {
        buf_add_text(sql, i == 0 ? " (\n  " : ",\n  ");
        dm8_add_name(sql, t->def.columns[i].name);
        buf_printf(sql, " %s", t->def.columns[i].type.text);
    }
    size_t keys = 0;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (t->def.columns[i].key) {
            buf_add_text(sql, keys++ == 0 ? ",\n  PRIMARY KEY (" : ", ");
            dm8_add_name(sql, t->def.columns[i].name);
        }
    }
    buf_add_text(sql, keys ? ")\n)" : "\n)");
}

static void encode_text(struct buf *record, const char *text)
{
    buf_add_counted(record, 4, span_of(text));
}

void dm8_table_encode(const struct dm8_table *t, struct buf *record)
{
    bool with_ids = !table_ids_are_positions(&t->def);
    buf_add_byte(record, (t->old_format ? OLD_FORMAT : FORMAT) | (with_ids ? WITH_IDS : 0));
    buf_add_le(record, 8, t->id);
    buf_add_byte(record, (uint8_t)t->def.state);
    encode_text(record, t->def.schema);
    encode_text(record, t->def.name);
    encode_text(record, t->def.unknown_reason);
    encode_text(record, t->key_name);
    if (with_ids)
        buf_add_le(record, 4, t->def.last_column_id);
    for (size_t i = 0; i < t->def.column_count; i++) {
        encode_text(record, t->def.columns[i].name);
        encode_text(record, t->def.columns[i].type.text);
        buf_add_byte(record, (t->def.columns[i].key ? FLAG_KEY : 0) |
                                 (dm8_is_virtual(&t->def.columns[i]) ? FLAG_VIRTUAL : 0));
        if (with_ids)
            buf_add_le(record, 4, t->def.columns[i].id);
    }
}

/* An empty text leaves *text as it is. */
static bool decode_text(struct input *in, char **text)
{
    struct span bytes;
    if (!input_counted(in, 4, &bytes))
        return false;
    if (bytes.size > 0) {
        free(*text);
        *text = text_copy(bytes);
    }
    return true;
}

static bool decode_column(struct input *in, struct dm8_table *t)
{
    char *name = NULL, *type = NULL;
    uint64_t flags;
    bool good = decode_text(in, &name) && decode_text(in, &type) && input_le(in, 1, &flags);
    if (good) {
        struct column *column = dm8_table_add_column(t, name ? name : "", type ? type : "");
        column->key = flags & FLAG_KEY;
        column->origin = flags & FLAG_VIRTUAL ? COLUMN_GENERATED : COLUMN_PLAIN;
    }
    free(name);
    free(type);
    return good;
}

static bool decode_columns(struct input *in, struct dm8_table *t, bool with_ids)
{
    uint64_t last = 0, id;
    if (with_ids && !input_le(in, 4, &last))
        return false;
    while (in->left > 0) {
        if (!decode_column(in, t))
            return false;
        if (!with_ids)
            continue;
        if (!input_le(in, 4, &id) || id == 0 || id > last)
            return false;
        t->def.columns[t->def.column_count - 1].id = (uint32_t)id;
    }
    if (with_ids)
        t->def.last_column_id = (uint32_t)last;
    return true;
}

struct dm8_table *dm8_table_decode(struct span record)
{
    struct input in = input_over(record);
    uint64_t format, id, state;
    if (!input_le(&in, 1, &format) || !input_le(&in, 8, &id) || !input_le(&in, 1, &state))
        return NULL;
    bool with_ids = format & WITH_IDS;
    format &= ~(uint64_t)WITH_IDS;
    if ((format != FORMAT && format != OLD_FORMAT) || state > TABLE_SKIPPED)
        return NULL;
    struct dm8_table *t = dm8_table_new(id, "", "");
    t->def.state = (enum table_state)state;
    t->old_format = format == OLD_FORMAT;
    if (decode_text(&in, &t->def.schema) && decode_text(&in, &t->def.name) &&
        decode_text(&in, &t->def.unknown_reason) && decode_text(&in, &t->key_name) &&
        decode_columns(&in, t, with_ids))
        return t;
    dm8_table_free(t);
    return NULL;
}
