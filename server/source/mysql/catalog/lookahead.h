/* lookahead.h: what the logged DDL that a reader has yet to reach does to a table.
 *
 * That part of the binlog is read once, on a connection of its own, for any number of tables. */
#pragma once

#include "source/mysql/catalog/ddl_range.h"

/* A zeroed lookahead is empty. */
struct mysql_lookahead {
    struct mysql_ddl_range range; /* the statements before end that name a table or a database */
    struct buf names;             /* an array of struct name_ref, for those names */
    struct binlog_pos end;
};

void mysql_lookahead_clear(struct mysql_lookahead *l);

/* Adds the statements up to `to`. It may drop those before `from`, which must never move back. */
MUST_CHECK bool mysql_lookahead_read(struct mysql_lookahead *l, struct mysql_session *s,
                                     const struct binlog_pos *from, const struct binlog_pos *to,
                                     struct error *err);

/* A table as the statements of a lookahead leave it. */
struct mysql_projection {
    struct mysql_table *table; /* NULL if it is dropped, or its definition is not known */
    char *schema, *name;
    char **column_names; /* for each column in the history, its later name; NULL if dropped */
    size_t column_count;
    bool dropped;
    bool changed;            /* by a statement; else table is the history's */
    struct binlog_pos last;  /* of the last statement that changed it */
    struct buf applied_refs; /* the size_t indexes in the lookahead's names that were applied */
};

/* Sets *p to a table of h, whose position is `from`, after the statements up to `to`. For an
 * unknown table this ends at the first statement that names it. */
void mysql_lookahead_project(const struct mysql_lookahead *l, const struct history *h,
                             const struct mysql_server_info *server, struct table_name name,
                             const struct binlog_pos *from, const struct binlog_pos *to,
                             struct mysql_projection *p);
void mysql_projection_clear(struct mysql_projection *p);

/* Records that p's table needs no other comparison with the catalog before the last statement that
 * was applied to p, whatever its names. Otherwise each of many changes to the table would have all
 * the later ones applied again. l must not have been read further since p was made. */
void mysql_lookahead_confirm(struct mysql_lookahead *l, const struct mysql_projection *p);
/* Whether mysql_lookahead_confirm covers the table that has the name at the position `at`. */
bool mysql_lookahead_is_confirmed(const struct mysql_lookahead *l,
                                  const struct mysql_server_info *server, struct table_name name,
                                  const struct binlog_pos *at);
