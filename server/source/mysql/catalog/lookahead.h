/* lookahead.h: what the logged DDL that a reader has yet to reach does to a table.
 *
 * That part of the log is read once, on a connection of its own, for any number of tables. */
#pragma once

#include "source/mysql/catalog/ddl_range.h"

/* A zeroed one is empty. */
struct mysql_lookahead {
    struct mysql_ddl_range journal; /* the statements before end that name a table or a database */
    struct buf names;               /* the hashes of those names */
    struct binlog_pos end;
};

void mysql_lookahead_clear(struct mysql_lookahead *l);

/* Adds the statements up to `to`, and forgets those before `from`, which never moves back. */
MUST_CHECK bool mysql_lookahead_read(struct mysql_lookahead *l, struct mysql_session *s,
                                     const struct binlog_pos *from, const struct binlog_pos *to,
                                     struct error *err);

/* A table as those statements leave it. */
struct mysql_projection {
    struct mysql_table *table; /* NULL if it is dropped, or cannot be followed */
    char *schema, *name;
    char **column_names; /* for each column in the history, its name now; NULL if it is dropped */
    size_t column_count;
    bool dropped;
    bool changed;           /* by a statement; else it is the history's */
    struct binlog_pos last; /* of the last such statement */
    struct buf mentions;    /* by which it was followed, for mysql_lookahead_confirm */
};

/* Takes the table from h, which stands at `from`, through the statements up to `to`. A table that
 * is not known is followed only as far as the first that names it. */
void mysql_lookahead_project(const struct mysql_lookahead *l, const struct history *h,
                             const struct mysql_server_info *server, struct table_name name,
                             const struct binlog_pos *from, const struct binlog_pos *to,
                             struct mysql_projection *p);
void mysql_projection_clear(struct mysql_projection *p);

/* Notes that the table needs no other comparison before the last statement that p has followed,
 * whatever its names. Else each of many changes to it would have all the later ones applied again.
 * l must not have been read further since p was made. */
void mysql_lookahead_confirm(struct mysql_lookahead *l, const struct mysql_projection *p);
/* Whether that holds for the table which has the name at that place. */
bool mysql_lookahead_is_confirmed(const struct mysql_lookahead *l,
                                  const struct mysql_server_info *server, struct table_name name,
                                  const struct binlog_pos *at);
