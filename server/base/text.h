/* text.h: strings, small files, and the lists and paths that settings are made of. Any thread. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* Appends a whole regular file. If missing is not NULL, a file that is not there sets *missing
 * and is no error. */
MUST_CHECK bool text_read_file(const char *path, struct buf *out, bool *missing, struct error *err);
struct span text_without_bom(struct span text);

/* These two check text that was read from the file at path. The error has the command that converts
 * the file, and none of the text, which may be a secret. */

/* Fails for UTF-16's byte order mark, or for any zero byte. */
MUST_CHECK bool text_validate_not_utf16(const char *path, struct span text, struct error *err);
/* text begins in line first_line. The error names the first line that is not UTF-8. */
MUST_CHECK bool text_validate_utf8(const char *path, size_t first_line, struct span text,
                                   struct error *err);

/* Without the blanks and control characters at either end, as Java's trim leaves it. */
struct span text_trim_ascii(struct span text);
/* Also without the no-break, zero-width and ideographic spaces that pasted text brings. */
struct span text_trim(struct span text);
/* Takes the next trimmed item that is not empty from *rest. Returns false if there is none. */
bool text_next_item(struct span *rest, char separator, struct span *item);
/* The caller frees the string. */
char *text_copy(struct span text);
/* Frees *text and sets it to a copy of value, which may be NULL. */
void text_replace(char **text, const char *value);
bool text_starts_with(const char *text, const char *prefix);
/* Moves *at past its first byte if that is the expected one, and returns whether it was. */
bool text_accept(const char **at, char expected);
/* How many bytes must be inserted, deleted or replaced to turn a into b, whatever the case of
 * ASCII letters. */
size_t text_distance(const char *a, const char *b);

/* path itself if it is absolute, else under dir. The caller frees it. */
char *text_path(const char *dir, const char *path);
