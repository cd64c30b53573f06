/* effects.h: the tables that a change reaches without their rows being logged: those that a
 * statement names, and those behind its views, triggers, functions and foreign keys. */
#pragma once

#include "source/missing_rows.h"
#include "source/mysql/ddl/statement.h"
#include "source/source.h"

struct mysql_ddl;

/* Set the first two members, and zero the rest. It gathers the effects of any number of changes. */
struct mysql_effects {
    const struct source_context *context;
    const struct mysql_server_info *server;

    struct missing_rows missing;
    struct buf changed;  /* a list of the schema and name of each table, wanted or not */
    bool unnamed;        /* there may be others */
    bool lacks_triggers; /* a table's triggers are not known, so there may be more */

    struct history *temporary; /* the temporary tables that the statements have made, or NULL */
};

/* Leaves e ready for use again. */
void mysql_effects_clear(struct mysql_effects *e);

enum mysql_statement_scope {
    MYSQL_OUTSIDE_TXN,
    MYSQL_INSIDE_TXN,
    MYSQL_ROLLED_BACK, /* so only tables that cannot roll back are changed */
};

/* Call it before the statement is applied to the history. Most DDL has no such effect. */
MUST_CHECK bool mysql_effects_of_statement(struct mysql_effects *e, const struct mysql_ddl *p,
                                           enum mysql_statement_scope place, struct error *err);
/* For a logged row. A DELETE or UPDATE takes its value from the column, or from any column if that
 * is NULL. The name is folded. */
MUST_CHECK bool mysql_effects_of_row(struct mysql_effects *e, struct table_name table,
                                     enum entry_event event, const char *column, struct error *err);
