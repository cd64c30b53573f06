/* select_value.h: a value that SELECT gives, in the words that the redo has for it. */
#pragma once

#include "db/odbc_query.h"
#include "source/dm8/ddl/table.h"

/* How the column is to be read. */
enum odbc_column dm8_select_value_type(const struct column *c);
/* Appends what a client gets for a value that was read so. */
void dm8_select_value_add(struct buf *text, const struct column *c, struct span selected);
/* Appends what to bind in order to compare the column with that value. */
void dm8_select_value_add_parameter(struct buf *parameter, const struct column *c,
                                    struct span selected);
/* The same for a value as a client gets it. */
void dm8_select_value_add_bound(struct buf *parameter, const struct column *c, struct span text);
/* Appends what a client gets for a value as SELECT prints it, in hex if it is binary. Returns false
 * if it is not of the column's kind. */
MUST_CHECK bool dm8_select_value_add_printed(struct buf *text, const struct column *c,
                                             struct span printed);
