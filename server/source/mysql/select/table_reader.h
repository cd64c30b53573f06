/* table_reader.h: reads the tables of a MySQL or MariaDB server for snapshots, on a connection of
 * its own that is made when it is needed. */
#pragma once

#include "source/mysql/select/watermark.h"
#include "source/table_reader.h"

extern const struct table_reader_ops mysql_table_reader_ops;

/* Returns the table reader of a running stream, whose position is at. The arguments other than
 * conn_params must outlive it. mysql_table_reader_ops.close frees it. */
struct table_reader *mysql_table_reader_new(const struct source_context *context,
                                            const struct mysql_conn_params *conn_params,
                                            const struct mysql_server_info *server,
                                            struct mysql_position *at,
                                            struct mysql_recent_commits *recent_commits);
