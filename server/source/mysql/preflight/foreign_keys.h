/* foreign_keys.h: tells canalctl check of the foreign keys whose actions would stop the instance.
 */
#pragma once

#include "source/mysql/preflight/checker.h"

bool mysql_check_foreign_keys(struct mysql_checker *c, struct error *err);
