/* emptied_tables.h: finds the tables that lose rows through DDL such as TRUNCATE or DROP. */
#pragma once

#include "source/mysql/ddl/statement.h"

/* Calls entry_add_emptied(routing, ...) for each such table that filter includes, with the name
 * that its rows have. h is the history before the statement. */
void mysql_list_emptied(const struct mysql_statement_input *in, struct history *h,
                        const struct filter *filter, struct buf *routing);
