/* canal_cursor.h: turns a cursor in canal's form into a position, and back. */
#pragma once

#include "source/canal_cursor.h"
#include "source/mysql/position.h"
#include "source/source.h"

/* A cursor that canald wrote holds a whole position, which lacks only its schema history. This sets
 * out to that position. Returns false, and leaves out empty, for any other cursor, and for one that
 * has been edited since. */
bool mysql_canal_cursor_adopt(const struct canal_cursor *cursor, struct mysql_position *out);
/* For a cursor that mysql_canal_cursor_adopt() does not accept. Of an edited one, only the edited
 * members count. Fails with a fatal error if the cursor does not belong to this binlog. */
MUST_CHECK bool mysql_canal_cursor_locate(struct mysql_session *s,
                                          const struct canal_cursor *cursor,
                                          struct mysql_position *out, struct error *err);

/* For source_ops.to_canal_position. */
bool mysql_canal_cursor_from_position(const char *position, struct canal_position *out);
