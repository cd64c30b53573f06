/* ddl.h: statements that define schemas, tables, indexes, accounts and privileges. */
#pragma once

#include "lexer.h"

bool ddl_is_next(const struct lexer *l);

/* Carries the statement out and logs its text, in a transaction that the caller commits. */
void ddl_run(struct lexer *l);
