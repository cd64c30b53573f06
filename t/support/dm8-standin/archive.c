#include "archive.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "types.h"

struct archive {
    FILE *file;
    sqlite3_stmt *add_mark;
    int64_t number, first_lsn, length; /* of the active file */
    int64_t lsn, last_code, now;
    int64_t file_bytes, share_percent;
    bool logging;
    bool flush; /* a transaction has ended, or a file */
};

const char *archive_path(struct session *s, int64_t number)
{
    return format(s, "%s/arch1/ARCHIVE_LOCAL_%06lld.log", s->dir, number);
}

void time_text(int64_t time, char text[TIME_TEXT_SIZE])
{
    time_t seconds = time / 1000000;
    struct tm fields;
    size_t size = strftime(text, TIME_TEXT_SIZE, "%Y-%m-%d %H:%M:%S", gmtime_r(&seconds, &fields));
    snprintf(text + size, TIME_TEXT_SIZE - size, ".%06d", (int)(time % 1000000));
    trim_fraction(text);
}

static int64_t wall_clock(const struct session *s)
{
    struct timespec now;
    struct tm local;
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &local);
    return (now.tv_sec + local.tm_gmtoff + setting(s, "CLOCK_SHIFT")) * 1000000 +
           now.tv_nsec / 1000;
}

static void open_file(struct session *s, struct archive *a)
{
    int fd = open(archive_path(s, a->number), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    a->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!a->file || fseeko(a->file, a->length, SEEK_SET) != 0)
        fail(s, DM_OTHER, "cannot write %s", archive_path(s, a->number));
}

static void close_file(struct session *s, struct archive *a, bool show)
{
    if (a->file && fclose(a->file) != 0)
        fail(s, DM_OTHER, "cannot write %s", archive_path(s, a->number));
    a->file = NULL;
    db_run(s, "UPDATE file SET written = %lld WHERE number = %lld", a->length, a->number);
    if (!show)
        return;
    db_run(s,
           "INSERT OR IGNORE INTO buffered SELECT place, number, length, last_lsn"
           " FROM destination, file WHERE number = %lld AND buffer_mb > 0;"
           "UPDATE file SET length = written, last_lsn = %lld WHERE number = %lld;"
           "DELETE FROM buffered WHERE %lld - length >="
           " (SELECT buffer_mb << 20 FROM destination d WHERE d.place = buffered.place)",
           a->number, a->lsn, a->number, a->length);
}

static struct archive *archive_of(struct session *s)
{
    if (s->archive)
        return s->archive;
    struct archive *a = s->archive = pool_alloc(&s->pool, sizeof *a);
    struct rows active =
        db_rows(s, "SELECT number, first_lsn, written FROM file ORDER BY number DESC LIMIT 1");
    if (active.count) {
        a->number = active.cells[0].number;
        a->first_lsn = active.cells[1].number;
        a->length = active.cells[2].number;
        open_file(s, a);
    }
    a->lsn = setting(s, "LSN");
    a->last_code = setting(s, "LAST_CODE");
    a->now = wall_clock(s);
    a->file_bytes = setting(s, "FILE_BYTES");
    a->share_percent = setting(s, "SHARE_SCN");
    a->logging =
        setting(s, "RLOG_APPEND_LOGIC") && setting(s, "ARCH_MODE") && setting(s, "DESTINATIONS");
    a->add_mark = db_prepare(s, s->db, "INSERT INTO mark VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
    return a;
}

void archive_switch(struct session *s, enum boundary boundary)
{
    struct archive *a = archive_of(s);
    char now[TIME_TEXT_SIZE];
    time_text(a->now, now);
    close_file(s, a, true);
    db_run(s, "DELETE FROM buffered; UPDATE file SET closed = %Q WHERE number = %lld", now,
           a->number);
    a->flush = true;
    int64_t previous = a->lsn;
    if (boundary == BOUNDARY_HOLE)
        a->lsn += 1000;
    a->number++;
    a->first_lsn = a->lsn + (boundary != BOUNDARY_SHARED);
    a->length = 0;
    db_run(s, "INSERT INTO file VALUES (%lld, %lld, %lld, %lld, 0, 0, %Q, NULL)", a->number,
           a->first_lsn, a->lsn, previous, now);
    open_file(s, a);
}

/* Whatever could depend on a commit gets a later LSN, so that no order within one LSN is wrong. */
static bool may_share(const struct archive *a, int code)
{
    if (a->lsn < a->first_lsn || code == OP_DDL || a->last_code == OP_DDL)
        return false;
    return a->last_code != OP_COMMIT || code == OP_COMMIT;
}

static void advance_lsn(struct archive *a, const struct record *r)
{
    uint64_t dice = (uint64_t)(a->lsn * 31 + r->xid * 7 + r->sequence) * 0x9e3779b97f4a7c15u >> 33;
    bool wanted = a->length == 0 || (int64_t)(dice % 100) < a->share_percent;
    if (!wanted || !may_share(a, r->code))
        a->lsn += 1 + (int64_t)(dice / 100 % 3);
    a->last_code = r->code == OP_XA_COMMIT ? OP_COMMIT : r->code;
}

static void add_mark(struct session *s, struct archive *a, const struct record *r)
{
    const int64_t fields[] = { r->xid, r->sequence, r->code,   r->undo_after,
                               r->lsn, r->time,     a->number, a->length };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        sqlite3_bind_int64(a->add_mark, (int)i + 1, fields[i]);
    db_step(s, a->add_mark);
}

void archive_append(struct session *s, struct record *r, const char *text)
{
    struct archive *a = archive_of(s);
    if (a->length >= a->file_bytes)
        archive_switch(s, (enum boundary)(a->number % 3));
    advance_lsn(a, r);
    r->lsn = a->lsn;
    r->time = a->now;
    a->flush |= a->last_code == OP_COMMIT || r->code == OP_ROLLBACK;
    if (failed(s) || !a->logging)
        return;
    if (r->code == OP_START || a->last_code == OP_COMMIT || r->code == OP_ROLLBACK)
        add_mark(s, a, r);
    if (fwrite(r, sizeof *r, 1, a->file) != 1 || fwrite(text, 1, r->size, a->file) != r->size)
        fail(s, DM_OTHER, "cannot write %s", archive_path(s, a->number));
    a->length += (int64_t)(sizeof *r + r->size);
}

void archive_finish(struct session *s)
{
    struct archive *a = s->archive;
    if (!a)
        return;
    bool requested = a->flush || !setting(s, "LOG_BUFFER") || a->lsn == setting(s, "FLUSH_LSN");
    bool flushed = requested && setting(s, "LOG_DISK");
    close_file(s, a, flushed && setting(s, "ARCHIVER"));
    if (requested)
        setting_store(s, "FLUSH_LSN", a->lsn);
    if (flushed)
        setting_store(s, "FILE_LSN", a->lsn);
    setting_store(s, "LSN", a->lsn);
    setting_store(s, "LAST_CODE", a->last_code);
    sqlite3_finalize(a->add_mark);
    s->archive = NULL;
}

void archive_touch(struct session *s)
{
    archive_of(s);
}
