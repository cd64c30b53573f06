/* The text ran on the source, so it is valid, and the words that start a change are reserved. They
 * are looked for anywhere in it, which passes over the flow of control in a trigger's body. */
#include "source/mysql/ddl/dml.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

static const char modifiers[] = "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE";
static const char joins[] = ",|JOIN|STRAIGHT_JOIN";
static const char list_ends[] = "SET|WHERE|ORDER BY|LIMIT|RETURNING|;";
static const char not_aliases[] = "ON|USING|JOIN|STRAIGHT_JOIN|INNER|CROSS|LEFT|RIGHT|NATURAL|USE|"
                                  "FORCE|IGNORE|FOR|FROM|SET|WHERE|ORDER|LIMIT|RETURNING";

struct reference {
    struct table_name table;
    const char *alias; /* or NULL */
};

struct references {
    struct reference *at;
    size_t count;
};

static void add_write(struct mysql_dml *d, struct mysql_dml_write write)
{
    d->writes = xrealloc(d->writes, d->write_count + 1, sizeof *d->writes);
    d->writes[d->write_count++] = write;
}

static bool at_end(struct mysql_lexer *l, const char *ends)
{
    return l->at.kind == MYSQL_TOKEN_END || mysql_lexer_sees(l, ends);
}

static void read_reference(struct mysql_lexer *l, const char *schema, struct references *list)
{
    while (!mysql_lexer_sees(l, "( SELECT|( WITH|( VALUES|( TABLE") &&
           mysql_lexer_take(l, "(|{ OJ"))
        continue;
    if (!mysql_lexer_sees_table_name(l) || mysql_lexer_sees(l, "LATERAL|JSON_TABLE ("))
        return; /* a derived table, which cannot be changed */
    struct reference r = { .table = mysql_lexer_table_name(l, schema) };
    if (mysql_lexer_take(l, "PARTITION"))
        mysql_lexer_skip(l);
    if (mysql_lexer_take(l, "AS") ||
        (mysql_lexer_sees_name(l) && !mysql_lexer_sees(l, not_aliases)))
        r.alias = mysql_lexer_name(l);
    list->at = xrealloc(list->at, list->count + 1, sizeof r);
    list->at[list->count++] = r;
}

static struct references read_references(struct mysql_lexer *l, const char *schema)
{
    struct references list = { 0 };
    do {
        read_reference(l, schema, &list);
        while (!at_end(l, list_ends) && !mysql_lexer_sees(l, joins)) {
            if (!mysql_lexer_take(l, "FOR JOIN|FOR ORDER BY")) /* in a hint on indexes */
                mysql_lexer_skip(l);
        }
    } while (mysql_lexer_take(l, joins));
    return list;
}

/* Adds the write for each table that goes by that name in the statement. Its schema may be NULL,
 * and without a table it stands for all. */
static void write_through(struct mysql_dml *d, const struct references *list,
                          struct table_name name, struct mysql_dml_write write)
{
    size_t before = d->write_count;
    for (size_t i = 0; i < list->count; i++) {
        const struct reference *r = &list->at[i];
        write.table = r->table;
        if (!name.table || (mysql_name_equal(name.table, r->alias ? r->alias : r->table.table) &&
                            (!name.schema || mysql_name_equal(name.schema, r->table.schema))))
            add_write(d, write);
    }
    d->opaque |= d->write_count == before;
}

/* Reads [[[schema].]table.]last, and returns last. What is not there is NULL in *before. */
static const char *read_qualified(struct mysql_lexer *l, struct table_name *before)
{
    mysql_lexer_take(l, ".");
    const char *last = mysql_lexer_name(l);
    *before = (struct table_name){ 0 };
    while (!mysql_lexer_take(l, ". *") && mysql_lexer_take(l, ".")) {
        *before = (struct table_name){ before->table, last };
        last = mysql_lexer_name(l);
    }
    return last;
}

static void read_update(struct mysql_dml *d, const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    struct references list = read_references(l, schema);
    mysql_lexer_expect(l, "SET");
    do {
        struct table_name table;
        const char *column = read_qualified(l, &table);
        write_through(d, &list, list.count > 1 ? table : (struct table_name){ 0 },
                      (struct mysql_dml_write){ .event = EVENT_UPDATE,
                                                .column = column,
                                                .if_it_has = list.count > 1 && !table.table });
        while (!at_end(l, ",|WHERE|ORDER BY|LIMIT|RETURNING|;"))
            mysql_lexer_skip(l);
    } while (mysql_lexer_take(l, ","));
    free(list.at);
}

/* DELETE FROM t, DELETE a, b FROM references, or DELETE FROM a, b USING references. */
static void read_delete(struct mysql_dml *d, const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    mysql_lexer_take(l, "FROM");
    const struct mysql_lexer_state start = l->at;
    struct table_name before;
    do
        read_qualified(l, &before);
    while (mysql_lexer_take(l, ","));
    struct mysql_dml_write write = { .event = EVENT_DELETE };
    bool several = mysql_lexer_take(l, "FROM|USING");
    if (!several)
        l->at = start;
    struct references list = read_references(l, schema);
    const struct mysql_lexer_state end = l->at;
    l->at = start;
    do {
        const char *name = read_qualified(l, &before);
        write_through(d, &list, (struct table_name){ before.table, several ? name : NULL }, write);
    } while (mysql_lexer_take(l, ","));
    l->at = end;
    free(list.at);
}

static void skip_modifiers(struct mysql_lexer *l)
{
    while (mysql_lexer_take(l, modifiers))
        continue;
}

/* *inserted is the table of the last INSERT. */
static bool take_insert(struct mysql_dml *d, const char *schema, struct table_name *inserted)
{
    struct mysql_lexer *l = &d->lexer;
    bool replaces = mysql_lexer_sees(l, "REPLACE");
    if (mysql_lexer_take(l, "ON DUPLICATE KEY UPDATE") && inserted->table) {
        do {
            struct table_name table;
            const char *column = read_qualified(l, &table);
            add_write(d, (struct mysql_dml_write){ *inserted, EVENT_UPDATE, column, false });
            while (!at_end(l, ",|RETURNING|;"))
                mysql_lexer_skip(l);
        } while (mysql_lexer_take(l, ","));
        return true;
    }
    /* The first two are string functions, and the last is in LOAD DATA. */
    if (mysql_lexer_sees(l, "INSERT (|REPLACE (") ||
        !mysql_lexer_take(l, "INSERT|REPLACE|INTO TABLE"))
        return false;
    skip_modifiers(l);
    mysql_lexer_take(l, "INTO TABLE|INTO");
    *inserted = mysql_lexer_table_name(l, schema);
    add_write(d, (struct mysql_dml_write){ .table = *inserted, .event = EVENT_INSERT });
    if (replaces)
        add_write(d, (struct mysql_dml_write){ .table = *inserted, .event = EVENT_DELETE });
    return true;
}

void mysql_dml_read(struct mysql_dml *d, struct span sql, struct mysql_syntax dialect,
                    const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    struct table_name inserted = { 0 };
    *d = (struct mysql_dml){ 0 };
    mysql_lexer_open(l, sql, dialect);
    while (mysql_lexer_take(l, "SET STATEMENT")) {
        while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_take(l, "FOR"))
            mysql_lexer_skip(l);
    }
    while (l->at.kind != MYSQL_TOKEN_END) {
        if (l->at.kind != MYSQL_TOKEN_WORD) {
            if (mysql_lexer_sees(l, ".|@")) /* what follows is a name, whatever its spelling */
                mysql_lexer_next(l);
            mysql_lexer_next(l);
        } else if (mysql_lexer_take(l, "FOR UPDATE|DELETE HISTORY FROM") ||
                   take_insert(d, schema, &inserted)) {
            continue;
        } else if (mysql_lexer_take(l, "UPDATE")) {
            skip_modifiers(l);
            read_update(d, schema);
        } else if (mysql_lexer_take(l, "DELETE")) {
            skip_modifiers(l);
            read_delete(d, schema);
        } else {
            d->opaque |= mysql_lexer_sees(l, "CALL");
            mysql_lexer_next(l);
        }
    }
    d->opaque |= l->at.error != NULL;
}

void mysql_dml_free(struct mysql_dml *d)
{
    mysql_lexer_close(&d->lexer);
    free(d->writes);
}

void mysql_dml_each_name(struct span sql, struct mysql_syntax dialect, const char *schema,
                         mysql_dml_name_fn *visit, void *arg)
{
    struct mysql_lexer l;
    mysql_lexer_open(&l, sql, dialect);
    for (bool more = true; more && l.at.kind != MYSQL_TOKEN_END;) {
        if (!mysql_lexer_sees_name(&l)) {
            mysql_lexer_next(&l);
            continue;
        }
        const uint8_t *first_end = l.at.rest.at;
        struct table_name name = { schema, mysql_lexer_name(&l) };
        bool qualified = false, blank_follows = l.at.text.data != first_end;
        for (; mysql_lexer_take(&l, ".") && mysql_lexer_sees_name(&l); qualified = true)
            name = (struct table_name){ name.table, mysql_lexer_name(&l) };
        more = visit(arg, name, mysql_lexer_sees(&l, "("), qualified);
        /* In FROM .t the first word is no schema, although in db .t it is. */
        if (more && qualified && blank_follows)
            more = visit(arg, (struct table_name){ schema, name.table }, false, false);
        l.at.error = NULL;
        mysql_lexer_close(&l); /* frees the names so far, and the walk goes on */
    }
    mysql_lexer_close(&l);
}
