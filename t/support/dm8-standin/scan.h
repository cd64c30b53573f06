/* scan.h: the rows of a mining run, in the order of the log. */
#pragma once

#include "archive.h"

struct mined {
    struct record record;
    int64_t file_rank, offset;
    int64_t start_lsn, start_time, commit_lsn, commit_time; /* 0 if outside the run */
    bool undone;
    int32_t ssn, csf;
    size_t owner, table, text, text_size; /* offsets into the batch's bytes */
};

struct batch {
    struct mined *rows;
    size_t count, room;
    char *bytes;
    size_t size, capacity;
};

struct scan *scan_open(struct session *s);
void scan_close(struct scan *scan);

/* Gives at least least rows unless the run ends first, and never part of an LSN's rows. */
struct batch *scan_next(struct scan *scan, size_t least);

enum {
    ROW_ID_SIZE = 19
};
void row_id_text(int64_t row_id, char text[ROW_ID_SIZE]);
