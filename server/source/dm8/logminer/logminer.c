/* START_LOGMNR gets one option, NO_ROWID_IN_STMT (2048). COMMITTED_DATA_ONLY would hide the open
 * transactions that must hold the position back, and the online dictionary would decode old rows by
 * today's table definitions. The query has no row limit, since a page that ended inside an SCN
 * would lose the rest of that SCN. */
#include "source/dm8/logminer/logminer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/input.h"
#include "base/map.h"
#include "protocol/alloc.h"

/* The columns of V$LOGMNR_CONTENTS that are used. The enum indexes those that a build may lack; the
 * others begin at FIRST_REQUIRED. */
enum {
    SEQ,
    RS_ID,
    ROW_ID,
    DATA_OBJV,
    SESSION,
    RBASQN,
    RBABLK,
    RBABYTE,
    FIRST_REQUIRED
};
static const char *const columns[] = { "SEQ",       "RS_ID",   "ROW_ID",         "DATA_OBJV#",
                                       "SESSION#",  "RBASQN",  "RBABLK",         "RBABYTE",
                                       "SCN",       "XID",     "OPERATION_CODE", "ROLL_BACK",
                                       "CSF",       "SSN",     "DATA_OBJ#",      "TIMESTAMP",
                                       "SEG_OWNER", "SQL_REDO" };

#define RBA_COLUMNS "RBASQN, RBABLK, RBABYTE, "

struct dm8_logminer_visit {
    const struct dm8_session *session;
    dm8_visit_row *visit;
    void *arg;
};

static bool on_row(void *arg, const struct odbc_value *cell, struct error *err)
{
    const struct dm8_logminer_visit *run = arg;
    struct dm8_row row = { .scn = (uint64_t)cell[0].number,
                           .code = cell[2].null ? -1 : cell[2].number,
                           .undone = cell[3].number != 0,
                           .continued = cell[4].number != 0,
                           .fragment = (uint64_t)cell[5].number,
                           .object = cell[6].number > 0 ? (uint64_t)cell[6].number : 0,
                           .rba = { cell[7].number, cell[8].number, cell[9].number },
                           .rs_id = cell[10].text,
                           .time = cell[11].text,
                           .owner = cell[12].text,
                           .text = cell[13].text,
                           .row_id = cell[14].text,
                           .revision = cell[15].null ? 0 : (uint32_t)cell[15].number + 1,
                           .session = cell[16].number > 0 ? (uint64_t)cell[16].number : 0 };
    struct input xid = input_over(cell[1].text);
    row.has_xid = xid.left > 0 && input_be(&xid, xid.left, &row.xid);
    const struct dm8_session *s = run->session;
    if (!run->visit || (s->skip_row && s->skip_row(s->skip_row_arg, &row)))
        return true;
    return run->visit(run->arg, &row, err);
}

static bool note_column(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    bool *present = arg;
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        present[i] |= strcasecmp(odbc_value_text(row), columns[i]) == 0;
    return true;
}

/* Sets the lacks_* members of s. V$LOGMNR_CONTENTS can be read only during a run. If it cannot be
 * described, it is assumed to have the documented columns, which are all but SEQ and give the order
 * of the redo without SEQ. Without RS_ID a full rollback looks like one to a savepoint, and poll.c
 * drops the transaction once V$TRX has stopped listing it. */
static bool describe_view(struct dm8_session *s, struct error *err)
{
    bool present[COUNT_OF(columns)] = { 0 };
    if (!dm8_session_query(s, "SELECT * FROM V$LOGMNR_CONTENTS WHERE 1 = 0",
                           ODBC_COLUMNS(ODBC_DESCRIBE), note_column, present, err)) {
        if (!dm8_session_alive(s))
            return false;
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            present[i] = i != SEQ;
    }
    for (size_t i = present[SEQ] ? FIRST_REQUIRED : RBASQN; i < COUNT_OF(columns); i++) {
        if (!present[i]) {
            error_fatal(err, "dm8-column-missing", "V$LOGMNR_CONTENTS has no column %s",
                        columns[i]);
            return error_hint(err, "Upgrade the server, and then resume the instance.");
        }
    }
    s->lacks_seq = !present[SEQ];
    s->lacks_rs_id = !present[RS_ID];
    s->lacks_row_id = !present[ROW_ID];
    s->lacks_version = !present[DATA_OBJV];
    s->lacks_session = !present[SESSION];
    s->lacks_rba = !present[RBASQN] || !present[RBABLK] || !present[RBABYTE];
    s->described = true;
    return true;
}

static bool read_rows(struct dm8_session *s, struct dm8_scn_range range, const char *condition,
                      struct dm8_logminer_visit *run, struct error *err)
{
    if (!s->described && !describe_view(s, err))
        return false;
    struct buf sql = { 0 };
    buf_printf(&sql,
               "SELECT SCN, XID, OPERATION_CODE, ROLL_BACK, CSF, SSN, DATA_OBJ#, %s%s, "
               "\"TIMESTAMP\", SEG_OWNER, SQL_REDO, %s, %s, %s FROM V$LOGMNR_CONTENTS ",
               s->lacks_rba ? "0, 0, 0, " : RBA_COLUMNS, s->lacks_rs_id ? "''" : "RS_ID",
               s->lacks_row_id ? "''" : "ROW_ID", s->lacks_version ? "-1" : "DATA_OBJV#",
               s->lacks_session ? "0" : "SESSION#");
    if (range.without_dml)
        buf_add_text(&sql, "WHERE OPERATION_CODE > 4 ");
    if (condition)
        buf_printf(&sql, "%s (%s) ", range.without_dml ? "AND" : "WHERE", condition);
    buf_printf(&sql, "ORDER BY SCN, XID, %s%sSSN", s->lacks_seq ? "" : "SEQ, ",
               s->lacks_rba ? "" : RBA_COLUMNS);
    bool good = dm8_session_query(
        s, buf_text(&sql),
        ODBC_COLUMNS(ODBC_INT64, ODBC_RAW, ODBC_INT64, ODBC_INT64, ODBC_INT64, ODBC_INT64,
                     ODBC_INT64, ODBC_INT64, ODBC_INT64, ODBC_INT64, ODBC_WORD, ODBC_WORD,
                     ODBC_NAME, ODBC_VARCHAR, ODBC_WORD, ODBC_INT64, ODBC_INT64),
        on_row, run, err);
    buf_free(&sql);
    return good;
}

/* Calls a procedure of DBMS_LOGMNR, in a block or with CALL. Returns 0, or DM8's error number, or 1
 * for a failure without a number. */
static int call_once(struct dm8_session *s, bool in_block, const char *procedure, const char *name,
                     const char *arguments, struct error *err)
{
    char *sql = in_block ? xasprintf("BEGIN DBMS_LOGMNR.%s(%s%s); END;", procedure, name, arguments)
                         : xasprintf("CALL DBMS_LOGMNR.%s(%s)", procedure, arguments);
    bool good = dm8_session_execute(s, sql, err);
    free(sql);
    if (good)
        return 0;
    return odbc_conn_code(s->conn) < 0 ? odbc_conn_code(s->conn) : 1;
}

/* Whether call_once's result shows that the procedure ran, even if it then failed. DBMS_LOGMNR's
 * own error numbers are -2844 to -2853. */
static bool was_called(int code)
{
    return code == 0 || code == DM8_NO_FILE || (code <= -2844 && code >= DM8_FILE_ADDED_LATE);
}

/* Like call_once, but tries the other form if the server refuses the first. A block and CALL are
 * both known to work with literal arguments, but neither through ODBC. name, as "LOGFILENAME => ",
 * comes before the first argument in a block only. */
static int call_procedure(struct dm8_session *s, const char *procedure, const char *name,
                          const char *arguments, struct error *err)
{
    int code = call_once(s, !s->prefers_call, procedure, name, arguments, err);
    if (was_called(code) || !dm8_session_refused(s))
        return code;
    struct error second;
    int other = call_once(s, s->prefers_call, procedure, name, arguments, &second);
    if (!was_called(other))
        return code;
    s->prefers_call = !s->prefers_call;
    if (other != 0)
        *err = second;
    return other;
}

static int add_file(struct dm8_session *s, const char *path, struct error *err)
{
    struct buf literal = { 0 };
    dm8_add_string(&literal, path, s->syntax);
    int code = call_procedure(s, "ADD_LOGFILE", "LOGFILENAME => ", buf_text(&literal), err);
    if (code == DM8_NO_FILE)
        error_hint(err, "If this lasts, see that the server can read %s.", path);
    buf_free(&literal);
    return code;
}

static int start_run(struct dm8_session *s, const struct dm8_archives *archives,
                     struct dm8_scn_range range, struct error *err)
{
    for (size_t i = 0; i < archives->count; i++) {
        const struct dm8_archive *f = &archives->files[i];
        int code = dm8_archive_overlaps(f, range.from, range.to) ? add_file(s, f->path, err) : 0;
        if (code != 0)
            return code;
    }
    char arguments[100];
    snprintf(arguments, sizeof arguments,
             "STARTSCN => %" PRIu64 ", ENDSCN => %" PRIu64 ", OPTIONS => 2048", range.from,
             range.to);
    return call_procedure(s, "START_LOGMNR", "", arguments, err);
}

int dm8_logminer_end(struct dm8_session *s, struct error *err)
{
    return call_procedure(s, "END_LOGMNR", "", "", err);
}

static bool add_path(void *paths, const struct odbc_value *row, struct error *err)
{
    (void)err;
    map_put(paths, row[0].text, paths);
    return true;
}

/* Fails if a file of `before` that overlaps range is no longer listed. */
static bool validate_not_purged(struct dm8_session *s, const struct dm8_archives *before,
                                struct dm8_scn_range range, struct error *err)
{
    struct map paths = { 0 };
    bool good = dm8_session_query(s, "SELECT PATH FROM V$ARCH_FILE", ODBC_COLUMNS(ODBC_NAME),
                                  add_path, &paths, err);
    for (size_t i = 0; good && i < before->count; i++) {
        const struct dm8_archive *f = &before->files[i];
        if (dm8_archive_overlaps(f, range.from, range.to) && !map_get(&paths, span_of(f->path)))
            good = error_retry(err, "the archive %s went while it was being mined", f->path);
    }
    map_clear(&paths, NULL);
    return good;
}

bool dm8_logminer_run(struct dm8_session *s, const struct dm8_archives *archives,
                      struct dm8_scn_range range, dm8_visit_row *visit, void *arg,
                      struct error *err)
{
    return dm8_logminer_run_where(s, archives, range, NULL, visit, arg, err);
}

static bool run_once(struct dm8_session *s, const struct dm8_archives *archives,
                     struct dm8_scn_range range, const char *condition,
                     struct dm8_logminer_visit *run, struct error *err)
{
    bool any = false;
    for (size_t i = 0; i < archives->count; i++)
        any |= dm8_archive_overlaps(&archives->files[i], range.from, range.to);
    if (!any)
        return true;
    struct error ignored;
    int code = start_run(s, archives, range, err);
    if (code == DM8_RUN_OPEN || code == DM8_FILE_LISTED || code == DM8_FILE_ADDED_LATE) {
        dm8_logminer_end(s, &ignored); /* an earlier run was left open on this connection */
        code = start_run(s, archives, range, err);
    }
    bool good = code == 0 && read_rows(s, range, condition, run, err);
    bool ended = dm8_logminer_end(s, good ? err : &ignored) == 0;
    return good && ended && validate_not_purged(s, archives, range, err);
}

bool dm8_logminer_run_where(struct dm8_session *s, const struct dm8_archives *archives,
                            struct dm8_scn_range range, const char *condition, dm8_visit_row *visit,
                            void *arg, struct error *err)
{
    for (struct dm8_scn_range r = range;; r.from = r.to + 1) {
        struct dm8_archives part;
        uint64_t end = dm8_archives_part(archives, r.from, &part);
        r.to = MIN(end, range.to);
        if (!run_once(s, &part, r, condition, &(struct dm8_logminer_visit){ s, visit, arg }, err))
            return false;
        if (r.to == range.to)
            return true;
    }
}
