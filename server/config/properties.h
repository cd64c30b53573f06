/* properties.h: keys and values from a Java properties file or the environment. Any thread. */
#pragma once

#include "base/error.h"
#include "base/map.h"

struct property {
    char *key, *value;   /* UTF-8; the value is trimmed */
    const char *path;    /* NULL in the environment */
    size_t line;         /* of the key, from 1 */
    bool lost_backslash; /* unescaping dropped a backslash that was probably meant to stay */
    bool lost_escape;    /* a pattern matches less without the dropped backslash */
    bool overridden;     /* a later line has the same key */
    struct property *next;
};

/* A zeroed one is empty. */
struct properties {
    char *path;
    struct property *first, *last;
    struct map by_key;
};

/* These fill a zeroed p, which needs properties_free even after a failure. path names the bytes
 * in messages. A key or value that is not UTF-8 is an error. For missing, see text_read_file. */
MUST_CHECK bool properties_parse(struct properties *p, const char *path, struct span bytes,
                                 struct error *err);
MUST_CHECK bool properties_read(struct properties *p, const char *path, bool *missing,
                                struct error *err);
void properties_from_environment(struct properties *p);
void properties_free(struct properties *p);

const struct property *properties_get(const struct properties *p, const char *key);
/* Appends a line that reads back as this key and value, and is safe on a terminal. */
void properties_write(struct buf *out, const char *key, const char *value);
