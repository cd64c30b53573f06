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

/* Returns a copy of table's triggers. The caller frees it. */
struct buf mysql_triggers_load(const struct history *h, struct table_name table);
/* triggers starts as an input over the result of mysql_triggers_load(), into which *trigger then
 * points. Returns false at the end. */
bool mysql_triggers_next(struct input *triggers, struct mysql_stored_program *trigger);
/* Whether h has all triggers of table: the catalog showed them all, or the binlog had the table's
 * CREATE. */
bool mysql_triggers_are_complete(const struct history *h, struct table_name table);

/* Returns whether h has the function name. *function is valid until h changes. */
bool mysql_function_find(const struct history *h, struct table_name name,
                         struct mysql_stored_program *function);
/* Returns false only if no stored function changes a table. */
bool mysql_functions_may_write(const struct history *h);
/* Whether the name is, or has been, a view's. */
bool mysql_view_is_known(const struct history *h, struct table_name name);

/* The rest is for dependencies.c and the catalog. */

void mysql_triggers_add(struct history *h, struct table_name table,
                        const struct mysql_stored_program *trigger);
/* Records that h has all triggers of table, or of every table if table.table is NULL. */
void mysql_triggers_set_complete(struct history *h, struct table_name table);
void mysql_function_add(struct history *h, const struct mysql_server_info *server,
                        const char *schema, const struct mysql_stored_program *function);
void mysql_view_add(struct history *h, struct table_name name);

/* Whether the statement creates or drops a trigger or a function, or creates a view. */
bool mysql_stored_objects_changed_by(const struct mysql_ddl *p);
/* These apply and undo such a statement, and do nothing for any other. mysql_stored_objects_undo()
 * returns false if it has left a trigger unknown. */
void mysql_stored_objects_apply(const struct mysql_ddl *p, struct history *h);
bool mysql_stored_objects_undo(const struct mysql_ddl *p, struct history *h);
/* Moves the triggers of a renamed table, or records the new name of a renamed view. */
void mysql_triggers_rename(struct history *h, struct table_name from, struct table_name to);
void mysql_triggers_drop(struct history *h, struct table_name table);
/* Replaces a table's triggers with those that another history has for it. */
void mysql_triggers_copy(const struct history *from, struct history *to, struct table_name table);
void mysql_triggers_clear(struct history *h);
