#include <stdlib.h>
#include <strings.h>
#include <sysexits.h>
#include <unistd.h>

#include "admin/seek_audit.h"
#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/parse_time.h"
#include "ctl/print.h"
#include "ctl/format_position.h"
#include "instance/sources.h"
#include "protocol/alloc.h"

static bool add_offset(json_t *request, const char *text, struct error *err)
{
    const char *colon = strrchr(text, ':');
    int64_t offset;
    if (!colon || colon == text || !ctl_number("offset", colon + 1, INT64_MAX, &offset, err))
        return error_set(err, "\"%s\" is not FILE:OFFSET, such as bin.000007:4711", text);
    char *file = xstrndup(text, (size_t)(colon - text));
    message_set(request, "file", message_text(file));
    message_set(request, "offset", message_count(offset));
    free(file);
    return true;
}

static bool add_target(json_t *request, const struct arguments *a, struct error *err)
{
    int64_t time_ms = -1, scn = -1;
    if (!!a->end + !!a->oldest + !!a->time + !!a->gtid + !!a->offset + !!a->scn != 1)
        return error_set(err,
                         "seek takes one of --time, --gtid, --offset, --scn, --oldest and --end");
    if ((a->time && !moment_parse(a->time, &time_ms, err)) ||
        (a->scn && !ctl_number("scn", a->scn, INT64_MAX, &scn, err)) ||
        (a->offset && !add_offset(request, a->offset, err)))
        return false;
    if (time_ms > clock_wall_ms() + 60 * 1000) {
        error_set(err, "\"%s\" lies in the future", a->time);
        return error_hint(err, "Check its time zone, or use --end.");
    }
    message_set(request, "end", json_boolean(a->end));
    message_set(request, "oldest", json_boolean(a->oldest));
    message_set(request, "list_unknown", json_boolean(a->dry_run || !a->yes));
    message_set(request, "time_ms", message_count(time_ms));
    message_set(request, "gtid", message_text(a->gtid));
    message_set(request, "scn", message_count(scn));
    return true;
}

static void print_proposal(const json_t *move)
{
    const char *from = message_get_text(move, "from");
    output_add("from  %s", from ? "" : "no cursor");
    if (from)
        place_add(from);
    output_end(6);
    output_add("to    ");
    place_add(message_get_text(move, "to"));
    output_end(6);
    output_tinted(message_get_flag(move, "skips") ? TINT_RED : TINT_NONE, "%s",
                  message_get_text(move, "effect"));
    output_end(0);
}

static bool operator_agrees(const json_t *move)
{
    char answer[16] = "";
    if (output_is_json())
        output_note("%s", message_get_text(move, "effect"));
    fflush(stdout);
    fputs("Move the cursor? [y/N] ", stderr);
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    return strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0;
}

/* Shows the move. If it is not to be made, returns false and the exit code. */
static bool settle(const struct arguments *a, const json_t *move, int *status)
{
    struct error err;
    if (!output_is_json())
        print_proposal(move);
    else if (a->dry_run)
        output_json(move);
    *status = EX_OK;
    if (a->dry_run || a->yes)
        return !a->dry_run;
    if (!isatty(STDIN_FILENO)) {
        error_set(&err, "nothing was changed, since there is no terminal to ask on");
        error_hint(&err, "Add --yes to move the cursor.");
        *status = output_fail(EX_USAGE, &err);
    } else if (!operator_agrees(move)) {
        error_set(&err, "nothing was changed");
        *status = output_fail(EXIT_FAILURE, &err);
    }
    return *status == EX_OK;
}

static void print_done(const json_t *move, const char *sentence)
{
    if (output_is_json()) {
        output_json(move);
    } else {
        output_add("%s", sentence);
        output_end(0);
    }
}

/* The note comes first: a seek that is logged and was not made is the lesser evil. */
static int store(struct local *l, struct move *move, json_t *result, uid_t who)
{
    struct error err;
    message_set(result, "done", json_true());
    bool good = seeks_leave_note(l->state_dir, result, who, &err);
    if (good)
        ledger_reset(state_ledger(l->state, l->settings->name), sources_for(l->settings)->name,
                     buf_text(&move->position));
    good = good && state_finish(l->state, &err);
    if (good)
        print_done(result, "The cursor is moved. canald will go on from there when it starts.");
    return good ? EX_OK : output_fail(EX_IOERR, &err);
}

static int seek_locally(const struct arguments *a, const json_t *request)
{
    struct error err;
    struct local local = { 0 };
    struct move move = { 0 };
    uid_t who = getuid();
    int status = local_open(&local, a->conf_dir, a->instance, &err);
    if (status == EX_OK)
        status = local_lock(&local, &err);
    if (status == EX_OK && !probe_locate(&local.probe, request, &move, &err))
        status = EXIT_FAILURE;
    if (status == EX_OK) {
        struct ledger *ledger = state_ledger(local.state, local.settings->name);
        seeks_explain_snapshots(ledger, &move.effect);
        json_t *unknown = seeks_list_unknown(&local.probe, ledger, request, &move);
        json_t *proposal = probe_describe_move(&local.probe, &move, false);
        message_set(proposal, "unknown_tables", unknown);
        if (settle(a, proposal, &status))
            status = store(&local, &move, proposal, who);
        json_decref(proposal);
    } else {
        output_fail(status, &err);
    }
    probe_free_move(&move);
    local_close(&local);
    return status;
}

int ctl_seek(const struct arguments *a)
{
    struct error err;
    struct link link = { 0 };
    json_t *request = ctl_request(a);
    int status = EX_OK;
    if (!add_target(request, a, &err))
        status = output_fail(EX_USAGE, &err);
    else if (link_ask(&link, a->conf_dir, request) && settle(a, link.reply, &status) &&
             link_confirm(&link) && link_receive(&link))
        print_done(link.reply, "The cursor is moved.");
    else if (link.absent)
        status = seek_locally(a, request);
    else if (link.error)
        status = link_close(&link);
    link_drop(&link);
    json_decref(request);
    return status;
}
