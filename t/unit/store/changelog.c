/* The change log with a stand-in for a source, whose positions are numbers: transaction N has
 * entries filled from N, and ends with the checkpoint "N". */
#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/worker.h"
#include "base/write_batch.h"
#include "store/appender.h"
#include "store/changelog_reader.h"
#include "store/changelog_writer.h"
#include "t/unit/config/fixture.h"

enum {
    DEADLINE_MS = 60 * 1000,
    MIB = 1 << 20,
    DDL_EVERY = 100,
};

static struct changelog *changes;
static struct worker *writer;
static struct appender *appender;
static struct cancel *cancel;
static struct error err;
static atomic_long cursors[2];
static atomic_bool cursors_stored = true;

static enum position_order compare(const char *a, const char *b)
{
    long first = strtol(a, NULL, 10), second = strtol(b, NULL, 10);
    return first < second ? POSITION_BEFORE : first > second ? POSITION_AFTER : POSITION_SAME;
}

static bool covers(const char *scope, const char *wanted)
{
    return strstr(scope, wanted) != NULL;
}

static char *cursor_of(void *cursor)
{
    return xasprintf("%ld", atomic_load((atomic_long *)cursor));
}

static uint64_t store_cursors(void *arg)
{
    (void)arg;
    return 1;
}

static bool are_stored(void *arg, uint64_t write_seq)
{
    (void)arg, (void)write_seq;
    return cursors_stored;
}

static void open_log(uint64_t max_bytes, int64_t keep_ms)
{
    changes = changelog_new(&(struct changelog_setup){ "a", ".", false, covers, cursor_of,
                                                       store_cursors, .are_stored = are_stored },
                            &(struct changelog_settings){ compare, max_bytes, MIB, keep_ms });
    struct changelog_member *members = xcalloc(2, sizeof *members);
    for (int n = 0; n < 2; n++)
        members[n] =
            (struct changelog_member){ xasprintf("m%d", n), xstrdup("x"), .arg = &cursors[n] };
    changelog_set_members(changes, members, 2);
    need(changelog_load(changes, &err), err.cause);
    writer = worker_start(changelog_writer_run, changes, NULL, &err);
}

static void close_log(void)
{
    appender_free(appender);
    appender = NULL;
    worker_end(writer);
    changelog_free(changes);
}

static void begin(const char *scope, long position)
{
    char *text = xasprintf("%ld", position), *value = xasprintf("%ld", position / DDL_EVERY);
    struct history *h = history_new();
    history_put(h, span_of("table/t"), span_of(value));
    appender_free(appender);
    appender =
        appender_new(&(struct appender_setup){ changes, scope, cancel, false }, span_of(text), h);
    history_free(h);
    free(text);
    free(value);
}

static void reset(uint64_t max_bytes, int64_t keep_ms)
{
    remove_tree("changelog");
    cursors[0] = cursors[1] = 0;
    open_log(max_bytes, keep_ms);
    begin("xy", 0);
}

/* Most transactions are small. Some span pages, and some have an entry larger than a page. */
static uint32_t entry_count(long txn)
{
    return txn % 97 == 0 ? 300 : 1 + (uint32_t)txn % 3;
}

static uint32_t entry_size(long txn)
{
    return txn % 501 == 0 ? 300000 : 20 + (uint32_t)(txn * 7919 % 2000);
}

/* The bytes do not compress. */
static void fill(uint8_t *to, long txn, uint32_t index)
{
    uint64_t state = (uint64_t)txn << 20 | index;
    for (uint32_t n = 0; n < entry_size(txn); n++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        to[n] = (uint8_t)(state >> 56);
    }
}

static bool append_one(long txn)
{
    for (uint32_t n = 0; n < entry_count(txn); n++) {
        struct block *block;
        uint8_t *to = appender_reserve(appender, entry_size(txn), 1, &block);
        if (!to)
            return false;
        fill(to, txn, n);
        appender_add_entry(appender, &(struct ring_entry){ txn * 1000, entry_size(txn), .rows = n },
                           span_of("n"));
    }
    struct buf ddl = { 0 };
    char *position = xasprintf("%ld", txn), *value = xasprintf("%ld", txn / DDL_EVERY);
    if (txn % DDL_EVERY == 0)
        write_batch_add(&ddl, span_of("table/t"), span_of(value));
    bool added = appender_add_checkpoint(appender, span_of(position), buf_span(&ddl));
    buf_free(&ddl);
    free(position);
    free(value);
    return added;
}

static void append(long first, long last)
{
    for (long txn = first; txn <= last; txn++)
        need(append_one(txn), "cannot append");
}

static struct changelog_reader *open_at(long position, int member)
{
    char *text = xasprintf("%ld", position);
    struct changelog_reader *r = changelog_open_at(
        &(struct changelog_query){ changes, "x", .member = &cursors[member] }, text);
    free(text);
    return r;
}

static bool is_expected(const struct record *r, long txn, uint32_t index)
{
    if (r->kind != RECORD_ENTRY || r->entry.size != entry_size(txn) || r->entry.rows != index ||
        r->entry.time_ms != txn * 1000 || !span_equal(r->note, span_of("n")))
        return false;
    uint8_t *expected = xmalloc(r->entry.size);
    fill(expected, txn, index);
    bool same = memcmp(expected, r->data, r->entry.size) == 0;
    free(expected);
    return same;
}

/* Reads from position up to last, and returns how far it got, or -1 after a wrong record. With
 * acknowledge, it moves the member's cursor and waits for more. */
static long read_from(long position, long last, int member, bool acknowledge)
{
    struct changelog_reader *r = open_at(position, member);
    struct record record;
    for (uint32_t index = 0; r && position >= 0 && position < last;) {
        enum changelog_result result = changelog_read(r, &record, &err);
        if (result == CHANGELOG_AT_NEWEST && acknowledge) {
            changelog_wait(r, 100, cancel);
        } else if (result != CHANGELOG_RECORD) {
            break;
        } else if (record.kind != RECORD_CHECKPOINT) {
            position = is_expected(&record, position + 1, index++) ? position : -1;
        } else if (strtol((const char *)record.position.data, NULL, 10) != position) {
            position = index == entry_count(position + 1) ? position + 1 : -1;
            index = 0;
            if (acknowledge)
                cursors[member] = position;
        }
    }
    changelog_close(r);
    return position;
}

static struct changelog_status status;

static void update_status(void)
{
    changelog_status_free(&status);
    changelog_status(changes, &status);
}

#define AWAIT(condition)                                                                           \
    for (int64_t end_ms = clock_ms() + DEADLINE_MS;                                                \
         update_status(), !(condition) && clock_ms() < end_ms;)                                    \
    usleep(2000)

static bool has_written(long position)
{
    return status.written && strtol(status.written, NULL, 10) == position;
}

static bool has_definitions_at(long position)
{
    struct changelog_reader *r = open_at(position, 0);
    struct history *h = history_new();
    char *value = xasprintf("%ld", position / DDL_EVERY);
    bool has = r && changelog_reader_definitions(r, h) &&
               span_equal(history_get(h, span_of("table/t")), span_of(value));
    free(value);
    history_free(h);
    changelog_close(r);
    return has;
}

static long reach(const char *wanted, const char *position)
{
    char *text = changelog_reach(changes, wanted, position, CHANGELOG_ALL);
    long number = text ? strtol(text, NULL, 10) : -1;
    free(text);
    return number;
}

static void test_keeping_up(void)
{
    reset(1 << 30, 0);
    for (long txn = 1; txn < 97; txn++) {
        append(txn, txn);
        cursors[0] = cursors[1] = txn;
    }
    close_log();
    ok(access("changelog", F_OK) != 0, "nothing is written while the members keep up");
}

static void test_lagging_member(void)
{
    reset(64 * MIB, 0);
    cursors[0] = 3000;
    append(1, 3000);
    AWAIT(has_written(3000));
    ok(has_written(3000), "what a member leaves waiting is written");
    is_text(status.held_by, "m1", "and the status names that member");
    is_number(read_from(0, 3000, 1, false), 3000, "it reads all, from disk and then memory");
    close_log();

    open_log(64 * MIB, 0);
    is_number(reach("x", "17"), 3000, "after a restart the index leads to the end");
    is_number(reach("z", "17"), -1, "but not for another scope");
    bool all = true;
    for (long position = 0; position < 2990; position += 97)
        all &= read_from(position, position + 3, 1, false) == position + 3 &&
               read_from(MAX(position - 1, 0), position + 1, 1, false) == position + 1 &&
               has_definitions_at(position + 3);
    ok(all, "any position is found, with its definitions");

    bool exact;
    char *found = changelog_locate(&(struct changelog_query){ changes, .wanted = "x" },
                                   &(struct changelog_target){ .time_ms = 1234000 }, &exact);
    ok(exact && found && strcmp(found, "1233") == 0, "and so is a time");
    free(found);

    cursors_stored = false;
    cursors[1] = 3000;
    uint64_t segments = status.segments;
    AWAIT(!status.held_by);
    usleep(300 * 1000);
    update_status();
    ok(status.segments == segments, "segments stay until the cursors are stored");
    cursors_stored = true;
    AWAIT(status.segments == 0);
    ok(status.bytes == 0 && rmdir("changelog/a") == 0, "and are then deleted");
    close_log();
}

static void *append_all(void *last)
{
    append(1, *(long *)last);
    return NULL;
}

static void test_budget(void)
{
    long last = 4000;
    pthread_t thread;
    reset(2 * MIB, 0);
    cursors[0] = last;
    need(pthread_create(&thread, NULL, append_all, &last) == 0, "no thread");
    AWAIT(status.waiting);
    ok(status.waiting && status.bytes <= 2 * MIB, "a full budget makes the appender wait");
    is_number(read_from(0, last, 1, true), last, "and nothing is dropped");
    pthread_join(thread, NULL);
    close_log();
}

static char *second_segment(void)
{
    struct dirent **names;
    int count = scandir("changelog/a", &names, NULL, alphasort);
    char *path = xasprintf("changelog/a/%s", names[3]->d_name);
    while (count-- > 0)
        free(names[count]);
    free(names);
    return path;
}

enum damage {
    FLIP,
    CUT,
    DELETE,
    DAMAGES
};

static void damage(const char *path, enum damage kind, uint64_t random)
{
    struct stat file;
    uint8_t byte;
    int fd = open(path, O_RDWR);
    need(fd >= 0 && fstat(fd, &file) == 0, path);
    off_t at = (off_t)(random % (random % 4 == 0 ? 200 : (uint64_t)file.st_size));
    need(pread(fd, &byte, 1, at) == 1, path);
    byte ^= 0x10;
    need(kind == FLIP  ? pwrite(fd, &byte, 1, at) == 1
         : kind == CUT ? ftruncate(fd, at) == 0
                       : unlink(path) == 0,
         path);
    close(fd);
}

/* Damage to the definitions alone leaves the records whole. */
static bool survives_damage(enum damage kind, uint64_t random)
{
    reset(16 * MIB, 0);
    append(1, 1000);
    close_log();
    char *path = second_segment();
    damage(path, kind, random);
    open_log(16 * MIB, 0);
    long stop = read_from(0, 1000, 0, false);
    char *position = xasprintf("%ld", stop);
    struct changelog_gap gap = changelog_find_gap(changes, "x", position);
    bool good =
        stop == 1000 || (stop > 0 && gap.damage.cause[0] && gap.end && reach("x", position) == -1 &&
                         read_from(990, 1000, 0, false) == 1000);
    close_log();
    free(gap.end);
    free(position);
    free(path);
    return good && (stop < 1000 || kind == FLIP);
}

static void test_damage(void)
{
    const char *seed = getenv("CANALD_TEST_SEED");
    uint64_t random = seed ? strtoull(seed, NULL, 10) : 1;
    for (int n = 0; n < 2 * DAMAGES; n++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        ok(survives_damage((enum damage)(n % DAMAGES), random >> 33),
           "damage of kind %d is a gap that is named, and the later segments are read",
           n % DAMAGES);
    }
}

static void test_sequences(void)
{
    reset(64 * MIB, 3600 * 1000);
    append(1, 50);
    begin("xy", 40);
    append(41, 60);
    begin("xy", 70);
    append(71, 80);
    cursors[0] = cursors[1] = 80;
    AWAIT(has_written(80));
    ok(has_written(80),
       "records that are kept for replay are written, though all have passed them");
    is_number(reach("x", "3"), 60, "overlapping sequences lead on, up to a gap");
    is_number(read_from(45, 80, 0, false), 60, "of two that have a position, the newer is read");
    ok(!changelog_has(changes, "x", "65") && !open_at(65, 0), "a position in the gap is not found");
    close_log();
}

int main(void)
{
    char *scratch = enter_scratch();
    cancel = cancel_new();
    test_keeping_up();
    test_lagging_member();
    test_budget();
    test_damage();
    test_sequences();
    changelog_status_free(&status);
    cancel_free(cancel);
    leave_scratch(scratch);
    return done_testing();
}
