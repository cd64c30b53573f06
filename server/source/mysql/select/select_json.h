/* select_json.h: a JSON value as SELECT prints it, to the text that canal makes of its stored form.
 *
 * The printed text does not tell a DOUBLE from a DECIMAL, nor a TIME from a string. Where canal
 * spells them differently, the next SELECT also asks for the type at that path. The rows of a table
 * mostly share their paths, so the paths are remembered. */
#pragma once

#include "base/map.h"
#include "db/mysql_server_info.h"

/* The paths in question in one column. A zeroed one is empty. */
struct doubts {
    struct map numbers; /* path -> its place in paths */
    struct buf paths;   /* each after its size */
    size_t asked;       /* how many of them the last doubts_add_sql covered */
};

void doubts_clear(struct doubts *d);
/* Appends an expression that gives the types at those paths. column is quoted. */
void doubts_add_sql(struct doubts *d, struct span column, struct buf *sql);

/* Appends canal's text. types is the value of that expression. Returns false if it had to guess,
 * and has noted the paths that would tell. */
bool document_respell(struct buf *out, struct span printed, struct span types, struct doubts *d,
                      const struct server *server);

/* Canal's form of a DECIMAL that is printed with its whole scale. It is the start of that text. */
struct span document_decimal(struct span printed);
