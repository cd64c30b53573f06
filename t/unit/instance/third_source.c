/* A source that canald has never heard of runs through the real configuration, instance, reader and
 * state file. The source is counter_source.c, and this file takes the place of instance/sources.c.
 */
#include <event2/event.h>
#include <event2/thread.h>

#include "admin/source_query.h"
#include "base/clock.h"
#include "config/config.h"
#include "config/similar_keys.h"
#include "instance/registry.h"
#include "instance/sources.h"
#include "modules.h"
#include "protocol/view.h"
#include "source/dm8/dm8.h"
#include "source/mysql/mysql.h"
#include "t/unit/config/fixture.h"
#include "t/unit/instance/counter_source.h"

#define COUNTER "canald.source=counter\n"

enum {
    DEADLINE_MS = 30000,
    HOLD_MS = 500, /* for which a confirmation is held back; several of durable.c's intervals */
};

/* The test keeps the second copy of the state, as a cluster does in ZooKeeper. */
static struct {
    pthread_mutex_t lock;
    int64_t written;    /* the count in the state file */
    uint64_t write_seq; /* of the last write */
} file = { PTHREAD_MUTEX_INITIALIZER, -1, 0 };

static int64_t confirmed = -1, told = -1; /* counts */
static int tellings, early_tellings;

static void note_durable(void *source, const char *position)
{
    (void)source;
    told = counter_position_count(position);
    tellings++;
    early_tellings += told > confirmed;
}

/* A copy of counter_source, in which the tests add or remove members. */
static struct source_ops tested;

/* With this definition the linker leaves out instance/sources.c. */
const struct source_ops *const sources[] = { &mysql_source, &dm8_source, &tested, NULL };

static struct error err;
static struct instance_env env;
static struct registry *registry;
static struct consumer *consumer;
static bool confirming = true;

static void on_write(void *arg, const struct state_row *rows, size_t count, uint64_t write_seq)
{
    (void)arg;
    pthread_mutex_lock(&file.lock);
    if (count > 0)
        file.written = counter_position_count(rows[0].cursor);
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

/* Whether canalctl check passes with those settings. */
static bool passes_check(const struct config *config, const char *text)
{
    struct instance_settings *settings = load(config, text);
    need(settings != NULL, err.cause);
    struct source_query query = { settings, &(struct state_row){ 0 }, cancel_new(),
                                  .server = config_server(config) };
    json_t *result = source_query_check(&query);
    bool passed = control_get_flag(result, "passed");
    json_decref(result);
    cancel_free(query.cancel);
    config_free_instance(settings);
    return passed;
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

static void test_missing_members(const struct config *config)
{
    ok(!load(config, COUNTER "canald.snapshot=initial"),
       "without a table reader, canald.snapshot=initial is refused");
    has_text(err.cause, "cannot read the tables of a counter source", "with the reason");

    static const char *const keys[] = { "canal.instance.filter.field",
                                        "canal.instance.filter.black.field" };
    tested.update_column_filter = NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *text = xasprintf(COUNTER "%s=demo.cubes:cube", keys[i]);
        ok(!load(config, text), "without update_column_filter, %s is refused", keys[i]);
        has_text(err.cause, "cannot hide columns of a counter source", "with the reason");
        has_text(err.cause, keys[i], "and the key");
        free(text);
    }
    put_file("shared/canal.properties", "canal.instance.filter.black.field=demo.cubes:cube");
    put_file("shared/one/instance.properties", COUNTER);
    struct config *shared = config_load_quietly("shared", &err);
    need(shared != NULL, err.cause);
    ok(!config_load_instance(shared, "one", &err), "also if canal.properties has the key");
    has_text(err.cause, "cannot hide columns", "for the same reason");
    config_free(shared);
    ok(passes_check(config, COUNTER "canal.instance.filter.field="), "but not if it is empty");

    tested.compare = NULL;
    is_text(source_missing_member(&tested), "compare", "a source with locate needs compare");
    tested.locate = NULL;
    is_text(source_missing_member(&tested), NULL, "and one without does not");
    tested.preflight = NULL;
    is_text(source_missing_member(&tested), "preflight", "preflight is required");
    tested = counter_source;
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

static void test_seek_without_members(void)
{
    struct state_row stored = instance_state_read(consumer_stored_state(consumer));
    struct source_query query = { consumer_settings(consumer), &stored, .cancel = cancel_new() };
    struct seek_plan plan = { 0 };
    json_t *request = json_pack("{si sb}", "count", 1, "list_unknown", true);
    need(source_query_locate(&query, request, &plan, &err), err.cause);
    json_t *unknown =
        seek_list_unknown_tables(&query, consumer_stored_state(consumer), request, &plan);
    ok(json_is_null(unknown), "without list_unknown, a seek does not claim that all is known");
    has_text(buf_text(&plan.effect), "cannot be determined: a counter source", "and says why");
    int64_t time_ms;
    ok(!source_query_next_change_time(&query, "count=1", &time_ms),
       "without next_change_time, that time is not known");

    tested.backlog = NULL;
    struct backlog backlog;
    ok(!source_query_backlog(&query, NULL, &backlog, &err), "nor the backlog, without its member");
    has_text(err.cause, "a counter source does not measure", "which the status is told");
    bool skips;
    ok(plan_seek("count", 1, &skips) && skips, "and any seek then counts as a skip");
    tested.backlog = counter_source.backlog;

    tested.locate = NULL;
    ok(!plan_seek("count", 1, &skips), "without locate, a seek is refused");
    has_text(err.cause, "cannot move the cursor of a counter source", "with the reason");
    tested.locate = counter_source.locate;

    json_decref(unknown);
    json_decref(request);
    seek_plan_free(&plan);
    cancel_free(query.cancel);
    state_row_free(&stored);
}

static void test_status(void)
{
    struct reader_status status = { 0 };
    int64_t end_ms = clock_ms() + DEADLINE_MS;
    while (consumer_status(consumer, &status) && status.state != READER_STREAMING &&
           clock_ms() < end_ms)
        run_loop();
    is_number(status.state, READER_STREAMING, "the status says that the instance is streaming");
}

static void test_schema_command(struct instance *instance)
{
    static struct reader_command command = {
        READER_SCHEMA, .request = { SCHEMA_SHOW, .name = { "demo", "squares" } }
    };
    need(reader_submit(instance_reader(instance), &command), "the reader is busy");
    for (int64_t end_ms = clock_ms() + DEADLINE_MS; !command.done && clock_ms() < end_ms;)
        run_loop();
    ok(command.done && !command.good, "without override_schema, canalctl schema is refused");
    has_text(command.err.cause, "a counter source has no table definitions", "with the reason");
}

static void test_check(const struct config *config)
{
    ok(passes_check(config, COUNTER "canal.instance.filter.black.field=demo.cubes:cube"),
       "canalctl check passes");
    ok(!passes_check(config, COUNTER "canal.instance.filter.black.field=demo.cubes:cub"),
       "but not with a misspelt column in a field filter");
}

/* Starts an instance with those settings and a new state file, and sets `consumer`. */
static struct instance *start_instance(const struct config *config, const char *text)
{
    struct instance_settings *settings = load(config, text);
    need(settings != NULL, err.cause);
    env = (struct instance_env){ event_base_new(), state_open("s", false, &err), .state_dir = "s" };
    need(env.state != NULL, err.cause);
    file.written = -1;
    file.write_seq = 0;
    state_share(env.state, on_write, NULL);
    registry = registry_new(&env);
    registry_put(registry, (struct instance_config){ .settings = settings });
    struct instance *instance = registry_at(registry, 0);
    consumer = instance_consumer(instance);
    need(consumer_subscribe(consumer, 1001, "", &err), err.cause);
    return instance;
}

static void stop_instance(void)
{
    need(registry_close(registry, DEADLINE_MS), "the instance does not end");
    registry_free(registry);
    state_free(env.state);
    event_base_free(env.loop);
    remove_tree("s");
}

/* Appends "begin", "end", or an entry's rows as "TABLE(COLUMN=VALUE ...)". */
static void describe_entry(struct buf *text, struct span bytes)
{
    struct entry e;
    need(view_entry(bytes, &e), "an entry cannot be decoded");
    if (e.type != ENTRY_ROWDATA) {
        buf_add_text(text, e.type == ENTRY_BEGIN ? "begin " : "end;");
        return;
    }
    struct span row;
    for (struct view_list rows = view_rows(&e); view_next(&rows, &row);) {
        struct view_column c;
        const char *separator = "(";
        buf_add_span(text, e.table);
        for (struct view_list image = view_after(row); view_next_column(&image, &c);) {
            buf_printf(text, "%s%.*s=%.*s", separator, (int)c.name.size, c.name.data,
                       (int)c.value.size, c.value.data);
            separator = " ";
        }
        buf_add_text(text, ") ");
    }
}

static void describe_batch(struct buf *text, struct batch batch)
{
    for (uint64_t seq = batch.first; seq < batch.end;) {
        struct block *pin;
        struct span entry, part = ring_borrow(consumer_ring(consumer), &seq, batch.end, &pin);
        for (struct view_list entries = view_entries(part); view_next(&entries, &entry);)
            describe_entry(text, entry);
        block_unpin(pin);
    }
}

/* Checks all that a consumer gets from a log of three transactions, with one more setting. */
static void delivers(const struct config *config, const char *setting, const char *expected,
                     const char *name)
{
    char *settings = xasprintf(COUNTER "canald.counter.last=3\n%s", setting);
    start_instance(config, settings);
    struct buf text = { 0 };
    for (int64_t end_ms = clock_ms() + DEADLINE_MS; run_loop() != 3 && clock_ms() < end_ms;) {
        struct batch batch;
        if (consumer_take(consumer, 100, &env, &batch)) {
            describe_batch(&text, batch);
            consumer_ack(consumer, batch.id);
        }
    }
    is_text(run_loop() == 3 ? buf_text(&text) : "the cursor is not at the end", expected, name);
    buf_free(&text);
    stop_instance();
    free(settings);
}

static void test_rows(const struct config *config)
{
    delivers(config, "",
             "begin squares(n=1 square=1) cubes(n=1 cube=1) end;"
             "begin squares(n=2 square=4) cubes(n=2 cube=8) end;"
             "begin squares(n=3 square=9) cubes(n=3 cube=27) end;",
             "the source delivers transactions of rows");
    delivers(config, "canal.instance.filter.regex=demo.cubes",
             "begin cubes(n=1 cube=1) end;begin cubes(n=2 cube=8) end;"
             "begin cubes(n=3 cube=27) end;",
             "through the table filter");
    delivers(config,
             "canal.instance.filter.field=demo.squares:square\n"
             "canal.instance.filter.black.field=demo.cubes:cube",
             "begin squares(square=1) cubes(n=1) end;begin squares(square=4) cubes(n=2) end;"
             "begin squares(square=9) cubes(n=3) end;",
             "and the field filters");
    delivers(config, "canal.instance.filter.dml.insert=true", "",
             "the cursor moves past rows that filter.dml.insert drops");
}

int main(void)
{
    char *scratch = enter_scratch();
    evthread_use_pthreads();
    tested = counter_source;
    modules_register();
    put_file("c/canal.properties", "");
    struct config *config = config_load_quietly("c", &err);
    need(config != NULL, err.cause);
    test_settings(config);
    test_missing_members(config);
    test_check(config);
    test_rows(config);

    /* With these filters, each transaction is one entry. */
    tested.durable = note_durable;
    struct instance *instance =
        start_instance(config, COUNTER "canald.counter.last=9\n"
                                       "canal.instance.filter.regex=demo.squares\n"
                                       "canal.instance.filter.transaction.entry=true");
    test_durable();
    test_status();
    test_seek();
    test_seek_without_members();
    test_schema_command(instance);
    stop_instance();

    config_free(config);
    leave_scratch(scratch);
    return done_testing();
}
