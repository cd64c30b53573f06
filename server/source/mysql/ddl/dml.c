/* This is not a full parser. The text ran on the source, so it is valid, and the words that start a
 * change are reserved. They are searched for anywhere in the text, which skips the flow of control
 * in a trigger's body. */
#include "source/mysql/ddl/dml.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

static const char modifiers[] = "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE";
static const char joins[] = ",|JOIN|STRAIGHT_JOIN";
static const char list_ends[] = "SET|WHERE|ORDER BY|LIMIT|RETURNING|;";
static const char not_aliases[] = "ON|USING|JOIN|STRAIGHT_JOIN|INNER|CROSS|LEFT|RIGHT|NATURAL|USE|"
                                  "FORCE|IGNORE|FOR|FROM|SET|WHERE|ORDER|LIMIT|RETURNING";

struct dml_reference {
    struct table_name table;
    const char *alias; /* or NULL */
};

struct dml_references {
    struct dml_reference *at;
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

static void read_reference(struct mysql_lexer *l, const char *schema, struct dml_references *list)
{
    while (!mysql_lexer_sees(l, "( SELECT|( WITH|( VALUES|( TABLE") &&
           mysql_lexer_accept(l, "(|{ OJ"))
        continue;
    if (!mysql_lexer_sees_table_name(l) || mysql_lexer_sees(l, "LATERAL|JSON_TABLE ("))
        return; /* a derived table, which cannot be changed */
    struct dml_reference r = { .table = mysql_lexer_table_name(l, schema) };
    if (mysql_lexer_accept(l, "PARTITION"))
        mysql_lexer_skip(l);
    if (mysql_lexer_accept(l, "AS") ||
        (mysql_lexer_sees_name(l) && !mysql_lexer_sees(l, not_aliases)))
        r.alias = mysql_lexer_name(l);
    list->at = xrealloc(list->at, list->count + 1, sizeof r);
    list->at[list->count++] = r;
}

static struct dml_references read_references(struct mysql_lexer *l, const char *schema)
{
    struct dml_references list = { 0 };
    do {
        read_reference(l, schema, &list);
        while (!at_end(l, list_ends) && !mysql_lexer_sees(l, joins)) {
            if (!mysql_lexer_accept(l, "FOR JOIN|FOR ORDER BY")) /* in a hint on indexes */
                mysql_lexer_skip(l);
        }
    } while (mysql_lexer_accept(l, joins));
    return list;
}

/* Adds write for each table of list that has name as its name or alias. name.schema may be NULL,
 * and a NULL name.table matches all. Sets d->opaque if none matches. */
static void add_writes(struct mysql_dml *d, const struct dml_references *list,
                       struct table_name name, struct mysql_dml_write write)
{
    size_t before = d->write_count;
    for (size_t i = 0; i < list->count; i++) {
        const struct dml_reference *r = &list->at[i];
        write.table = r->table;
        if (!name.table || (mysql_name_equal(name.table, r->alias ? r->alias : r->table.table) &&
                            (!name.schema || mysql_name_equal(name.schema, r->table.schema))))
            add_write(d, write);
    }
    d->opaque |= d->write_count == before;
}

/* Reads [[[schema].]table.]last, and returns last. The parts that are absent are NULL in
 * *before. */
static const char *read_qualified(struct mysql_lexer *l, struct table_name *before)
{
    mysql_lexer_accept(l, ".");
    const char *last = mysql_lexer_name(l);
    *before = (struct table_name){ 0 };
    while (!mysql_lexer_accept(l, ". *") && mysql_lexer_accept(l, ".")) {
        *before = (struct table_name){ before->table, last };
        last = mysql_lexer_name(l);
    }
    return last;
}

static void read_update(struct mysql_dml *d, const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    struct dml_references list = read_references(l, schema);
    mysql_lexer_expect(l, "SET");
    do {
        struct table_name table;
        const char *column = read_qualified(l, &table);
        add_writes(d, &list, list.count > 1 ? table : (struct table_name){ 0 },
                   (struct mysql_dml_write){ .event = EVENT_UPDATE,
                                             .column = column,
                                             .column_ambiguous = list.count > 1 && !table.table });
        while (!at_end(l, ",|WHERE|ORDER BY|LIMIT|RETURNING|;"))
            mysql_lexer_skip(l);
    } while (mysql_lexer_accept(l, ","));
    free(list.at);
}

/* DELETE FROM t, DELETE a, b FROM references, or DELETE FROM a, b USING references. */
static void read_delete(struct mysql_dml *d, const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    mysql_lexer_accept(l, "FROM");
    const struct mysql_lexer_state start = l->at;
    struct table_name before;
    do
        read_qualified(l, &before);
    while (mysql_lexer_accept(l, ","));
    struct mysql_dml_write write = { .event = EVENT_DELETE };
    bool several = mysql_lexer_accept(l, "FROM|USING");
    if (!several)
        l->at = start;
    struct dml_references list = read_references(l, schema);
    const struct mysql_lexer_state end = l->at;
    l->at = start;
    do {
        const char *name = read_qualified(l, &before);
        add_writes(d, &list, (struct table_name){ before.table, several ? name : NULL }, write);
    } while (mysql_lexer_accept(l, ","));
    l->at = end;
    free(list.at);
}

static void skip_modifiers(struct mysql_lexer *l)
{
    while (mysql_lexer_accept(l, modifiers))
        continue;
}

/* Reads the start of an INSERT or REPLACE, or ON DUPLICATE KEY UPDATE. Returns false if none is
 * next. *inserted is the table of the last INSERT. */
static bool accept_insert(struct mysql_dml *d, const char *schema, struct table_name *inserted)
{
    struct mysql_lexer *l = &d->lexer;
    bool replaces = mysql_lexer_sees(l, "REPLACE");
    if (mysql_lexer_accept(l, "ON DUPLICATE KEY UPDATE") && inserted->table) {
        do {
            struct table_name table;
            const char *column = read_qualified(l, &table);
            add_write(d, (struct mysql_dml_write){ *inserted, EVENT_UPDATE, column, false });
            while (!at_end(l, ",|RETURNING|;"))
                mysql_lexer_skip(l);
        } while (mysql_lexer_accept(l, ","));
        return true;
    }
    /* The first two are string functions, and the last is in LOAD DATA. */
    if (mysql_lexer_sees(l, "INSERT (|REPLACE (") ||
        !mysql_lexer_accept(l, "INSERT|REPLACE|INTO TABLE"))
        return false;
    skip_modifiers(l);
    mysql_lexer_accept(l, "INTO TABLE|INTO");
    *inserted = mysql_lexer_table_name(l, schema);
    add_write(d, (struct mysql_dml_write){ .table = *inserted, .event = EVENT_INSERT });
    if (replaces)
        add_write(d, (struct mysql_dml_write){ .table = *inserted, .event = EVENT_DELETE });
    return true;
}

void mysql_dml_read(struct mysql_dml *d, struct span sql, struct mysql_syntax syntax,
                    const char *schema)
{
    struct mysql_lexer *l = &d->lexer;
    struct table_name inserted = { 0 };
    *d = (struct mysql_dml){ 0 };
    mysql_lexer_open(l, sql, syntax);
    while (mysql_lexer_accept(l, "SET STATEMENT")) {
        while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_accept(l, "FOR"))
            mysql_lexer_skip(l);
    }
    while (l->at.kind != MYSQL_TOKEN_END) {
        if (l->at.kind != MYSQL_TOKEN_WORD) {
            if (mysql_lexer_sees(l, ".|@")) /* a name follows, even if it looks like a keyword */
                mysql_lexer_next(l);
            mysql_lexer_next(l);
        } else if (mysql_lexer_accept(l, "FOR UPDATE|DELETE HISTORY FROM") ||
                   accept_insert(d, schema, &inserted)) {
            continue;
        } else if (mysql_lexer_accept(l, "UPDATE")) {
            skip_modifiers(l);
            read_update(d, schema);
        } else if (mysql_lexer_accept(l, "DELETE")) {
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

void mysql_dml_each_name(struct span sql, struct mysql_syntax syntax, const char *schema,
                         mysql_dml_name_fn *visit, void *arg)
{
    struct mysql_lexer l;
    mysql_lexer_open(&l, sql, syntax);
    for (bool more = true; more && l.at.kind != MYSQL_TOKEN_END;) {
        if (!mysql_lexer_sees_name(&l)) {
            mysql_lexer_next(&l);
            continue;
        }
        const uint8_t *first_end = l.at.rest.at;
        struct table_name name = { schema, mysql_lexer_name(&l) };
        bool qualified = false, blank_follows = l.at.text.data != first_end;
        for (; mysql_lexer_accept(&l, ".") && mysql_lexer_sees_name(&l); qualified = true)
            name = (struct table_name){ name.table, mysql_lexer_name(&l) };
        more = visit(arg, name, mysql_lexer_sees(&l, "("), qualified);
        /* In FROM .t the first word is no schema, although in db .t it is. */
        if (more && qualified && blank_follows)
            more = visit(arg, (struct table_name){ schema, name.table }, false, false);
        l.at.error = NULL;
        mysql_lexer_close(&l); /* frees the names so far; the lexer stays usable */
    }
    mysql_lexer_close(&l);
}
