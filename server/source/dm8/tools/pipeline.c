#include "source/dm8/tools/pipeline.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/view.h"
#include "store/ring.h"

enum {
    RING_ENTRIES = 1024,
    RING_BYTES = 4 << 20,
    SPOOL_BYTES = 16 << 20,
};

struct dm8_pipeline {
    struct source_context context;
    struct filter *filter;
    struct source_stats progress;
    struct ring *ring;
    dm8_take_entry *take;
    void *arg;

    pthread_t thread;
    sem_t work, drained;
    atomic_bool draining, closing;
};

static void ignore_cursor(void *arg, struct span position, struct span changes)
{
    (void)arg, (void)position, (void)changes;
}

static void wake(void *arg)
{
    sem_post(&((struct dm8_pipeline *)arg)->work);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* Returns the number of the next entry to come. */
static uint64_t take_all(struct dm8_pipeline *o)
{
    struct ring_bounds level = ring_bounds(o->ring);
    for (uint64_t seq = level.acked; seq < level.written;) {
        struct ring_pin *pin;
        struct view_list entries = view_entries(ring_borrow(o->ring, &seq, level.written, &pin));
        for (struct span entry; view_next(&entries, &entry);) {
            if (!cancel_requested(o->context.cancel) && !o->take(o->arg, entry))
                cancel_request(o->context.cancel);
        }
        ring_unpin(pin);
        ring_ack(o->ring, seq);
    }
    return level.written;
}

static void *consume(void *arg)
{
    struct dm8_pipeline *o = arg;
    while (!o->closing) {
        bool draining = atomic_exchange(&o->draining, false);
        uint64_t next = take_all(o);
        if (draining)
            sem_post(&o->drained);
        if (!ring_await(o->ring, next + 1, UINT64_MAX))
            await(&o->work);
    }
    return NULL;
}

struct dm8_pipeline *dm8_pipeline_new(const struct instance_settings *settings,
                                      dm8_take_entry *take, void *arg, struct error *err)
{
    struct filter *filter = filter_new(&settings->filter, NULL, err);
    if (!filter)
        return NULL;
    const char *dir = getenv("TMPDIR");
    struct dm8_pipeline *o = xcalloc(1, sizeof *o);
    struct source_context *c = &o->context;
    o->filter = filter;
    o->take = take;
    o->arg = arg;
    o->ring = ring_new(&(struct ring_setup){ .max_entries = RING_ENTRIES,
                                             .max_bytes = RING_BYTES,
                                             .moved = ignore_cursor,
                                             .ready = wake,
                                             .arg = o });
    *c = (struct source_context){ .settings = settings,
                                  .filter = filter,
                                  .cancel = cancel_new(),
                                  .history = history_new(),
                                  .spool = spool_new(dir ? dir : "/tmp", SPOOL_BYTES, INT64_MAX),
                                  .progress = &o->progress };
    c->emitter = emitter_new(
        &(struct emitter_setup){ .ring = o->ring, .history = c->history, .cancel = c->cancel },
        NULL);
    sem_init(&o->work, 0, 0);
    sem_init(&o->drained, 0, 0);
    xcheck(pthread_create(&o->thread, NULL, consume, o) == 0 ? o : NULL);
    return o;
}

const struct source_context *dm8_pipeline_context(const struct dm8_pipeline *o)
{
    return &o->context;
}

void dm8_pipeline_drain(struct dm8_pipeline *o)
{
    ring_flush(o->ring);
    o->draining = true;
    wake(o);
    await(&o->drained);
}

void dm8_pipeline_free(struct dm8_pipeline *o)
{
    if (!o)
        return;
    dm8_pipeline_drain(o);
    o->closing = true;
    wake(o);
    pthread_join(o->thread, NULL);
    sem_destroy(&o->work);
    sem_destroy(&o->drained);
    emitter_free(o->context.emitter);
    ring_free(o->ring);
    spool_free(o->context.spool);
    history_free(o->context.history);
    cancel_free(o->context.cancel);
    filter_free(o->filter);
    free(o);
}
