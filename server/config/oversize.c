#include "config/oversize.h"

#include <inttypes.h>

#include "protocol/alloc.h"

bool oversize_refuse(const struct instance_settings *s, const char *what, uint64_t size,
                     bool inflated, struct error *err)
{
    if (oversize_allows(s, size, inflated))
        return oversize_no_memory(size, err);
    bool by_event = size > (uint64_t)s->max_event_bytes;
    const char *key = by_event ? "canald.limit.event.bytes" : "canald.limit.inflated.bytes";
    error_fatal(err, "limit-exceeded", "%s has %" PRIu64 " bytes%s, and %s is %" PRId64, what, size,
                inflated ? " when inflated" : "", key,
                by_event ? s->max_event_bytes : s->max_inflated_bytes);
    return error_hint(err, "Raise %s, and run canalctl reload.", key);
}

bool oversize_no_memory(uint64_t size, struct error *err)
{
    if (size > 0)
        error_fatal(err, "out-of-memory", "cannot allocate %" PRIu64 " bytes", size);
    else
        error_fatal(err, "out-of-memory", "cannot allocate memory for what the source sends");
    return error_hint(err, "Restart canald with more memory (ulimit -v, or LimitAS= for systemd); "
                           "canald-limits(7) says how much a row needs.");
}

bool oversize_is_no_memory(const struct error *err)
{
    return error_has_code(err, "out-of-memory");
}

bool oversize_name_table(struct span schema, struct span table, struct error *err)
{
    struct error before = *err;
    error_hint(err,
               "%s To go on without this table, add it to canal.instance.filter.black.regex and "
               "run canalctl reload.",
               before.remedy);
    return error_prefix(err, "table %.*s.%.*s", (int)schema.size, schema.data, (int)table.size,
                        table.data);
}

struct guarded {
    bool (*work)(void *arg, struct error *err);
    void *arg;
    struct error *err;
    bool good;
};

static void run_guarded(void *arg)
{
    struct guarded *g = arg;
    g->good = g->work(g->arg, g->err);
}

bool oversize_guard(bool (*work)(void *arg, struct error *err), void *arg, struct error *err)
{
    struct guarded g = { work, arg, err, false };
    size_t refused = alloc_guard(run_guarded, &g);
    return refused == 0 ? g.good : oversize_no_memory(refused, err);
}
