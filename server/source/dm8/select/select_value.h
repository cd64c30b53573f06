/* select_value.h: converts a value that SELECT gives to the text form that the redo archive has for
 * it. */
#pragma once

#include "db/odbc_query.h"
#include "source/dm8/ddl/table.h"

/* Returns the ODBC type as which c is to be fetched. */
enum odbc_column dm8_select_value_type(const struct column *c);
/* Appends the text that consumers get for selected, which was fetched as
 * dm8_select_value_type(c). */
void dm8_select_value_add(struct buf *text, const struct column *c, struct span selected);
/* Appends the parameter with which to compare c with selected. */
void dm8_select_value_add_parameter(struct buf *parameter, const struct column *c,
                                    struct span selected);
/* Appends the parameter with which to compare c with text, a value as consumers get it. */
void dm8_select_value_add_delivered_parameter(struct buf *parameter, const struct column *c,
                                              struct span text);
/* Appends the text that consumers get for printed, a value as SELECT prints it, or in hex if it is
 * binary. Returns false if printed is not of c's type. */
MUST_CHECK bool dm8_select_value_add_printed(struct buf *text, const struct column *c,
                                             struct span printed);
