/* table_ids.h: the id under which each table was last found to agree with the schema history.
 *
 * A server gives a table a new id whenever it loads the table's definition, as it does after any
 * DDL, and repeats no id until it restarts. So rows under the same id have the same definition,
 * whatever the catalog shows by then. The ids are records of the history, under "id/". */
#pragma once

#include "source/mysql/ddl/table.h"

/* Set history and server in a zeroed one. */
struct mysql_table_ids {
    struct history *history;
    const struct mysql_server_info *server;
    struct map tables;    /* a table's key -> a buf as in its record, which may be older */
    size_t swept_count;   /* of tables, after those that are gone were last dropped */
    struct buf file, key; /* file: the value of the record that says where the ids hold */
};

void mysql_table_ids_clear(struct mysql_table_ids *ids);

/* The reader enters a log file, which was begun at `born`. rotated says that the running server
 * went there from the file before. Returns false if the ids so far mean nothing in it. */
bool mysql_table_ids_enter_file(struct mysql_table_ids *ids, const char *file, uint32_t created,
                                bool rotated);

/* Whether the table's record is known to be right for a row with that id. */
bool mysql_table_ids_agree(struct mysql_table_ids *ids, struct table_name name, uint64_t id);
/* Notes that the table's record is right for that id. With `thrashing`, only the first id that a
 * table has in this run is stored. */
void mysql_table_ids_note(struct mysql_table_ids *ids, struct table_name name, uint64_t id,
                          bool thrashing);
