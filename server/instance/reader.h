/* reader.h: the thread that runs an instance's source into its ring.
 *
 * It starts at the stored cursor, tries again with back-off after a transient error, and waits
 * after any other. These calls are for the ring's consumer thread, and none of them waits. */
#pragma once

#include "source/source.h"
#include "state/state.h"
#include "store/ring.h"

struct snapshot_queue;

/* All of it must outlive the reader. */
struct reader_setup {
    const struct instance_settings *settings;
    const struct canal_cursor *canal_cursor;
    struct ring *ring;
    const char *spool_dir;

    /* Without these three the reader is an observer: it starts at the log's end, stores nothing,
     * and takes observer_filter for the subscribers' filter. */
    struct state *state;
    struct instance_state *instance_state;
    struct snapshot_queue *docket;
    const char *observer_filter;
    struct instance_state
        *observed; /* the instance's, whose field filters an observer takes over */

    /* Called on the reader's thread when it has settled, failed, done a job or ended. */
    void (*changed)(void *arg);
    void *arg;
};

struct reader;
/* If no thread can be had, the reader is stopped and says so. */
struct reader *reader_start(const struct reader_setup *setup, bool paused);
/* Closes the ring, and asks the thread to end. */
void reader_quit(struct reader *r);
bool reader_ended(struct reader *r);
/* Waits for the thread, unless it has ended. */
void reader_free(struct reader *r);

/* Closes the ring. It opens again, empty, for a reading from the ledger's cursor under the ledger's
 * filter. If cursor is not NULL, it replaces the ledger's. */
void reader_restart(struct reader *r, const char *cursor);
/* Resuming also makes a stopped reader try again. */
void reader_pause(struct reader *r, bool paused);
/* Stops it as an error of its own would, until it is resumed or restarted. */
void reader_halt(struct reader *r, const struct error *why);
bool reader_halted(struct reader *r);

/* Has a reader that waits for an idle source look at its docket. It connects again to do so. */
void reader_wake(struct reader *r);
/* Its snapshots. NULL if it can have none. */
struct snapshot_queue *reader_snapshot_queue(const struct reader *r);

/* An operator's order that needs the history. It is the reader's from reader_submit until done is
 * set, and the caller frees its buffers. */
struct reader_command {
    enum {
        READER_SCHEMA, /* calls the source's `schema` with request */
        READER_SKIP,   /* passes the change without rows at which the reader has stopped */
        READER_RESEND, /* and orders a snapshot of its tables */
    } kind;
    struct schema_override request;

    struct buf text;   /* the table's structure, or the change that is passed */
    struct buf tables; /* of that change, as packed names (snapshot/request.h) */
    bool unnamed;      /* it has others, which cannot be named */
    uint64_t snapshot; /* the id, for READER_RESEND */
    struct error err;
    bool good;
    atomic_bool done;
};

/* Returns false if another job is waiting. */
MUST_CHECK bool reader_submit(struct reader *r, struct reader_command *job);

enum reader_state {
    READER_STARTING,
    READER_STREAMING,
    READER_RETRYING,
    READER_PAUSED,
    READER_STOPPED,
};

struct reader_status {
    enum reader_state state;
    int64_t since_ms; /* by clock_ms: when it last began to start, or to pause */
    uint64_t failures;
    int64_t failed_at_ms; /* by the wall clock; 0 if failure is not set */
    struct error failure; /* the last one, which may be past */
    bool skippable;       /* that was a stop of source/missing_rows.h */
};

void reader_status(struct reader *r, struct reader_status *out);
/* Whether a cursor is stored, so that no later change can be missed, or a try has failed. */
bool reader_ready(struct reader *r);
const struct source_stats *reader_source_stats(const struct reader *r);
