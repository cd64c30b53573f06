/* keyset.h: the SQL that reads a table in ranges of a key, or finds rows by their keys.
 *
 * The server alone compares keys, so any collation will do. Here a key is the value of each part,
 * after its size in four bytes: see buf_add_counted and input_counted. Only the caller interprets
 * the values. A snapshot stores such a key as its progress. */
#pragma once

#include "base/input.h"
#include "db/db.h"

enum keyset_test {
    KEYSET_LESS,
    KEYSET_AT_MOST,
    KEYSET_EQUAL,
    KEYSET_AT_LEAST,
    KEYSET_GREATER,
};

struct keyset_part {
    char *name;    /* as SQL, for ORDER BY */
    char *operand; /* the SQL that values are compared with */
    bool descending;
};

/* Set all but parts and count, call keyset_add_part for each part, and keyset_clear at the end. */
struct keyset {
    enum db_dialect dialect;
    struct buf *sql; /* what the functions below append to */
    /* Appends a literal or a parameter for the value of a part. */
    void (*add_value)(void *arg, size_t part, struct span value);
    /* May be NULL. It may append what follows the operand, such as " IS NULL", in place of the
     * usual operator and value. Returns true if it did. */
    bool (*add_test)(void *arg, size_t part, enum keyset_test test, struct span value);
    void *arg;

    struct keyset_part *parts;
    size_t count;
};

/* Copies the texts. Only MySQL's dialect takes a descending part. */
void keyset_add_part(struct keyset *k, const char *name, const char *operand, bool descending);
void keyset_clear(struct keyset *k);

/* Appends the conditions for the rows after the key `after`, up to and including the key up_to.
 * An empty key is no bound. The first condition is preceded by separator, such as " WHERE ". */
MUST_CHECK bool keyset_add_range(const struct keyset *k, const char *separator, struct span after,
                                 struct span up_to, struct error *err);
/* Appends a condition for the rows that have certain keys. It reads at least one and at most
 * max_keys keys from *keys, where they follow one another. */
MUST_CHECK bool keyset_add_keys(const struct keyset *k, struct input *keys, size_t max_keys,
                                struct error *err);
/* Appends an ORDER BY clause, unless the key has no part. */
void keyset_add_order(const struct keyset *k, bool reversed);
/* Ends a query after that many rows. Returns false, having appended nothing, for DIALECT_OTHER. */
bool keyset_add_limit(const struct keyset *k, uint64_t rows);
/* Ends a query so that its only row is the nth, counted from 1. Returns false, having appended
 * nothing, if the dialect cannot skip rows. */
bool keyset_add_nth(const struct keyset *k, uint64_t n);

/* Appends to key the highest key of the unread rows that is not above up_to, if there is one. up_to
 * may be empty, for no bound. */
typedef bool keyset_highest_fn(void *arg, struct span up_to, struct buf *key, struct error *err);
/* Maintains *end, the key at which a pass over a growing table ends. Call this before each
 * range, with the key after which the range begins. *end stays empty during the first range, and
 * for as long as no reliable key is found. */
MUST_CHECK bool keyset_update_end(struct buf *end, struct span after, keyset_highest_fn *highest,
                                  void *arg, struct error *err);
