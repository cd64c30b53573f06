/* effects.h: finds the tables that a change writes without their rows being logged: those that a
 * statement names, and those behind its views, triggers, functions and foreign keys. */
#pragma once

#include "source/missing_rows.h"
#include "source/mysql/ddl/statement.h"
#include "source/source.h"

struct mysql_ddl;

/* The effects of any number of changes. Set context and server, and zero the rest. */
struct mysql_effects {
    const struct source_context *context;
    const struct mysql_server_info *server;

    struct missing_rows missing;
    struct buf changed;  /* a name list: each changed table's schema and name, included or not */
    bool unnamed;        /* tables may have changed that `changed` lacks */
    bool lacks_triggers; /* a written table's triggers are not known */

    struct history *temporary; /* the temporary tables that the statements made, or NULL */
};

/* Leaves e ready for use again. */
void mysql_effects_clear(struct mysql_effects *e);

enum mysql_statement_scope {
    MYSQL_OUTSIDE_TXN,
    MYSQL_INSIDE_TXN,
    MYSQL_ROLLED_BACK, /* so only tables that cannot roll back are changed */
};

/* Adds a statement's effects to e. Call it before the statement is applied to the history. Most DDL
 * has none. */
MUST_CHECK bool mysql_effects_of_statement(struct mysql_effects *e, const struct mysql_ddl *p,
                                           enum mysql_statement_scope scope, struct error *err);
/* Adds the effects of a logged row to e. A DELETE or UPDATE removes a value from `column`, or from
 * any column if that is NULL. table must be folded (mysql_name_fold). */
MUST_CHECK bool mysql_effects_of_row(struct mysql_effects *e, struct table_name table,
                                     enum entry_event event, const char *column, struct error *err);
