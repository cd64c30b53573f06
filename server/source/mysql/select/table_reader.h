/* table_reader.h: reads the tables of a MySQL or MariaDB server for snapshots, on a connection of its
 * own that is made when it is needed. */
#pragma once

#include "source/table_reader.h"
#include "source/mysql/select/watermark.h"

extern const struct scan_ops mysql_scan;

/* The scanner of a run. All that it is given must outlive it. mysql_scan.close frees it. */
struct scanner *scanner_new(const struct source_context *context, const struct route *route,
                            const struct server *server, struct position *at,
                            struct passage *passage);
