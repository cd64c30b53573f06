/* queue.h: an instance's snapshot requests and their status, shared by the operator's commands and
 * the reader thread. Any thread. Nothing here waits.
 *
 * A request and its desired state are stored at once, beside whatever cursor there is. Its progress
 * is stored with the cursor: see task.h. A request is unfinished until the cursor has passed its
 * last row. */
#pragma once

#include "schema/history.h"
#include "snapshot/request.h"

/* The values are stored. */
enum snapshot_desired_state {
    SNAPSHOT_DESIRED_RUN = 0,
    SNAPSHOT_DESIRED_PAUSE = 1,
    SNAPSHOT_DESIRED_CANCEL = 2,
};

/* How far the reader has come with a request. */
struct snapshot_progress {
    bool begun;
    bool ended; /* its last row is in the ring */
    uint64_t tables, tables_done, tables_failed;
    uint64_t rows;               /* that were sent */
    uint64_t examined, estimate; /* rows examined so far, and expected in the end */
    char table[320];             /* the current table, or empty */
    struct error last_error;     /* the last failure of a table, or the cause of a delay */
};

struct snapshot_report {
    uint64_t id;
    enum snapshot_kind kind;
    enum snapshot_desired_state desired;
    bool acknowledged; /* the cursor has passed its end */
    char where[256];   /* truncated if need be */
    struct snapshot_progress progress;
};

struct snapshot_totals {
    uint64_t rows, chunks, failures;
};

struct snapshot_queue;
/* store gets changes to the history (base/write_batch.h), on any thread, and must not block. */
struct snapshot_queue *snapshot_queue_new(void (*store)(void *arg, struct span changes), void *arg);
void snapshot_queue_free(struct snapshot_queue *q);

/* For the operator. */

/* Whether snapshot_queue_load has run. Until then the queue is empty, and nothing may be added. */
bool snapshot_queue_is_open(struct snapshot_queue *q);
/* Returns the request's id, or 0 if too many are unfinished. */
uint64_t snapshot_queue_add(struct snapshot_queue *q, const struct snapshot_request *request);
/* An id of 0 stands for all requests. Returns how many it changed. SNAPSHOT_DESIRED_CANCEL also
 * dismisses requests that have failed, which stay stored until then. */
size_t snapshot_queue_set_desired(struct snapshot_queue *q, uint64_t id,
                                  enum snapshot_desired_state desired);
/* Returns the unfinished and the recently finished requests, oldest first. The caller frees the
 * array. */
struct snapshot_report *snapshot_queue_reports(struct snapshot_queue *q, size_t *count);
struct snapshot_totals snapshot_queue_totals(struct snapshot_queue *q);
/* Whether a request or a desired state has changed since snapshot_queue_sync. Takes no lock. */
bool snapshot_queue_has_changes(struct snapshot_queue *q);

/* Appends the id (uint64_t) of each request in records (base/write_batch.h) that is unfinished and
 * not cancelled, in ascending order. */
void snapshot_queue_list_stored(struct span records, struct buf *ids);

/* For the instance. */

/* Call it with each write batch that the cursor passes, after the instance's state has the
 * batch. */
void snapshot_queue_acknowledge(struct snapshot_queue *q, struct span changes);
/* Lets the initial snapshot begin. Returns whether one has been waiting for this call. */
bool snapshot_queue_allow_initial(struct snapshot_queue *q);

/* For the reader. */

/* Opens the queue, and adds the requests in h that it lacks. */
void snapshot_queue_load(struct snapshot_queue *q, struct history *h);
/* Call it after the ring has been emptied: resets the progress of every unacknowledged request. */
void snapshot_queue_rewind(struct snapshot_queue *q);
/* Adds the initial snapshot, unless an unfinished one is queued. Its record is not stored here:
 * snapshot_task_open puts it in the history. */
void snapshot_queue_add_initial(struct snapshot_queue *q, const struct snapshot_request *request);
/* Visits each request that has not ended, oldest first, with the queue locked, and clears
 * snapshot_queue_has_changes. */
void snapshot_queue_sync(struct snapshot_queue *q,
                         void (*visit)(void *arg, uint64_t id, struct span record,
                                       enum snapshot_desired_state desired),
                         void *arg);
/* Triggers cancel as soon as the request id is paused or cancelled. A NULL cancel ends the
 * watch. */
void snapshot_queue_watch(struct snapshot_queue *q, uint64_t id, struct cancel *cancel);
void snapshot_queue_set_progress(struct snapshot_queue *q, uint64_t id,
                                 const struct snapshot_progress *progress);
/* Appends to record the value of snapshot/ID/failed, which keeps a failure across restarts. */
void snapshot_queue_write_failed(struct snapshot_queue *q, uint64_t id,
                                 const struct snapshot_progress *progress, struct buf *record);
void snapshot_queue_add_totals(struct snapshot_queue *q, struct snapshot_totals more);

/* Sets key to snapshot/ID/suffix, and returns its bytes. */
struct span snapshot_queue_key(struct buf *key, uint64_t id, const char *suffix);
