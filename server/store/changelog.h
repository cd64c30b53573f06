/* changelog.h: the decoded changes of one instance, for all of its consumers.
 *
 * A thread that runs the source adds records (record.h) through an appender (appender.h). All that
 * one appender adds is a sequence, which begins with a checkpoint. Sequences may overlap, or leave
 * gaps, so a consumer finds its place by position (changelog_reader.h). Each has a scope: a text
 * that says which tables, columns and forms of values its entries have.
 *
 * The records stay in memory until the cursor of every member has passed them. Those that wait for
 * long, or do not fit, are written to segments on disk (changelog_writer.h).
 *
 * Any thread. Only changelog_load waits. */
#pragma once

#include "base/error.h"
#include "store/changelog_setup.h"
#include "store/record.h"

struct changelog;
/* Copies the setup's texts. */
struct changelog *changelog_new(const struct changelog_setup *setup,
                                const struct changelog_settings *settings);
/* Its appenders, readers and writer must have ended. The segments stay. */
void changelog_free(struct changelog *log);
void changelog_configure(struct changelog *log, const struct changelog_settings *settings);
/* Reads the list of segments, unless that has been done. Call it before the first appender or
 * reader. A failure is transient. */
MUST_CHECK bool changelog_load(struct changelog *log, struct error *err);

/* Takes over the array and its texts. */
void changelog_set_members(struct changelog *log, struct changelog_member *members, size_t count);
/* Returns a copy with the cursors. */
struct changelog_member *changelog_members(struct changelog *log, size_t *count);
void changelog_free_members(struct changelog_member *members, size_t count);

/* Returns the furthest position to which the sequences that cover `wanted` lead from position
 * without a gap, which the caller frees. Returns NULL if they have nothing after position. With a
 * NULL `wanted` every sequence counts. */
char *changelog_reach(struct changelog *log, const char *wanted, const char *position,
                      enum changelog_part part);
/* Whether they have anything after position, or a sequence that is still growing ends there. */
bool changelog_has(struct changelog *log, const char *wanted, const char *position);
/* The last position of the newest growing sequence that covers `wanted`, or NULL. The caller frees
 * it. */
char *changelog_newest(struct changelog *log, const char *wanted);

/* What separates a position from the later records that the change log has. */
struct changelog_gap {
    struct error damage; /* of the segment that had the changes; no cause if none is known */
    char *end;           /* the first position after the gap, or NULL; the caller frees it */
};

struct changelog_gap changelog_find_gap(struct changelog *log, const char *wanted,
                                        const char *position);

struct changelog_status {
    uint64_t bytes, max_bytes, segments;
    bool full;            /* records ought to be written, and `failure` says why they are not */
    bool waiting;         /* an appender waits, as nothing can be written */
    struct error failure; /* set if full */
    char *held_by;        /* the member furthest behind, if the oldest record waits for one */
    int64_t time_left_ms; /* until it is full at the recent rate, or -1 */
    int64_t oldest_ms;    /* when the oldest segment was begun, or 0 */
    char *written;        /* the last position on disk, or NULL */
};

/* As changelog_status.full. */
bool changelog_is_full(struct changelog *log);
void changelog_status(struct changelog *log, struct changelog_status *out);
void changelog_status_free(struct changelog_status *status);
