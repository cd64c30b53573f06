/* queue.h: an instance's snapshots, as the operator and the reader tell each other of them.
 *
 * An order and what the operator wishes for it are stored at once, beside whatever cursor there is.
 * How far it has come is stored with the cursor: see job.h. An order is unfinished until the cursor
 * has passed its last row. Any thread. Nothing here waits. */
#pragma once

#include "schema/history.h"
#include "snapshot/request.h"

/* The values are stored. */
enum snapshot_desired_state {
    SNAPSHOT_DESIRED_RUN = 0,
    SNAPSHOT_DESIRED_PAUSE = 1,
    SNAPSHOT_DESIRED_CANCEL = 2,
};

/* How far the reader has come with an order. */
struct snapshot_progress {
    bool begun;
    bool ended; /* its last row is in the ring */
    uint64_t tables, tables_done, tables_failed;
    uint64_t rows;             /* that were sent */
    uint64_t looked, estimate; /* at rows, so far and in the end */
    char table[320];           /* the one in hand, or empty */
    struct error last_error;   /* the last table's failure, or what is holding it up */
};

struct snapshot_report {
    uint64_t id;
    enum snapshot_kind kind;
    enum snapshot_desired_state desired;
    bool acknowledged; /* the cursor has passed its end */
    char where[256];   /* cut short if need be */
    struct snapshot_progress progress;
};

struct snapshot_totals {
    uint64_t rows, chunks, failures;
};

struct snapshot_queue;
/* store gets changes to the history (base/write_batch.h), on any thread, and must not block. */
struct snapshot_queue *snapshot_queue_new(void (*store)(void *arg, struct span changes), void *arg);
void snapshot_queue_free(struct snapshot_queue *d);

/* For the operator. */

/* Whether the stored orders have been read. Until then there are none, and none can be given. */
bool snapshot_queue_is_open(struct snapshot_queue *d);
/* Returns the order's id, or 0 if too many are unfinished. */
uint64_t snapshot_queue_add(struct snapshot_queue *d, const struct snapshot_request *order);
/* An id of 0 stands for all. Returns how many orders it changed. SNAPSHOT_DESIRED_CANCEL also
 * dismisses those that have failed, which are stored until then. */
size_t snapshot_queue_set_desired(struct snapshot_queue *d, uint64_t id,
                                  enum snapshot_desired_state desired);
/* Oldest first, with the latest that have ended. The caller frees the result. */
struct snapshot_report *snapshot_queue_reports(struct snapshot_queue *d, size_t *count);
struct snapshot_totals snapshot_queue_totals(struct snapshot_queue *d);
/* Whether there is an order or a wish that the reader has not seen. Takes no lock. */
bool snapshot_queue_has_changes(struct snapshot_queue *d);

/* Appends the id (uint64_t) of each order in records (base/write_batch.h) that is unfinished and
 * not cancelled, in ascending order. */
void snapshot_queue_list_stored(struct span records, struct buf *ids);

/* For the instance. */

/* Call it with each list of changes that the cursor passes, after the ledger has them. */
void snapshot_queue_acknowledge(struct snapshot_queue *d, struct span changes);
/* Lets the initial snapshot begin. Returns whether there is one that has waited for this. */
bool snapshot_queue_allow_initial(struct snapshot_queue *d);

/* For the reader. */

/* Opens the docket, and adds the history's orders that it lacks. */
void snapshot_queue_load(struct snapshot_queue *d, struct history *h);
/* Once the ring has been emptied: the unfinished orders have not ended, whatever was reported. */
void snapshot_queue_rewind(struct snapshot_queue *d);
/* Adds the initial snapshot, unless it is there. It is for the reader to store. */
void snapshot_queue_add_initial(struct snapshot_queue *d, const struct snapshot_request *order);
/* Visits each unfinished order, oldest first, with the docket locked. */
void snapshot_queue_take(struct snapshot_queue *d,
                         void (*visit)(void *arg, uint64_t id, struct span record,
                                       enum snapshot_desired_state desired),
                         void *arg);
/* Has stop requested as soon as that order is paused or cancelled, until a call with NULL. */
void snapshot_queue_watch(struct snapshot_queue *d, uint64_t id, struct cancel *cancel);
void snapshot_queue_report(struct snapshot_queue *d, uint64_t id,
                           const struct snapshot_progress *progress);
/* Appends the record under which an order that has failed is kept. */
void snapshot_queue_write_failed(struct snapshot_queue *d, uint64_t id,
                                 const struct snapshot_progress *progress, struct buf *record);
void snapshot_queue_count(struct snapshot_queue *d, struct snapshot_totals more);

/* Replaces the contents of key with that of an order's record, and returns them. */
struct span snapshot_queue_key(struct buf *key, uint64_t id, const char *what);
