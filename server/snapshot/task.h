/* task.h: how far an order has come. Reader thread only.
 *
 * Every change is put in the history at once. So it travels with the next commit, is stored when
 * that is acknowledged, and is undone with the history when a run is cut short. */
#pragma once

#include "base/map.h"
#include "snapshot/keyless.h"
#include "snapshot/queue.h"
#include "snapshot/row_keys.h"

/* The values are stored. */
enum snapshot_table_state {
    SNAPSHOT_TABLE_WAITING = 0,
    SNAPSHOT_TABLE_READING = 1,
    SNAPSHOT_TABLE_REREADING = 2, /* only keys to read again are left */
    SNAPSHOT_TABLE_DONE = 3,
    SNAPSHOT_TABLE_FAILED = 4,
};

/* One table of an order. */
struct snapshot_table {
    struct buf first_name, name; /* packed: as it was ordered, and after renames */
    struct buf other_name;       /* to try if there is no table of that name; may be empty */
    enum snapshot_table_state state;
    bool defined;  /* its CREATE statement was sent */
    bool excluded; /* by the filter in force, so it waits for another */
    uint64_t estimate, looked, rows;
    struct buf key_names, order, after; /* from the scanner's shape and its last result */
    struct snapshot_table *next;
};

/* A key whose row has to be read again. */
struct snapshot_reread {
    bool deletes; /* if there is no such row, a DELETE is sent */
    bool asked;   /* the chunk in hand settles it */
};

struct snapshot_task {
    uint64_t id;
    struct snapshot_request order;
    enum snapshot_desired_state desired;
    struct history *history;
    bool whole;  /* it is for every table that the filter passes */
    bool listed; /* targets is complete */
    bool
        names_resolved; /* the reader has reached the moment at which the targets had their names */
    bool sought;        /* a part of the log may have been skipped since it was ordered */
    struct snapshot_table *targets, **last;
    struct map by_first_name;
    struct snapshot_table *current; /* NULL when all have ended or are excluded */
    struct map rereads;             /* of the current target: key -> struct snapshot_reread */
    struct keyless *keyless;        /* its rows, if it has no key; they are not in the history */

    struct error failure;    /* of the last target to fail */
    struct error last_error; /* what is holding it up */
    int64_t retry_ms, backoff_ms;
    struct buf key, value;
    struct snapshot_task *next;
};

/* Goes on from what the history says, and puts the order there if it is missing. */
struct snapshot_task *snapshot_task_open(struct history *h, uint64_t id, struct span record);
void snapshot_task_free(struct snapshot_task *j);
/* Drops its records. */
void snapshot_task_erase(struct snapshot_task *j);
/* Takes every target back to waiting, under the name that it has by now. */
void snapshot_task_start_over(struct snapshot_task *j);
/* Whether every target has ended. */
bool snapshot_task_has_ended(const struct snapshot_task *j);
void snapshot_task_describe(const struct snapshot_task *j, struct snapshot_progress *out);

/* Adds the tables in j->order that are not among its targets. */
void snapshot_task_list(struct snapshot_task *j);
void snapshot_task_resolve_names(struct snapshot_task *j);
void snapshot_task_rename(struct snapshot_task *j, struct table_name from, struct table_name to);

struct table_name snapshot_table_name(const struct snapshot_table *t);
bool snapshot_table_begun(const struct snapshot_table *t);

/* The rest concerns the current target. */

void snapshot_task_save(struct snapshot_task *j);
/* Drops j->keyless, so that the table is read again. */
void snapshot_task_drop_rows(struct snapshot_task *j);
/* Takes it back to waiting. */
void snapshot_task_restart(struct snapshot_task *j);
/* These three go on to the next. */
void snapshot_task_end_table(struct snapshot_task *j, enum snapshot_table_state state);
/* Ends it as failed, and stores j->failure. */
void snapshot_task_fail_table(struct snapshot_task *j);
/* For one that the filter leaves out. */
void snapshot_task_exclude_table(struct snapshot_task *j);

void snapshot_task_reread(struct snapshot_task *j, struct span key, bool deletes);
void snapshot_task_finish_reread(struct snapshot_task *j, struct span key);
/* Notes the new key of a row that the scan could miss, since it has moved. */
void snapshot_task_follow(struct snapshot_task *j, const struct row_keys *delta);
