/* The notes of the change log. */
#include "source/replay.h"

#include "fuzz.h"
#include "protocol/alloc.h"

static bool hashes_key(const struct instance_settings *s, const char *schema, const char *table,
                       const char *column, bool key)
{
    (void)s, (void)schema, (void)table, (void)column;
    return key;
}

/* The notes of one record, for a destination that has a use for every kind. */
void fuzz_notes(struct input input)
{
    static const struct source_ops ops;
    struct instance_settings settings = {
        .name = (char *)"example",
        .source = &ops.config,
        .filter = { .black_field = (char *)"d.a:card", .max_length = 1000, .max_steps = 10000 },
        .output_needs.hashes_column = hashes_key,
    };
    struct error err = { 0 };
    struct source_stats stats = { 0 };
    struct filter *filter = xcheck(filter_new(&settings.filter, NULL, &err));
    struct source_context c = { &settings, filter, .history = history_new(), .stats = &stats };
    c.emitter = emitter_new(&(struct emitter_setup){ .history = c.history }, "0");
    column_filter_configure(c.history, &settings.filter);
    struct replay *r = replay_new(&c);
    replay_begin(r, true);
    struct record record = { RECORD_NOTE, .note = input_rest(&input) };
    require(replay_record(r, &record, &err) == REPLAY_OK || err.code, "a stop has a code");
    replay_free(r);
    emitter_free(c.emitter);
    history_free(c.history);
    filter_free(filter);
}
