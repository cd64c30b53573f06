/* jsonb.h: converts MySQL's binary JSON to text. */
#pragma once

#include "base/error.h"
#include "source/mysql/row/value_format.h"

/* Appends the text of document, a JSON column's stored value, to out. */
MUST_CHECK bool mysql_jsonb_write_document(struct buf *out, struct span document,
                                           const struct mysql_value_format *format,
                                           struct error *err);

/* The rest is for code that walks a document. A MUST_CHECK function below returns false if the
 * document is damaged or nested too deeply. */

struct mysql_jsonb_value {
    uint8_t type;
    struct span bytes; /* from the value's start to the end of its container */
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
    /* The bytes of input not yet written. No byte of a valid document is written twice, so budget
     * bounds the work for a damaged one whose offsets make members overlap. */
    size_t budget;
    uint64_t depth;
    bool too_deep;
};

/* Returns the top-level value. That of an empty document is null. */
struct mysql_jsonb_value mysql_jsonb_root(struct span document);
bool mysql_jsonb_is_container(struct mysql_jsonb_value v);
MUST_CHECK bool mysql_jsonb_open(struct mysql_jsonb_value v, struct mysql_jsonb_container *out);
/* index must be below c->count. *key is not set if c is an array. */
MUST_CHECK bool mysql_jsonb_member(const struct mysql_jsonb_container *c, size_t index,
                                   struct span *key, struct mysql_jsonb_value *out);

MUST_CHECK bool mysql_jsonb_write_value(struct mysql_jsonb_writer *w, struct mysql_jsonb_value v);
/* Writes what precedes a member's value: a comma unless first is set, and key unless it is NULL. */
MUST_CHECK bool mysql_jsonb_write_lead(struct mysql_jsonb_writer *w, bool first,
                                       const struct span *key);
/* Increments w->depth. The caller decrements it at the end of the container. */
MUST_CHECK bool mysql_jsonb_descend(struct mysql_jsonb_writer *w);
/* Sets err to the reason why a function above failed. Returns false. */
bool mysql_jsonb_failure(const struct mysql_jsonb_writer *w, struct error *err);
