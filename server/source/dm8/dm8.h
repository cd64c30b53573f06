/* dm8.h: the source that reads Dameng DM8 through DBMS_LOGMNR.
 *
 *     link, odbc      the driver, on a thread that can be left behind; login is how it connects
 *     archives, mine  which files there are, and one mining run over them
 *     window, miner   mined rows to committed transactions, poll after poll
 *     publish         transactions to entries, through redo (rows) and ddl (statements)
 *     tables          the structure of each table at the reader's position
 *     catalog, past   the same from the server, now and at an earlier position
 *     reader, start   the loop, and where it begins
 *     select          rows from the tables themselves, in the log's spelling
 *     scanner         snapshots, through roster (which tables) and subject (their chunks)
 *     check, orders   what an operator asks */
#pragma once

#include "source/source.h"

extern const struct source_ops dm8_source;

/* canalctl dm8, in tools/command.c. Its address is NULL in canald, which is linked without that. */
extern const struct source_tool dm8_tool __attribute__((weak));
