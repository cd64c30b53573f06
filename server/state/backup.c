#include "state/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sqlite3.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/crash.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "state/checksum.h"

enum {
    URGENT_MS = 1000,
    ROUTINE_MS = 60 * 1000,
};

struct backup {
    char *source, *copy, *compressed, *path;
    pthread_t thread;
    bool threaded;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int64_t due_ms; /* 0: the copy is up to date */
    bool finishing;
};

static int create_private(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

/* The rows' checksums are verified and VACUUM reads every page in use, so damage fails the copy
 * instead of spreading to it. */
static bool copy_database(const struct backup *b, struct error *err)
{
    sqlite3 *db = NULL;
    char *sql = xcheck(sqlite3_mprintf("PRAGMA synchronous = OFF; VACUUM INTO %Q", b->copy));
    bool good = sqlite3_open_v2(b->source, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK &&
                sqlite3_busy_timeout(db, 1000) == SQLITE_OK &&
                sqlite3_exec(db, "PRAGMA cache_size = -256", NULL, NULL, NULL) == SQLITE_OK;
    const char *damage = good ? checksum_verify_rows(db) : NULL;
    good = good && !damage && sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK;
    if (!good)
        error_set(err, "%s", damage ? damage : sqlite3_errmsg(db));
    sqlite3_close(db);
    sqlite3_free(sql);
    return good;
}

static bool compress_file(int from, int to)
{
    int own = fcntl(to, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return false;
    gzFile out = xcheck(gzdopen(own, "wb1"));
    char bytes[16384];
    ssize_t size;
    while ((size = read(from, bytes, sizeof bytes)) > 0 &&
           gzwrite(out, bytes, (unsigned)size) == size)
        continue;
    return gzclose(out) == Z_OK && size == 0 && fsync(to) == 0;
}

static void make_copy(const struct backup *b)
{
    struct error err = { 0 };
    int copy = create_private(b->copy), compressed = copy < 0 ? -1 : create_private(b->compressed);
    bool good = compressed >= 0 && copy_database(b, &err) && compress_file(copy, compressed);
    crash_point("backup-written");
    if (!good || rename(b->compressed, b->path) != 0)
        log_warning(NULL, "cannot renew %s: %s", b->path,
                    err.cause[0] ? err.cause : strerror(errno));
    unlink(b->copy);
    unlink(b->compressed);
    if (copy >= 0)
        close(copy);
    if (compressed >= 0)
        close(compressed);
}

static void *copy_until_finished(void *arg)
{
    struct backup *b = arg;
    pthread_mutex_lock(&b->lock);
    while (!b->finishing || b->due_ms != 0) {
        if (b->due_ms == 0) {
            pthread_cond_wait(&b->wake, &b->lock);
        } else if (b->finishing || !clock_cond_wait(&b->wake, &b->lock, b->due_ms)) {
            b->due_ms = 0;
            pthread_mutex_unlock(&b->lock);
            make_copy(b);
            pthread_mutex_lock(&b->lock);
        }
    }
    pthread_mutex_unlock(&b->lock);
    return NULL;
}

struct backup *backup_start(const char *state_path)
{
    struct backup *b = xcalloc(1, sizeof *b);
    b->source = xstrdup(state_path);
    b->copy = xasprintf("%s.copy", state_path);
    b->path = xasprintf("%s" BACKUP_SUFFIX, state_path);
    b->compressed = xasprintf("%s.new", b->path);
    pthread_mutex_init(&b->lock, NULL);
    clock_cond_init(&b->wake);
    b->threaded = pthread_create(&b->thread, NULL, copy_until_finished, b) == 0;
    if (!b->threaded)
        log_warning(NULL, "cannot start a thread; %s is renewed only at shutdown", b->path);
    return b;
}

void backup_note_change(struct backup *b, bool urgent)
{
    int64_t due_ms = clock_ms() + (urgent ? URGENT_MS : ROUTINE_MS);
    pthread_mutex_lock(&b->lock);
    if (b->due_ms == 0 || due_ms < b->due_ms) {
        b->due_ms = due_ms;
        pthread_cond_signal(&b->wake);
    }
    pthread_mutex_unlock(&b->lock);
}

void backup_finish(struct backup *b)
{
    if (!b)
        return;
    pthread_mutex_lock(&b->lock);
    b->finishing = true;
    pthread_cond_signal(&b->wake);
    pthread_mutex_unlock(&b->lock);
    if (b->threaded)
        pthread_join(b->thread, NULL);
    else
        copy_until_finished(b);
    pthread_cond_destroy(&b->wake);
    pthread_mutex_destroy(&b->lock);
    free(b->source);
    free(b->copy);
    free(b->compressed);
    free(b->path);
    free(b);
}
