/* kvline.h: a line of KEY=VALUE pairs between blanks, the form of every position.
 * In a value, a blank, a control character and % are written as %XX. */
#pragma once

#include "protocol/buf.h"

void kvline_add(struct buf *line, const char *key, struct span value);
void kvline_add_number(struct buf *line, const char *key, uint64_t value);
/* Appends the words of `from` as they are, but for those with one of the keys, which end with NULL.
 */
void kvline_add_others(struct buf *line, const char *from, const char *const *keys);
/* Returns the value, which the caller frees, or NULL if line has no such key. */
char *kvline_get(const char *line, const char *key);
/* Leaves *out alone and returns false if the key is missing or its value is not a number. */
bool kvline_get_number(const char *line, const char *key, uint64_t *out);
