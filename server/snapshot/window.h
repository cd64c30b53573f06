/* window.h: reads one chunk between two watermarks, and sends it. Reader thread only.
 *
 *     CLOSED --window_open--> LOW --window_read--> READING --window_read--> HIGH
 *     HIGH --window_finish, once the reader has reached the high watermark--> CLOSED
 *
 * The source goes on delivering changes while a window is open. Those to the window's table wait in
 * a backlog in WINDOW_LOW and WINDOW_READING, and are applied to the chunk in WINDOW_HIGH. For a
 * table without a key they go to keyless.h instead, and once all its rows are spooled, each window
 * opens in WINDOW_HIGH. */
#pragma once

#include "snapshot/queue.h"
#include "snapshot/task.h"
#include "snapshot/window_emit.h"
#include "source/source.h"

enum window_state {
    WINDOW_CLOSED,
    WINDOW_LOW,     /* waits until a read would see all before the low watermark */
    WINDOW_READING, /* the worker owns table_reader, chunk, read_request, result and failure */
    WINDOW_HIGH,    /* waits until the reader has reached the high watermark */
};

/* Start with a zeroed window, and set the first four members and emit.emitter. */
struct window {
    const struct source_context *context;
    const struct table_reader_ops *ops;
    struct snapshot_queue *queue;
    const char *spool_dir;

    enum window_state state;
    struct table_reader *table_reader;
    struct snapshot_task *task;
    int64_t due_ms;    /* no read begins before this time */
    int64_t opened_ms; /* when the low watermark was set */

    const struct snapshot_table *prepared; /* the table that info and the limits are for */
    struct table_reader_info info;
    uint64_t row_limit, key_limit;

    bool excluded; /* info.missing is set because the filter excludes the table */
    bool by_keys;  /* read_request asks for keys, not for a range */
    bool invalid;  /* the chunk must be discarded, as after DDL on the table */
    bool changed;  /* rows of the table changed between the watermarks */
    bool failed;   /* failure is set; it is ignored if the window becomes invalid */
    struct error failure;
    struct buf backlog;    /* for each change, its event in a byte and its row as a counted part */
    struct buf keys;       /* for read_request */
    struct buf definition; /* the CREATE statement to send first, or empty */
    struct table_reader_request read_request;
    struct table_reader_result result;
    struct chunk *chunk;
    struct row_keys change;
    struct window_emit emit;

    struct worker *worker;
    bool was_read;             /* what the worker's read returned */
    int64_t began_ms, read_ms; /* when the read began, and how long it took */
};

/* Sets the low watermark for the task's current table. */
void window_open(struct window *w, struct snapshot_task *task);
/* Begins the read if the low watermark is visible, and sets the high watermark if the read has
 * ended. */
void window_read(struct window *w);
/* Call it at the high watermark. Sends the chunk if it is valid, updates the task's progress, and
 * closes the window. Returns false if the emitter fails. */
MUST_CHECK bool window_finish(struct window *w);
/* Discards whatever has not been sent. */
void window_close(struct window *w);
/* Frees the window's buffers. Call it when the window is closed, or when the source's run is
 * over. */
void window_trim_memory(struct window *w);

/* While the window is open: for changed rows of its table, and for DDL on that table. */
void window_on_rows(struct window *w, const struct entry *e);
void window_invalidate(struct window *w);

/* Logs the transient error err, unless it is a repeat, and has task tried again after a backoff. */
void window_delay(struct window *w, struct snapshot_task *task, const struct error *err);
