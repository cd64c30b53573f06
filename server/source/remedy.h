/* remedy.h: the remedy of last resort for a fatal error: seek, and then repair the copies. */
#pragma once

#include "base/error.h"

/* Appends those commands to err's remedy. format gives the options of canalctl seek, such as
 * "--oldest". If instance is NULL, the commands have the word INSTANCE. Returns false, as
 * error_hint does. */
PRINTF_LIKE(3)
bool remedy_add_seek(struct error *err, const char *instance, const char *format, ...);
/* Replaces the word INSTANCE in err's remedy, which came from code that does not know the name. */
void remedy_name_instance(struct error *err, const char *instance);
