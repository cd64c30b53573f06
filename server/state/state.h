/* state.h: what outlives the process, in one SQLite file.
 *
 * Each instance has a ledger, kept in memory. Changing one never waits: a thread of this module
 * writes all that has changed in one transaction, so a cursor, its schema history and the filter
 * under which it moved are always stored together. Any thread. */
#pragma once

#include "base/error.h"
#include "base/cancel.h"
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

/* stored(arg) is called on the state's thread after each write that a ticket waits for. */
void state_watch(struct state *s, void (*stored)(void *arg), void *arg);
/* Asks for every change so far to be written now, and synced. */
uint64_t state_ticket(struct state *s);
bool state_has_stored(struct state *s, uint64_t ticket);
/* Waits for a new ticket. Returns false on a stop request. */
bool state_sync(struct state *s, struct stop *stop);
/* The same, but also returns true once a write has failed. */
bool state_try_sync(struct state *s, struct stop *stop);
/* Returns true, and sets err, if the last write failed. It is tried again until it works. */
bool state_failing(struct state *s, struct error *err);

/* Has a second copy kept elsewhere. copy is called on the state's thread after each write, and must
 * not wait. From now on a ticket counts as stored only once it has been confirmed too. */
typedef void state_copy_fn(void *arg, const struct stored_instance *rows, size_t count,
                           uint64_t ticket);
void state_share(struct state *s, state_copy_fn *copy, void *arg);
void state_confirm(struct state *s, uint64_t ticket);

/* Lives as long as the state. */
struct ledger;
struct ledger *state_ledger(struct state *s, const char *instance);

/* A copy of what a ledger holds. */
struct ledger_facts {
    char *source;        /* the kind of source that the cursor belongs to */
    char *cursor;        /* NULL until the first start */
    char *filter;        /* the subscribers'; NULL leaves the file's in force */
    int64_t batch_limit; /* no batch has had an id from this one on */
    bool paused;
    size_t subscribers;
};

struct ledger_facts ledger_read(struct ledger *l);
void ledger_facts_free(struct ledger_facts *facts);

/* Moves the cursor, and applies changes (base/write_batch.h) to the stored history. */
void ledger_move(struct ledger *l, const char *source, struct span cursor, struct span changes);
/* Moves the cursor to a place whose history is yet to be read. Of the stored one, only the lasting
 * records stay: see undo_log_leave. */
void ledger_reset(struct ledger *l, const char *source, const char *cursor);
void ledger_change(struct ledger *l, struct span changes);

enum ledger_part {
    LEDGER_HISTORY, /* without the steps of the undo log */
    LEDGER_ALL,
};

/* Adds the records to an empty history, and replaces *facts, unless that is NULL, with those of the
 * same moment. It reads the disk, and includes what could not be written there. */
MUST_CHECK bool ledger_load(struct ledger *l, enum ledger_part part, struct history *h,
                            struct ledger_facts *facts, struct error *err);
struct undo_log_store ledger_undo_log(struct ledger *l);
/* Appends the lasting records of LEDGER_HISTORY. */
MUST_CHECK bool ledger_export_lasting(struct ledger *l, struct buf *records, struct error *err);
/* Appends the subscribers and the stored history. Waits for the disk, but not for a second copy. */
MUST_CHECK bool ledger_export(struct ledger *l, struct buf *clients, struct buf *records,
                              struct error *err);
/* Replaces everything, with by->changes as the history. Returns a ticket for that. */
uint64_t ledger_replace(struct ledger *l, const struct stored_instance *by);

struct batch_ids {
    int64_t next;
    int64_t stored_limit; /* the ids below this one are reserved in the file */
    int64_t asked_limit;  /* the instance's last ledger_set_batch_limit */
};

/* Gives a new instance the ids that its predecessor has returned, unless another server of a
 * cluster has reserved some since. */
struct batch_ids ledger_take_batch_ids(struct ledger *l);
/* They stay reserved until state_finish, and in a cluster for good, so that a successor can use
 * them without a write. */
void ledger_return_batch_ids(struct ledger *l, struct batch_ids unused);
void ledger_set_batch_limit(struct ledger *l, int64_t limit);
void ledger_set_paused(struct ledger *l, bool paused);
/* These two return whether anything changed. */
bool ledger_set_filter(struct ledger *l, const char *filter);
bool ledger_set_subscribed(struct ledger *l, int16_t client, bool subscribed);
bool ledger_subscribed(struct ledger *l, int16_t client);
void ledger_unsubscribe_all(struct ledger *l);
