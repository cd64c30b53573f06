/* select_json.h: converts a JSON value as SELECT prints it to the text that canal makes of its
 * binary form.
 *
 * The printed text does not tell a DOUBLE from a DECIMAL, nor a TIME from a string. Where canal
 * writes the two differently, the value's path is ambiguous, and the next SELECT also asks for the
 * type at that path. The rows of a table mostly share their paths, so the paths are remembered. */
#pragma once

#include "base/map.h"
#include "db/mysql_server_info.h"

/* The ambiguous paths of one column. A zeroed struct is empty. */
struct mysql_ambiguous_paths {
    struct map indexes;    /* path -> its index in list */
    struct buf list;       /* each path, after its size in four bytes */
    size_t selected_count; /* how many paths the last mysql_ambiguous_paths_add_sql covered */
};

void mysql_ambiguous_paths_clear(struct mysql_ambiguous_paths *paths);
/* Appends an SQL expression that gives the type at each of paths. column is a quoted name. */
void mysql_ambiguous_paths_add_sql(struct mysql_ambiguous_paths *paths, struct span column,
                                   struct buf *sql);

/* Appends canal's text for printed, which a zero byte must follow. types is the value of the
 * expression from mysql_ambiguous_paths_add_sql. Returns false if a type had to be guessed; its
 * path is then added to paths, if there is room. */
bool mysql_select_json_format(struct buf *out, struct span printed, struct span types,
                              struct mysql_ambiguous_paths *paths,
                              const struct mysql_server_info *server);

/* Returns canal's form of a DECIMAL, which is a prefix of printed. printed has the full scale. */
struct span mysql_select_json_decimal(struct span printed);
