/* archive.h: the log, as files of records in LSN order.
 *
 * A file's length is kept in SQLite and commits together with the rows that its records describe.
 * What a killed writer left beyond that length is never read, and the next writer overwrites it.
 * START, COMMIT and ROLLBACK records are also listed in the table "mark". */
#pragma once

#include "store.h"

enum operation {
    OP_INSERT = 1,
    OP_DELETE = 2,
    OP_UPDATE = 3,
    OP_DDL = 5,
    OP_START = 6,
    OP_COMMIT = 7,
    OP_LOB_LOCATOR = 9,
    OP_LOB_WRITE = 10,
    OP_LOB_NEW = 13,
    OP_LOB_DATA = 14,
    OP_PRE_COMMIT = 15,
    OP_ROLLBACK = 36,
    OP_XA_COMMIT = 38,
};

/* On disk, size bytes of text follow. DML is in the numbered form, without ROWID and delimiter. */
struct record {
    int64_t lsn, time; /* set by archive_append; time is the wall clock in microseconds */
    int64_t xid, row_id;
    int32_t code;
    int32_t sequence;   /* within the transaction, from 1 */
    int32_t undo_after; /* a rollback undoes the sequence numbers above this; -1 if it is full */
    int32_t schema, object, version; /* object 0 and version -1 are NULL */
    int32_t raw, ssn, csf;           /* raw text is shown as it is, and is NULL when empty */
    uint32_t names_size;             /* the text opens with SEG_OWNER, NUL, TABLE_NAME, NUL */
    uint32_t size;
    int32_t session; /* 0 is NULL */
};

enum boundary {
    BOUNDARY_NEXT,
    BOUNDARY_SHARED,
    BOUNDARY_HOLE,
};

/* Between db_begin and db_end, with archive_finish last. */
void archive_append(struct session *s, struct record *record, const char *text);
void archive_switch(struct session *s, enum boundary boundary);
void archive_touch(struct session *s); /* lets an archiver that was paused catch up */
void archive_finish(struct session *s);

const char *archive_path(struct session *s, int64_t number);

enum {
    TIME_TEXT_SIZE = 48
};
void time_text(int64_t time, char text[TIME_TEXT_SIZE]);
