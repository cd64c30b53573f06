/* redo_value.h: one value of SQL_REDO, as the text that canal's clients get. */
#pragma once

#include "protocol/entry.h"
#include "source/dm8/ddl/table.h"
#include "source/dm8/row/redo_lexer.h"

/* The state of a value for which the redo has a placeholder, such as OUT_CLOB. It must not reach
 * an entry. */
#define DM8_NOT_LOGGED ((enum value_state)(VALUE_PROMOTED + 1))

/* Parses the next literal into v, and returns false if there is none. A DATE that holds a time
 * gets the state VALUE_PROMOTED. */
MUST_CHECK bool dm8_redo_value(struct dm8_redo_lexer *s, const struct column *column,
                               struct entry_value *v);
