/* table_ids.h: the id under which each table was last found to agree with the schema history.
 *
 * A server gives a table a new id whenever it loads the table's definition, as it does after any
 * DDL, and repeats no id until it restarts. So rows under the same id have the same definition,
 * whatever the catalog shows by then. The ids are records of the history, under "id/". */
#pragma once

#include "source/mysql/ddl/table.h"

/* Zero the struct, and set history and server. */
struct mysql_table_ids {
    struct history *history;
    const struct mysql_server_info *server;
    /* a record's key -> a buf with its value, which may be newer than the stored one */
    struct map tables;
    size_t pruned_count; /* the size of tables when dropped tables were last removed */
    struct buf file;     /* the value of "id/file" for the current binlog file */
    struct buf key;
};

void mysql_table_ids_clear(struct mysql_table_ids *ids);

/* Call it when the reader enters a binlog file, which was begun at the time `created`. rotated says
 * that the running server went there from the file before. Returns false if the ids so far are not
 * valid in this file, and have been dropped. */
bool mysql_table_ids_enter_file(struct mysql_table_ids *ids, const char *file, uint32_t created,
                                bool rotated);

/* Whether the table's record is known to be right for a row with that id. */
bool mysql_table_ids_match(struct mysql_table_ids *ids, struct table_name name, uint64_t id);
/* Records that the table's definition is right for that id. With `thrashing`, only the first id
 * that a table has in this run is stored in the history, and later ones are kept in memory. */
void mysql_table_ids_record(struct mysql_table_ids *ids, struct table_name name, uint64_t id,
                            bool thrashing);
