/* state.h: what outlives the process, in one SQLite file.
 *
 * Each instance has a row (row.h), kept in memory. Changing one never waits: a thread of this
 * module writes all that has changed in one transaction, so a cursor, its schema history and the
 * filter under which it moved are always stored together. Any thread. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "protocol/buf.h"
#include "schema/undo_log.h"
#include "state/file.h"

struct state;
/* Creates dir and the file if need be, and locks them against other processes. An error that is
 * transient means that another process has them. */
struct state *state_open(const char *dir, bool sync, struct error *err);
/* Stores what is pending, and stops storing. Fails if that cannot be done. */
MUST_CHECK bool state_finish(struct state *s, struct error *err);
void state_free(struct state *s);

/* stored(arg) is called on the state's thread after each write that state_request_write asked for.
 */
void state_watch(struct state *s, void (*stored)(void *arg), void *arg);
/* Asks for every change so far to be written now, and synced. Returns the write's sequence number.
 */
uint64_t state_request_write(struct state *s);
bool state_has_stored(struct state *s, uint64_t write_seq);
/* Requests a write and waits for it. Returns false if cancelled. */
bool state_sync(struct state *s, struct cancel *cancel);
/* The same, but also returns true once a write has failed. */
bool state_try_sync(struct state *s, struct cancel *cancel);
/* Returns true, and sets err, if the last write failed. It is tried again until it works. */
bool state_failing(struct state *s, struct error *err);

/* Has the rows replicated, as a cluster needs. copy is called on the state's thread after each
 * write, and must not wait. From now on a write counts as stored only after state_confirm for it.
 */
typedef void state_copy_fn(void *arg, const struct state_row *rows, size_t count,
                           uint64_t write_seq);
void state_share(struct state *s, state_copy_fn *copy, void *arg);
void state_confirm(struct state *s, uint64_t write_seq);

/* Lives as long as the state. */
struct instance_state;
struct instance_state *state_get_instance(struct state *s, const char *instance);

/* Returns a copy, which needs state_row_free. */
struct state_row instance_state_read(struct instance_state *in);
/* Returns a copy of the cursor alone, or NULL. */
char *instance_state_cursor(struct instance_state *in);

/* Moves the cursor, and applies changes (base/write_batch.h) to the stored history. */
void instance_state_move(struct instance_state *in, const char *source, struct span cursor,
                         struct span changes);
/* Moves the cursor to a position whose history is yet to be read. Of the stored history, only the
 * lasting records stay: see undo_log_leave. */
void instance_state_reset(struct instance_state *in, const char *source, const char *cursor);
void instance_state_change(struct instance_state *in, struct span changes);

enum instance_state_part {
    INSTANCE_STATE_HISTORY, /* without the steps of the undo log */
    INSTANCE_STATE_ALL,
};

/* Adds the records to an empty history, and replaces *row, unless row is NULL, with the row that
 * belongs to them. It reads the disk, and includes what could not be written there. */
MUST_CHECK bool instance_state_load(struct instance_state *in, enum instance_state_part part,
                                    struct history *h, struct state_row *row, struct error *err);
struct undo_log_store instance_state_undo_log(struct instance_state *in);
/* Appends the lasting records of INSTANCE_STATE_HISTORY. */
MUST_CHECK bool instance_state_export_lasting(struct instance_state *in, struct buf *records,
                                              struct error *err);
/* Appends the subscribers and the stored history. Waits for the disk, but not for state_confirm. */
MUST_CHECK bool instance_state_export(struct instance_state *in, struct buf *clients,
                                      struct buf *records, struct error *err);
/* Replaces everything, with by's pending changes as the history. Returns the write's sequence
 * number. */
uint64_t instance_state_replace(struct instance_state *in, const struct state_row *by);

struct batch_ids {
    int64_t next;
    int64_t stored_limit; /* the ids below this one are reserved in the file */
    int64_t asked_limit;  /* the instance's last instance_state_set_batch_limit */
};

/* Gives a new instance the ids that its predecessor has returned, unless another server of a
 * cluster has reserved some since. */
struct batch_ids instance_state_take_batch_ids(struct instance_state *in);
/* They stay reserved until state_finish, and in a cluster for good, so that a successor can use
 * them without a write. */
void instance_state_return_batch_ids(struct instance_state *in, struct batch_ids unused);
void instance_state_set_batch_limit(struct instance_state *in, int64_t limit);
void instance_state_set_paused(struct instance_state *in, bool paused);
/* These two return whether anything changed. */
bool instance_state_set_filter(struct instance_state *in, const char *filter);
bool instance_state_set_subscribed(struct instance_state *in, int16_t client, bool subscribed);
bool instance_state_subscribed(struct instance_state *in, int16_t client);
void instance_state_unsubscribe_all(struct instance_state *in);
