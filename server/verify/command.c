#include "verify/command.h"

#include <signal.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "verify/report.h"
#include "verify/repair.h"
#include "instance/sources.h"
#include "snapshot/where.h"
#include "state/column_filter_records.h"

struct job {
    struct verify_options options;
    struct local local;
    struct filter *filter;
    struct verify verify;
};

/* See side_open_odbc. */
static void time_out(int number)
{
    static const char text[] =
        "canalctl: an ODBC driver has not answered in time. If its database is "
        "only slow, raise --timeout.\n";
    (void)number;
    _exit(write(STDERR_FILENO, text, sizeof text - 1) < 0 ? EX_IOERR : EX_UNAVAILABLE);
}

static bool catch_up(void *job, uint64_t suspects)
{
    fflush(stdout);
    verify_report_waiting(suspects);
    return verify_stream_catch_up(&((struct job *)job)->options);
}

static bool report(void *job, struct pair *p, const struct difference *d, struct error *err)
{
    struct job *j = job;
    bool listed = p->listed < (uint64_t)j->options.most_listed;
    ++*(listed ? &p->listed : &p->unlisted);
    if (listed)
        verify_report_difference(p, d);
    return !j->options.repair || verify_stream_note(&j->verify, p, d, err);
}

/* The filter and the server are those that the daemon has in use, if it runs. */
static int take_settings(struct job *j, const struct endpoint **server, struct error *err)
{
    const struct verify_options *o = &j->options;
    const struct instance_settings *s = j->local.settings;
    json_t *status = verify_stream_status(o);
    bool standby = message_get_flag(json_object_get(status, "source"), "standby");
    *server = standby && s->standby.host ? &s->standby : &s->master;
    j->filter = filter_new(&s->filter,
                           message_get_text(json_object_get(status, "filter"), "subscriber"), err);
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
        .manner = { zone_open(o->timezone ? o->timezone : s->timezone, err), s->sql_values,
                    s->connection_charset ? charset_find_java(s->connection_charset) : NULL },
        .where = { o->where, o->target_where ? o->target_where : o->where },
        .depth = o->depth,
        .sample = (uint64_t)o->sample,
        .looks = (unsigned)o->looks,
        .advance = verify_report_advance,
        .catch_up = catch_up,
        .report = report,
        .arg = j,
    };
    return j->verify.manner.zone ? EX_OK : o->timezone ? EX_USAGE : EX_CONFIG;
}

static bool connect_sides(struct job *j, const struct endpoint *server, struct error *err)
{
    const struct instance_settings *s = j->local.settings;
    int64_t timeout = j->options.timeout_seconds;
    struct side **sides = j->verify.sides;
    sides[SOURCE] = s->source == SOURCE_DM8 ? side_open_dm8(s, j->filter, timeout, err)
                                            : side_open_mysql(s, server, timeout, err);
    if (!sides[SOURCE])
        return pair_blame(SOURCE, err);
    sides[TARGET] = target_open(&j->options.target, timeout, err);
    if (sides[TARGET])
        return true;
    if (!strstr(err->remedy, "ssl-mode")) /* other remedies are worded for a source */
        error_hint(err, "Check --target and its password, and that the database is up.");
    return pair_blame(TARGET, err);
}

/* Gets the records from the daemon, or from the state file if none runs. */
static int load_column_records(struct job *j, struct history *h, struct error *err)
{
    struct local *local = &j->local;
    struct link link = { 0 };
    json_t *request = message_pack("{ss so}", "command", "column-records", "instance",
                                   message_text(j->options.instance));
    int status = EX_OK;
    if (link_ask(&link, j->options.conf_dir, request)) {
        history_apply(h, link.entries);
    } else if (!link.absent && link.status != EX_CONFIG) { /* else it does not run the instance */
        status = link.status;
        error_set(err, "%s", message_get_text(link.error, "cause"));
    } else if (link.absent && !config_server(local->config)->zk_servers &&
               access(local->state_dir, F_OK) == 0 && (status = local_lock(local, err)) == EX_OK) {
        if (!column_records_load(state_ledger(local->state, local->settings->name), h, err))
            status = EX_IOERR;
        local_unlock(local);
    }
    link_drop(&link);
    json_decref(request);
    return status;
}

/* Finds the columns that the field filters hide, by the names that they have now. */
static int find_hidden_columns(struct job *j, struct error *err)
{
    const struct instance_settings *s = j->local.settings;
    struct source_context context = {
        .settings = s, .filter = j->filter, .stop = j->local.probe.stop, .history = history_new()
    };
    j->verify.column_filter = context.history;
    if (!column_filter_is_set(&s->filter))
        return EX_OK;
    int status = load_column_records(j, context.history, err);
    if (status == EX_OK && !sources_for(s)->update_column_filter(&context, err))
        status = err->transient ? EX_UNAVAILABLE : EX_CONFIG;
    if (status != EX_OK)
        error_prefix(err, "cannot tell which columns are hidden");
    return status;
}

static bool check_conditions(const struct verify *v, struct error *err)
{
    for (enum role role = SOURCE; role < ROLES; role++) {
        bool escapes = v->sides[role]->dialect == DIALECT_MYSQL;
        if (v->where[role] && !condition_check(v->where[role], escapes, err))
            return pair_blame(role, err);
    }
    return true;
}

static int prepare(struct job *j, struct error *err)
{
    const struct endpoint *server;
    int status = local_open(&j->local, j->options.conf_dir, j->options.instance, err);
    if (status != EX_OK || (status = take_settings(j, &server, err)) != EX_OK)
        return status;
    if (!connect_sides(j, server, err))
        return EX_UNAVAILABLE;
    if (!check_conditions(&j->verify, err))
        return EX_USAGE;
    if ((status = find_hidden_columns(j, err)) != EX_OK)
        return status;
    if (!verify_plan(&j->verify, err))
        return err->transient ? EX_UNAVAILABLE : EX_DATAERR;
    const struct error *warning = &j->verify.warning;
    if (warning->cause[0] && !mapping_has_choices(j->verify.mapping))
        output_note("%s. %s", warning->cause, warning->remedy);
    return EX_OK;
}

static int compare(struct job *j)
{
    struct error err;
    int status = prepare(j, &err);
    if (status == EX_OK && !verify_run(&j->verify, &err))
        status = err.code ? EX_IOERR : EX_UNAVAILABLE;
    verify_report_hide();
    if (status != EX_OK)
        return output_fail(status, &err);
    int repaired = j->options.repair ? verify_stream_repair(&j->options, &j->verify) : EX_OK;
    json_t *now = verify_stream_status(&j->options);
    status = verify_report_end(&j->options, &j->verify, message_get_count(now, "lag_ms"));
    json_decref(now);
    return repaired == EX_OK ? status : repaired;
}

int ctl_verify(const char *conf_dir, int argc, char **argv)
{
    struct error err;
    struct job j = { .options.conf_dir = conf_dir };
    int status;
    if (!verify_options_parse(&j.options, argc, argv, &err)) {
        if (!err.remedy[0])
            error_hint(&err, "See canalctl verify --help.");
        status = output_fail(EX_USAGE, &err);
    } else if (j.options.help) {
        status = fputs(verify_usage, stdout) < 0;
    } else {
        signal(SIGALRM, time_out);
        verify_report_begin(&j.options);
        status = compare(&j);
    }
    verify_clear(&j.verify);
    side_close(j.verify.sides[SOURCE]);
    side_close(j.verify.sides[TARGET]);
    zone_free(j.verify.manner.zone);
    history_free(j.verify.column_filter);
    filter_free(j.filter);
    local_close(&j.local);
    verify_options_clear(&j.options);
    return status;
}
