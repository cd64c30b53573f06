#include "ddl.h"

#include <string.h>

#include "account.h"
#include "dml.h"
#include "partition.h"
#include "query.h"
#include "transaction.h"

#define CONSTRAINTS "CONSTRAINT|PRIMARY KEY|NOT CLUSTER|CLUSTER|UNIQUE|CHECK|FOREIGN KEY"
#define VIRTUAL "GENERATED ALWAYS AS|AS"
#define PRIMARY_KEY "PRIMARY KEY|CLUSTER PRIMARY KEY|NOT CLUSTER PRIMARY KEY"

static const struct standin_table no_table = { .schema = "", .name = "", .version = -1 };

static void log_statement(struct lexer *l, const struct standin_table *t)
{
    lex_end(l);
    const char *text = format(l->s, "%s%c%s%c%s", t->schema, 0, t->name, 0, l->sql);
    size_t names_size = strlen(t->schema) + strlen(t->name) + 2;
    struct record record = { .code = OP_DDL,
                             .object = (int32_t)t->id,
                             .version = (int32_t)t->version,
                             .names_size = (uint32_t)names_size,
                             .size = (uint32_t)(names_size + strlen(l->sql)) };
    if (!failed(l->s))
        transaction_log(l->s, &record, text);
}

static void skip_rest(struct lexer *l)
{
    while (!lex_done(l))
        lex_take(l);
}

static void require_unused(struct session *s, const struct standin_table *t)
{
    if (db_number(s, "SELECT 1 FROM touched WHERE object = %lld", t->id))
        fail(s, DM_LOCKED, "an open transaction has changed [%s]", t->name);
}

static struct standin_table parse_unused_table(struct lexer *l)
{
    struct standin_table t = catalog_parse_table(l, "ALTER");
    require_unused(l->s, &t);
    return t;
}

static void skip_group(struct lexer *l)
{
    lex_expect(l, "(");
    lex_skip(l, "");
    lex_expect(l, ")");
}

static void name_key(struct session *s, const struct standin_table *t, const char *name)
{
    db_run(s, "INSERT INTO primary_key VALUES (%lld, %Q)", t->id,
           name ? name : format(s, "CONS%lld", 134217728 + t->id));
}

static void parse_attributes(struct lexer *l, const struct standin_table *t,
                             struct standin_column *c)
{
    for (const char *constraint = NULL;;) {
        if (lex_accept(l, "CONSTRAINT")) {
            constraint = lex_name(l);
        } else if (lex_accept(l, PRIMARY_KEY)) {
            c->key = 1;
            name_key(l->s, t, constraint);
        } else if (lex_sees(l, "NOT NULL|NULL")) {
            c->required = lex_sees(l, "NOT");
            lex_accept(l, "NOT NULL|NULL");
        } else if (lex_accept(l, VIRTUAL)) {
            c->is_virtual = true;
            lex_expect(l, "(");
            c->default_sql = lex_skip(l, "");
            lex_expect(l, ")");
            lex_accept(l, "VIRTUAL");
            lex_accept(l, "VISIBLE");
        } else if (lex_accept(l, "DEFAULT NULL")) {
            c->default_sql = NULL;
        } else if (lex_accept(l, "DEFAULT")) {
            c->default_sql = lex_skip(l, ",|NOT|NULL|COMMENT|" CONSTRAINTS);
        } else if (lex_accept(l, "COMMENT")) {
            lex_string(l);
        } else if (lex_accept(l, "CHECK")) {
            skip_group(l);
        } else if (!lex_accept(l, "UNIQUE")) {
            return;
        }
    }
}

static void store_column(struct session *s, struct standin_table *t, struct standin_column c)
{
    if (t->width == MAX_COLUMNS)
        fail(s, DM_OTHER, "too many columns");
    if (failed(s))
        return;
    c.slot = db_number(s, "SELECT count(*) FROM pragma_table_info('t%lld')", t->id);
    t->columns[t->width++] = c;
    db_run(s, "ALTER TABLE t%lld ADD c%lld %s", t->id, c.slot, type_storage(s, &c));
    if (!db_number(s, "SELECT count(*) FROM t%lld", t->id))
        return;
    struct value filling = type_coerce(s, &c, dml_default(s, &c));
    sqlite3_stmt *fill =
        db_prepare(s, s->db, format(s, "UPDATE t%lld SET c%lld = ?", t->id, c.slot));
    if (fill)
        value_bind(fill, 1, &filling);
    db_step(s, fill);
    sqlite3_finalize(fill);
}

/* Of the constraints, only the primary key and NOT NULL are enforced. */
static void parse_element(struct lexer *l, struct standin_table *t)
{
    if (!lex_sees(l, CONSTRAINTS)) {
        struct standin_column c = { .name = lex_name(l) };
        if (lex_sees(l, VIRTUAL)) { /* whatever the expression's type is */
            struct lexer type = lex(l->s, "INT", 3);
            type_parse(&type, &c);
        } else {
            type_parse(l, &c);
        }
        parse_attributes(l, t, &c);
        store_column(l->s, t, c);
        return;
    }
    const char *name = lex_accept(l, "CONSTRAINT") ? lex_name(l) : NULL;
    if (lex_accept(l, "FOREIGN KEY")) {
        skip_group(l);
        lex_expect(l, "REFERENCES");
        db_run(l->s, "INSERT INTO foreign_key VALUES (%lld, %lld, %Q)", t->id,
               catalog_parse_table(l, "SELECT").id, name ? name : "CONS1");
    }
    if (!lex_accept(l, PRIMARY_KEY)) {
        lex_skip(l, ",");
        return;
    }
    name_key(l->s, t, name);
    lex_expect(l, "(");
    int64_t place = 0;
    do
        catalog_parse_column(l, t)->key = ++place;
    while (lex_accept(l, ","));
    lex_expect(l, ")");
}

static void parse_elements(struct lexer *l, struct standin_table *t)
{
    do
        parse_element(l, t);
    while (lex_accept(l, ","));
    lex_expect(l, ")");
}

static struct standin_table parse_new_name(struct lexer *l)
{
    struct session *s = l->s;
    struct standin_table t = catalog_by_id(s, 0);
    t.name = lex_qualified(l, &t.schema);
    t.schema_id = catalog_schema_id(s, t.schema);
    if (!t.schema_id)
        fail(s, DM_OTHER, "no schema [%s]", t.schema);
    catalog_require_owner(s, t.schema);
    t.id = setting_next(s, "OBJECT_ID");
    return t;
}

static struct rows parse_as_select(struct lexer *l, struct standin_table *t)
{
    struct lexer ahead = *l;
    lex_expect(&ahead, "SELECT * FROM");
    struct standin_table source = catalog_parse_table(&ahead, "SELECT");
    for (size_t i = 0; i < source.width; i++) {
        source.columns[i].key = 0;
        store_column(l->s, t, source.columns[i]);
    }
    return query_rows(l, query_expression(l, ""));
}

static void create_table(struct lexer *l)
{
    struct session *s = l->s;
    bool optional = lex_accept(l, "IF NOT EXISTS");
    struct standin_table t = parse_new_name(l);
    if (catalog_find(s, t.schema, t.name).id) {
        if (!optional)
            fail(s, DM_EXISTS, "[%s] exists", t.name);
        skip_rest(l);
        return;
    }
    db_run(s,
           "CREATE TABLE t%lld(made_by DEFAULT 0, made_at, gone_by DEFAULT 0, gone_at, row_id,"
           " made_lsn, gone_lsn);"
           "CREATE INDEX made%lld ON t%lld(made_by); CREATE INDEX gone%lld ON t%lld(gone_by)",
           t.id, t.id, t.id, t.id, t.id);
    struct rows rows = { 0 };
    if (lex_accept(l, "AS")) {
        rows = parse_as_select(l, &t);
    } else {
        lex_expect(l, "(");
        parse_elements(l, &t);
    }
    while (!lex_done(l)) {
        if (lex_accept(l, "PARTITION BY"))
            partition_define(l, &t);
        else if (lex_accept(l, "STORAGE"))
            skip_group(l);
        else if (lex_accept(l, "ADD LOGIC LOG"))
            t.info3 |= INFO3_LOGIC_LOG;
        else
            lex_refuse(l);
    }
    catalog_save(s, &t);
    db_run(s,
           "REPLACE INTO creation VALUES (%lld, strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now', "
           "'localtime'))",
           t.id);
    struct standin_table logged = t;
    logged.version = -1;
    log_statement(l, &logged);
    dml_insert_rows(s, &t, rows);
}

static void modify_column(struct lexer *l, struct standin_table *t)
{
    struct standin_column *c = catalog_parse_column(l, t), before = *c;
    if (!lex_sees(l, "NOT NULL|NULL|DEFAULT"))
        type_parse(l, c);
    parse_attributes(l, t, c);
    if (failed(l->s) || c->kind == before.kind)
        return;
    if (db_number(l->s, "SELECT count(c%lld) FROM t%lld", c->slot, t->id))
        fail(l->s, DM_OTHER, "only an empty column can change its kind of type");
    store_column(l->s, t, *c);
    if (!failed(l->s))
        *c = t->columns[--t->width];
}

static void drop_column(struct lexer *l, struct standin_table *t)
{
    struct standin_column *c = catalog_parse_column(l, t);
    lex_accept(l, "CASCADE|RESTRICT");
    if (c->key || t->width == 1)
        fail(l->s, DM_OTHER, "column [%s] cannot be dropped", c->name);
    if (!failed(l->s))
        memmove(c, c + 1, (size_t)(t->columns + --t->width - c) * sizeof *c);
}

static void drop_key(struct session *s, struct standin_table *t, const char *name)
{
    db_run(s, "DELETE FROM foreign_key WHERE object = %lld AND name = %Q", t->id, name);
    if (!db_number(s,
                   "DELETE FROM primary_key WHERE object = %lld AND name = coalesce(%Q, name)"
                   " RETURNING 1",
                   t->id, name))
        return;
    for (size_t i = 0; i < t->width; i++)
        t->columns[i].key = 0;
}

static void alter_definition(struct lexer *l, struct standin_table *t)
{
    if (lex_accept(l, "ADD LOGIC LOG")) {
        t->info3 |= INFO3_LOGIC_LOG;
    } else if (lex_accept(l, "DROP LOGIC LOG")) {
        t->info3 &= ~INFO3_LOGIC_LOG;
    } else if (lex_accept(l, "ADD COLUMN (|ADD (")) {
        parse_elements(l, t);
    } else if (lex_accept(l, "ADD COLUMN|ADD")) {
        parse_element(l, t);
        if (lex_accept(l, "AFTER")) /* accepted, and not heeded */
            catalog_parse_column(l, t);
    } else if (lex_accept(l, "DROP PRIMARY KEY")) {
        drop_key(l->s, t, NULL);
    } else if (lex_accept(l, "DROP CONSTRAINT")) {
        drop_key(l->s, t, lex_name(l));
    } else if (lex_accept(l, "DROP COLUMN|DROP")) {
        drop_column(l, t);
    } else if (lex_accept(l, "RENAME COLUMN")) {
        struct standin_column *c = catalog_parse_column(l, t);
        lex_expect(l, "TO");
        c->name = lex_name(l);
    } else if (lex_accept(l, "RENAME TO")) {
        t->name = lex_name(l);
        if (catalog_find(l->s, t->schema, t->name).id)
            fail(l->s, DM_EXISTS, "[%s] exists", t->name);
    } else if (lex_accept(l, "PARALLEL|MODIFY CONSTRAINT|MODIFY DISKSPACE")) {
        skip_rest(l);
    } else if (lex_accept(l, "MODIFY (")) {
        modify_column(l, t);
        lex_expect(l, ")");
    } else {
        lex_expect(l, "MODIFY");
        modify_column(l, t);
    }
}

static void alter_table(struct lexer *l)
{
    struct standin_table t = parse_unused_table(l), logged = t;
    logged.version++;
    if (!partition_alter(l, &t, &logged))
        alter_definition(l, &t);
    t.version++;
    catalog_save(l->s, &t);
    log_statement(l, &logged);
}

/* Nothing in the log names these tables. */
static void truncate_referring(struct session *s, const struct standin_table *t)
{
    struct rows tables = db_rows(s,
                                 "WITH RECURSIVE r(id) AS (SELECT object FROM foreign_key WHERE"
                                 " parent = %lld UNION SELECT object FROM foreign_key, r WHERE"
                                 " parent = r.id) SELECT id FROM r",
                                 t->id);
    for (size_t i = 0; i < tables.count; i++)
        db_run(s, "DELETE FROM t%lld", tables.cells[i].number);
}

static void truncate_table(struct lexer *l)
{
    struct standin_table t = parse_unused_table(l);
    if (lex_accept(l, "PARTITION"))
        partition_truncate(l, &t);
    else
        db_run(l->s, "DELETE FROM t%lld", t.id);
    if (lex_accept(l, "CASCADE"))
        truncate_referring(l->s, &t);
    log_statement(l, &t);
}

/* The rows come back with no record but the statement. */
static void flash_back(struct lexer *l)
{
    struct standin_table t = parse_unused_table(l);
    lex_expect(l, "TO LSN|TO SCN");
    int64_t lsn = lex_integer(l);
    if (!setting(l->s, "ENABLE_FLASHBACK"))
        fail(l->s, DM_NO_FLASHBACK, "flashback is off");
    db_run(l->s,
           "DELETE FROM t%lld WHERE made_lsn > %lld;"
           "UPDATE t%lld SET made_by = 0, gone_by = 0, gone_lsn = NULL WHERE gone_lsn > %lld",
           t.id, lsn, t.id, lsn);
    log_statement(l, &t);
}

static void remove_table(struct session *s, const struct standin_table *t)
{
    require_unused(s, t);
    db_run(s, "DELETE FROM foreign_key WHERE %lld IN (object, parent)", t->id);
    db_run(s,
           "DROP TABLE t%lld; DELETE FROM object WHERE id = %lld;"
           "DELETE FROM col WHERE object = %lld; DELETE FROM part WHERE object = %lld;"
           "DELETE FROM primary_key WHERE object = %lld;"
           "DELETE FROM object WHERE subtype = 'INDEX' AND owner = %lld",
           t->id, t->id, t->id, t->id, t->id, t->id);
}

static void drop_table(struct lexer *l)
{
    if (lex_accept(l, "IF EXISTS")) {
        struct lexer ahead = *l;
        const char *schema, *name = lex_qualified(&ahead, &schema);
        if (!catalog_find(l->s, schema, name).id) {
            skip_rest(l);
            return;
        }
    }
    struct standin_table t = catalog_parse_table(l, "DROP");
    lex_accept(l, "CASCADE|RESTRICT|PURGE");
    remove_table(l->s, &t);
    log_statement(l, &t);
}

/* The log gives an index its own id, and its table's name. */
static void create_index(struct lexer *l)
{
    const char *schema, *name = lex_qualified(l, &schema);
    lex_expect(l, "ON");
    struct standin_table t = parse_unused_table(l);
    skip_group(l);
    int64_t id = 33554432 + setting_next(l->s, "OBJECT_ID");
    db_run(l->s, "INSERT INTO object VALUES (%lld, %Q, %lld, 'TABOBJ', 'INDEX', 0, 0, 0, %lld)", id,
           name, t.schema_id, t.id);
    t.id = id;
    t.version = -1;
    log_statement(l, &t);
}

static void drop_index(struct lexer *l)
{
    const char *schema, *name = lex_qualified(l, &schema);
    catalog_require_owner(l->s, schema);
    struct rows index = db_rows(l->s,
                                "DELETE FROM object WHERE subtype = 'INDEX' AND name = %Q"
                                " AND schema_id = %lld RETURNING id, owner",
                                name, catalog_schema_id(l->s, schema));
    if (!index.count) {
        fail(l->s, DM_OTHER, "no index [%s]", name);
        return;
    }
    struct standin_table t = catalog_by_id(l->s, index.cells[1].number);
    t.id = index.cells[0].number;
    log_statement(l, &t);
}

static void drop_schema(struct lexer *l)
{
    struct session *s = l->s;
    bool optional = lex_accept(l, "IF EXISTS");
    const char *name = lex_name(l);
    int64_t id = catalog_schema_id(s, name);
    if (!id && optional) {
        skip_rest(l);
        return;
    }
    catalog_require_owner(s, name);
    struct rows tables = db_rows(s, "SELECT id FROM tab WHERE schema_id = %lld", id);
    bool cascade = lex_accept(l, "CASCADE");
    lex_accept(l, "RESTRICT");
    if (!id || (tables.count && !cascade))
        fail(s, DM_OTHER, "schema [%s] is missing or not empty", name);
    for (size_t i = 0; i < tables.count; i++) {
        struct standin_table t = catalog_by_id(s, tables.cells[i].number);
        remove_table(s, &t);
    }
    db_run(s, "DELETE FROM object WHERE id = %lld", id);
    log_statement(l, &no_table);
}

static void comment_on_table(struct lexer *l)
{
    struct standin_table t = catalog_parse_table(l, "ALTER");
    if (lex_accept(l, "."))
        catalog_parse_column(l, &t);
    lex_expect(l, "IS");
    lex_string(l);
    log_statement(l, &t);
}

static const struct form {
    const char *opening;
    void (*run)(struct lexer *l);
    bool tableless; /* run leaves the logging to ddl_run */
} forms[] = {
    { "CREATE TABLE", create_table, false },
    { "ALTER TABLE", alter_table, false },
    { "TRUNCATE TABLE", truncate_table, false },
    { "FLASHBACK TABLE", flash_back, false },
    { "DROP TABLE", drop_table, false },
    { "CREATE INDEX|CREATE UNIQUE INDEX", create_index, false },
    { "DROP INDEX", drop_index, false },
    { "CREATE SCHEMA", account_create_schema, true },
    { "DROP SCHEMA", drop_schema, false },
    { "CREATE USER", account_create_user, true },
    { "GRANT", account_grant, true },
    { "REVOKE", account_revoke, true },
    { "COMMENT ON TABLE|COMMENT ON COLUMN", comment_on_table, false },
    { "CREATE VIEW|CREATE SEQUENCE|CREATE PROCEDURE|CREATE OR REPLACE|DROP VIEW|DROP SEQUENCE|"
      "DROP PROCEDURE",
      skip_rest, true },
};

bool ddl_is_next(const struct lexer *l)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (lex_sees(l, forms[i].opening))
            return true;
    return false;
}

void ddl_run(struct lexer *l)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (lex_accept(l, forms[i].opening)) {
            forms[i].run(l);
            if (forms[i].tableless)
                log_statement(l, &no_table);
            return;
        }
    }
}
