/* canalctl seek, pause and resume: the other side of admin/cmd_position.c.
 *
 * seek shows the planned move of the cursor, asks the operator, and then has it made. The
 * daemon plans and makes it; if none runs, canalctl does both and writes the state file itself. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#include "admin/seek_audit.h"
#include "base/clock.h"
#include "base/datetime.h"
#include "base/number.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "instance/sources.h"
#include "protocol/alloc.h"

enum {
    MILLISECOND_DIGITS = 13, /* seconds given by mistake have ten */
    INDENT = 2,
};

/* wall is a local time, counted in seconds as if it were UTC. The zone's offset at that time is
 * either that of the day before or that of the day after. Returns false unless these give exactly
 * one result. */
static bool local_to_utc(time_t wall, time_t *utc)
{
    int found = 0;
    for (time_t near = wall - SECONDS_PER_DAY; near <= wall + SECONDS_PER_DAY;
         near += 2L * SECONDS_PER_DAY) {
        struct tm then;
        time_t candidate = wall - localtime_r(&near, &then)->tm_gmtoff;
        if (candidate + localtime_r(&candidate, &then)->tm_gmtoff == wall &&
            (found == 0 || candidate != *utc)) {
            *utc = candidate;
            found++;
        }
    }
    return found == 1;
}

static bool refuse_time(const char *text, struct error *err)
{
    error_set(err, "\"%s\" is not a time", text);
    return error_hint(err,
                      "Write it like 2026-03-01, '2026-03-01 09:30:00', "
                      "2026-03-01T09:30:00+08:00 or '2 hours ago', or as milliseconds since 1970.");
}

/* Advances *text past a unit such as "hour" or "hours". Returns the seconds in that unit, or 0 if
 * the word is no unit. */
static int64_t parse_unit(const char **text)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = { { "second", 1 },
                  { "sec", 1 },
                  { "minute", 60 },
                  { "min", 60 },
                  { "hour", 3600 },
                  { "day", SECONDS_PER_DAY },
                  { "week", 7 * SECONDS_PER_DAY } };
    const char *word = *text + strspn(*text, " ");
    size_t size = strcspn(word, " ");
    *text = word + size + strspn(word + size, " ");
    size -= size > 0 && (word[size - 1] == 's' || word[size - 1] == 'S');
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (size == strlen(units[i].name) && strncasecmp(word, units[i].name, size) == 0)
            return units[i].seconds;
    }
    return 0;
}

/* Reads "2 hours ago" or "1 day 12 hours ago", back to 1970 at most. */
static bool parse_ago(const char *text, int64_t *ms)
{
    *ms = clock_wall_ms();
    do {
        struct span digits = { (const uint8_t *)text, strspn(text, "0123456789") };
        uint64_t count;
        text += digits.size;
        int64_t unit_ms = parse_unit(&text) * 1000;
        if (!number_parse(digits, &count) || unit_ms == 0 || count > (uint64_t)(*ms / unit_ms))
            return false;
        *ms -= (int64_t)count * unit_ms;
    } while (strcasecmp(text, "ago") != 0);
    return true;
}

/* Sets ms to the milliseconds since 1970. Accepts "2026-03-01 09:30[:00]", with a blank or a T, and
 * then Z, an offset such as +08:00, or nothing for the process's time zone; a date alone, for its
 * midnight; "2 hours ago"; or canal's milliseconds since 1970. A local time that a change of the
 * clocks skipped or repeated is refused. */
static bool parse_time(const char *text, int64_t *ms, struct error *err)
{
    uint64_t number;
    if (strlen(text) == MILLISECOND_DIGITS && number_parse(span_of(text), &number)) {
        *ms = (int64_t)number;
        return true;
    }
    if (parse_ago(text, ms))
        return true;
    struct span rest = span_of(text);
    bool in_utc = rest.size > 4 && strcmp(text + rest.size - 4, " UTC") == 0;
    if (in_utc)
        rest.size -= 4;
    struct datetime t;
    int64_t wall;
    if (strchr(text, '.') || !datetime_parse(rest, &t) || !datetime_to_seconds(&t, &wall) ||
        wall < SECONDS_PER_DAY || (in_utc && t.time.has_offset))
        return refuse_time(text, err);
    time_t utc = wall - t.time.offset;
    tzset();
    if (!in_utc && !t.time.has_offset && !local_to_utc(wall, &utc)) {
        error_set(err, "the clocks were changed at \"%s\", so it is not one point in time", text);
        return error_hint(err, "Add its offset from UTC, such as +01:00.");
    }
    *ms = (int64_t)utc * 1000;
    return true;
}

const struct seek_form *ctl_seek_form(size_t index)
{
    for (const struct source_ops *const *source = sources; *source; source++) {
        for (const struct seek_form *f = (*source)->seek_forms; f && f->option; f++) {
            if (index-- == 0)
                return f;
        }
    }
    return NULL;
}

static bool add_form(json_t *request, const struct seek_form *form, const char *value,
                     struct error *err)
{
    int64_t number;
    if (!form->number_member) {
        control_set(request, form->text_member, control_text(value));
        return true;
    }
    if (form->text_member) {
        const char *colon = strrchr(value, ':');
        if (!colon || colon == value ||
            !ctl_parse_number(form->option, colon + 1, 1, INT64_MAX, &number, err))
            return error_set(err, "\"%s\" is not %s, such as %s", value, form->value,
                             form->example);
        char *text = xstrndup(value, (size_t)(colon - value));
        control_set(request, form->text_member, control_text(text));
        free(text);
    } else if (!ctl_parse_number(form->option, value, 1, INT64_MAX, &number, err)) {
        return false;
    }
    control_set(request, form->number_member, control_count(number));
    return true;
}

static bool refuse_option_count(struct error *err)
{
    struct buf options = { 0 };
    for (size_t i = 0; ctl_seek_form(i); i++)
        buf_printf(&options, "--%s, ", ctl_seek_form(i)->option);
    error_set(err, "seek takes one of --time, %s--oldest and --end", buf_text(&options));
    buf_free(&options);
    return false;
}

static bool add_seek_option(json_t *request, const struct ctl_arguments *a, struct error *err)
{
    int64_t time_ms = -1;
    if (a->seek_form_count + !!a->end + !!a->oldest + !!a->time != 1)
        return refuse_option_count(err);
    if (a->time && !parse_time(a->time, &time_ms, err))
        return false;
    if (a->seek_form && !add_form(request, a->seek_form, a->seek_value, err))
        return false;
    if (time_ms > clock_wall_ms() + 60 * 1000) {
        error_set(err, "\"%s\" lies in the future", a->time);
        return error_hint(err, "Check its time zone, or use --end.");
    }
    control_set(request, "end", json_boolean(a->end));
    control_set(request, "oldest", json_boolean(a->oldest));
    control_set(request, "list_unknown", json_boolean(a->dry_run || !a->yes));
    control_set(request, "time_ms", control_count(time_ms));
    return true;
}

static void print_plan(const json_t *plan)
{
    const char *from = control_get_text(plan, "from");
    print_add("from  %s", from ? "" : "no cursor");
    if (from)
        print_position(from);
    print_end_line(6);
    print_add("to    ");
    print_position(control_get_text(plan, "to"));
    print_end_line(6);
    print_coloured(control_get_flag(plan, "skips") ? COLOUR_RED : COLOUR_NONE, "%s",
                   control_get_text(plan, "effect"));
    print_end_line(0);
}

static bool operator_agrees(const json_t *plan)
{
    char answer[16] = "";
    if (print_is_json())
        print_note("%s", control_get_text(plan, "effect"));
    fflush(stdout);
    fputs("Move the cursor? [y/N] ", stderr);
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    return strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0;
}

/* Shows plan, and asks unless --yes or --dry-run is given. Returns true if the seek is to be made;
 * otherwise *status is the exit code. */
static bool confirm_plan(const struct ctl_arguments *a, const json_t *plan, int *status)
{
    struct error err;
    if (!print_is_json())
        print_plan(plan);
    else if (a->dry_run)
        print_json_line(plan);
    *status = EX_OK;
    if (a->dry_run || a->yes)
        return !a->dry_run;
    if (!isatty(STDIN_FILENO)) {
        error_set(&err, "nothing was changed, since there is no terminal to ask on");
        error_hint(&err, "Add --yes to move the cursor.");
        *status = print_fail(EX_USAGE, &err);
    } else if (!operator_agrees(plan)) {
        error_set(&err, "nothing was changed");
        *status = print_fail(EXIT_FAILURE, &err);
    }
    return *status == EX_OK;
}

static void print_done(const json_t *plan, const char *sentence)
{
    if (print_is_json()) {
        print_json_line(plan);
    } else {
        print_add("%s", sentence);
        print_end_line(0);
    }
}

/* The audit record is written first: a record of a seek that was not made is better than a seek
 * without a record. Returns the exit code. */
static int store_cursor(struct offline_instance *offline, struct seek_plan *plan, json_t *result,
                        uid_t uid)
{
    struct error err;
    control_set(result, "done", json_true());
    if (!seek_audit_save_offline(offline->state_dir, result, uid, &err))
        return print_fail(EX_IOERR, &err);
    instance_state_reset(state_get_instance(offline->state, offline->settings->name),
                         offline->settings->source->name, buf_text(&plan->position));
    if (!state_finish(offline->state, &err))
        return print_fail(EX_IOERR, &err);
    print_done(result, "The cursor is moved. canald will continue from there when it starts.");
    return EX_OK;
}

static int seek_offline(const struct ctl_arguments *a, const json_t *request)
{
    struct error err;
    struct offline_instance offline = { 0 };
    struct seek_plan plan = { 0 };
    uid_t uid = getuid();
    int status = offline_open(&offline, a->conf_dir, a->instance, &err);
    if (status == EX_OK)
        status = offline_lock(&offline, &err);
    if (status == EX_OK && !source_query_locate(&offline.query, request, &plan, &err))
        status = EXIT_FAILURE;
    if (status == EX_OK) {
        struct instance_state *instance_state =
            state_get_instance(offline.state, offline.settings->name);
        seek_explain_snapshots(instance_state, &plan.effect);
        json_t *unknown = seek_list_unknown_tables(&offline.query, instance_state, request, &plan);
        json_t *result = seek_plan_describe(&offline.query, &plan, false);
        control_set(result, "unknown_tables", unknown);
        if (confirm_plan(a, result, &status))
            status = store_cursor(&offline, &plan, result, uid);
        json_decref(result);
    } else {
        print_fail(status, &err);
    }
    seek_plan_free(&plan);
    offline_close(&offline);
    return status;
}

/* Returns the exit code. */
static int send_seek(const struct ctl_arguments *a, json_t *request)
{
    struct control_client client = { 0 };
    int status = EX_OK;
    if (control_client_ask(&client, a->conf_dir, request) &&
        confirm_plan(a, client.reply, &status)) {
        if (control_client_confirm(&client) && control_client_receive(&client))
            print_done(client.reply, "The cursor is moved.");
    }
    if (client.absent)
        status = seek_offline(a, request);
    else if (client.error)
        status = control_client_close(&client);
    control_client_drop(&client);
    return status;
}

int ctl_seek(const struct ctl_arguments *a)
{
    struct error err;
    json_t *request = ctl_request_new(a);
    int status =
        add_seek_option(request, a, &err) ? send_seek(a, request) : print_fail(EX_USAGE, &err);
    json_decref(request);
    return status;
}

static void print_skip(const json_t *result, const json_t *skipped)
{
    const json_t *tables = json_object_get(skipped, "tables");
    int64_t snapshot = control_get_count(result, "snapshot");
    bool unnamed = control_get_flag(skipped, "unnamed_tables");
    print_add("%s is resumed, and skips one change: %s.", control_get_text(result, "instance"),
              control_get_text(skipped, "cause"));
    print_end_line(INDENT);
    print_add("Its tables:");
    for (size_t n = 0; n < json_array_size(tables); n++)
        print_add("%s %s.%s", n > 0 ? "," : "",
                  control_get_text(json_array_get(tables, n), "database"),
                  control_get_text(json_array_get(tables, n), "table"));
    if (unnamed)
        print_add(json_array_size(tables) > 0 ? ", and others that are not known" : " not known");
    print_end_line(INDENT);
    if (snapshot < 0)
        print_add("Consumers do not get its rows. canalctl verify --repair corrects a copy.");
    else
        print_add("Snapshot %" PRId64 " sends the present rows of %s. If the change deleted rows "
                  "or changed keys, remove the old rows with canalctl verify --repair.",
                  snapshot, unnamed ? "every table that the filter includes" : "those tables");
    print_end_line(0);
}

static void print_pause(const json_t *result)
{
    /* By "paused", and then by "changed". */
    static const char *const sentences[2][2] = {
        { "was not paused.", "is resumed." },
        { "was paused already.", "is paused. Its clients get what has been read, and no more." },
    };
    if (print_is_json()) {
        print_json_line(result);
        return;
    }
    if (json_object_get(result, "skipped")) {
        print_skip(result, json_object_get(result, "skipped"));
        return;
    }
    print_add("%s %s", control_get_text(result, "instance"),
              sentences[control_get_flag(result, "paused")][control_get_flag(result, "changed")]);
    print_end_line(0);
}

int ctl_pause(const struct ctl_arguments *a)
{
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    control_set(request, "skip", json_boolean(a->skip));
    control_set(request, "resend", json_boolean(a->resend));
    if (control_client_ask(&client, a->conf_dir, request))
        print_pause(client.reply);
    json_decref(request);
    return control_client_close(&client);
}
