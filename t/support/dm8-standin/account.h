/* account.h: schemas, users and privileges. Each function reads what follows the opening words. */
#pragma once

#include "lexer.h"

void account_create_schema(struct lexer *l);
void account_create_user(struct lexer *l);
void account_grant(struct lexer *l);
void account_revoke(struct lexer *l);
