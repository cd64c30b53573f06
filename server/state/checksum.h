/* checksum.h: the checksums of the state file's rows. SQLite notices damage to its own structures,
 * but not a changed digit in a cursor. */
#pragma once

#include <sqlite3.h>

/* Gives a connection the SQL function seal(), which is part of the format. */
void checksum_register(sqlite3 *db);
/* Needs no checksum_register. Returns NULL if every row is as it was written, and else a reason
 * that lasts until db's next use.
 */
const char *checksum_verify_rows(sqlite3 *db);
