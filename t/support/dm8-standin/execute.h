/* execute.h: runs one statement of any kind. */
#pragma once

#include "query.h"

void execute(struct lexer *l, struct result *result);
