/* reader.h: the thread that fills a destination's ring, from its source or, as feed.h decides, from
 * the change log.
 *
 * It starts at the stored cursor, tries again with back-off after a transient error, and waits
 * for an operator after any other. Call these functions on the event loop. Only reader_free waits.
 */
#pragma once

#include "instance/feed.h"
#include "source/source.h"
#include "state/state.h"
#include "store/ring.h"

struct snapshot_queue;

/* All that the members point to must outlive the reader. */
struct reader_setup {
    const struct instance_settings *settings;
    const struct canal_cursor *canal_cursor;
    struct ring *ring;
    const char *spool_dir;
    struct shared_reader *shared; /* of the instance; if NULL, only the source is read */

    /* Without these three the reader is an observer: it starts at the latest change, stores
     * nothing, and uses observer_filter as the subscribers' filter. */
    struct state *state;
    struct instance_state *instance_state;
    struct snapshot_queue *snapshots;
    const char *observer_filter;
    struct instance_state *observed; /* whose field filters an observer copies */

    /* Called on the reader's thread when it is ready, has failed, has run a command or has ended.
     */
    void (*changed)(void *arg);
    void *arg;
};

struct reader;
/* If its thread cannot be started, the reader is stopped, with that error in its status. */
struct reader *reader_start(const struct reader_setup *setup, bool paused);
/* Closes the ring, and asks the thread to end. */
void reader_quit(struct reader *r);
bool reader_ended(struct reader *r);
/* Waits for the thread, unless it has ended. r may be NULL. */
void reader_free(struct reader *r);

/* Empties the ring, and reads again from the stored cursor under the stored filter. Unless `cursor`
 * is NULL, it first replaces the stored cursor. */
void reader_restart(struct reader *r, const char *cursor);
/* How often reader_restart has been called. */
uint64_t reader_restart_count(const struct reader *r);
/* Calls the source's `durable`. Returns false if no source is open. */
bool reader_report_durable(struct reader *r, const char *position);
/* Resuming also makes a stopped reader try again. */
void reader_pause(struct reader *r, bool paused);

/* Makes a reader that waits for an idle source connect again, and examine its snapshot queue. */
void reader_wake(struct reader *r);
/* NULL for an observer, and for a source that has no snapshots. */
struct snapshot_queue *reader_snapshot_queue(const struct reader *r);

/* An operator's command that needs the history. The reader owns the struct from reader_submit until
 * done is set, and the caller frees its buffers. */
struct reader_command {
    enum {
        READER_SCHEMA, /* calls the source's override_schema with request */
        READER_SKIP,   /* skips the change without rows at which the reader has stopped */
        READER_RESEND, /* does the same, and requests a snapshot of that change's tables */
    } kind;
    struct schema_override request;

    struct buf text;   /* the table definition, or the change that is skipped */
    struct buf tables; /* of that change, as a name list (schema/table_name.h) */
    bool unnamed;      /* that change has more tables, whose names are not known */
    uint64_t snapshot; /* the id, for READER_RESEND */
    struct error err;
    bool good;
    atomic_bool done;
};

/* Returns false if another command is waiting, or the reader is ending. */
MUST_CHECK bool reader_submit(struct reader *r, struct reader_command *command);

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
    struct error failure; /* the last one, even if the reader has recovered */
    bool skippable;       /* `failure` is a change without rows: see source/missing_rows.h */
};

void reader_status(struct reader *r, struct reader_status *out);
/* Whether a cursor is stored, so that no later change can be missed, or an attempt has failed. */
bool reader_ready(struct reader *r);
/* Whether the reader has ever failed to compile its filter. A restart does not reset the answer. */
bool reader_found_invalid_filter(struct reader *r);
const struct source_stats *reader_source_stats(const struct reader *r);
const struct feed_stats *reader_feed_stats(const struct reader *r);
