/* task.h: how far an order has come. Reader thread only.
 *
 * Every change is put in the history at once. So it travels with the next commit, is stored when
 * that is acknowledged, and is undone with the history when a run is cut short. */
#pragma once

#include "base/map.h"
#include "snapshot/row_keys.h"
#include "snapshot/queue.h"
#include "snapshot/keyless.h"

/* The values are stored. */
enum target_state {
    TARGET_WAITING = 0,
    TARGET_SCANNING = 1,
    TARGET_MENDING = 2, /* only keys to read again are left */
    TARGET_DONE = 3,
    TARGET_FAILED = 4,
};

/* One table of an order. */
struct target {
    struct buf first_name, name; /* packed: as it was ordered, and after renames */
    struct buf other_name;       /* to try if there is no table of that name; may be empty */
    enum target_state state;
    bool defined;  /* its CREATE statement was sent */
    bool excluded; /* by the filter in force, so it waits for another */
    uint64_t estimate, looked, rows;
    struct buf key_names, order, after; /* from the scanner's shape and its last result */
    struct target *next;
};

/* A key whose row has to be read again. */
struct reread {
    bool deletes; /* if there is no such row, a DELETE is sent */
    bool asked;   /* the chunk in hand settles it */
};

struct job {
    uint64_t id;
    struct order order;
    enum docket_wish wish;
    struct history *history;
    bool whole;    /* it is for every table that the filter passes */
    bool listed;   /* targets is complete */
    bool anchored; /* the reader has reached the moment at which the targets had their names */
    bool sought;   /* a part of the log may have been skipped since it was ordered */
    struct target *targets, **last;
    struct map by_first_name;
    struct target *current;  /* NULL when all have ended or are excluded */
    struct map rereads;      /* of the current target: key -> struct reread */
    struct keyless *keyless; /* its rows, if it has no key; they are not in the history */

    struct error failure; /* of the last target to fail */
    struct error trouble; /* what is holding it up */
    int64_t retry_ms, backoff_ms;
    struct buf key, value;
    struct job *next;
};

/* Goes on from what the history says, and puts the order there if it is missing. */
struct job *job_open(struct history *h, uint64_t id, struct span record);
void job_free(struct job *j);
/* Drops its records. */
void job_erase(struct job *j);
/* Takes every target back to waiting, under the name that it has by now. */
void job_start_over(struct job *j);
/* Whether every target has ended. */
bool job_has_ended(const struct job *j);
void job_describe(const struct job *j, struct docket_progress *out);

/* Adds the tables in j->order that are not among its targets. */
void job_list(struct job *j);
void job_anchor(struct job *j);
void job_rename(struct job *j, struct table_name from, struct table_name to);

struct table_name target_name(const struct target *t);
bool target_begun(const struct target *t);

/* The rest concerns the current target. */

void job_save(struct job *j);
/* Drops j->keyless, so that the table is read again. */
void job_drop_rows(struct job *j);
/* Takes it back to waiting. */
void job_restart(struct job *j);
/* These three go on to the next. */
void job_end_target(struct job *j, enum target_state state);
/* Ends it as failed, and stores j->failure. */
void job_fail_target(struct job *j);
/* For one that the filter leaves out. */
void job_exclude_target(struct job *j);

void job_reread(struct job *j, struct span key, bool deletes);
void job_settle(struct job *j, struct span key);
/* Notes the new key of a row that the scan could miss, since it has moved. */
void job_follow(struct job *j, const struct delta *delta);
