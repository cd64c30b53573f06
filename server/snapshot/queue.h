/* queue.h: an instance's snapshots, as the operator and the reader tell each other of them.
 *
 * An order and what the operator wishes for it are stored at once, beside whatever cursor there is.
 * How far it has come is stored with the cursor: see job.h. An order is unfinished until the cursor
 * has passed its last row. Any thread. Nothing here waits. */
#pragma once

#include "schema/history.h"
#include "snapshot/request.h"

/* The values are stored. */
enum docket_wish {
    WISH_RUN = 0,
    WISH_PAUSE = 1,
    WISH_CANCEL = 2,
};

/* How far the reader has come with an order. */
struct docket_progress {
    bool begun;
    bool ended; /* its last row is in the ring */
    uint64_t tables, tables_done, tables_failed;
    uint64_t rows;             /* that were sent */
    uint64_t looked, estimate; /* at rows, so far and in the end */
    char table[320];           /* the one in hand, or empty */
    struct error trouble;      /* the last table's failure, or what is holding it up */
};

struct docket_report {
    uint64_t id;
    enum order_kind kind;
    enum docket_wish wish;
    bool acknowledged; /* the cursor has passed its end */
    char where[256];   /* cut short if need be */
    struct docket_progress progress;
};

struct docket_totals {
    uint64_t rows, chunks, failures;
};

struct docket;
/* store gets changes to the history (base/write_batch.h), on any thread, and must not block. */
struct docket *docket_new(void (*store)(void *arg, struct span changes), void *arg);
void docket_free(struct docket *d);

/* For the operator. */

/* Whether the stored orders have been read. Until then there are none, and none can be given. */
bool docket_is_open(struct docket *d);
/* Returns the order's id, or 0 if too many are unfinished. */
uint64_t docket_post(struct docket *d, const struct order *order);
/* An id of 0 stands for all. Returns how many orders it changed. WISH_CANCEL also dismisses those
 * that have failed, which are stored until then. */
size_t docket_wish(struct docket *d, uint64_t id, enum docket_wish wish);
/* Oldest first, with the latest that have ended. The caller frees the result. */
struct docket_report *docket_reports(struct docket *d, size_t *count);
struct docket_totals docket_totals(struct docket *d);
/* Whether there is an order or a wish that the reader has not seen. Takes no lock. */
bool docket_has_news(struct docket *d);

/* Appends the id (uint64_t) of each order in records (base/write_batch.h) that is unfinished and not
 * cancelled, in ascending order. */
void docket_list_stored(struct span records, struct buf *ids);

/* For the instance. */

/* Call it with each list of changes that the cursor passes, after the ledger has them. */
void docket_acknowledge(struct docket *d, struct span changes);
/* Lets the initial snapshot begin. Returns whether there is one that has waited for this. */
bool docket_allow_initial(struct docket *d);

/* For the reader. */

/* Opens the docket, and adds the history's orders that it lacks. */
void docket_load(struct docket *d, struct history *h);
/* Once the ring has been emptied: the unfinished orders have not ended, whatever was reported. */
void docket_rewind(struct docket *d);
/* Adds the initial snapshot, unless it is there. It is for the reader to store. */
void docket_post_initial(struct docket *d, const struct order *order);
/* Visits each unfinished order, oldest first, with the docket locked. */
void docket_take(struct docket *d,
                 void (*visit)(void *arg, uint64_t id, struct span record, enum docket_wish wish),
                 void *arg);
/* Has stop requested as soon as that order is paused or cancelled, until a call with NULL. */
void docket_watch(struct docket *d, uint64_t id, struct stop *stop);
void docket_report(struct docket *d, uint64_t id, const struct docket_progress *progress);
/* Appends the record under which an order that has failed is kept. */
void docket_write_failed(struct docket *d, uint64_t id, const struct docket_progress *progress,
                         struct buf *record);
void docket_count(struct docket *d, struct docket_totals more);

/* Replaces the contents of key with that of an order's record, and returns them. */
struct span docket_key(struct buf *key, uint64_t id, const char *what);
