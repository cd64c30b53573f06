#include "source/dm8/tools/pipeline.h"

#include <stdlib.h>

#include "protocol/alloc.h"

enum {
    SPOOL_BYTES = 16 << 20
};

struct dm8_pipeline {
    struct source_context context;
    struct filter *filter;
    struct source_stats stats;
};

struct dm8_pipeline *dm8_pipeline_new(const struct instance_settings *settings,
                                      bool (*on_entry)(void *arg, struct span entry), void *arg,
                                      struct error *err)
{
    struct filter *filter = filter_new(&settings->filter, NULL, err);
    if (!filter)
        return NULL;
    const char *dir = getenv("TMPDIR");
    struct dm8_pipeline *p = xcalloc(1, sizeof *p);
    struct source_context *c = &p->context;
    p->filter = filter;
    *c = (struct source_context){ .settings = settings,
                                  .filter = filter,
                                  .cancel = cancel_new(),
                                  .history = history_new(),
                                  .spool = spool_new(dir ? dir : "/tmp", SPOOL_BYTES, INT64_MAX),
                                  .stats = &p->stats };
    struct emitter_setup setup = {
        .on_entry = on_entry, .history = c->history, .cancel = c->cancel, .arg = arg
    };
    c->emitter = emitter_new(&setup, NULL);
    return p;
}

const struct source_context *dm8_pipeline_context(const struct dm8_pipeline *p)
{
    return &p->context;
}

void dm8_pipeline_free(struct dm8_pipeline *p)
{
    if (!p)
        return;
    emitter_free(p->context.emitter);
    spool_free(p->context.spool);
    history_free(p->context.history);
    cancel_free(p->context.cancel);
    filter_free(p->filter);
    free(p);
}
