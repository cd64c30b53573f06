#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "t/unit/tap.h"

/* What has been logged since the last call. */
static const char *logged(void)
{
    static char text[64 * 1024];
    static off_t seen;
    ssize_t size = pread(STDERR_FILENO, text, sizeof text - 1, seen);
    if (size < 0)
        abort();
    seen += size;
    text[size] = '\0';
    return text;
}

static int count_lines(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static void pretend_journal(void)
{
    struct stat st;
    char stream[48];
    if (fstat(STDERR_FILENO, &st) != 0)
        abort();
    snprintf(stream, sizeof stream, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    setenv("JOURNAL_STREAM", stream, 1);
}

int main(void)
{
    if (dup2(memfd_create("log", 0), STDERR_FILENO) < 0)
        abort();

    setenv("JOURNAL_STREAM", "1:1", 1);
    log_info(NULL, "hello");
    is_text(strchr(logged(), 'Z'), "Z info hello\n",
            "a stream that is not the journal gets the time");

    pretend_journal();
    log_warning("one", "hello");
    is_text(logged(), "<4>warning [one] hello\n", "the journal gets the level instead");
    log_error("one", "%s", "a\n<6>info b");
    is_number(count_lines(logged()), 1, "outside text cannot start a line");

    for (int n = 0; n < 100; n++)
        log_info("one", "the same");
    is_number(count_lines(logged()), 5, "a line that repeats is held back");
    log_info("two", "the same");
    is_number(count_lines(logged()), 1, "but not another instance's");
    for (int n = 0; n < 1000; n++)
        log_info("one", "number %d", n);
    is_number(count_lines(logged()), 300, "so are many lines of one kind");

    for (int n = 0; n < 1000; n++) {
        char peer[32];
        snprintf(peer, sizeof peer, "[fd00::%d]:%d", n % 2, n);
        log_peer("refused a request", peer, "one kind", peer);
    }
    is_number(count_lines(logged()), 10, "each host's refusals are held back, whatever its port");

    log_mute_thread();
    log_error("one", "unheard");
    is_text(logged(), "", "a muted thread logs nothing");
    return done_testing();
}
