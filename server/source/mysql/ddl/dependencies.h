/* dependencies.h: applies a statement to the foreign keys, triggers and stored functions in the
 * schema history, or undoes it. These dependencies make a change to one table change another. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Call this before mysql_ddl_apply(), since it reads the tables as they were before p. */
void mysql_dependencies_apply(const struct mysql_ddl *p, struct history *h);
/* Call this for statements from the newest to the oldest. It reads no table definition. */
void mysql_dependencies_undo(const struct mysql_statement_input *in, struct history *h);

/* Whether undoing met a statement that destroyed dependencies of table. Earlier DDL in the binlog
 * may still show what they were. */
bool mysql_dependencies_were_lost(const struct history *h, struct table_name table);
/* Whether that is so for any table, or undoing has left a trigger unknown. */
bool mysql_dependencies_any_lost(const struct history *h);
void mysql_dependencies_clear_lost(struct history *h);

/* The rows that are logged for a MERGE table belong to its underlying tables. */
bool mysql_engine_is_merge(const char *engine);
void mysql_dependencies_record_merge_table(struct history *h);
/* Returns false only if the source has had no MERGE table. */
bool mysql_dependencies_may_merge(const struct history *h);
