/* mysql.h: the source that reads the binlog of MySQL or MariaDB as a replica would.
 *
 * Each run (mysql.c) connects, checks the server (preflight.c), decides where to go on (start.c),
 * and then reads until an error (stream.c, which shows the path of a row). admin.c answers
 * canalctl.
 *
 *     binlog/     the dump, events, GTIDs          row/        rows and their values
 *     ddl/        statements and their effects     catalog/    the server's table definitions
 *     missing/    changes that lack their rows     select/     reading tables for snapshots
 *     preflight/  the checks of the server */
#pragma once

#include "source/source.h"

extern const struct source_ops mysql_source;
