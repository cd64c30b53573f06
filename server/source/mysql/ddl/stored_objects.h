/* stored_objects.h: the triggers, stored functions and views in the schema history. A statement
 * that is logged as text changes other tables through them. Schemas and tables are folded: see
 * mysql_name_add_folded. */
#pragma once

#include "source/mysql/ddl/parser.h"

/* A trigger, or a function, which has no event. */
struct mysql_stored_program {
    const char *name;
    enum entry_event event; /* EVENT_NONE for any */
    uint64_t sql_mode;
    struct span body; /* empty if it is not known */
};

/* A copy of a table's triggers, for mysql_triggers_next. */
struct buf mysql_triggers_load(const struct history *h, struct table_name table);
/* triggers starts as a cursor over what was loaded, into which *trigger then points. */
bool mysql_triggers_next(struct input *triggers, struct mysql_stored_program *trigger);
/* Whether the table is known to have no others: the catalog showed them all, or the log its CREATE.
 */
bool mysql_triggers_are_complete(const struct history *h, struct table_name table);

/* name.table is the function's name. *function is valid until the history changes. */
bool mysql_function_find(const struct history *h, struct table_name name,
                         struct mysql_stored_program *function);
/* False only if no stored function changes a table. */
bool mysql_functions_may_write(const struct history *h);
/* Whether the name is, or has been, a view's. */
bool mysql_view_is_known(const struct history *h, struct table_name name);

/* The rest is for dependencies.c and the catalog. */

void mysql_triggers_add(struct history *h, struct table_name table,
                        const struct mysql_stored_program *trigger);
/* Notes that the table's triggers are complete; those of all tables if table.table is NULL. */
void mysql_triggers_set_complete(struct history *h, struct table_name table);
void mysql_function_add(struct history *h, const struct mysql_server_info *server,
                        const char *schema, const struct mysql_stored_program *function);
void mysql_view_add(struct history *h, struct table_name name);

/* Whether the statement creates or drops a trigger or a function, or creates a view. */
bool mysql_stored_objects_are_named(const struct mysql_ddl *p);
/* These apply and undo such a statement, and do nothing for any other. Undoing returns false if it
 * has left a trigger unknown. */
void mysql_stored_objects_apply(const struct mysql_ddl *p, struct history *h);
bool mysql_stored_objects_undo(const struct mysql_ddl *p, struct history *h);
/* For a table with its triggers, or a view. */
void mysql_triggers_rename(struct history *h, struct table_name from, struct table_name to);
void mysql_triggers_drop(struct history *h, struct table_name table);
/* Replaces a table's triggers with those that another history has for it. */
void mysql_triggers_copy(const struct history *from, struct history *to, struct table_name table);
void mysql_triggers_clear(struct history *h);
