/* verify.h: compares a source's tables with their copies.
 *
 * verify_plan pairs each table with its copy (mapping.h, table_pair.h). verify_run makes a first
 * pass over each pair (compare.h), which finds candidates: keys that may differ. It then
 * rechecks them (recheck.h) until each is decided. ctl/verify.c is the command. */
#pragma once

#include "verify/other_tables.h"

enum verify_depth {
    DEPTH_COUNT,
    DEPTH_SAMPLE,
    DEPTH_FULL,
};

/* Set the members up to arg, and zero the rest. */
struct verify {
    struct db_conn *conns[ROLES];
    struct mapping *mapping;
    const struct filter *filter;
    struct history *column_filter; /* has the records of schema/column_filter.h */
    struct normalize_options value_options;
    const char *where[ROLES]; /* see struct table_pair */
    enum verify_depth depth;
    uint64_t sample;
    unsigned rechecks; /* a difference must outlast this many, after the first */

    void (*on_progress)(const struct table_pair *p, uint64_t rows);
    /* Waits until the copy should have all that the source has now. Returns false if it gave up. */
    bool (*catch_up)(void *arg, uint64_t candidates);
    bool (*report)(void *arg, struct table_pair *p, const struct verify_difference *d,
                   struct error *err);
    void *arg;

    struct scratch_db *scratch_db;
    struct table_pair *pairs; /* one for each copy, in the order of their names */
    size_t count;
    struct other_tables others;
    struct error warning; /* has a cause if the source may hide tables */
};

/* Fills v->pairs. The error is not transient if a name on the command line is wrong. */
MUST_CHECK bool verify_plan(struct verify *v, struct error *err);
/* A table that cannot be compared gets table_pair.failure, and is no failure of this function. */
MUST_CHECK bool verify_run(struct verify *v, struct error *err);
void verify_clear(struct verify *v);
