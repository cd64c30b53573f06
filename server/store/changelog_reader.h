/* changelog_reader.h: reads one sequence of a change log, from memory or from disk. One thread for
 * each reader; these calls wait for the disk. */
#pragma once

#include "schema/history.h"
#include "store/changelog.h"

struct changelog_reader;

/* What a reader asks for. */
struct changelog_query {
    struct changelog *log;
    const char *wanted; /* its scope */
    const void *member; /* its changelog_member.arg; NULL if nothing is kept for it */
    bool or_end;        /* changelog_open_at may also return a reader that has nothing to read */
};

/* Both return a reader that stands just after a checkpoint, or NULL if there is no such place. */

/* The records after position: in the newest sequence that has some, or that may get some. */
struct changelog_reader *changelog_open_at(const struct changelog_query *q, const char *position);
/* The records that the newest growing sequence has yet to get. */
struct changelog_reader *changelog_open_newest(const struct changelog_query *q);
/* r may be NULL. */
void changelog_close(struct changelog_reader *r);

/* Of r's sequence. */
const char *changelog_reader_scope(const struct changelog_reader *r);
/* Before the first changelog_read: the position of the checkpoint at which r was opened. */
const char *changelog_reader_position(const struct changelog_reader *r);
/* Before the first changelog_read: puts the table definitions of that position into h. */
MUST_CHECK bool changelog_reader_definitions(const struct changelog_reader *r, struct history *h);

enum changelog_result {
    CHANGELOG_RECORD,
    CHANGELOG_AT_NEWEST, /* the sequence is growing, and has no more as yet */
    CHANGELOG_AT_GAP,    /* the sequence has ended, or the next record is gone or damaged */
    CHANGELOG_FAILED,    /* err is a transient error */
};

enum changelog_result changelog_read(struct changelog_reader *r, struct record *out,
                                     struct error *err);
/* After CHANGELOG_AT_NEWEST: waits for another record, for ms at most. */
void changelog_wait(struct changelog_reader *r, int64_t ms, struct cancel *cancel);

/* A point in the source's log, described by one of these two. */
struct changelog_target {
    int64_t time_ms; /* the first transaction that has an entry of this time or later */
    /* Unless NULL: as source_ops.compare_form. */
    enum position_order (*compare)(void *arg, const char *position);
    void *arg;
};

/* Returns the position of the target, which the caller frees, or NULL if the target lies after all
 * that the change log has. If it may lie before, the result is the oldest position from which the
 * records go on without a gap, and *exact is cleared. */
char *changelog_locate(const struct changelog_query *q, const struct changelog_target *target,
                       bool *exact);
