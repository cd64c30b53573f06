/* dm8.h: the source that reads Dameng DM8 through DBMS_LOGMNR, over ODBC.
 *
 * A change passes through these files:
 *
 *     stream                the loop that polls; start finds its first position
 *     logminer/archives     which redo archives there are, and whether one is missing
 *     logminer/logminer     one mining run over them
 *     logminer/reassembly   the mined rows of one run to committed transactions
 *     logminer/poll         one run after another, each commit once
 *     emit                  transactions to entries, with row/ and ddl/
 *
 * The others:
 *
 *     session, login        a connection, and the small queries that all parts use
 *     row/                  SQL_REDO to column values
 *     ddl/                  the table definitions at a position, from the catalog and from DDL
 *     select/               reading the tables themselves: snapshots, verify, unlogged values
 *     missing               statements that change rows without logging them
 *     preflight, admin      canalctl check; seek, schema and status
 *     tools/                canalctl dm8: capture, replay and selftest */
#pragma once

#include "source/source.h"

extern const struct source_ops dm8_source;

/* canalctl dm8, in tools/command.c. canald is linked without that file, so there &dm8_tool is
 * NULL. */
extern const struct source_tool dm8_tool __attribute__((weak));
