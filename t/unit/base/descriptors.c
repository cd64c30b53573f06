/* A process that is out of descriptors must not take a time zone or a character set for missing. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/timezone.h"
#include "db/mysql_charset.h"
#include "t/unit/tap.h"

static struct rlimit usual;

static void run_out(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max });
}

static bool zone_is_tried_again(const char *name)
{
    struct error err = { 0 };
    run_out();
    struct time_zone *z = timezone_open(name, &err);
    setrlimit(RLIMIT_NOFILE, &usual);
    bool refused = !z;
    timezone_free(z);
    return refused && err.transient && strstr(err.remedy, "open files");
}

/* The shortage ends when it has been logged. */
static void *relieve(void *log)
{
    char byte;
    if (read(*(int *)log, &byte, 1) == 1)
        setrlimit(RLIMIT_NOFILE, &usual);
    return NULL;
}

static const struct mysql_charset *find_in_shortage(const char *name)
{
    int log[2], errors = dup(STDERR_FILENO);
    pthread_t thread;
    if (pipe(log) != 0 || pthread_create(&thread, NULL, relieve, log) != 0)
        abort();
    dup2(log[1], STDERR_FILENO);
    close(log[1]);
    run_out();
    const struct mysql_charset *cs = mysql_charset_find(name);
    setrlimit(RLIMIT_NOFILE, &usual);
    dup2(errors, STDERR_FILENO);
    pthread_join(thread, NULL);
    return cs;
}

int main(void)
{
    getrlimit(RLIMIT_NOFILE, &usual);
    unsetenv("TZ");
    ok(zone_is_tried_again(NULL), "the system's zone does not become UTC");
    ok(zone_is_tried_again("Asia/Shanghai"), "a named zone is tried again");
    setenv("TZ", "EST5EDT", 1);
    ok(zone_is_tried_again(NULL), "TZ is not taken for a rule while it may name a file");

    mysql_charset_prepare();
    const struct mysql_charset *gbk = find_in_shortage("gbk");
    struct buf scratch = { 0 };
    ok(gbk && span_equal(mysql_charset_decode(gbk, span_of("\xD1\xA9"), &scratch), span_of("雪")),
       "the first use of a character set waits for a descriptor");
    buf_free(&scratch);
    return done_testing();
}
