/* task.h: the progress of one snapshot request: its tables, and the keys to read again. Reader
 * thread only.
 *
 * Every change of progress is put in the history at once. So it travels with the next commit, is
 * stored when that is acknowledged, and is undone with the history when a run is cut short. */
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

/* One table of a request. */
struct snapshot_table {
    struct buf requested_name, name; /* in name lists: as requested, and after renames */
    struct buf other_name;           /* tried if no table is called name; may be empty */
    enum snapshot_table_state state;
    bool create_sent; /* its CREATE statement was sent */
    bool excluded;    /* by the filter in force, so the table waits for another filter */
    uint64_t estimate, examined, rows; /* rows expected, examined and sent */
    struct buf key_names, sort_order;  /* from struct table_reader_info */
    struct buf after; /* where the next chunk starts: the last table_reader_result.next */
    struct snapshot_table *next;
};

/* A key whose row has to be read again. */
struct snapshot_reread {
    bool deletes; /* if there is no such row, a DELETE is sent */
    bool asked;   /* the key is among those of the open window's read */
};

struct snapshot_task {
    uint64_t id;
    struct snapshot_request request;
    enum snapshot_desired_state desired;
    struct history *history;
    bool all_tables; /* the request is for every table that the filter includes */
    bool listed;     /* tables is complete */
    /* The reader has reached the position at which the tables had the requested names. */
    bool names_resolved;
    bool after_seek; /* a seek may have skipped changes since the request was made */
    struct snapshot_table *tables, **last;
    struct map by_requested_name;
    struct snapshot_table *current; /* NULL when all tables have ended or are excluded */
    struct map rereads;             /* of the current table: key -> struct snapshot_reread */
    struct keyless *keyless;        /* the current table's rows if it has no key; not stored */

    struct error failure;    /* of the last table to fail */
    struct error last_error; /* the transient error that delays the task */
    int64_t retry_ms, backoff_ms;
    struct buf key, value; /* scratch, for records */
    struct snapshot_task *next;
};

/* Continues from the progress in h. record is the stored request, which is put in h. */
struct snapshot_task *snapshot_task_open(struct history *h, uint64_t id, struct span record);
void snapshot_task_free(struct snapshot_task *task);
/* Drops the task's records from the history. */
void snapshot_task_erase(struct snapshot_task *task);
/* Takes every table back to SNAPSHOT_TABLE_WAITING, under the name that it has by now. */
void snapshot_task_restart_all(struct snapshot_task *task);
/* Whether no table is left to send. */
bool snapshot_task_has_ended(const struct snapshot_task *task);
void snapshot_task_describe(const struct snapshot_task *task, struct snapshot_progress *out);

/* Adds the tables of task->request that task->tables lacks. */
void snapshot_task_list(struct snapshot_task *task);
/* Sets and stores names_resolved, once the tables are listed. */
void snapshot_task_resolve_names(struct snapshot_task *task);
void snapshot_task_rename(struct snapshot_task *task, struct table_name from, struct table_name to);

struct table_name snapshot_table_name(const struct snapshot_table *t);
/* Whether t, which may be NULL, is being read. */
bool snapshot_table_begun(const struct snapshot_table *t);

/* The rest concerns task->current. */

void snapshot_task_save_table(struct snapshot_task *task);
/* Drops task->keyless, so that a table without a key is read again. */
void snapshot_task_drop_rows(struct snapshot_task *task);
/* Takes the table back to SNAPSHOT_TABLE_WAITING, to be read from its first row. */
void snapshot_task_restart_table(struct snapshot_task *task);
/* This and the next two also choose the next current table. */
void snapshot_task_end_table(struct snapshot_task *task, enum snapshot_table_state state);
/* Ends the table as failed, and stores task->failure. */
void snapshot_task_fail_table(struct snapshot_task *task);
/* Sets aside a table that the filter excludes. */
void snapshot_task_exclude_table(struct snapshot_task *task);

/* Adds the keys of a repair request to rereads. table_reader must be prepared for the table. */
MUST_CHECK bool snapshot_task_begin_repair(struct snapshot_task *task,
                                           const struct table_reader_ops *ops,
                                           struct table_reader *table_reader,
                                           const struct table_reader_info *info, struct error *err);
/* Adds key to rereads. For deletes, see struct snapshot_reread. */
void snapshot_task_reread(struct snapshot_task *task, struct span key, bool deletes);
void snapshot_task_finish_reread(struct snapshot_task *task, struct span key);
/* Adds the new key of an updated row to rereads, if the chunks could otherwise miss the row. */
void snapshot_task_on_key_update(struct snapshot_task *task, const struct row_keys *change);
