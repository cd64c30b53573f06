/* mysql_charset.h: text in any of the servers' character sets, to UTF-8. Any thread. */
#pragma once

#include "protocol/buf.h"

/* Call this at start-up, while descriptors are free: the C library reads its list of character
 * sets only once, and never retries after a failure. */
void mysql_charset_prepare(void);

struct mysql_charset;
/* Finds a character set by the server's name for it. Returns NULL if it is not known. The result
 * is never freed. The first use of a set needs a descriptor, and waits if there is none. */
const struct mysql_charset *mysql_charset_find(const char *name);
/* As mysql_charset_find, for the character set that a latin1 column really stores, by Java's
 * name for it. Under the name UTF-8, a text that is not valid UTF-8 is decoded as latin1. */
const struct mysql_charset *mysql_charset_find_java(const char *name);
const char *mysql_charset_name(const struct mysql_charset *cs);
/* The bytes that the server reserves for one character. */
unsigned mysql_charset_width(const struct mysql_charset *cs);
/* Whether bytes below 0x80 stand for themselves. */
bool mysql_charset_keeps_ascii(const struct mysql_charset *cs);

/* Returns text itself if it needs no change, else its conversion, which replaces the contents of
 * scratch. The result is always valid UTF-8: what the set does not define becomes U+FFFD. */
struct span mysql_charset_decode(const struct mysql_charset *cs, struct span text,
                                 struct buf *scratch);
/* As mysql_charset_decode, but what the set does not define becomes a question mark, as in the
 * server's output. */
struct span mysql_charset_decode_sql(const struct mysql_charset *cs, struct span text,
                                     struct buf *scratch);
/* text is the server's conversion of latin1 bytes to UTF-8. Returns what those bytes mean in cs, as
 * mysql_charset_decode does. */
struct span mysql_charset_reinterpret(const struct mysql_charset *cs, struct span text,
                                      struct buf *scratch);
/* Whether mysql_charset_decode also gives text for latin1 bytes that are not valid in cs. */
bool mysql_charset_may_be_latin1(const struct mysql_charset *cs, struct span text);
