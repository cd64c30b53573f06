#include "catalog.h"

#include <string.h>

int64_t catalog_schema_id(struct session *s, const char *name)
{
    return db_number(s, "SELECT id FROM object WHERE type = 'SCH' AND name = %Q", name);
}

static void load_columns(struct session *s, struct standin_table *t)
{
    struct rows rows =
        db_rows(s,
                "SELECT name, type, length, scale, kind, odbc_type, slot, key,"
                " required, default_sql, is_virtual FROM col WHERE object = %lld ORDER BY place",
                t->id);
    for (; t->width < rows.count; t->width++) {
        const struct value *row = row_at(rows, t->width);
        t->columns[t->width] = (struct standin_column){ .name = row[0].bytes,
                                                        .type = row[1].bytes,
                                                        .length = row[2].number,
                                                        .scale = row[3].number,
                                                        .kind = (enum kind)row[4].number,
                                                        .odbc_type = (int)row[5].number,
                                                        .slot = row[6].number,
                                                        .key = row[7].number,
                                                        .required = row[8].number,
                                                        .default_sql = row[9].bytes,
                                                        .is_virtual = row[10].number };
    }
}

struct standin_table catalog_by_id(struct session *s, int64_t id)
{
    struct standin_table t = { .schema = "", .name = "" };
    t.columns = pool_alloc(&s->pool, MAX_COLUMNS * sizeof *t.columns);
    struct rows rows = db_rows(s,
                               "SELECT schema_id, version, info3, partition_slot, owner, name"
                               " FROM tab WHERE id = %lld",
                               id);
    if (!rows.count)
        return t;
    t.id = id;
    t.schema_id = rows.cells[0].number;
    t.version = rows.cells[1].number;
    t.info3 = rows.cells[2].number;
    t.partition_slot = rows.cells[3].number;
    t.schema = rows.cells[4].bytes;
    t.name = rows.cells[5].bytes;
    load_columns(s, &t);
    return t;
}

struct standin_table catalog_find(struct session *s, const char *schema, const char *name)
{
    return catalog_by_id(
        s, db_number(s, "SELECT id FROM tab WHERE owner = %Q AND name = %Q", schema, name));
}

bool catalog_allows(struct session *s, const char *privilege)
{
    return db_number(s, "SELECT 1 FROM privilege WHERE account = %Q AND what IN ('DBA', %Q)",
                     s->user, privilege);
}

void catalog_require(struct session *s, const char *privilege)
{
    if (!catalog_allows(s, privilege))
        fail(s, strncmp(privilege, "EXECUTE", 7) == 0 ? DM_NO_EXECUTE : DM_DENIED,
             "no privilege [%s]", privilege);
}

static bool owns(struct session *s, const char *schema)
{
    return db_number(s, "SELECT 1 FROM object WHERE type = 'SCH' AND name = %Q AND owner = %Q",
                     schema, s->user);
}

void catalog_require_owner(struct session *s, const char *schema)
{
    if (!owns(s, schema))
        catalog_require(s, "DBA");
}

struct standin_table catalog_parse_table(struct lexer *l, const char *privilege)
{
    struct session *s = l->s;
    const char *schema, *name = lex_qualified(l, &schema);
    struct standin_table t = catalog_find(s, schema, name);
    if (!t.id)
        fail(s, DM_NO_TABLE, "no table or view [%s]", name);
    if (!catalog_allows(s, format(s, "%s ANY TABLE", privilege)) && !owns(s, schema))
        catalog_require(s, format(s, "%s ON %s.%s", privilege, schema, name));
    return t;
}

struct standin_column *catalog_parse_column(struct lexer *l, const struct standin_table *t)
{
    const char *name = lex_name(l);
    for (size_t i = 0; i < t->width; i++)
        if (strcmp(t->columns[i].name, name) == 0)
            return &t->columns[i];
    fail(l->s, DM_NO_COLUMN, "no column [%s]", name);
    return t->columns;
}

const char *catalog_slots(struct session *s, const struct standin_table *t)
{
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (size_t i = 0; i < t->width; i++)
        sqlite3_str_appendf(list, "%sc%lld", i ? ", " : "", t->columns[i].slot);
    return pool_take(&s->pool, list);
}

static void save_column(struct session *s, const struct standin_table *t, size_t place)
{
    const struct standin_column *c = &t->columns[place];
    db_run(s,
           "INSERT INTO col VALUES (%lld, %d, %Q, %Q, %lld, %lld, %d, %d, %lld, %lld, %d, %Q, %d)",
           t->id, (int)place, c->name, c->type, c->length, c->scale, c->kind, c->odbc_type, c->slot,
           c->key, c->required, c->default_sql, c->is_virtual);
}

void catalog_save(struct session *s, const struct standin_table *t)
{
    db_run(s,
           "REPLACE INTO object VALUES (%lld, %Q, %lld, 'SCHOBJ', 'UTAB', %lld, %lld, %lld, NULL);"
           "DELETE FROM col WHERE object = %lld; DROP INDEX IF EXISTS key%lld",
           t->id, t->name, t->schema_id, t->version, t->info3, t->partition_slot, t->id, t->id);
    const char *key = "";
    for (size_t i = 0; i < t->width; i++) {
        save_column(s, t, i);
        if (t->columns[i].key)
            key = format(s, "%s, c%lld", key, t->columns[i].slot);
    }
    if (*key)
        db_run(s, "CREATE INDEX key%lld ON t%lld(%s)", t->id, t->id, key + 2);
}
