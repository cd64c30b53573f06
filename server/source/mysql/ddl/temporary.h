/* temporary.h: the temporary tables of sessions that log statements, which may hide real tables.
 * A session that logs rows logs no DDL on them that matters, except MariaDB's RENAME TABLE. */
#pragma once

#include "source/mysql/ddl/parser.h"

/* Sets p->temporary also for DDL that does not say TEMPORARY, but names only such tables. The
 * temporary tables of a RENAME move from p->tables to p->temporary_renames. h is the history from
 * before the statement. */
void mysql_temporary_resolve(struct mysql_ddl *p, const struct history *h);
/* Records what a resolved statement does to temporary tables. That is never undone. */
void mysql_temporary_apply(const struct mysql_ddl *p, struct history *h);

/* Whether the name is that of a temporary table of the statement's session. */
bool mysql_temporary_exists(const struct mysql_ddl *p, const struct history *h,
                            struct table_name name);
void mysql_temporary_set(const struct mysql_ddl *p, struct history *h, struct table_name name,
                         bool exists);
void mysql_temporary_drop_all(struct history *h);

/* Makes mysql_temporary_resolve() leave out the rename of name, until
 * mysql_temporary_clear_exclusions(). The new name is not recorded, since the server logs no DROP
 * for a table whose CREATE it did not log. */
void mysql_temporary_exclude_rename(const struct mysql_ddl *p, struct history *h,
                                    struct table_name name);
void mysql_temporary_clear_exclusions(struct history *h);
