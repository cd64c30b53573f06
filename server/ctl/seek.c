#include <stdlib.h>
#include <strings.h>
#include <sysexits.h>
#include <unistd.h>

#include "admin/seek_audit.h"
#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/format_position.h"
#include "ctl/offline.h"
#include "ctl/parse_time.h"
#include "ctl/print.h"
#include "instance/sources.h"
#include "protocol/alloc.h"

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
            !ctl_number(form->option, colon + 1, INT64_MAX, &number, err))
            return error_set(err, "\"%s\" is not %s, such as %s", value, form->value,
                             form->example);
        char *text = xstrndup(value, (size_t)(colon - value));
        control_set(request, form->text_member, control_text(text));
        free(text);
    } else if (!ctl_number(form->option, value, INT64_MAX, &number, err)) {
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

static bool add_target(json_t *request, const struct ctl_arguments *a, struct error *err)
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

static void print_proposal(const json_t *move)
{
    const char *from = control_get_text(move, "from");
    print_add("from  %s", from ? "" : "no cursor");
    if (from)
        format_position(from);
    print_end_line(6);
    print_add("to    ");
    format_position(control_get_text(move, "to"));
    print_end_line(6);
    print_coloured(control_get_flag(move, "skips") ? COLOUR_RED : COLOUR_NONE, "%s",
                   control_get_text(move, "effect"));
    print_end_line(0);
}

static bool operator_agrees(const json_t *move)
{
    char answer[16] = "";
    if (print_is_json())
        print_note("%s", control_get_text(move, "effect"));
    fflush(stdout);
    fputs("Move the cursor? [y/N] ", stderr);
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    return strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0;
}

/* Shows the move. If it is not to be made, returns false and the exit code. */
static bool settle(const struct ctl_arguments *a, const json_t *move, int *status)
{
    struct error err;
    if (!print_is_json())
        print_proposal(move);
    else if (a->dry_run)
        print_json_line(move);
    *status = EX_OK;
    if (a->dry_run || a->yes)
        return !a->dry_run;
    if (!isatty(STDIN_FILENO)) {
        error_set(&err, "nothing was changed, since there is no terminal to ask on");
        error_hint(&err, "Add --yes to move the cursor.");
        *status = print_fail(EX_USAGE, &err);
    } else if (!operator_agrees(move)) {
        error_set(&err, "nothing was changed");
        *status = print_fail(EXIT_FAILURE, &err);
    }
    return *status == EX_OK;
}

static void print_done(const json_t *move, const char *sentence)
{
    if (print_is_json()) {
        print_json_line(move);
    } else {
        print_add("%s", sentence);
        print_end_line(0);
    }
}

/* The note comes first: a seek that is logged and was not made is the lesser evil. */
static int store(struct offline_instance *l, struct seek_plan *move, json_t *result, uid_t who)
{
    struct error err;
    control_set(result, "done", json_true());
    bool good = seek_audit_save_offline(l->state_dir, result, who, &err);
    if (good)
        instance_state_reset(state_get_instance(l->state, l->settings->name),
                             l->settings->source->name, buf_text(&move->position));
    good = good && state_finish(l->state, &err);
    if (good)
        print_done(result, "The cursor is moved. canald will go on from there when it starts.");
    return good ? EX_OK : print_fail(EX_IOERR, &err);
}

static int seek_locally(const struct ctl_arguments *a, const json_t *request)
{
    struct error err;
    struct offline_instance local = { 0 };
    struct seek_plan move = { 0 };
    uid_t who = getuid();
    int status = offline_open(&local, a->conf_dir, a->instance, &err);
    if (status == EX_OK)
        status = offline_lock(&local, &err);
    if (status == EX_OK && !source_query_locate(&local.probe, request, &move, &err))
        status = EXIT_FAILURE;
    if (status == EX_OK) {
        struct instance_state *instance_state =
            state_get_instance(local.state, local.settings->name);
        seek_explain_snapshots(instance_state, &move.effect);
        json_t *unknown = seek_list_unknown_tables(&local.probe, instance_state, request, &move);
        json_t *proposal = seek_plan_describe(&local.probe, &move, false);
        control_set(proposal, "unknown_tables", unknown);
        if (settle(a, proposal, &status))
            status = store(&local, &move, proposal, who);
        json_decref(proposal);
    } else {
        print_fail(status, &err);
    }
    seek_plan_free(&move);
    offline_close(&local);
    return status;
}

int ctl_seek(const struct ctl_arguments *a)
{
    struct error err;
    struct control_client link = { 0 };
    json_t *request = ctl_request(a);
    int status = EX_OK;
    if (!add_target(request, a, &err))
        status = print_fail(EX_USAGE, &err);
    else if (control_client_ask(&link, a->conf_dir, request) && settle(a, link.reply, &status) &&
             control_client_confirm(&link) && control_client_receive(&link))
        print_done(link.reply, "The cursor is moved.");
    else if (link.absent)
        status = seek_locally(a, request);
    else if (link.error)
        status = control_client_close(&link);
    control_client_drop(&link);
    json_decref(request);
    return status;
}
