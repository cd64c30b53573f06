#include "ctl/verify.h"

#include <sysexits.h>
#include <unistd.h>

#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "ctl/verify_repair.h"
#include "ctl/verify_report.h"
#include "instance/sources.h"
#include "snapshot/where.h"
#include "source/table_reader.h"
#include "state/history_copy.h"

struct verify_command {
    struct verify_options options;
    struct offline_instance offline;
    struct filter *filter;
    struct source_stats source_stats; /* only on_standby is set */
    struct verify verify;
};

static bool catch_up(void *command, uint64_t candidates)
{
    fflush(stdout);
    verify_report_waiting(candidates);
    return repair_wait_for_stream(&((struct verify_command *)command)->options);
}

static bool report(void *command, struct table_pair *p, const struct verify_difference *d,
                   struct error *err)
{
    struct verify_command *cmd = command;
    bool listed = p->listed < (uint64_t)cmd->options.max_listed;
    if (listed) {
        p->listed++;
        verify_report_difference(p, d);
    } else {
        p->unlisted++;
    }
    return !cmd->options.repair || repair_add_key(&cmd->verify, p, d, err);
}

/* Sets up cmd->verify. If the daemon runs, its filter and its choice of server apply. Returns an
 * exit code. */
static int apply_settings(struct verify_command *cmd, struct error *err)
{
    const struct verify_options *o = &cmd->options;
    const struct instance_settings *s = cmd->offline.settings;
    json_t *status = repair_instance_status(o);
    cmd->source_stats.on_standby = control_get_flag(json_object_get(status, "source"), "standby");
    cmd->filter = filter_new(
        &s->filter, control_get_text(json_object_get(status, "filter"), "subscriber"), err);
    bool is_running = status;
    json_decref(status);
    if (!cmd->filter)
        return EX_CONFIG;
    if (o->repair && !is_running) {
        error_set(err, "--repair goes through the stream, but no canald answers for this instance");
        error_hint(err, "See canalctl status.");
        return EX_UNAVAILABLE;
    }
    cmd->verify = (struct verify){
        .mapping = &cmd->options.mapping,
        .filter = cmd->filter,
        .value_options = { timezone_open(o->timezone ? o->timezone : s->timezone, err),
                           s->sql_values },
        .where = { o->where, o->target_where ? o->target_where : o->where },
        .depth = o->depth,
        .sample = (uint64_t)o->sample,
        .rechecks = (unsigned)o->rechecks,
        .on_progress = verify_report_progress,
        .catch_up = catch_up,
        .report = report,
        .arg = cmd,
    };
    if (!cmd->verify.value_options.zone)
        return o->timezone ? EX_USAGE : EX_CONFIG;
    return EX_OK;
}

static bool connect_sides(struct verify_command *cmd, struct error *err)
{
    const struct instance_settings *s = cmd->offline.settings;
    struct source_context context = { .settings = s,
                                      .filter = cmd->filter,
                                      .stats = &cmd->source_stats };
    int64_t timeout = cmd->options.timeout_seconds;
    struct db_conn **conns = cmd->verify.conns;
    conns[SOURCE] = source_ops_of(s)->table_reader->connect(&context, timeout, err);
    if (!conns[SOURCE])
        return table_pair_prefix_error(SOURCE, err);
    conns[TARGET] = target_open(&cmd->options.target, timeout, err);
    if (conns[TARGET]) {
        if (s->connection_charset)
            conns[SOURCE]->latin1 = conns[TARGET]->latin1 =
                mysql_charset_find_java(s->connection_charset);
        return true;
    }
    if (!strstr(err->remedy, "ssl-mode")) /* other remedies are worded for a source */
        error_hint(err, "Check --target and its password, and that the database is up.");
    return table_pair_prefix_error(TARGET, err);
}

/* Loads the column filter's records into h: from the daemon, or from the state file if no daemon
 * runs. Returns an exit code. */
static int load_column_records(struct verify_command *cmd, struct history *h, struct error *err)
{
    struct offline_instance *offline = &cmd->offline;
    struct control_client control = { 0 };
    json_t *request = control_pack("{ss so}", "command", "column-records", "instance",
                                   control_text(cmd->options.instance));
    int status = EX_OK;
    if (control_client_ask(&control, cmd->options.conf_dir, request)) {
        history_apply(h, control.entries);
    } else if (!control.absent &&
               control.status != EX_CONFIG) { /* else it does not run the instance */
        status = control.status;
        error_set(err, "%s", control_get_text(control.error, "cause"));
    } else if (control.absent && !config_server(offline->config)->zk_servers &&
               access(offline->state_dir, F_OK) == 0 &&
               (status = offline_lock(offline, err)) == EX_OK) {
        if (!history_copy_load_filters(state_get_instance(offline->state, offline->settings->name),
                                       h, err))
            status = EX_IOERR;
        offline_unlock(offline);
    }
    control_client_drop(&control);
    json_decref(request);
    return status;
}

/* Finds the columns that the field filters hide, by the names that they have now. */
static int find_hidden_columns(struct verify_command *cmd, struct error *err)
{
    const struct instance_settings *s = cmd->offline.settings;
    struct source_context context = { .settings = s,
                                      .filter = cmd->filter,
                                      .cancel = cmd->offline.query.cancel,
                                      .history = history_new() };
    cmd->verify.column_filter = context.history;
    if (!column_filter_is_set(&s->filter))
        return EX_OK;
    int status = load_column_records(cmd, context.history, err);
    if (status == EX_OK && !source_ops_of(s)->update_column_filter(&context, err))
        status = err->transient ? EX_UNAVAILABLE : EX_CONFIG;
    if (status != EX_OK)
        error_prefix(err, "cannot tell which columns are hidden");
    return status;
}

static bool check_conditions(const struct verify_command *cmd, struct error *err)
{
    const struct verify *v = &cmd->verify;
    /* A target has no source_ops. Of the dialects only MySQL's takes a backslash for an escape, and
     * it always does, since db/mysql.c sets the session's sql_mode. */
    const bool escapes[ROLES] = {
        [SOURCE] = source_ops_of(cmd->offline.settings)->backslash_escapes,
        [TARGET] = v->conns[TARGET]->dialect == DIALECT_MYSQL,
    };
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        if (v->where[role] && !where_validate(v->where[role], escapes[role], err))
            return table_pair_prefix_error(role, err);
    }
    return true;
}

static int prepare(struct verify_command *cmd, struct error *err)
{
    int status = offline_open(&cmd->offline, cmd->options.conf_dir, cmd->options.instance, err);
    if (status == EX_OK)
        status = apply_settings(cmd, err);
    if (status != EX_OK)
        return status;
    if (!source_require_table_reader(cmd->offline.settings, err))
        return EX_CONFIG;
    if (!connect_sides(cmd, err))
        return EX_UNAVAILABLE;
    if (!check_conditions(cmd, err))
        return EX_USAGE;
    status = find_hidden_columns(cmd, err);
    if (status != EX_OK)
        return status;
    if (!verify_plan(&cmd->verify, err))
        return err->transient ? EX_UNAVAILABLE : EX_DATAERR;
    const struct error *warning = &cmd->verify.warning;
    if (warning->cause[0] && !mapping_has_choices(cmd->verify.mapping))
        print_note("%s. %s", warning->cause, warning->remedy);
    return EX_OK;
}

static int compare(struct verify_command *cmd)
{
    struct error err;
    int status = prepare(cmd, &err);
    if (status == EX_OK && !verify_run(&cmd->verify, &err))
        status = err.code ? EX_IOERR : EX_UNAVAILABLE;
    verify_report_erase_progress();
    if (status != EX_OK)
        return print_fail(status, &err);
    int repaired = cmd->options.repair ? repair_resend(&cmd->options, &cmd->verify) : EX_OK;
    json_t *now = repair_instance_status(&cmd->options);
    status = verify_report_end(&cmd->options, &cmd->verify, control_get_count(now, "lag_ms"));
    json_decref(now);
    return repaired == EX_OK ? status : repaired;
}

int ctl_verify(const char *conf_dir, int argc, char **argv)
{
    struct error err;
    struct verify_command cmd = { .options.conf_dir = conf_dir };
    int status;
    if (!verify_options_parse(&cmd.options, argc, argv, &err)) {
        if (!err.remedy[0])
            error_hint(&err, "See canalctl verify --help.");
        status = print_fail(EX_USAGE, &err);
    } else if (cmd.options.help) {
        status = fputs(verify_usage, stdout) < 0;
    } else {
        verify_report_begin(&cmd.options);
        status = compare(&cmd);
    }
    verify_clear(&cmd.verify);
    db_close(cmd.verify.conns[SOURCE]);
    db_close(cmd.verify.conns[TARGET]);
    timezone_free(cmd.verify.value_options.zone);
    history_free(cmd.verify.column_filter);
    filter_free(cmd.filter);
    offline_close(&cmd.offline);
    verify_options_clear(&cmd.options);
    return status;
}
