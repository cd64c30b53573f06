#include "admin/status_snapshots.h"

#include <stdlib.h>

struct snapshot_queue *status_snapshots_queue(const struct instance *i)
{
    struct snapshot_queue *queue =
        instance_reader(i) ? reader_snapshot_queue(instance_reader(i)) : NULL;
    return queue && snapshot_queue_is_open(queue) ? queue : NULL;
}

static bool has_ended(const struct snapshot_report *r)
{
    return r->progress.ended || r->desired == SNAPSHOT_DESIRED_CANCEL;
}

static bool is_unfinished(const struct snapshot_report *r)
{
    return r->desired != SNAPSHOT_DESIRED_CANCEL && !(r->progress.ended && r->acknowledged);
}

static const char *state_of(const struct snapshot_report *r)
{
    if (r->desired == SNAPSHOT_DESIRED_CANCEL)
        return "cancelled";
    if (r->progress.ended)
        return r->progress.tables_failed > 0 ? "failed" : "done";
    if (r->desired == SNAPSHOT_DESIRED_PAUSE)
        return "paused";
    return r->progress.begun ? "running" : "waiting";
}

bool status_snapshots_cannot_run(const struct instance *i, bool or_paused, struct error *why)
{
    const char *name = instance_settings(i)->name;
    struct reader_status status;
    consumer_status(instance_consumer(i), &status);
    if (status.state == READER_STOPPED) {
        error_set(why, "it cannot run while the instance is stopped");
        error_hint(why,
                   "canalctl status %s says why, and what to do. The snapshot runs once the "
                   "instance does.",
                   name);
    } else if (status.state == READER_PAUSED && or_paused) {
        error_set(why, "it cannot run while the instance is paused");
        const char *upstream = instance_settings(i)->upstream;
        error_hint(why, "Run canalctl resume %s.",
                   upstream && !instance_is_paused(i) ? upstream : name);
    } else {
        return false;
    }
    return true;
}

json_t *status_snapshots_describe(const struct instance *i, const struct snapshot_report *r)
{
    static const char *const kinds[] = { [SNAPSHOT_KIND_TABLES] = "tables",
                                         [SNAPSHOT_KIND_INITIAL] = "initial",
                                         [SNAPSHOT_KIND_REPAIR] = "repair" };
    const struct snapshot_progress *p = &r->progress;
    json_t *o = control_pack("{so ss ss sb}", "id", control_count((int64_t)r->id), "kind",
                             kinds[r->kind], "state", state_of(r), "ended", has_ended(r));
    control_set(o, "acknowledged", json_boolean(r->acknowledged));
    control_set(o, "table", control_text(p->table[0] ? p->table : NULL));
    control_set(o, "where", control_text(r->where[0] ? r->where : NULL));
    control_set(o, "tables", control_count((int64_t)p->tables));
    control_set(o, "done_tables", control_count((int64_t)p->tables_done));
    control_set(o, "failed_tables", control_count((int64_t)p->tables_failed));
    control_set(o, "sent_rows", control_count((int64_t)p->rows));
    control_set(o, "scanned_rows", control_count((int64_t)p->examined));
    control_set(o, "estimated_rows", control_count((int64_t)p->estimate));
    struct error last_error;
    if (has_ended(r) || !status_snapshots_cannot_run(i, true, &last_error))
        last_error = p->last_error;
    control_set(o, "trouble", last_error.cause[0] ? control_error(&last_error) : json_null());
    return o;
}

static struct snapshot_report *reports_of(const struct instance *i, size_t *count)
{
    *count = 0;
    return status_snapshots_queue(i) ? snapshot_queue_reports(status_snapshots_queue(i), count)
                                     : NULL;
}

json_t *status_snapshots_list(const struct instance *i, bool all)
{
    size_t count;
    struct snapshot_report *reports = reports_of(i, &count);
    json_t *list = control_pack("[]");
    for (size_t n = 0; n < count; n++) {
        const struct snapshot_report *r = &reports[n];
        if (all || is_unfinished(r) ||
            (r->progress.tables_failed > 0 && r->desired != SNAPSHOT_DESIRED_CANCEL))
            control_append(list, status_snapshots_describe(i, r));
    }
    free(reports);
    return list;
}

void status_snapshots_add_metrics(struct prometheus_page *p, const struct instance *i)
{
    struct snapshot_queue *queue = status_snapshots_queue(i);
    struct snapshot_totals totals =
        queue ? snapshot_queue_totals(queue) : (struct snapshot_totals){ 0 };
    uint64_t unfinished = 0, paused = 0, tables = 0, rows = 0;
    size_t count;
    struct snapshot_report *reports = reports_of(i, &count);
    for (size_t n = 0; n < count; n++) {
        const struct snapshot_progress *r = &reports[n].progress;
        if (has_ended(&reports[n]))
            continue;
        unfinished++;
        paused += reports[n].desired == SNAPSHOT_DESIRED_PAUSE;
        tables += r->tables - r->tables_done - r->tables_failed;
        rows += r->estimate - r->examined;
    }
    free(reports);
    prometheus_gauge(p, "canald_snapshots", (double)unfinished, "Snapshots that have not ended.");
    prometheus_gauge(p, "canald_snapshots_paused", (double)paused,
                     "Those of them that are paused.");
    prometheus_gauge(p, "canald_snapshot_remaining_tables", (double)tables,
                     "Tables that they have yet to finish.");
    prometheus_gauge(p, "canald_snapshot_remaining_rows", (double)rows,
                     "Rows that they have yet to read, by the source's estimate.");
    prometheus_counter(p, "canald_snapshot_rows_total", (double)totals.rows,
                       "Rows sent by snapshots.");
    prometheus_counter(p, "canald_snapshot_chunks_total", (double)totals.chunks,
                       "Chunks sent by snapshots.");
    prometheus_counter(p, "canald_snapshot_failures_total", (double)totals.failures,
                       "Tables that a snapshot has failed to send.");
}
