/* A source that canald has never heard of runs through the real configuration, instance, reader and
 * state file. This file stands in for its folder, and for instance/sources.c. */
#include <inttypes.h>

#include <event2/event.h>
#include <event2/thread.h>

#include "admin/source_query.h"
#include "base/clock.h"
#include "base/kvline.h"
#include "config/config.h"
#include "config/similar_keys.h"
#include "instance/instance.h"
#include "instance/sources.h"
#include "modules.h"
#include "source/dm8/dm8.h"
#include "source/mysql/mysql.h"
#include "t/unit/config/fixture.h"

enum {
    DEADLINE_MS = 30000,
    HOLD_MS = 500, /* for which a confirmation is held back; several of durable.c's intervals */
};

/* The source "counter": its log is the statements 1 to canald.counter.last, and a position is the
 * number of the last one read. */

struct counter_settings {
    int64_t last;
};

static const struct config_key counter_keys[] = {
    { "canald.counter.last", KEY_FIELD(INSTANCE, NUMBER, counter_settings, last), "1",
      "the number of the last statement", KEY_RANGE(1, 100) },
    { 0 },
};

static const struct seek_form counter_seek_forms[] = {
    { "count", "N", .number_member = "count", .plural = "counts" },
    { 0 },
};

static int64_t count_of(const char *position)
{
    uint64_t count;
    return position && kvline_get_number(position, "count", &count) ? (int64_t)count : -1;
}

static void *counter_open(const struct source_context *context)
{
    struct source_context *copy = xmalloc(sizeof *copy);
    *copy = *context;
    return copy;
}

static void counter_run(void *source, const char *position, struct error *err)
{
    const struct source_context *context = source;
    const struct counter_settings *own = context->settings->source_settings;
    (void)err;
    bool good = position || emitter_start(context->emitter, span_of("count=0"));
    for (int64_t n = position ? count_of(position) + 1 : 1; good && n <= own->last; n++) {
        char text[32];
        snprintf(text, sizeof text, "count=%" PRId64, n);
        struct entry statement = { ENTRY_ROWDATA, EVENT_QUERY, .sql = span_of(text) };
        good = emitter_statement(context->emitter, &statement) &&
               emitter_commit(context->emitter, span_of(text));
    }
    while (!cancel_requested(context->cancel))
        cancel_sleep(context->cancel, DEADLINE_MS);
}

static enum position_order counter_compare(const char *a, const char *b)
{
    if (count_of(a) == count_of(b))
        return POSITION_SAME;
    return count_of(a) < count_of(b) ? POSITION_BEFORE : POSITION_AFTER;
}

static bool counter_locate(const struct source_context *context, const char *cursor,
                           const struct seek *seek, struct buf *position, struct buf *effect,
                           struct error *err)
{
    (void)context, (void)cursor, (void)effect, (void)err;
    kvline_add_number(position, "count", seek->number);
    return true;
}

static bool counter_backlog(const struct source_context *context, const char *read,
                            const char *cursor, struct backlog *backlog, struct error *err)
{
    (void)context, (void)read, (void)cursor, (void)err;
    *backlog = backlog_unknown();
    backlog->unacked_bytes = 0;
    return true;
}

/* The test keeps the second copy of the state, as a cluster does in ZooKeeper. */
static struct {
    pthread_mutex_t lock;
    int64_t written;    /* the count in the state file */
    uint64_t write_seq; /* of the last write */
} file = { PTHREAD_MUTEX_INITIALIZER, -1, 0 };

static int64_t confirmed = -1, told = -1; /* counts */
static int tellings, early_tellings;

static void counter_durable(void *source, const char *position)
{
    (void)source;
    told = count_of(position);
    tellings++;
    early_tellings += told > confirmed;
}

/* It lacks the operations that only canalctl check, schema and status call. */
static const struct source_ops counter_source = {
    .config = { CONFIG_SOURCE, "counter", counter_keys, .size = sizeof(struct counter_settings) },
    .title = "counter",
    .seek_forms = counter_seek_forms,
    .open = counter_open,
    .run = counter_run,
    .close = free,
    .durable = counter_durable,
    .compare = counter_compare,
    .locate = counter_locate,
    .backlog = counter_backlog,
};

/* With this definition the linker leaves out instance/sources.c. */
const struct source_ops *const sources[] = { &mysql_source, &dm8_source, &counter_source, NULL };

static struct error err;
static struct instance_env env;
static struct consumer *consumer;
static bool confirming = true;

static void on_write(void *arg, const struct state_row *rows, size_t count, uint64_t write_seq)
{
    (void)arg;
    pthread_mutex_lock(&file.lock);
    if (count > 0)
        file.written = count_of(rows[0].cursor);
    file.write_seq = write_seq;
    pthread_mutex_unlock(&file.lock);
}

/* Runs the event loop for a moment, and returns the count in the state file. */
static int64_t run_loop(void)
{
    event_base_loopexit(env.loop, &(struct timeval){ .tv_usec = 2000 });
    event_base_dispatch(env.loop);
    pthread_mutex_lock(&file.lock);
    int64_t written = file.written;
    uint64_t write_seq = file.write_seq;
    pthread_mutex_unlock(&file.lock);
    if (confirming) {
        confirmed = written;
        state_confirm(env.state, write_seq);
    }
    return written;
}

static bool is_told(int64_t count)
{
    for (int64_t end_ms = clock_ms() + DEADLINE_MS; told != count && clock_ms() < end_ms;)
        run_loop();
    return told == count;
}

/* Takes one entry at a time until the state file has count. */
static bool acknowledge_up_to(int64_t count, int entries)
{
    int64_t end_ms = clock_ms() + DEADLINE_MS;
    while ((run_loop() != count || entries > 0) && clock_ms() < end_ms) {
        struct batch batch;
        if (entries > 0 && consumer_take(consumer, 1, &env, &batch)) {
            consumer_ack(consumer, batch.id);
            entries -= (int)(batch.end - batch.first);
        }
    }
    return run_loop() == count && entries == 0;
}

static struct instance_settings *load(const struct config *config, const char *text)
{
    char *all = xasprintf("canal.instance.memory.batch.mode=ITEMSIZE\n%s", text);
    put_file("c/one/instance.properties", all);
    free(all);
    return config_load_instance(config, "one", &err);
}

static void test_settings(const struct config *config)
{
    ok(!load(config, "canald.source=other"), "an unknown source is refused");
    has_text(err.cause, "mysql,dm8,counter", "and the new one is among the choices");
    ok(!load(config, "canald.source=counter\ncanald.counter.last=0"), "its key has its range");
    is_text(key_nearest("canald.counter.lats"), "canald.counter.last", "and is suggested");

    struct instance_settings *a = load(config, "canald.source=counter");
    struct instance_settings *b = load(config, "canald.source=counter\ncanald.counter.last=7");
    need(a && b, err.cause);
    struct buf changed = { 0 }, printed = { 0 };
    config_list_changes(a, b, &changed);
    is_text(buf_text(&changed), "canald.counter.last", "a reload sees the key change");
    config_print_instance(b, &printed);
    has_text(buf_text(&printed), "\ncanald.counter.last=7\n", "--check prints it");
    struct filter *filter = filter_new(&b->filter, NULL, &err);
    ok(b->master.port == 0 && !filter_is_system_schema(filter, "mysql"),
       "the source is not taken for MySQL");
    filter_free(filter);
    ok(!source_require_table_reader(b, &err), "without a table reader, it has no snapshots");
    has_text(err.cause, "tables of a counter source", "and the refusal names it");
    buf_free(&changed);
    buf_free(&printed);
    config_free_instance(a);
    config_free_instance(b);
}

static void test_durable(void)
{
    ok(is_told(0), "the source is told its first position");
    ok(acknowledge_up_to(2, 2) && is_told(2), "and one that is acknowledged, but none beyond it");

    confirming = false;
    ok(acknowledge_up_to(5, 3), "a later position reaches the state file");
    for (int64_t end_ms = clock_ms() + HOLD_MS; clock_ms() < end_ms;)
        run_loop();
    is_number(told, 2, "it is not told while the second copy lacks it");
    confirming = true;
    ok(is_told(5), "and is once that is confirmed");
    is_number(early_tellings, 0, "no position was told before it was stored");
    int before = tellings;
    for (int64_t end_ms = clock_ms() + HOLD_MS; clock_ms() < end_ms;)
        run_loop();
    is_number(tellings, before, "a position is told once");

    /* 6 is in the file and waits for its confirmation when the cursor goes back. */
    confirming = false;
    ok(acknowledge_up_to(6, 1), "another position reaches the state file");
    for (int64_t end_ms = clock_ms() + HOLD_MS; clock_ms() < end_ms;)
        run_loop();
    consumer_seek(consumer, "count=1");
    need(acknowledge_up_to(1, 0), "the seek is not stored");
    confirming = true;
    ok(is_told(1) && tellings == before + 1, "after a seek back, only the new cursor is told");
}

/* Returns whether a seek by that member of the request is accepted. */
static bool plan_seek(const char *member, int64_t number, bool *skips)
{
    struct state_row stored = instance_state_read(consumer_stored_state(consumer));
    struct source_query query = { consumer_settings(consumer), &stored, .cancel = cancel_new() };
    struct seek_plan plan = { 0 };
    json_t *request = json_pack("{sI}", member, (json_int_t)number);
    bool accepted = source_query_locate(&query, request, &plan, &err);
    *skips = plan.skips;
    json_decref(request);
    seek_plan_free(&plan);
    cancel_free(query.cancel);
    state_row_free(&stored);
    return accepted;
}

static void test_seek(void)
{
    bool skips;
    ok(plan_seek("count", 2, &skips) && skips, "a seek in the source's own form skips forwards");
    ok(plan_seek("count", 1, &skips) && !skips, "and not to where the cursor is");
    ok(!plan_seek("scn", 1, &skips), "another source's form is refused");
    has_text(err.remedy, "--count", "with this one's as the remedy");
}

int main(void)
{
    char *scratch = enter_scratch();
    modules_register();
    put_file("c/canal.properties", "");
    struct config *config = config_load_quietly("c", &err);
    need(config != NULL, err.cause);
    test_settings(config);

    struct instance_settings *settings =
        load(config, "canald.source=counter\ncanald.counter.last=9");
    evthread_use_pthreads();
    env = (struct instance_env){ event_base_new(), state_open("s", false, &err), .state_dir = "s" };
    need(settings && env.state, err.cause);
    state_share(env.state, on_write, NULL);
    struct instance *instance =
        instance_new(&env, (struct instance_config){ .settings = settings });
    consumer = instance_consumer(instance);
    need(consumer_subscribe(consumer, 1001, "", &err), err.cause);
    test_durable();
    test_seek();

    instance_retire(instance);
    instance_free(instance);
    state_free(env.state);
    event_base_free(env.loop);
    config_free(config);
    leave_scratch(scratch);
    return done_testing();
}
