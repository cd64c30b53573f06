#include "ctl/verify.h"

#include <sysexits.h>
#include <unistd.h>

#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "ctl/verify_repair.h"
#include "ctl/verify_report.h"
#include "snapshot/where.h"
#include "source/source.h"
#include "source/table_reader.h"
#include "state/column_filter_records.h"

struct verify_command {
    struct verify_options options;
    struct offline_instance local;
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
    struct verify_command *j = command;
    bool listed = p->listed < (uint64_t)j->options.most_listed;
    ++*(listed ? &p->listed : &p->unlisted);
    if (listed)
        verify_report_difference(p, d);
    return !j->options.repair || repair_add_key(&j->verify, p, d, err);
}

/* The filter and the server are those that the daemon has in use, if it runs. */
static int take_settings(struct verify_command *j, struct error *err)
{
    const struct verify_options *o = &j->options;
    const struct instance_settings *s = j->local.settings;
    json_t *status = repair_instance_status(o);
    j->source_stats.on_standby = control_get_flag(json_object_get(status, "source"), "standby");
    j->filter = filter_new(&s->filter,
                           control_get_text(json_object_get(status, "filter"), "subscriber"), err);
    bool runs = status;
    json_decref(status);
    if (!j->filter)
        return EX_CONFIG;
    if (o->repair && !runs) {
        error_set(err, "--repair goes through the stream, but no canald answers for this instance");
        error_hint(err, "See canalctl status.");
        return EX_UNAVAILABLE;
    }
    j->verify = (struct verify){
        .mapping = &j->options.mapping,
        .filter = j->filter,
        .value_options = { timezone_open(o->timezone ? o->timezone : s->timezone, err),
                           s->sql_values },
        .where = { o->where, o->target_where ? o->target_where : o->where },
        .depth = o->depth,
        .sample = (uint64_t)o->sample,
        .rechecks = (unsigned)o->rechecks,
        .advance = verify_report_advance,
        .catch_up = catch_up,
        .report = report,
        .arg = j,
    };
    return j->verify.value_options.zone ? EX_OK : o->timezone ? EX_USAGE : EX_CONFIG;
}

static bool connect_sides(struct verify_command *j, struct error *err)
{
    const struct instance_settings *s = j->local.settings;
    struct source_context context = { .settings = s,
                                      .filter = j->filter,
                                      .stats = &j->source_stats };
    int64_t timeout = j->options.timeout_seconds;
    struct db_conn **conns = j->verify.conns;
    conns[SOURCE] = source_ops_of(s)->table_reader->connect(&context, timeout, err);
    if (!conns[SOURCE])
        return table_pair_prefix_error(SOURCE, err);
    conns[TARGET] = target_open(&j->options.target, timeout, err);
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

/* Gets the records from the daemon, or from the state file if none runs. */
static int load_column_records(struct verify_command *j, struct history *h, struct error *err)
{
    struct offline_instance *local = &j->local;
    struct control_client control = { 0 };
    json_t *request = control_pack("{ss so}", "command", "column-records", "instance",
                                   control_text(j->options.instance));
    int status = EX_OK;
    if (control_client_ask(&control, j->options.conf_dir, request)) {
        history_apply(h, control.entries);
    } else if (!control.absent &&
               control.status != EX_CONFIG) { /* else it does not run the instance */
        status = control.status;
        error_set(err, "%s", control_get_text(control.error, "cause"));
    } else if (control.absent && !config_server(local->config)->zk_servers &&
               access(local->state_dir, F_OK) == 0 &&
               (status = offline_lock(local, err)) == EX_OK) {
        if (!column_filter_records_load(state_get_instance(local->state, local->settings->name), h,
                                        err))
            status = EX_IOERR;
        offline_unlock(local);
    }
    control_client_drop(&control);
    json_decref(request);
    return status;
}

/* Finds the columns that the field filters hide, by the names that they have now. */
static int find_hidden_columns(struct verify_command *j, struct error *err)
{
    const struct instance_settings *s = j->local.settings;
    struct source_context context = { .settings = s,
                                      .filter = j->filter,
                                      .cancel = j->local.query.cancel,
                                      .history = history_new() };
    j->verify.column_filter = context.history;
    if (!column_filter_is_set(&s->filter))
        return EX_OK;
    int status = load_column_records(j, context.history, err);
    if (status == EX_OK && !source_ops_of(s)->update_column_filter(&context, err))
        status = err->transient ? EX_UNAVAILABLE : EX_CONFIG;
    if (status != EX_OK)
        error_prefix(err, "cannot tell which columns are hidden");
    return status;
}

static bool check_conditions(const struct verify *v, struct error *err)
{
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        bool escapes = v->conns[role]->dialect == DIALECT_MYSQL;
        if (v->where[role] && !where_validate(v->where[role], escapes, err))
            return table_pair_prefix_error(role, err);
    }
    return true;
}

static int prepare(struct verify_command *j, struct error *err)
{
    int status = offline_open(&j->local, j->options.conf_dir, j->options.instance, err);
    if (status != EX_OK || (status = take_settings(j, err)) != EX_OK)
        return status;
    if (!connect_sides(j, err))
        return EX_UNAVAILABLE;
    if (!check_conditions(&j->verify, err))
        return EX_USAGE;
    if ((status = find_hidden_columns(j, err)) != EX_OK)
        return status;
    if (!verify_plan(&j->verify, err))
        return err->transient ? EX_UNAVAILABLE : EX_DATAERR;
    const struct error *warning = &j->verify.warning;
    if (warning->cause[0] && !mapping_has_choices(j->verify.mapping))
        print_note("%s. %s", warning->cause, warning->remedy);
    return EX_OK;
}

static int compare(struct verify_command *j)
{
    struct error err;
    int status = prepare(j, &err);
    if (status == EX_OK && !verify_run(&j->verify, &err))
        status = err.code ? EX_IOERR : EX_UNAVAILABLE;
    verify_report_hide();
    if (status != EX_OK)
        return print_fail(status, &err);
    int repaired = j->options.repair ? repair_resend(&j->options, &j->verify) : EX_OK;
    json_t *now = repair_instance_status(&j->options);
    status = verify_report_end(&j->options, &j->verify, control_get_count(now, "lag_ms"));
    json_decref(now);
    return repaired == EX_OK ? status : repaired;
}

int ctl_verify(const char *conf_dir, int argc, char **argv)
{
    struct error err;
    struct verify_command j = { .options.conf_dir = conf_dir };
    int status;
    if (!verify_options_parse(&j.options, argc, argv, &err)) {
        if (!err.remedy[0])
            error_hint(&err, "See canalctl verify --help.");
        status = print_fail(EX_USAGE, &err);
    } else if (j.options.help) {
        status = fputs(verify_usage, stdout) < 0;
    } else {
        verify_report_begin(&j.options);
        status = compare(&j);
    }
    verify_clear(&j.verify);
    db_close(j.verify.conns[SOURCE]);
    db_close(j.verify.conns[TARGET]);
    timezone_free(j.verify.value_options.zone);
    history_free(j.verify.column_filter);
    filter_free(j.filter);
    offline_close(&j.local);
    verify_options_clear(&j.options);
    return status;
}
