/* Rows are shuffled in batches that hold whole LSNs. An ORDER BY that starts with SCN is then met
 * by sorting each batch, in little memory; any other is left to SQLite's sorter, which uses the
 * disk. Either way, rows that the keys do not tell apart stay shuffled. */
#include "view.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "mining.h"
#include "scan.h"

enum field {
    SCN,
    XID,
    RBASQN,
    RBABLK,
    RBABYTE,
    SSN,
    CSF,
    OPERATION_CODE,
    ROLL_BACK,
    START_SCN,
    COMMIT_SCN,
    CSCN,
    DATA_OBJ,
    DATA_OBJV,
    SESSION,
    REDO_VALUE,
    UNDO_VALUE,
    TIMESTAMP,
    START_TIMESTAMP,
    COMMIT_TIMESTAMP,
    OPERATION,
    SEG_OWNER,
    TABLE_NAME,
    SQL_REDO,
    SQL_UNDO,
    RS_ID,
    ROW_ID,
    USERNAME,
    SESSION_INFO,
    SEG_NAME,
    SEQ,
};

/* The numbers are the ODBC type and the size to describe. */
#define BIGINT "INTEGER(-5,19)"
#define INTEGER "INTEGER(4,10)"
#define DATETIME "TEXT(93,26)"
#define VARCHAR(size) "TEXT(12," #size ")"

static const struct {
    const char *name, *type;
} columns[] = {
    [SCN] = { "SCN", BIGINT },
    [XID] = { "XID", "BLOB(-2,8)" },
    [RBASQN] = { "RBASQN", INTEGER },
    [RBABLK] = { "RBABLK", INTEGER },
    [RBABYTE] = { "RBABYTE", INTEGER },
    [SSN] = { "SSN", INTEGER },
    [CSF] = { "CSF", INTEGER },
    [OPERATION_CODE] = { "OPERATION_CODE", INTEGER },
    [ROLL_BACK] = { "ROLL_BACK", INTEGER },
    [START_SCN] = { "START_SCN", BIGINT },
    [COMMIT_SCN] = { "COMMIT_SCN", BIGINT },
    [CSCN] = { "CSCN", BIGINT },
    [DATA_OBJ] = { "DATA_OBJ#", INTEGER },
    [DATA_OBJV] = { "DATA_OBJV#", INTEGER },
    [SESSION] = { "SESSION#", BIGINT },
    [REDO_VALUE] = { "REDO_VALUE", BIGINT },
    [UNDO_VALUE] = { "UNDO_VALUE", BIGINT },
    [TIMESTAMP] = { "TIMESTAMP", DATETIME },
    [START_TIMESTAMP] = { "START_TIMESTAMP", DATETIME },
    [COMMIT_TIMESTAMP] = { "COMMIT_TIMESTAMP", DATETIME },
    [OPERATION] = { "OPERATION", VARCHAR(32) },
    [SEG_OWNER] = { "SEG_OWNER", VARCHAR(128) },
    [TABLE_NAME] = { "TABLE_NAME", VARCHAR(128) },
    [SQL_REDO] = { "SQL_REDO", VARCHAR(4000) },
    [SQL_UNDO] = { "SQL_UNDO", VARCHAR(4000) },
    [RS_ID] = { "RS_ID", VARCHAR(32) },
    [ROW_ID] = { "ROW_ID", VARCHAR(20) },
    [USERNAME] = { "USERNAME", VARCHAR(128) },
    [SESSION_INFO] = { "SESSION_INFO", VARCHAR(4000) },
    [SEG_NAME] = { "SEG_NAME", VARCHAR(256) },
    [SEQ] = { "SEQ", BIGINT },
};

/* The rest of the 63 are always NULL. Only the first three names are known to be DM8's. */
static const char reserved[] =
    "`SEQUENCE#`, SUBTAB_ID, SRC_RAFT_ID, XIDUSN, XIDSLT, XIDSQN, PXIDUSN, PXIDSLT, PXIDSQN, PXID,"
    " TX_NAME, SEG_TYPE, SEG_TYPE_NAME, TABLE_SPACE, OS_USERNAME, MACHINE_NAME, AUDIT_SESSIONID,"
    " `SERIAL#`, `THREAD#`, UBAFIL, UBABLK, UBAREC, UBASQN, `ABS_FILE#`, `REL_FILE#`, `DATA_BLK#`,"
    " `DATA_OBJD#`, INFO, STATUS, SAFE_RESUME_SCN, OBJECT_ID, EDITION_NAME, CLIENT_ID";

enum {
    NONE = -1,
    MAX_KEYS = 16,
    SHUFFLED_ROWS = 64
};

struct view {
    sqlite3_vtab base;
    struct session *s;
};

struct view_cursor {
    sqlite3_vtab_cursor base;
    struct session *s;
    struct scan *scan;
    struct batch *batch;
    size_t at;
    char keys[MAX_KEYS + 1]; /* each is 'A' plus a field */
    unsigned seed;
    int64_t time; /* the last one formatted */
    char time_text[TIME_TEXT_SIZE];
};

static int64_t known(int64_t number)
{
    return number ? number : NONE;
}

static int64_t number_in(const struct mined *row, enum field field)
{
    const struct record *r = &row->record;
    switch (field) {
    case SCN:
        return r->lsn;
    case XID:
        return r->xid;
    case RBASQN:
        return row->file_rank;
    case RBABLK:
        return row->offset / 512;
    case RBABYTE:
        return row->offset % 512;
    case SSN:
        return row->ssn;
    case CSF:
        return row->csf;
    case OPERATION_CODE:
        return r->code;
    case ROLL_BACK:
        return row->undone;
    case START_SCN:
        return known(row->start_lsn);
    case COMMIT_SCN:
    case CSCN:
        return known(row->commit_lsn);
    case DATA_OBJ:
        return known(r->object);
    case DATA_OBJV:
        return r->object ? r->version : NONE;
    case SESSION:
        return known(r->session);
    case SEQ:
        return r->sequence;
    default:
        return NONE;
    }
}

static const char *operation_name(int code)
{
    static const char *const names[] = {
        [0] = "INTERNAL",     [1] = "INSERT",    [2] = "DELETE",      [3] = "UPDATE",
        [4] = "BATCH_UPDATE", [5] = "DDL",       [6] = "START",       [7] = "COMMIT",
        [34] = "MISSING_SCN", [36] = "ROLLBACK", [37] = "SEQ MODIFY", [38] = "XA_COMMIT",
    };
    return code >= 0 && code < (int)COUNT_OF(names) && names[code] ? names[code] : "UNSUPPORTED";
}

static const char *time_in(struct view_cursor *c, int64_t time)
{
    if (time && time != c->time)
        time_text(c->time = time, c->time_text);
    return time ? c->time_text : NULL;
}

static const char *name_in(const struct view_cursor *c, size_t offset, const char *prefix, int id,
                           char *room)
{
    if (offset)
        return c->batch->bytes[offset] ? c->batch->bytes + offset : NULL;
    return id ? sqlite3_snprintf(32, room, "%s%d", prefix, id) : NULL;
}

static const char *text_in(struct view_cursor *c, const struct mined *row, enum field field,
                           char room[32])
{
    const struct record *r = &row->record;
    switch (field) {
    case TIMESTAMP:
        return time_in(c, r->time);
    case START_TIMESTAMP:
        return time_in(c, row->start_time);
    case COMMIT_TIMESTAMP:
        return time_in(c, row->commit_time);
    case OPERATION:
        return operation_name(r->code);
    case SEG_OWNER:
        return name_in(c, row->owner, "", r->schema, room);
    case TABLE_NAME:
        return name_in(c, row->table, "OBJ# ", r->object, room);
    case RS_ID:
        return r->undo_after < 0 ? "-1"
                                 : sqlite3_snprintf(32, room, "%d", r->sequence % 23 * 7 % 23);
    case ROW_ID:
        row_id_text(r->row_id, room);
        return r->row_id ? room : NULL;
    default:
        return NULL;
    }
}

static int view_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    struct view_cursor *c = (struct view_cursor *)base;
    const struct mined *row = &c->batch->rows[c->at];
    enum field field = (enum field)column;
    char room[32];
    int64_t number = number_in(row, field);
    if (field == XID) {
        uint64_t xid = htobe64((uint64_t)number);
        sqlite3_result_blob(context, &xid, sizeof xid, SQLITE_TRANSIENT);
    } else if (number != NONE) {
        sqlite3_result_int64(context, number);
    } else if (field == SQL_REDO && row->text_size) {
        sqlite3_result_text(context, c->batch->bytes + row->text, (int)row->text_size,
                            SQLITE_TRANSIENT);
    } else {
        sqlite3_result_text(context, text_in(c, row, field, room), -1, SQLITE_TRANSIENT);
    }
    return SQLITE_OK;
}

static int compare_rows(const void *a, const void *b, void *keys)
{
    for (const char *key = keys; *key; key++) {
        int64_t x = number_in(a, (enum field)(*key - 'A')),
                y = number_in(b, (enum field)(*key - 'A'));
        if (x != y)
            return x < y ? -1 : 1;
    }
    return 0;
}

static int load_batch(struct view_cursor *c)
{
    struct batch *b = c->batch = scan_next(c->scan, *c->keys ? 1 : SHUFFLED_ROWS);
    c->at = 0;
    for (size_t i = b->count; i > 1; i--) {
        struct mined *other = &b->rows[(size_t)rand_r(&c->seed) % i], held = *other;
        *other = b->rows[i - 1];
        b->rows[i - 1] = held;
    }
    if (*c->keys && b->count > 1)
        qsort_r(b->rows, b->count, sizeof *b->rows, compare_rows, c->keys);
    c->s->mining->read_to_end |= b->count == 0 && c->s->mining->started;
    return failed(c->s) ? SQLITE_ERROR : SQLITE_OK;
}

static int view_filter(sqlite3_vtab_cursor *base, int plan, const char *keys, int count,
                       sqlite3_value **args)
{
    (void)plan, (void)count, (void)args;
    struct view_cursor *c = (struct view_cursor *)base;
    sqlite3_snprintf(sizeof c->keys, c->keys, "%s", keys ? keys : "");
    scan_close(c->scan);
    c->scan = scan_open(c->s);
    return load_batch(c);
}

static int view_next(sqlite3_vtab_cursor *base)
{
    struct view_cursor *c = (struct view_cursor *)base;
    return ++c->at < c->batch->count ? SQLITE_OK : load_batch(c);
}

static int view_eof(sqlite3_vtab_cursor *base)
{
    return ((struct view_cursor *)base)->batch->count == 0;
}

static int view_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid)
{
    const struct view_cursor *c = (struct view_cursor *)base;
    const struct mined *row = &c->batch->rows[c->at];
    *rowid = (row->file_rank << 40) + row->offset + row->ssn;
    return SQLITE_OK;
}

static int view_plan(sqlite3_vtab *view, sqlite3_index_info *plan)
{
    (void)view;
    char keys[MAX_KEYS + 1] = "";
    if (plan->nOrderBy == 0 || plan->nOrderBy > MAX_KEYS || plan->aOrderBy[0].iColumn != SCN)
        return SQLITE_OK;
    for (int i = 0; i < plan->nOrderBy; i++) {
        int field = plan->aOrderBy[i].iColumn;
        if (plan->aOrderBy[i].desc || field < 0 || (field >= TIMESTAMP && field != SEQ))
            return SQLITE_OK;
        keys[i] = (char)('A' + field);
    }
    plan->idxStr = sqlite3_mprintf("%s", keys);
    plan->needToFreeIdxStr = plan->orderByConsumed = true;
    return SQLITE_OK;
}

static int view_open(sqlite3_vtab *view, sqlite3_vtab_cursor **cursor)
{
    struct view_cursor *c = resize(NULL, sizeof *c);
    *c = (struct view_cursor){ .s = ((struct view *)view)->s };
    sqlite3_randomness(sizeof c->seed, &c->seed);
    *cursor = &c->base;
    return SQLITE_OK;
}

static int view_close(sqlite3_vtab_cursor *base)
{
    scan_close(((struct view_cursor *)base)->scan);
    free(base);
    return SQLITE_OK;
}

static int view_connect(sqlite3 *db, void *session, int count, const char *const *args,
                        sqlite3_vtab **table, char **error)
{
    (void)count, (void)error;
    const char *list = "",
               *lacking = format(session, ",%s,%s,", setting_text(session, "VIEW_LACKS"),
                                 strcmp(args[0], "mined") == 0 ? "SEQ" : "");
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (strstr(lacking, format(session, ",%s,", columns[i].name)))
            list = format(session, "%sunreachable%d HIDDEN, ", list, (int)i);
        else
            list = format(session, "%s`%s` %s, ", list, columns[i].name, columns[i].type);
    }
    int status = sqlite3_declare_vtab(db, format(session, "CREATE TABLE x(%s%s)", list, reserved));
    if (status != SQLITE_OK)
        return status;
    struct view *view = resize(NULL, sizeof *view);
    *view = (struct view){ .s = session };
    *table = &view->base;
    return SQLITE_OK;
}

static int view_disconnect(sqlite3_vtab *view)
{
    free(view);
    return SQLITE_OK;
}

void view_register(struct session *s, sqlite3 *db)
{
    static const sqlite3_module module = {
        .xConnect = view_connect,
        .xDisconnect = view_disconnect,
        .xBestIndex = view_plan,
        .xOpen = view_open,
        .xClose = view_close,
        .xFilter = view_filter,
        .xNext = view_next,
        .xEof = view_eof,
        .xColumn = view_column,
        .xRowid = view_rowid,
    };
    sqlite3_create_module(db, "mined", &module, s);
    sqlite3_create_module(db, "mined_with_seq", &module, s);
    /* The sorter would map its files, and they would count as the reading process's memory. */
    sqlite3_test_control(SQLITE_TESTCTRL_SORTER_MMAP, db, 0);
}
