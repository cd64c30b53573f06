/* select_json.h: a JSON value as SELECT prints it, to the text that canal makes of its stored form.
 *
 * The printed text does not tell a DOUBLE from a DECIMAL, nor a TIME from a string. Where canal
 * writes them differently, the next SELECT also asks for the type at that path. The rows of a table
 * mostly share their paths, so the paths are remembered. */
#pragma once

#include "base/map.h"
#include "db/mysql_server_info.h"

/* The paths in question in one column. A zeroed one is empty. */
struct mysql_ambiguous_paths {
    struct map numbers; /* path -> its index in paths */
    struct buf paths;   /* each after its size */
    size_t asked;       /* how many of them the last mysql_ambiguous_paths_add_sql covered */
};

void mysql_ambiguous_paths_clear(struct mysql_ambiguous_paths *d);
/* Appends an expression that gives the types at those paths. column is quoted. */
void mysql_ambiguous_paths_add_sql(struct mysql_ambiguous_paths *d, struct span column,
                                   struct buf *sql);

/* Appends canal's text. types is the value of that expression. Returns false if it had to guess,
 * and has noted the paths that would tell. */
bool mysql_select_json_format(struct buf *out, struct span printed, struct span types,
                              struct mysql_ambiguous_paths *d,
                              const struct mysql_server_info *server);

/* Canal's form of a DECIMAL that is printed with its whole scale. It is the start of that text. */
struct span mysql_select_json_decimal(struct span printed);
