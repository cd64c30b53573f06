/* window.h: one chunk's way from the low mark to the stream. Reader thread only.
 *
 *     closed --open--> low --(visible)--> reading --> high --(reached) outcome.h--> closed
 *
 * The log flows at the middle stages. Changes to the table wait in a backlog at the first two, and
 * are applied to the chunk at the third. For a table without a key they go to keyless.h instead,
 * and once that has its rows, a window goes straight to the high mark. */
#pragma once

#include "snapshot/queue.h"
#include "snapshot/task.h"
#include "snapshot/window_emit.h"
#include "source/source.h"

enum window_stage {
    WINDOW_CLOSED,
    WINDOW_LOW,
    WINDOW_READING, /* the worker has the scanner, chunk, request, result and failure */
    WINDOW_HIGH,
};

/* Start with a zeroed one that has the first four members. */
struct window {
    const struct source_context *context;
    const struct table_reader_ops *ops;
    struct snapshot_queue *docket;
    const char *spool_dir;

    enum window_stage stage;
    struct table_reader *scanner;
    struct snapshot_task *job;
    int64_t due_ms;    /* nothing is asked of the source before this */
    int64_t opened_ms; /* when the low mark was noted */

    const struct snapshot_table *prepared; /* what shape and limits are for */
    struct table_reader_info shape;
    uint64_t row_limit, key_limit;

    bool unwanted; /* shape is missing because the filter leaves the table out */
    bool by_keys;  /* the request is for keys */
    bool invalid;  /* something between the marks has made the read worthless */
    bool changed;  /* the table's rows, between the marks */
    bool failed;   /* for good, unless it turns out to be spoiled */
    struct error failure;
    struct buf backlog, keys, definition;
    struct table_reader_request request;
    struct table_reader_result result;
    struct chunk *chunk;
    struct row_keys delta;
    struct window_emit sender;

    struct worker *worker;
    bool was_read;             /* what the worker's read returned */
    int64_t began_ms, read_ms; /* when the read began, and how long it took */
};

/* Notes the low mark for the job's current target. */
void window_open(struct window *w, struct snapshot_task *job);
/* Begins to read if the low mark is visible, and goes on to the high mark if the read has ended. */
void window_read(struct window *w);
/* Gives up whatever has not been sent. */
void window_close(struct window *w);
/* Gives memory back. Call it when it is closed, or when its run is over. */
void window_trim_memory(struct window *w);

/* For what the log says of the target's table while the window is open. */
void window_see_rows(struct window *w, const struct entry *e);
void window_invalidate(struct window *w);

/* Has the job tried again later. */
void window_delay(struct window *w, struct snapshot_task *job, const struct error *err);

/* Rows a second, or 0. */
uint64_t window_rate(const struct window *w);
/* The most rows that the rate lets one chunk have. */
uint64_t window_rate_rows(const struct window *w);
/* Takes one key off a cursor over request.keys. */
bool window_next_key(const struct window *w, struct input *keys, struct span *key);

static inline bool window_is_keyless(const struct window *w)
{
    return w->shape.key.count == 0;
}
