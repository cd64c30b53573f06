/* contents.h: one row of V$LOGMNR_CONTENTS, the view in which LogMiner shows the redo records. */
#pragma once

#include <ctype.h>

#include "base/error.h"
#include "protocol/entry.h"

/* OPERATION_CODE */
enum dm8_operation {
    DM8_INTERNAL = 0,
    DM8_INSERT = 1,
    DM8_DELETE = 2,
    DM8_UPDATE = 3,
    DM8_BATCH_UPDATE = 4,
    DM8_DDL = 5,
    DM8_START = 6,
    DM8_COMMIT = 7,
    DM8_LOB_LOCATOR = 9,
    DM8_LOB_WRITE = 10,
    DM8_LOB_TRIM = 11,
    DM8_LOB_NEW = 13,
    DM8_LOB_DATA = 14,
    DM8_PRE_COMMIT = 15,
    DM8_SELECT_FOR_UPDATE = 25,
    DM8_LOB_ERASE = 28,
    DM8_MISSING_SCN = 34,
    DM8_ROLLBACK = 36,
    DM8_SEQUENCE = 37,
    DM8_XA_COMMIT = 38,
    DM8_UNSUPPORTED = 255,
};

static inline enum entry_event dm8_event_of(int64_t code)
{
    return code == DM8_INSERT                               ? EVENT_INSERT
           : code == DM8_DELETE                             ? EVENT_DELETE
           : code == DM8_UPDATE || code == DM8_BATCH_UPDATE ? EVENT_UPDATE
                                                            : EVENT_NONE;
}

static inline bool dm8_is_lob_record(int64_t code)
{
    return code == DM8_LOB_LOCATOR || code == DM8_LOB_WRITE || code == DM8_LOB_TRIM ||
           code == DM8_LOB_NEW || code == DM8_LOB_DATA || code == DM8_LOB_ERASE;
}

enum {
    DM8_ROW_ID_SIZE = 18
};

/* Whether text, a ROW_ID, names a row. A ROW_ID is a number in base 64, in which A is 0. */
static inline bool dm8_is_row_id(struct span text)
{
    bool any = false;
    for (size_t i = 0; i < text.size; i++) {
        if (!isalnum(text.data[i]) && text.data[i] != '+' && text.data[i] != '/')
            return false;
        any |= text.data[i] != 'A';
    }
    return any && text.size == DM8_ROW_ID_SIZE;
}

/* A column that is NULL is 0 or empty here, except code, which is then -1. */
struct dm8_row {
    uint64_t scn, xid;
    bool has_xid;
    int64_t code;
    bool undone;       /* ROLL_BACK: a rollback has undone this change */
    bool continued;    /* CSF: the statement goes on in the next row */
    uint64_t fragment; /* SSN: the row's number within its statement, from 0 */
    uint64_t object;   /* DATA_OBJ#: the table's id */
    uint32_t revision; /* DATA_OBJV# + 1: the version of the table's definition */
    uint64_t session;  /* SESSION# */
    int64_t rba[3];    /* the redo byte address: RBASQN, RBABLK, RBABYTE */
    struct span rs_id, row_id, time, owner, text;
};

static inline bool dm8_row_commits(const struct dm8_row *row)
{
    return row->code == DM8_COMMIT || row->code == DM8_XA_COMMIT;
}

/* Whether row rolls back its whole transaction. Any other ROLLBACK is to a savepoint, and the
 * changes that it undid have dm8_row.undone set. */
static inline bool dm8_row_aborts(const struct dm8_row *row)
{
    return row->code == DM8_ROLLBACK && row->undone && span_equal(row->rs_id, span_of("-1"));
}

/* Returns false, with err set, to end the mining run. */
typedef bool dm8_visit_row(void *arg, const struct dm8_row *row, struct error *err);
