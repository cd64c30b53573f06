/* lookahead.h: what the logged DDL that a reader has yet to reach does to a table.
 *
 * That part of the log is read once, on a connection of its own, for any number of tables. */
#pragma once

#include "source/mysql/catalog/ddl_range.h"

/* A zeroed one is empty. */
struct lookahead {
    struct journal journal; /* the statements before end that name a table or a database */
    struct buf names;       /* the hashes of those names */
    struct log_place end;
};

void lookahead_clear(struct lookahead *l);

/* Adds the statements up to `to`, and forgets those before `from`, which never moves back. */
MUST_CHECK bool lookahead_read(struct lookahead *l, struct session *s, const struct log_place *from,
                               const struct log_place *to, struct error *err);

/* A table as those statements leave it. */
struct projection {
    struct table *table; /* NULL if it is dropped, or cannot be followed */
    char *schema, *name;
    char **column_names; /* for each column in the history, its name now; NULL if it is dropped */
    size_t column_count;
    bool dropped;
    bool changed;          /* by a statement; else it is the history's */
    struct log_place last; /* of the last such statement */
    struct buf mentions;   /* by which it was followed, for lookahead_confirm */
};

/* Takes the table from h, which stands at `from`, through the statements up to `to`. A table that
 * is not known is followed only as far as the first that names it. */
void lookahead_project(const struct lookahead *l, const struct history *h,
                       const struct server *server, struct table_name name,
                       const struct log_place *from, const struct log_place *to,
                       struct projection *p);
void projection_clear(struct projection *p);

/* Notes that the table needs no other comparison before the last statement that p has followed,
 * whatever its names. Else each of many changes to it would have all the later ones applied again.
 * l must not have been read further since p was made. */
void lookahead_confirm(struct lookahead *l, const struct projection *p);
/* Whether that holds for the table which has the name at that place. */
bool lookahead_is_confirmed(const struct lookahead *l, const struct server *server,
                            struct table_name name, const struct log_place *at);
