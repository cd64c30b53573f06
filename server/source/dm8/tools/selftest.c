#include "source/dm8/tools/selftest.h"

#include "source/dm8/preflight.h"
#include "source/dm8/settings.h"
#include "source/dm8/tools/selftest_trials.h"

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
    (void)number;
    interrupted = 1;
}

/* A second signal of the same kind ends the program at once, unless it is for a closed pipe. */
static void defer_signals(void)
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART }, former;
        action.sa_flags |= numbers[i] == SIGPIPE ? 0 : (int)SA_RESETHAND;
        if (sigaction(numbers[i], NULL, &former) == 0 && former.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

static void describe_instance(const struct dm8_selftest *plan, struct dm8_report *report)
{
    const struct dm8_settings *s = dm8_settings_of(plan->reader);
    dm8_report_add(report, "instance",
                   json_pack("{sb sb sb sb sI sI}", "has_dsn", s->dsn != NULL, "has_options",
                             s->options != NULL, "other_writer",
                             plan->writer->username != plan->reader->username, "read_lobs",
                             s->read_lobs, "call_timeout_seconds",
                             (json_int_t)s->call_timeout_seconds, "window_bytes",
                             (json_int_t)s->window_bytes));
}

/* A check's subject is a constant of preflight.c, and may go into the report's file. Its text can
 * quote anything, and may not. */
static void report_failed_check(void *report, enum check_level level, const char *subject,
                                const char *text, const char *remedy)
{
    (void)remedy;
    struct error why;
    error_set(&why, "%s", text);
    if (level == CHECK_LEVEL_FAILED)
        dm8_report_result(report, level, subject, &why, "canalctl check fails here");
}

static bool require_preconditions(struct dm8_fixture *t, struct error *err)
{
    if (dm8_preflight_require(&t->reader, false, err))
        return dm8_session_identify(&t->reader, err);
    dm8_preflight_server(&t->reader, &(struct check_report){ report_failed_check, t->report });
    return false;
}

static void report_rows_seen(const struct dm8_fixture *t)
{
    dm8_report_result(t->report, t->fragments > 0 ? CHECK_LEVEL_GOOD : CHECK_LEVEL_WARNING,
                      "fragments", NULL, "%zu were seen, and %zu of them cut a character",
                      t->fragments, t->cut_characters);
    struct buf codes = { 0 };
    for (size_t code = 0; code < COUNT_OF(t->codes); code++) {
        if (t->codes[code])
            buf_printf(&codes, " %zu", code);
    }
    bool rare = t->codes[DM8_BATCH_UPDATE] || t->codes[DM8_LOB_NEW] || t->codes[DM8_LOB_DATA] ||
                t->codes[DM8_PRE_COMMIT] || t->codes[DM8_XA_COMMIT];
    dm8_report_result(t->report, rare ? CHECK_LEVEL_WARNING : CHECK_LEVEL_GOOD, "operation codes",
                      NULL,
                      "seen were%s; %s of 4, 13, 14, 15 and 38, which no real server had shown",
                      buf_text(&codes), rare ? "some" : "none");
    buf_free(&codes);
}

static bool run_trials(struct dm8_fixture *t, const struct dm8_selftest *plan,
                       struct cancel *cancel, const char **ending, struct error *err)
{
    *ending = "canald.timezone cannot be used";
    t->zone = timezone_open(t->settings.timezone, err);
    if (!t->zone)
        return false;
    *ending = "the instance's account cannot connect";
    if (!dm8_session_connect(&t->reader, &t->settings, cancel, err))
        return false;
    dm8_selftest_describe_server(t);
    *ending = "a precondition does not hold";
    if (!require_preconditions(t, err))
        return false;
    dm8_report_begin(t->report, t->reader.syntax);
    if (!dm8_selftest_server(t, err))
        return false;
    *ending = "the scratch schema cannot be used";
    if (!dm8_scratch_open(&t->scratch, plan->writer, plan->schema, err))
        return false;
    *ending = "the first commit cannot be made, or is not archived";
    if (!dm8_selftest_archiving(t, err))
        return false;
    *ending = "the trials were broken off";
    if (!dm8_selftest_transactions(t, err) || !dm8_selftest_changes(t, plan->all, err))
        return false;
    report_rows_seen(t);
    *ending = "the trials came to their end";
    return true;
}

bool dm8_selftest(const struct dm8_selftest *plan, struct dm8_report *report, const char **ending,
                  struct error *err)
{
    static char regex[] = ".*\\." DM8_SCRATCH_TABLE;
    struct dm8_fixture t = { .report = report,
                             .settings = *plan->reader,
                             .dm8 = *dm8_settings_of(plan->reader),
                             .scratch = { .reader = &t.reader, .report = report },
                             .interrupted = &interrupted };
    t.dm8.read_lobs = true;
    t.settings.source_settings = &t.dm8;
    t.settings.filter =
        (struct filter_settings){ .regex = regex, .max_length = INT32_MAX, .max_steps = INT32_MAX };
    dm8_settings_complete_filter(&t.settings.filter);
    struct cancel *cancel = cancel_new();
    defer_signals();
    describe_instance(plan, report);
    bool good = run_trials(&t, plan, cancel, ending, err);
    dm8_scratch_close(&t.scratch);
    dm8_session_close(&t.reader);
    cancel_free(cancel);
    if (t.zone)
        timezone_free(t.zone);
    if (!good || report->failures == 0)
        return good;
    error_set(err, "%zu of the trials failed", report->failures);
    return error_hint(err, "Please report this, with the file that --report writes.");
}
