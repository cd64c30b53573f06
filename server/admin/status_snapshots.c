#include "admin/status_snapshots.h"

#include <stdlib.h>

struct docket *snapshots_docket(const struct instance *i)
{
    struct docket *d = instance_reader(i) ? reader_docket(instance_reader(i)) : NULL;
    return d && docket_is_open(d) ? d : NULL;
}

static bool has_ended(const struct docket_report *r)
{
    return r->progress.ended || r->wish == WISH_CANCEL;
}

static bool is_unfinished(const struct docket_report *r)
{
    return r->wish != WISH_CANCEL && !(r->progress.ended && r->acknowledged);
}

static const char *state_of(const struct docket_report *r)
{
    if (r->wish == WISH_CANCEL)
        return "cancelled";
    if (r->progress.ended)
        return r->progress.tables_failed > 0 ? "failed" : "done";
    if (r->wish == WISH_PAUSE)
        return "paused";
    return r->progress.begun ? "running" : "waiting";
}

bool snapshots_cannot_run(const struct instance *i, bool or_paused, struct error *why)
{
    const char *name = instance_settings(i)->name;
    struct reader_status status;
    reader_status(instance_reader(i), &status);
    if (status.state == READER_STOPPED) {
        error_set(why, "it cannot run while the instance is stopped");
        error_hint(why,
                   "canalctl status %s says why, and what to do. The snapshot runs once the "
                   "instance does.",
                   name);
    } else if (status.state == READER_PAUSED && or_paused) {
        error_set(why, "it cannot run while the instance is paused");
        error_hint(why, "Run canalctl resume %s.", name);
    } else {
        return false;
    }
    return true;
}

json_t *snapshots_describe(const struct instance *i, const struct docket_report *r)
{
    static const char *const kinds[] = {
        [ORDER_TABLES] = "tables", [ORDER_INITIAL] = "initial", [ORDER_REPAIR] = "repair"
    };
    const struct docket_progress *p = &r->progress;
    json_t *o = message_pack("{so ss ss sb}", "id", message_count((int64_t)r->id), "kind",
                             kinds[r->kind], "state", state_of(r), "ended", has_ended(r));
    message_set(o, "acknowledged", json_boolean(r->acknowledged));
    message_set(o, "table", message_text(p->table[0] ? p->table : NULL));
    message_set(o, "where", message_text(r->where[0] ? r->where : NULL));
    message_set(o, "tables", message_count((int64_t)p->tables));
    message_set(o, "done_tables", message_count((int64_t)p->tables_done));
    message_set(o, "failed_tables", message_count((int64_t)p->tables_failed));
    message_set(o, "sent_rows", message_count((int64_t)p->rows));
    message_set(o, "scanned_rows", message_count((int64_t)p->looked));
    message_set(o, "estimated_rows", message_count((int64_t)p->estimate));
    struct error trouble;
    if (has_ended(r) || !snapshots_cannot_run(i, true, &trouble))
        trouble = p->trouble;
    message_set(o, "trouble", trouble.cause[0] ? message_error(&trouble) : json_null());
    return o;
}

static struct docket_report *reports_of(const struct instance *i, size_t *count)
{
    *count = 0;
    return snapshots_docket(i) ? docket_reports(snapshots_docket(i), count) : NULL;
}

json_t *snapshots_list(const struct instance *i, bool all)
{
    size_t count;
    struct docket_report *reports = reports_of(i, &count);
    json_t *list = message_pack("[]");
    for (size_t n = 0; n < count; n++) {
        const struct docket_report *r = &reports[n];
        if (all || is_unfinished(r) || (r->progress.tables_failed > 0 && r->wish != WISH_CANCEL))
            message_append(list, snapshots_describe(i, r));
    }
    free(reports);
    return list;
}

void snapshots_add_metrics(struct page *p, const struct instance *i)
{
    struct docket *d = snapshots_docket(i);
    struct docket_totals totals = d ? docket_totals(d) : (struct docket_totals){ 0 };
    uint64_t unfinished = 0, paused = 0, tables = 0, rows = 0;
    size_t count;
    struct docket_report *reports = reports_of(i, &count);
    for (size_t n = 0; n < count; n++) {
        const struct docket_progress *r = &reports[n].progress;
        if (has_ended(&reports[n]))
            continue;
        unfinished++;
        paused += reports[n].wish == WISH_PAUSE;
        tables += r->tables - r->tables_done - r->tables_failed;
        rows += r->estimate - r->looked;
    }
    free(reports);
    page_gauge(p, "canald_snapshots", (double)unfinished, "Snapshots that have not ended.");
    page_gauge(p, "canald_snapshots_paused", (double)paused, "Those of them that are paused.");
    page_gauge(p, "canald_snapshot_remaining_tables", (double)tables,
               "Tables that they have yet to finish.");
    page_gauge(p, "canald_snapshot_remaining_rows", (double)rows,
               "Rows that they have yet to read, by the source's estimate.");
    page_counter(p, "canald_snapshot_rows_total", (double)totals.rows, "Rows sent by snapshots.");
    page_counter(p, "canald_snapshot_chunks_total", (double)totals.chunks,
                 "Chunks sent by snapshots.");
    page_counter(p, "canald_snapshot_failures_total", (double)totals.failures,
                 "Tables that a snapshot has given up.");
}
