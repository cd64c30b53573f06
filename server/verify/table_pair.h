/* table_pair.h: a table and its copy, and the results of comparing them.
 *
 * Tables that share one copy are its shards. Each has a pair, and the first pair stands for them
 * all: it links to the others, reads the copy, and has the results. */
#pragma once

#include "db/db.h"
#include "schema/column_filter.h"
#include "verify/mapping.h"
#include "verify/normalize.h"

enum verify_verdict {
    VERDICT_MISSING,
    VERDICT_EXTRA,
    VERDICT_DIFFERS,
    VERDICT_DUPLICATE,
    VERDICT_COLLISION, /* several shards have the key, and the copy has not all their rows */
    VERDICT_UNSETTLED, /* it was never seen to agree, nor to stay different */
    VERDICTS
};

struct table_pair {
    struct db_conn *conns[ROLES];
    struct db_table tables[ROLES];
    struct table_pair *next_shard; /* owned; its columns are in the order of this pair's */
    const char *where[ROLES];      /* the SQL condition for the first pass, or NULL */
    uint64_t shard_rows;           /* this table's part of rows[SOURCE] */

    /* The columns that are compared, the key's first. */
    const struct column **columns[ROLES];
    struct normalizer *normalizers;
    size_t count, key_count;
    bool other_key; /* --key gave a key other than the table's own, so no repair is possible */

    /* The first pass saw two keys of one side with the same normalized form, such as floats that
     * agree in six digits. A lookup would find only one of them, so rechecks read both sides
     * whole. */
    bool ambiguous_keys;

    uint64_t rows[ROLES], sampled;
    enum {
        COUNTS_AGREE, /* or were not compared */
        COUNTS_UNDECIDED,
        COUNTS_DIFFER,
    } counts;
    unsigned count_repeats; /* rechecks that gave the same counts as the one before */
    int64_t first_candidate, last_candidate; /* their numbers in the scratch database */
    uint64_t candidates, verdicts[VERDICTS]; /* rows */
    uint64_t listed, unlisted, resent;       /* keys */
    struct error *failure;                   /* why the table could not be compared, or NULL */
};

/* For a pair that has its connections and its tables' names. Describes each shard and matches
 * their columns, less those that the field filters keep out of the stream. value_options must
 * outlive the pair. */
MUST_CHECK bool table_pair_match(struct table_pair *p, struct mapping *mapping,
                                 struct history *column_filter,
                                 const struct normalize_options *value_options, struct error *err);
/* Appends a text that is the same for all pairs with that copy, or nothing if the target does not
 * show the copy. Only a transient error is a failure. */
MUST_CHECK bool table_pair_identify_copy(const struct table_pair *p, struct buf *identity,
                                         struct error *err);
void table_pair_clear(struct table_pair *p);

/* Prefixes err with "the source" or "the target". Returns false. */
bool table_pair_prefix_error(enum verify_role role, struct error *err);
/* Appends the normalized key of a row. In a table without a key that is the whole row. */
void table_pair_add_key(const struct table_pair *p, enum verify_role role,
                        const struct db_value *row, struct buf *key);

/* The next shard to read on that side, or NULL. The target has only one table. */
static inline struct table_pair *table_pair_next(const struct table_pair *p, enum verify_role role)
{
    return role == SOURCE ? p->next_shard : NULL;
}

static inline size_t table_pair_key_width(const struct table_pair *p)
{
    return p->key_count ? p->key_count : p->count;
}

static inline bool table_pair_differs(const struct table_pair *p)
{
    return p->counts == COUNTS_DIFFER || p->verdicts[VERDICT_MISSING] ||
           p->verdicts[VERDICT_EXTRA] || p->verdicts[VERDICT_DIFFERS] ||
           p->verdicts[VERDICT_DUPLICATE] || p->verdicts[VERDICT_COLLISION];
}

/* 64 bits of a cryptographic hash, so that sums of them tell sets apart. */
uint64_t table_pair_digest(struct span bytes);
