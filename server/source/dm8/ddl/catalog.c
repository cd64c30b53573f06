/* Tables and columns come from the system tables, which show everything. Keys come from ALL_ views,
 * which show only the tables that the account may read; a DBA_ view would need a grant of its own.
 * So a table is unknown if SYSCONS lists a key that those views do not show. */
#include "source/dm8/ddl/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/lexer.h"

#define SCHEMAS "SELECT ID, NAME FROM SYS.SYSOBJECTS WHERE TYPE$ = 'SCH'"
#define TABLES                                                                                     \
    "SELECT ID, NAME, SCHID FROM SYS.SYSOBJECTS WHERE TYPE$ = 'SCHOBJ' AND SUBTYPE$ = 'UTAB'"
#define KEYED "SELECT TABLEID FROM SYS.SYSCONS WHERE TYPE$ = 'P'"
#define HIDDEN_KEY "its key is hidden from an account that lacks SELECT on it"

enum {
    JSONB_SCALE = 0x4000, /* of a BLOB */
    INFO1_VIRTUAL = 1,
};

struct dm8_catalog_load {
    struct dm8_session *session;
    struct map *tables;
    struct map schemas;           /* id -> name */
    struct map by_name;           /* see table_of_row() */
    bool has_char_lengths;        /* some column's length is in characters */
    const struct dm8_table *only; /* the one table to read, or NULL for all */
    struct buf text;              /* scratch space */
};

/* The table that the first two cells name, or NULL. */
static struct dm8_table *table_of_row(struct dm8_catalog_load *load, const struct odbc_value *row)
{
    struct table_name name = { odbc_value_text(&row[0]), odbc_value_text(&row[1]) };
    return map_get(&load->by_name, table_name_key(&load->text, name));
}

char *dm8_catalog_name(struct span stored)
{
    struct buf name = { 0 };
    (utf8_valid(stored) ? buf_add_span : utf8_add_printable)(&name, stored);
    return buf_to_string(&name);
}

static void require_utf8(struct dm8_table *t, struct span name)
{
    if (!utf8_valid(name))
        dm8_table_set_unknown(t, DM8_NAME_NOT_UTF8);
}

static bool on_schema_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    free(map_put(&load->schemas, dm8_cell_key(&row[0]), xstrdup(odbc_value_text(&row[1]))));
    return true;
}

static bool on_table_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    const char *schema = map_get(&load->schemas, dm8_cell_key(&row[2]));
    if (!schema || map_get(load->tables, dm8_cell_key(&row[0])))
        return true;
    char *owner = dm8_catalog_name(span_of(schema)), *name = dm8_catalog_name(row[1].text);
    struct dm8_table *t = dm8_table_new((uint64_t)row[0].number, owner, name);
    free(owner);
    free(name);
    require_utf8(t, span_of(schema));
    require_utf8(t, row[1].text);
    map_put(load->tables, dm8_cell_key(&row[0]), t);
    map_put(&load->by_name, table_name_key(&load->text, table_name_of(&t->def)), t);
    load->only = t;
    return true;
}

/* Adds the length, precision or scale to c's type. SCALE also flags a length in characters (7 or
 * 8), and in its high byte a local time zone or JSON. */
static void add_type_arguments(struct dm8_catalog_load *load, struct column *c, int64_t length,
                               int64_t scale)
{
    struct buf *type = &load->text;
    int word = (int)strcspn(c->type.text, " ");
    type->size = 0;
    switch (c->type.kind) {
    case TYPE_CHAR:
    case TYPE_VARCHAR:
        if (scale == 7 || scale == 8) {
            load->has_char_lengths = true;
            return;
        }
        /* fall through */
    case TYPE_BINARY:
    case TYPE_VARBINARY:
        buf_printf(type, "%s(%" PRId64 ")", c->type.text, length);
        break;
    case TYPE_DECIMAL:
        if (length <= 0)
            return;
        buf_printf(type, "%s(%" PRId64 ",%" PRId64 ")", c->type.text, length, scale);
        break;
    case TYPE_TIME:
    case TYPE_ZONED_TIME:
    case TYPE_DATETIME:
    case TYPE_ZONED_DATETIME:
    case TYPE_TIMESTAMP:
        if (scale == 0 && (c->type.kind == TYPE_TIME || c->type.kind == TYPE_ZONED_TIME))
            return;
        buf_printf(type, "%.*s(%d)%s", word, c->type.text, (int)(scale & 0xFF),
                   scale > 0xFF && !c->type.text[word] ? " WITH LOCAL TIME ZONE"
                                                       : c->type.text + word);
        break;
    case TYPE_DATE:
        buf_add_text(type, dm8_declared_type(load->session->syntax, c->type.text));
        break;
    case TYPE_BLOB:
        if (c->type.sql_type != JDBC_BLOB || scale != JSONB_SCALE)
            return;
        buf_add_text(type, "JSON");
        break;
    default:
        return;
    }
    dm8_type_parse(&c->type, buf_text(type));
}

static bool on_column_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    struct dm8_table *t = map_get(load->tables, dm8_cell_key(&row[0]));
    if (!t)
        return true;
    require_utf8(t, row[1].text);
    require_utf8(t, row[2].text);
    if (t->def.state == TABLE_KNOWN && t->def.column_count < DM8_MAX_COLUMNS)
        add_type_arguments(
            load, dm8_table_add_column(t, odbc_value_text(&row[1]), odbc_value_text(&row[2])),
            row[3].number, row[4].number);
    return true;
}

static struct column *column_of_row(struct dm8_table *t, const struct odbc_value *name)
{
    return t ? dm8_table_column(t, (struct dm8_syntax){ 0 }, odbc_value_text(name)) : NULL;
}

static bool on_flags_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    if (!(row[2].number & INFO1_VIRTUAL))
        return true;
    struct column *c = column_of_row(map_get(load->tables, dm8_cell_key(&row[0])), &row[1]);
    if (c)
        c->origin = COLUMN_GENERATED;
    return true;
}

/* DEFVAL is a default or a virtual column's expression. Only the latter can name another column. */
static bool on_default_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    struct dm8_table *t = map_get(load->tables, dm8_cell_key(&row[0]));
    struct column *c = column_of_row(t, &row[1]);
    struct dm8_lexer tokens = dm8_lexer_init(row[2].text, load->session->syntax);
    while (c && tokens.kind != DM8_TOKEN_END) {
        char *name = dm8_lexer_name(&tokens);
        if (!name) {
            dm8_lexer_next(&tokens);
        } else if (!dm8_lexer_at(&tokens, ".|(|'")) { /* no sequence, function or literal */
            const struct column *operand = dm8_table_column(t, load->session->syntax, name);
            if (operand && operand != c)
                c->origin = COLUMN_GENERATED;
        }
        free(name);
    }
    return true;
}

/* Runs `select` for all tables or for load->only. It must have a WHERE, and the alias C for
 * SYSCOLUMNS. */
static bool read_columns(struct dm8_catalog_load *load, const char *select,
                         const enum odbc_column *columns, odbc_visit_row *visit, struct error *err)
{
    char *sql =
        load->only ? xasprintf("%s AND C.ID = %" PRIu64, select, load->only->id) : xstrdup(select);
    bool good = dm8_session_query(load->session, sql, columns, visit, load, err);
    free(sql);
    return good;
}

/* Early builds have no SYSCOLINFOS. */
static bool read_virtual(struct dm8_catalog_load *load, struct error *err)
{
    if (read_columns(load,
                     "SELECT C.ID, C.NAME, I.INFO1 FROM SYS.SYSCOLUMNS C, SYS.SYSCOLINFOS I "
                     "WHERE I.ID = C.ID AND I.COLID = C.COLID",
                     ODBC_COLUMNS(ODBC_INT64, ODBC_NAME, ODBC_INT64), on_flags_row, err))
        return true;
    return dm8_session_refused(load->session) &&
           read_columns(load,
                        "SELECT C.ID, C.NAME, C.DEFVAL FROM SYS.SYSCOLUMNS C "
                        "WHERE C.DEFVAL IS NOT NULL",
                        ODBC_COLUMNS(ODBC_INT64, ODBC_NAME, ODBC_VARCHAR), on_default_row, err);
}

static bool on_char_length_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_load *load = arg;
    struct column *c = column_of_row(table_of_row(load, row), &row[2]);
    if (c && !strchr(c->type.text, '(')) {
        load->text.size = 0;
        buf_printf(&load->text, "%s(%" PRId64 " CHAR)", c->type.text, row[3].number);
        dm8_type_parse(&c->type, buf_text(&load->text));
    }
    return true;
}

static bool on_key_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_table *t = table_of_row(arg, row);
    if (t)
        text_replace(&t->key_name, odbc_value_text(&row[2]));
    return true;
}

static bool on_key_column_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_table *t = table_of_row(arg, row);
    struct column *c = column_of_row(t, &row[3]);
    if (c && t->key_name && strcmp(t->key_name, odbc_value_text(&row[2])) == 0)
        c->key = true;
    return true;
}

static void set_unknown_if_key_hidden(struct dm8_table *t)
{
    if (t && t->def.column_count > 0 && !t->key_name)
        dm8_table_set_unknown(t, HIDDEN_KEY);
}

static bool on_keyed_table_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    const struct dm8_catalog_load *load = arg;
    set_unknown_if_key_hidden(map_get(load->tables, dm8_cell_key(&row[0])));
    return true;
}

/* Without SYSCONS, a table is known to have no key only if the account can read it. */
static bool test_keyless_tables(struct dm8_catalog_load *load, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(load->tables, &w);) {
        struct dm8_table *t = w.value;
        struct dm8_scalar none;
        if (t->key_name || t->def.column_count == 0)
            continue;
        load->text.size = 0;
        buf_add_text(&load->text, "SELECT 1 FROM ");
        dm8_add_table_name(&load->text, t);
        buf_add_text(&load->text, " WHERE 1 = 0");
        if (dm8_session_scalar(load->session, buf_text(&load->text), &none, err))
            continue;
        if (!dm8_session_refused(load->session))
            return false;
        set_unknown_if_key_hidden(t);
    }
    return true;
}

static bool find_hidden_keys(struct dm8_catalog_load *load, struct error *err)
{
    char *sql =
        load->only ? xasprintf(KEYED " AND TABLEID = %" PRIu64, load->only->id) : xstrdup(KEYED);
    bool good = dm8_session_query(load->session, sql, ODBC_COLUMNS(ODBC_INT64), on_keyed_table_row,
                                  load, err) ||
                (dm8_session_refused(load->session) && test_keyless_tables(load, err));
    free(sql);
    return good;
}

/* Reads a view that has the columns OWNER and TABLE_NAME. */
static bool read_view(struct dm8_catalog_load *load, const char *select,
                      const enum odbc_column *columns, odbc_visit_row *visit, struct error *err)
{
    struct odbc_query query = { .sql = select, .columns = columns };
    struct odbc_param names[2];
    char *narrowed = NULL;
    if (load->only) {
        query.sql = narrowed = xasprintf("%s %s OWNER = ? AND TABLE_NAME = ?", select,
                                         strstr(select, " WHERE ") ? "AND" : "WHERE");
        names[0] = (struct odbc_param){ .value = span_of(load->only->def.schema) };
        names[1] = (struct odbc_param){ .value = span_of(load->only->def.name) };
        query.parameters = names;
        query.parameter_count = COUNT_OF(names);
    }
    bool good = odbc_conn_query(load->session->conn, &query, visit, load, err);
    free(narrowed);
    return good;
}

/* Lengths in characters only complete the text of a type, so a failure matters only if the
 * connection is lost. */
static bool read_lengths(struct dm8_catalog_load *load, struct error *err)
{
    return !load->has_char_lengths ||
           read_view(load,
                     "SELECT OWNER, TABLE_NAME, COLUMN_NAME, CHAR_LENGTH "
                     "FROM ALL_TAB_COLUMNS WHERE CHAR_USED = 'C'",
                     ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_NAME, ODBC_INT64), on_char_length_row,
                     err) ||
           dm8_session_alive(load->session);
}

static bool read_details(struct dm8_catalog_load *load, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT ID, NAME, TYPE$, LENGTH$, SCALE FROM SYS.SYSCOLUMNS");
    if (load->only)
        buf_printf(&sql, " WHERE ID = %" PRIu64, load->only->id);
    buf_add_text(&sql, " ORDER BY ID, COLID");
    bool good =
        dm8_session_query(load->session, buf_text(&sql),
                          ODBC_COLUMNS(ODBC_INT64, ODBC_NAME, ODBC_NAME, ODBC_INT64, ODBC_INT64),
                          on_column_row, load, err);
    buf_free(&sql);
    return good && read_virtual(load, err) && read_lengths(load, err) &&
           read_view(load,
                     "SELECT OWNER, TABLE_NAME, CONSTRAINT_NAME FROM ALL_CONSTRAINTS "
                     "WHERE CONSTRAINT_TYPE = 'P'",
                     ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_NAME), on_key_row, err) &&
           read_view(
               load, "SELECT OWNER, TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME FROM ALL_CONS_COLUMNS",
               ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_NAME, ODBC_NAME), on_key_column_row, err) &&
           find_hidden_keys(load, err);
}

static void set_unknown_if_incomplete(struct dm8_table *t)
{
    bool has_key = false;
    for (size_t i = 0; i < t->def.column_count; i++)
        has_key |= t->def.columns[i].key;
    if (t->def.column_count == 0)
        dm8_table_set_unknown(t, "the catalog shows no column of it");
    else if (t->key_name && !has_key)
        dm8_table_set_unknown(t, HIDDEN_KEY);
}

/* A partition is listed as a table whose parent is PID. Its rows are logged as that parent's. */
static bool read_names(struct dm8_catalog_load *load, uint64_t id, struct error *err)
{
    struct dm8_session *s = load->session;
    char *sql = id ? xasprintf(TABLES " AND ID = %" PRIu64, id) : xstrdup(TABLES " AND PID <= 0");
    bool good = dm8_session_query(s, SCHEMAS, ODBC_COLUMNS(ODBC_INT64, ODBC_NAME), on_schema_row,
                                  load, err) &&
                (dm8_session_query(s, sql, ODBC_COLUMNS(ODBC_INT64, ODBC_NAME, ODBC_INT64),
                                   on_table_row, load, err) ||
                 (id == 0 && dm8_session_refused(s) &&
                  dm8_session_query(s, TABLES, ODBC_COLUMNS(ODBC_INT64, ODBC_NAME, ODBC_INT64),
                                    on_table_row, load, err)));
    free(sql);
    if (id == 0)
        load->only = NULL;
    return good;
}

static void load_free(struct dm8_catalog_load *load)
{
    map_clear(&load->schemas, free);
    map_clear(&load->by_name, NULL);
    buf_free(&load->text);
}

bool dm8_catalog_read(struct dm8_session *s, uint64_t id, struct map *tables, struct error *err)
{
    struct dm8_catalog_load load = { .session = s, .tables = tables };
    bool good = read_names(&load, id, err) && (tables->count == 0 || read_details(&load, err));
    for (struct map_walk w = { 0 }; map_next(tables, &w);)
        set_unknown_if_incomplete(w.value);
    load_free(&load);
    return good;
}

/* With NUMBER_MODE=1, some builds make REAL decimal and others leave it binary. */
static bool type_is_uncertain(struct dm8_syntax syntax, const struct column *c)
{
    return !c->type.text[0] || (syntax.decimal_floats && c->type.sql_type == JDBC_REAL);
}

/* Whether the type in the catalog is what the server's mode has made of c's declared type. */
static bool is_translation(const struct column *c, const struct column *in_catalog)
{
    return (c->type.sql_type == JDBC_DATE && in_catalog->type.sql_type == JDBC_TIMESTAMP) ||
           (type_is_float(&c->type) && in_catalog->type.kind == TYPE_DECIMAL);
}

/* Returns whether c's type has changed. */
static bool complete_column(struct column *c, const struct column *in_catalog)
{
    bool retyped = !c->type.text[0] || is_translation(c, in_catalog);
    if (retyped)
        dm8_type_parse(&c->type, in_catalog->type.text);
    if (dm8_is_virtual(in_catalog))
        c->origin = COLUMN_GENERATED;
    return retyped;
}

bool dm8_catalog_may_add(const struct dm8_session *s, const struct dm8_table *t)
{
    bool uncertain = t->old_format;
    for (size_t i = 0; i < t->def.column_count; i++)
        uncertain |= type_is_uncertain(s->syntax, &t->def.columns[i]);
    return uncertain && t->def.state == TABLE_KNOWN && t->id > 0 && dm8_has_server_id(t);
}

bool dm8_catalog_complete(struct dm8_session *s, const struct dm8_table *t,
                          struct dm8_table **completed, struct error *err)
{
    bool changed = t->old_format;
    *completed = NULL;
    if (!dm8_catalog_may_add(s, t))
        return true;
    struct map tables = { 0 };
    bool good = dm8_catalog_read(s, t->id, &tables, err);
    const struct dm8_table *current = map_get(&tables, map_number_key(&t->id));
    struct dm8_table *copy = dm8_table_copy(t);
    copy->old_format = false;
    for (size_t i = 0; current && i < t->def.column_count; i++) {
        const struct column *in_catalog =
            dm8_table_column(current, s->syntax, t->def.columns[i].name);
        if (in_catalog)
            changed |= complete_column(&copy->def.columns[i], in_catalog);
    }
    map_clear(&tables, dm8_table_free);
    if (good && changed)
        *completed = copy;
    else
        dm8_table_free(copy);
    return good;
}

bool dm8_catalog_has_schema(struct dm8_session *s, const char *schema, bool *exists,
                            struct error *err)
{
    struct dm8_catalog_load load = { .session = s };
    bool good = dm8_session_query(s, SCHEMAS, ODBC_COLUMNS(ODBC_INT64, ODBC_NAME), on_schema_row,
                                  &load, err);
    *exists = false;
    for (struct map_walk w = { 0 }; map_next(&load.schemas, &w);)
        *exists |= dm8_same_name(s->syntax, w.value, schema);
    load_free(&load);
    return good;
}

bool dm8_catalog_find(struct dm8_session *s, const char *schema, const char *name, uint64_t *id,
                      struct error *err)
{
    struct map tables = { 0 };
    struct dm8_catalog_load load = { .session = s, .tables = &tables };
    bool good = read_names(&load, 0, err);
    const struct dm8_table *t =
        map_get(&load.by_name, table_name_key(&load.text, (struct table_name){ schema, name }));
    *id = t ? t->id : 0;
    load_free(&load);
    map_clear(&tables, dm8_table_free);
    return good;
}
