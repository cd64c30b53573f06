/* patterns.h: a comma list of regular expressions for table names. Any thread, once made. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

struct patterns;

/* list may be NULL. Of the settings only the limits count. Nothing interrupts PCRE2's compiler,
 * which can take minutes, so the event loop must not pass a long list from a client. */
struct patterns *patterns_new(const char *list, const struct filter_settings *limits,
                              struct error *err);
void patterns_free(struct patterns *p);
bool patterns_empty(const struct patterns *p);
/* Sets *matches if any pattern matches the whole name, which is UTF-8, in whatever case. Fails if a
 * match hits one of PCRE2's limits. */
MUST_CHECK bool patterns_match(const struct patterns *p, struct span name, bool *matches,
                               struct error *err);

enum patterns_extent {
    PATTERNS_WHOLE_NAME,
    PATTERNS_SOME_EXTENSION,  /* some name that starts so; true if it cannot tell */
    PATTERNS_EVERY_EXTENSION, /* every name that starts so; false if it cannot tell */
};

struct patterns_query {
    struct span name;
    enum patterns_extent extent;
    const struct buf *excluded;
    size_t excluded_count;
};

/* Sets *found if one pattern matches q->name and, to the same extent, none of q->excluded. */
MUST_CHECK bool patterns_find(const struct patterns *p, const struct patterns_query *q, bool *found,
                              struct error *err);

/* Whether some SCHEMA.TABLE may match both a and b, and not `excluded`. An empty a or b stands for
 * every name. False only if that is certain, from the patterns' literal prefixes. */
bool patterns_may_overlap(const struct patterns *a, const struct patterns *b,
                          const struct patterns *excluded);

/* The rest works on the text of a list, and compiles nothing. */

/* Takes the next pattern, trimmed, from *rest, which may be NULL. False if there is none. */
bool patterns_next_item(const char **rest, struct span *item);
/* Whether the pattern has no | outside brackets, and no options, assertions, quoting or named
 * classes. */
bool patterns_is_simple(const char *piece);
/* Appends text with which, in some case of its letters, each name that the pattern matches starts.
 * That may be nothing. */
void patterns_add_prefix(struct buf *out, const char *piece);

/* Fails for a pattern that is valid but cannot have been meant: a schema or a table alone, or one
 * with SQL's quotes or wildcard, or with a semicolon for a comma. */
MUST_CHECK bool patterns_validate_names(const char *list, struct error *err);
