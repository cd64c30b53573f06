/* control.h: statements that change the server itself. All belong inside a write. */
#pragma once

#include "lexer.h"

void control_standin(struct lexer *l); /* after the word STANDIN; the README lists them */

#define CONTROL_ADMINISTRATION                                                                     \
    "ALTER DATABASE|ALTER SYSTEM|SP_SET_PARA_VALUE|SP_CREATE_SYSTEM_PACKAGES"
void control_administer(struct lexer *l);
