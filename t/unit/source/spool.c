/* The spool against plain lists, with a budget so small that most records go to disk. */
#include <malloc.h>
#include <stdlib.h>

#include "source/spool.h"
#include "t/unit/tap.h"

enum {
    HOLDS = 6,
    MAX_RECORDS = 40,
    MAX_SIZE = 400000,
};

struct model {
    struct txn_buffer *buffer;
    struct {
        uint64_t offset;
        size_t start, size;
    } records[MAX_RECORDS];
    size_t count;
};

static uint8_t noise[2 * MAX_SIZE];
static unsigned seed = 7;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static bool append(struct model *m, struct error *err)
{
    size_t start = below(MAX_SIZE), size = below(below(30) ? 2000 : MAX_SIZE),
           cut = below(size + 1);
    m->records[m->count].offset = txn_buffer_end(m->buffer);
    m->records[m->count].start = start;
    m->records[m->count++].size = size;
    return txn_buffer_append(m->buffer, (struct span){ noise + start, cut },
                             (struct span){ noise + start + cut, size - cut }, err);
}

static bool agrees(struct model *m, struct error *err)
{
    uint64_t offset = 0;
    struct span got;
    for (size_t i = 0; i < m->count; i++) {
        if (!txn_buffer_view(m->buffer, &offset, &got, err) ||
            !span_equal(got, (struct span){ noise + m->records[i].start, m->records[i].size }))
            return false;
    }
    return offset == txn_buffer_end(m->buffer);
}

static void test_random(const char *dir)
{
    struct spool *s = spool_new(dir, 20000, UINT64_MAX);
    struct model models[HOLDS] = { 0 };
    struct error err = { 0 };
    bool right = true;
    for (size_t i = 0; i < HOLDS; i++)
        models[i].buffer = txn_buffer_new(s);
    for (int step = 0; right && step < 5000; step++) {
        struct model *m = &models[below(HOLDS)];
        if (m->count == MAX_RECORDS || (m->count > 0 && below(12) == 0)) {
            m->count = below(m->count);
            txn_buffer_truncate(m->buffer, m->records[m->count].offset);
        } else {
            right = append(m, &err);
        }
        right = right && agrees(&models[below(HOLDS)], &err);
    }
    ok(right, "interleaved buffers read back as written and cut %s", err.cause);
    for (size_t i = 0; i < HOLDS; i++)
        txn_buffer_free(models[i].buffer);
    spool_free(s);
}

/* Under a sanitizer this is always 0. */
static size_t allocated(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Each buffer fits the budget at first, and then outgrows it. */
static void test_many_buffers(const char *dir)
{
    struct spool *s = spool_new(dir, 300000, UINT64_MAX);
    struct txn_buffer *buffers[100];
    struct error err = { 0 };
    bool appended = true;
    size_t before = allocated();
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i] = txn_buffer_new(s);
        for (int n = 0; n < 2; n++)
            appended &=
                txn_buffer_append(buffers[i], (struct span){ noise, 200000 }, span_of(""), &err);
    }
    ok(appended && allocated() < before + 600000, "buffers that are on disk keep no memory%s",
       getenv("CANALD_TEST_SANITIZED") ? " # SKIP sanitizers have their own heap" : "");
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        txn_buffer_free(buffers[i]);
    spool_free(s);
}

static struct error overflow(const char *dir)
{
    struct spool *s = spool_new(dir, 100, 1000);
    struct txn_buffer *h = txn_buffer_new(s);
    struct error err = { 0 };
    while (txn_buffer_append(h, (struct span){ noise, 60 }, span_of(""), &err))
        continue;
    txn_buffer_free(h);
    spool_free(s);
    return err;
}

int main(void)
{
    const char *dir = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)below(256);
    test_random(dir);
    test_many_buffers(dir);
    struct error err = overflow(dir);
    ok(!err.transient && strstr(err.remedy, "canald.limit.spool.bytes"), "the limit names its key");
    err = overflow("/nonexistent");
    ok(err.transient && strstr(err.cause, "/nonexistent"), "a disk fault is tried again");
    return done_testing();
}
