/* V$RLOG.CUR_LSN counts redo that is still in memory, so an idle server or an open transaction can
 * keep it ahead of the archives for any length of time. FILE_LSN counts only what is in the online
 * redo files. FLUSH_LSN also counts what is being written there, such as a commit that has not
 * waited for the disk. The archiver copies all that reaches those files. So the archives are behind
 * exactly when they end before FILE_LSN or FLUSH_LSN. */
#include "source/dm8/logminer/unarchived.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/datetime.h"

#define FLUSH_BUFFER "ARCH_FLUSH_BUF_SIZE"
#define LOCAL_DESTINATIONS " FROM V$DM_ARCH_INI WHERE ARCH_TYPE = 'LOCAL'"

static bool store_flushed_lsn(void *flushed, const struct odbc_value *row, struct error *err)
{
    (void)err;
    int64_t lsn = MAX(row[0].number, row[1].number);
    *(uint64_t *)flushed = lsn > 0 ? (uint64_t)lsn : 0;
    return true;
}

bool dm8_flushed_lsn(struct dm8_session *s, uint64_t *flushed, struct error *err)
{
    *flushed = 0;
    if (!dm8_session_query(s, "SELECT FILE_LSN, FLUSH_LSN FROM V$RLOG",
                           ODBC_COLUMNS(ODBC_INT64, ODBC_INT64), store_flushed_lsn, flushed, err))
        return false;
    return *flushed > 0 || error_retry(err, "V$RLOG shows no FILE_LSN");
}

/* The highest LSN for which dm8_archives_reached holds. */
static uint64_t archived_lsn(const struct dm8_archives *a)
{
    return a->fresh.first > 0 ? a->fresh.first - 1 : dm8_archives_end(a);
}

int64_t dm8_unarchived_bytes(const struct dm8_archives *a, uint64_t flushed)
{
    if (dm8_archives_reached(a, flushed))
        return 0;
    double lsns = 1;
    for (size_t i = 0; i < a->count; i++)
        lsns += (double)(a->files[i].last - a->files[i].first);
    double bytes_per_lsn = (double)dm8_archives_offset(a, UINT64_MAX) / lsns;
    return 1 + (int64_t)(bytes_per_lsn * (double)(flushed - archived_lsn(a)));
}

bool dm8_unarchived_since(struct dm8_session *s, const struct dm8_archives *a,
                          struct time_zone *zone, int64_t *since_ms, struct error *err)
{
    char sql[96];
    struct dm8_scalar time;
    snprintf(sql, sizeof sql,
             "SELECT MIN(RECORD_TIME) FROM V$RLOG_HISTORY WHERE FILE_LSN > %" PRIu64,
             archived_lsn(a));
    if (!dm8_session_scalar(s, sql, &time, err))
        return dm8_session_alive(s); /* a build may lack the view */
    int64_t local_ms = dm8_datetime_parse(span_of(time.text));
    if (local_ms != 0 && dm8_datetime_to_utc(zone, local_ms) < *since_ms)
        *since_ms = dm8_datetime_to_utc(zone, local_ms);
    return true;
}

struct archive_destination {
    bool buffered;
    struct error result;
};

struct archive_destinations {
    struct dm8_syntax syntax;
    struct buf list; /* of struct archive_destination */
};

/* The remedy repeats the sizes, since MODIFY is not known to keep those that it leaves out. */
static bool add_destination(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct archive_destinations *found = arg;
    struct archive_destination d = { .buffered = row[1].number > 0 };
    struct buf path = { 0 }, literal = { 0 };
    utf8_add_printable(&path, row[0].text);
    char *options = xasprintf("TYPE=LOCAL, DEST=%s, FILE_SIZE=%" PRId64 ", SPACE_LIMIT=%" PRId64
                              ", " FLUSH_BUFFER "=0",
                              buf_text(&path), row[2].number, row[3].number);
    dm8_add_string(&literal, options, found->syntax);
    error_set(&d.result, FLUSH_BUFFER " is %" PRId64 " for %s%s", row[1].number, buf_text(&path),
              d.buffered ? ", so commits get there only when that many MB have gathered" : "");
    if (d.buffered)
        error_hint(
            &d.result,
            "Set it to 0 in dmarch.ini and restart DM8, or interrupt the service with: "
            "ALTER DATABASE MOUNT; ALTER DATABASE MODIFY ARCHIVELOG %s; ALTER DATABASE OPEN;",
            buf_text(&literal));
    buf_add(&found->list, &d, sizeof d);
    free(options);
    buf_free(&path);
    buf_free(&literal);
    return true;
}

void dm8_unarchived_check(struct dm8_session *s, struct check_report *report)
{
    struct archive_destinations found = { .syntax = s->syntax };
    struct error e, ignored;
    struct dm8_scalar count_value;
    if (!dm8_session_query(s,
                           "SELECT ARCH_DEST, " FLUSH_BUFFER
                           ", ARCH_FILE_SIZE, ARCH_SPACE_LIMIT" LOCAL_DESTINATIONS
                           " ORDER BY ARCH_DEST",
                           ODBC_COLUMNS(ODBC_NAME, ODBC_INT64, ODBC_INT64, ODBC_INT64),
                           add_destination, &found, &e)) {
        found.list.size = 0;
        if (dm8_session_refused(s) &&
            dm8_session_scalar(s, "SELECT COUNT(*)" LOCAL_DESTINATIONS, &count_value, &ignored))
            report->add(report->arg, CHECK_LEVEL_GOOD, FLUSH_BUFFER,
                        FLUSH_BUFFER " is not in this build", "");
        else
            report->add(report->arg, CHECK_LEVEL_WARNING, FLUSH_BUFFER, e.cause,
                        "Grant the role VTI, or see in dmarch.ini that " FLUSH_BUFFER " is 0.");
    }
    const struct archive_destination *all = (const void *)found.list.data;
    size_t count = found.list.size / sizeof *all;
    enum check_level if_buffered = CHECK_LEVEL_FAILED;
    for (size_t i = 0; i < count; i++) {
        if (!all[i].buffered)
            if_buffered = CHECK_LEVEL_WARNING;
    }
    for (size_t i = 0; i < count; i++)
        report->add(report->arg, all[i].buffered ? if_buffered : CHECK_LEVEL_GOOD, FLUSH_BUFFER,
                    all[i].result.cause, all[i].result.remedy);
    buf_free(&found.list);
}

static void keep_failure(void *why, enum check_level level, const char *subject, const char *text,
                         const char *remedy)
{
    (void)subject;
    if (level != CHECK_LEVEL_FAILED)
        return;
    error_set(why, "%s", text);
    error_hint(why, "%s", remedy);
}

bool dm8_unarchived_explain(struct dm8_session *s, struct error *why)
{
    why->cause[0] = '\0';
    dm8_unarchived_check(s, &(struct check_report){ keep_failure, why });
    if (why->cause[0])
        return true;
    error_set(why, "the archiver has not copied the end of the online redo log");
    return error_hint(why,
                      "Check the disks of the online redo log and the archives, V$ARCH_QUEUE and "
                      "the server's log. Then run: ALTER SYSTEM ARCHIVE LOG CURRENT;");
}

/* Makes room in u by merging each two flushes, which overstates the age of the second. */
static void merge_flushes(struct dm8_unarchived *u)
{
    u->count /= 2;
    for (size_t i = 0; i < u->count; i++) {
        u->flushes[i] = u->flushes[2 * i];
        u->flushes[i].lsn = u->flushes[2 * i + 1].lsn;
    }
}

void dm8_unarchived_update(struct dm8_unarchived *u, struct dm8_flush flush,
                           const struct dm8_archives *a)
{
    while (u->count > 0 && u->flushes[u->count - 1].lsn > flush.lsn)
        u->count--; /* lost in a crash, or the database has been restored */
    if (u->count == DM8_FLUSHES)
        merge_flushes(u);
    if (u->count == 0 || flush.lsn > u->flushes[u->count - 1].lsn)
        u->flushes[u->count++] = flush;
    size_t passed = 0;
    while (passed < u->count && dm8_archives_reached(a, u->flushes[passed].lsn))
        passed++;
    u->count -= passed;
    memmove(u->flushes, u->flushes + passed, u->count * sizeof *u->flushes);
}
