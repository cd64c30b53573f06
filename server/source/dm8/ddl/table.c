/* A stored table, where each text follows its size (4):
 *
 *     format (1) | id (8) | state (1) | schema | name | doubt | key name
 *     name | type | flags (1)     ...for each column; the flags are 1 key, 2 virtual */
#include "source/dm8/ddl/table.h"

#include <stdlib.h>
#include <strings.h>

#include "base/input.h"
#include "protocol/alloc.h"

enum {
    OLD_FORMAT = 1,
    FORMAT = 2,
    FLAG_KEY = 1,
    FLAG_VIRTUAL = 2,
    SQL_TYPE_OTHER = 1111,
    REAL_BITS = 24
};

/* By a type's first word. The numbers are those of java.sql.Types. */
static const struct {
    int sql_type;
    enum dm8_type_family family;
    const char *words;
} types[] = {
    { -7, DM8_BIT, "BIT BOOLEAN BOOL" },
    { -6, DM8_PLAIN, "TINYINT BYTE" },
    { 5, DM8_PLAIN, "SMALLINT" },
    { 4, DM8_PLAIN, "INT INTEGER MEDIUMINT PLS_INTEGER BINARY_INTEGER" },
    { -5, DM8_PLAIN, "BIGINT" },
    { 2, DM8_PLAIN, "NUMERIC NUMBER" },
    { 3, DM8_PLAIN, "DECIMAL DEC" },
    { 7, DM8_FLOAT, "REAL BINARY_FLOAT" },
    { 6, DM8_FLOAT, "FLOAT" },
    { 8, DM8_FLOAT, "DOUBLE BINARY_DOUBLE" },
    { 1, DM8_PLAIN, "CHAR CHARACTER NCHAR NATIONAL" },
    { 12, DM8_PLAIN, "VARCHAR VARCHAR2 NVARCHAR NVARCHAR2" },
    { 91, DM8_PLAIN, "DATE" },
    { 92, DM8_PLAIN, "TIME" },
    { 93, DM8_PLAIN, "TIMESTAMP DATETIME" },
    { -2, DM8_BINARY, "BINARY" },
    { -3, DM8_BINARY, "VARBINARY RAW" },
    { -4, DM8_BLOB, "IMAGE LONGVARBINARY" },
    { 2004, DM8_BLOB, "BLOB TINYBLOB MEDIUMBLOB LONGBLOB" },
    { -1, DM8_CLOB, "TEXT LONG LONGVARCHAR TINYTEXT MEDIUMTEXT LONGTEXT JSON JSONB" },
    { 2005, DM8_CLOB, "CLOB NCLOB" },
    { SQL_TYPE_OTHER, DM8_PLAIN, "INTERVAL ROWID" },
};

/* Whether type's first word is one of words, which have blanks between them. */
static bool is_one_of(const char *type, const char *words)
{
    size_t size = strcspn(type, " (");
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == size && strncasecmp(words, type, size) == 0)
            return true;
    }
    return false;
}

/* The types whose later words change what the first one says. */
static void refine(struct dm8_column *c)
{
    if (c->sql_type == 92 && strcasestr(c->type, "WITH TIME ZONE")) {
        c->sql_type = 2013;
        c->family = DM8_ZONED_TIME;
    } else if (c->sql_type == 93 && strcasestr(c->type, "WITH TIME ZONE")) {
        c->sql_type = 2014;
    } else if (c->sql_type == 93 && strcasestr(c->type, "WITH LOCAL TIME ZONE")) {
        c->family = DM8_LOCAL_TIMESTAMP;
    } else if (strcasestr(c->type, " LARGE OBJECT")) {
        c->sql_type = c->family == DM8_BINARY ? 2004 : 2005;
        c->family = c->family == DM8_BINARY ? DM8_BLOB : DM8_CLOB;
    } else if (c->sql_type == 1 && strcasestr(c->type, "VAR")) {
        c->sql_type = 12;
    } else if (c->sql_type == -1 && (strcasestr(c->type, "RAW") || strcasestr(c->type, "BINARY")) &&
               is_one_of(c->type, "LONG")) {
        c->sql_type = -4;
        c->family = DM8_BLOB;
    }
}

void dm8_column_retype(struct dm8_column *c, const char *type)
{
    dm8_replace_string(&c->type, type);
    size_t i = 0;
    while (i < COUNT_OF(types) && !is_one_of(c->type, types[i].words))
        i++;
    c->sql_type = i < COUNT_OF(types) ? types[i].sql_type : SQL_TYPE_OTHER;
    c->family = i < COUNT_OF(types) ? types[i].family : DM8_OTHER;
    refine(c);
}

bool dm8_is_single(const struct dm8_column *c)
{
    const char *precision = c->sql_type == 6 ? strchr(c->type, '(') : NULL;
    return c->sql_type == 7 ||
           (precision && !strchr(precision, ',') && strtol(precision + 1, NULL, 10) <= REAL_BITS);
}

const char *dm8_declared_type(struct dm8_syntax syntax, const char *declared)
{
    if (syntax.dates_hold_time && is_one_of(declared, "DATE"))
        return "TIMESTAMP(0)";
    if (syntax.decimal_floats &&
        (is_one_of(declared, "FLOAT") || strcasestr(declared, "DOUBLE PRECISION")))
        return "NUMBER";
    return declared;
}

void dm8_replace_string(char **text, const char *value)
{
    char *copy = xstrdup(value);
    free(*text);
    *text = copy;
}

struct dm8_table *dm8_table_new(uint64_t id, const char *schema, const char *name)
{
    struct dm8_table *t = xmalloc(sizeof *t);
    *t = (struct dm8_table){ .id = id, .schema = xstrdup(schema), .name = xstrdup(name) };
    return t;
}

static void remove_all(struct dm8_table *t)
{
    while (t->count > 0)
        dm8_table_remove(t, &t->columns[t->count - 1]);
}

void dm8_table_free(void *table)
{
    struct dm8_table *t = table;
    if (!t)
        return;
    remove_all(t);
    free(t->columns);
    free(t->schema);
    free(t->name);
    free(t->unknown_reason);
    free(t->key_name);
    free(t);
}

struct dm8_table *dm8_table_copy(const struct dm8_table *t)
{
    struct dm8_table *copy = dm8_table_new(t->id, t->schema, t->name);
    copy->state = t->state;
    copy->unknown_reason = xstrdup(t->unknown_reason);
    copy->key_name = xstrdup(t->key_name);
    copy->old_format = t->old_format;
    for (size_t i = 0; i < t->count; i++) {
        struct dm8_column *c = dm8_table_add(copy, t->columns[i].name, t->columns[i].type);
        c->key = t->columns[i].key;
        c->is_virtual = t->columns[i].is_virtual;
    }
    return copy;
}

struct dm8_column *dm8_table_add(struct dm8_table *t, const char *name, const char *type)
{
    t->columns = xrealloc(t->columns, t->count + 1, sizeof *t->columns);
    struct dm8_column *c = &t->columns[t->count++];
    *c = (struct dm8_column){ .name = xstrdup(name) };
    dm8_column_retype(c, type);
    return c;
}

void dm8_table_remove(struct dm8_table *t, struct dm8_column *column)
{
    free(column->name);
    free(column->type);
    t->count--;
    memmove(column, column + 1, (size_t)(t->columns + t->count - column) * sizeof *column);
}

void dm8_table_set_unknown(struct dm8_table *t, const char *why)
{
    if (t->state != DM8_KNOWN)
        return;
    t->state = DM8_UNKNOWN;
    dm8_replace_string(&t->unknown_reason, why);
    remove_all(t);
}

bool dm8_same_name(struct dm8_syntax syntax, const char *a, const char *b)
{
    return (syntax.ignores_case ? strcasecmp(a, b) : strcmp(a, b)) == 0;
}

struct dm8_column *dm8_table_column(const struct dm8_table *t, struct dm8_syntax syntax,
                                    const char *name)
{
    for (size_t i = 0; i < t->count; i++) {
        if (dm8_same_name(syntax, t->columns[i].name, name))
            return &t->columns[i];
    }
    return NULL;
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
    dm8_add_name(sql, t->schema);
    buf_add_byte(sql, '.');
    dm8_add_name(sql, t->name);
}

void dm8_add_definition(struct buf *sql, const struct dm8_table *t)
{
    buf_add_text(sql, "CREATE TABLE ");
    dm8_add_table_name(sql, t);
    for (size_t i = 0; i < t->count; i++) {
        buf_add_text(sql, i == 0 ? " (\n  " : ",\n  ");
        dm8_add_name(sql, t->columns[i].name);
        buf_printf(sql, " %s", t->columns[i].type);
    }
    size_t keys = 0;
    for (size_t i = 0; i < t->count; i++) {
        if (t->columns[i].key) {
            buf_add_text(sql, keys++ == 0 ? ",\n  PRIMARY KEY (" : ", ");
            dm8_add_name(sql, t->columns[i].name);
        }
    }
    buf_add_text(sql, keys ? ")\n)" : "\n)");
}

static void encode_text(struct buf *record, const char *text)
{
    struct span bytes = span_of(text);
    buf_add_le(record, 4, bytes.size);
    buf_add_span(record, bytes);
}

void dm8_table_encode(const struct dm8_table *t, struct buf *record)
{
    buf_add_byte(record, t->old_format ? OLD_FORMAT : FORMAT);
    buf_add_le(record, 8, t->id);
    buf_add_byte(record, (uint8_t)t->state);
    encode_text(record, t->schema);
    encode_text(record, t->name);
    encode_text(record, t->unknown_reason);
    encode_text(record, t->key_name);
    for (size_t i = 0; i < t->count; i++) {
        encode_text(record, t->columns[i].name);
        encode_text(record, t->columns[i].type);
        buf_add_byte(record, (t->columns[i].key ? FLAG_KEY : 0) |
                                 (t->columns[i].is_virtual ? FLAG_VIRTUAL : 0));
    }
}

/* An empty text leaves *text as it is. */
static bool decode_text(struct input *c, char **text)
{
    struct span bytes;
    if (!input_counted(c, 4, &bytes))
        return false;
    if (bytes.size > 0) {
        free(*text);
        *text = xstrndup((const char *)bytes.data, bytes.size);
    }
    return true;
}

static bool decode_column(struct input *c, struct dm8_column *column)
{
    uint64_t flags;
    if (!decode_text(c, &column->name) || !decode_text(c, &column->type) || !input_le(c, 1, &flags))
        return false;
    column->key = flags & FLAG_KEY;
    column->is_virtual = flags & FLAG_VIRTUAL;
    dm8_column_retype(column, column->type);
    return true;
}

struct dm8_table *dm8_table_decode(struct span record)
{
    struct input c = input_over(record);
    uint64_t format, id, state;
    if (!input_le(&c, 1, &format) || (format != FORMAT && format != OLD_FORMAT) ||
        !input_le(&c, 8, &id) || !input_le(&c, 1, &state) || state > DM8_SKIPPED)
        return NULL;
    struct dm8_table *t = dm8_table_new(id, "", "");
    t->state = (enum dm8_table_state)state;
    t->old_format = format == OLD_FORMAT;
    bool good = decode_text(&c, &t->schema) && decode_text(&c, &t->name) &&
                decode_text(&c, &t->unknown_reason) && decode_text(&c, &t->key_name);
    while (good && c.left > 0)
        good = decode_column(&c, dm8_table_add(t, "", ""));
    if (good)
        return t;
    dm8_table_free(t);
    return NULL;
}
