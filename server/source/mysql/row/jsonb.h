/* jsonb.h: MySQL's binary JSON, to text. */
#pragma once

#include "base/error.h"
#include "source/mysql/row/value_format.h"

/* Appends the text of a JSON column's value. */
MUST_CHECK bool mysql_jsonb_write_document(struct buf *out, struct span document,
                                           const struct mysql_value_format *format,
                                           struct error *err);

/* The rest is for those who take documents apart. */

struct mysql_jsonb_value {
    uint8_t type;
    struct span bytes; /* from its start to the end of whatever holds it */
};

struct mysql_jsonb_container {
    bool object;
    size_t count;
    size_t width; /* of counts and offsets */
    struct span bytes;
};

struct mysql_jsonb_writer {
    struct buf *out;
    const struct mysql_value_format *format;
    /* The input not yet written. No byte of a sound document is written twice, so this bounds the
     * work for one whose offsets make members overlap. */
    size_t budget;
    uint64_t depth;
    bool too_deep;
};

/* An empty document is a null. */
struct mysql_jsonb_value mysql_jsonb_root(struct span document);
bool mysql_jsonb_is_container(struct mysql_jsonb_value v);
MUST_CHECK bool mysql_jsonb_open(struct mysql_jsonb_value v, struct mysql_jsonb_container *out);
/* index is below c->count. key is left alone in an array. */
MUST_CHECK bool mysql_jsonb_member(const struct mysql_jsonb_container *c, size_t index,
                                   struct span *key, struct mysql_jsonb_value *out);

MUST_CHECK bool mysql_jsonb_write_value(struct mysql_jsonb_writer *w, struct mysql_jsonb_value v);
/* What comes before a member's value: a comma unless it is the first, and its key if it has one. */
MUST_CHECK bool mysql_jsonb_write_lead(struct mysql_jsonb_writer *w, bool first,
                                       const struct span *key);
/* Counts one more level of nesting. */
MUST_CHECK bool mysql_jsonb_descend(struct mysql_jsonb_writer *w);
/* Explains why one of the above failed, and returns false. */
bool mysql_jsonb_failure(const struct mysql_jsonb_writer *w, struct error *err);
