/* enum_labels.h: recovers the labels of ENUM and SET columns that information_schema misprints. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/ddl/table.h"

/* The servers print a question mark for each character beyond U+FFFF. This puts the real labels
 * into the types of t's columns, as far as the server reveals them. A refused query is no error,
 * but a lost connection is. With warn, each column that keeps an unverified "?" is logged. */
MUST_CHECK bool mysql_recover_enum_labels(struct mysql_session *s, struct table_name name,
                                          struct mysql_table *t, bool warn, struct error *err);
