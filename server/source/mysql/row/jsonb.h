/* jsonb.h: MySQL's binary JSON, to text. */
#pragma once

#include "base/error.h"
#include "source/mysql/row/value_format.h"

/* Appends the text of a JSON column's value. */
MUST_CHECK bool json_write_document(struct buf *out, struct span document,
                                    const struct style *style, struct error *err);

/* The rest is for those who take documents apart. */

struct json_value {
    uint8_t type;
    struct span bytes; /* from its start to the end of whatever holds it */
};

struct json_container {
    bool object;
    size_t count;
    size_t width; /* of counts and offsets */
    struct span bytes;
};

struct json_writer {
    struct buf *out;
    const struct style *style;
    /* The input not yet written. No byte of a sound document is written twice, so this bounds the
     * work for one whose offsets make members overlap. */
    size_t budget;
    uint64_t depth;
    bool too_deep;
};

/* An empty document is a null. */
struct json_value json_root(struct span document);
bool json_is_container(struct json_value v);
MUST_CHECK bool json_open(struct json_value v, struct json_container *out);
/* index is below c->count. key is left alone in an array. */
MUST_CHECK bool json_member(const struct json_container *c, size_t index, struct span *key,
                            struct json_value *out);

MUST_CHECK bool json_write_value(struct json_writer *w, struct json_value v);
/* What comes before a member's value: a comma unless it is the first, and its key if it has one. */
MUST_CHECK bool json_write_lead(struct json_writer *w, bool first, const struct span *key);
/* Counts one more level of nesting. */
MUST_CHECK bool json_descend(struct json_writer *w);
/* Explains why one of the above failed, and returns false. */
bool json_failure(const struct json_writer *w, struct error *err);
