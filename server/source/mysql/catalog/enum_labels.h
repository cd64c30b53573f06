/* enum_labels.h: the labels of ENUM and SET columns that information_schema spoils. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/ddl/table.h"

/* The servers print a question mark for each character beyond U+FFFF. Puts the real labels into
 * the types of t's columns, as far as the server reveals them. Fails only if the link does. With
 * warn, it logs each column that is left in doubt. */
MUST_CHECK bool mysql_recover_enum_labels(struct mysql_session *s, struct table_name name,
                                          struct mysql_table *t, bool warn, struct error *err);
