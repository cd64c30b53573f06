/* What is waited for is on the disk, even if it was written before anyone asked. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/alloc.h"
#include "state/state.h"
#include "t/unit/tap.h"

static const char log_name[] = "state.db-wal";
static atomic_llong synced_size; /* of the write-ahead log, when it was last synced */

static long long log_size(void)
{
    struct stat log;
    return stat(log_name, &log) == 0 ? log.st_size : -1;
}

/* These two take the place of the C library's. */
int fsync(int fd)
{
    struct stat file, log;
    if (fstat(fd, &file) == 0 && stat(log_name, &log) == 0 && file.st_ino == log.st_ino)
        synced_size = file.st_size;
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static void move_unasked(struct instance_state *l, const char *cursor)
{
    long long size = log_size();
    instance_state_move(l, "mysql", span_of(cursor), span_of(""));
    while (log_size() == size)
        usleep(1000);
}

static void test_syncs(struct state *s)
{
    struct error err;
    struct cancel *cancel = cancel_new();
    struct instance_state *l = state_get_instance(s, "example");
    move_unasked(l, "first");
    ok(state_sync(s, cancel) && synced_size == log_size(),
       "a ticket syncs what was written before");
    move_unasked(l, "second");
    ok(synced_size < log_size(), "a cursor's progress is not synced");
    ok(state_finish(s, &err) && synced_size == log_size(), "until the end");
    cancel_free(cancel);
}

int main(void)
{
    struct error err;
    char *dir = xasprintf("%s/canald-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    struct state *s = mkdtemp(dir) && chdir(dir) == 0 ? state_open(".", false, &err) : NULL;
    if (ok(s, "a state is made")) {
        test_syncs(s);
        state_free(s);
        ok(unlink("state.db") == 0 && unlink("state.db.gz") == 0 && rmdir(dir) == 0,
           "it leaves the file and its copy, and nothing else");
    }
    free(dir);
    return done_testing();
}
