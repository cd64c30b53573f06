/* The series named canal_* are canal's own, with its labels, so that its dashboards work. Those
 * named canald_* are added by canald. */
#include "admin/metrics.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "admin/backlog.h"
#include "admin/health.h"
#include "admin/prometheus.h"
#include "admin/status_changelog.h"
#include "admin/status_snapshots.h"
#include "output/output.h"

/* A scrape starts a backlog query, whose result later scrapes give once the lag reaches this. */
enum {
    BACKLOG_LAG_MS = 10 * 1000,
};

static void label_number(struct prometheus_page *p, const char *name, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    prometheus_label(p, name, text);
}

/* Adds value / unit, or no sample if value is negative, which means that it is not known. */
static void gauge_if_known(struct prometheus_page *p, const char *name, int64_t value, double unit,
                           const char *help)
{
    if (value >= 0)
        prometheus_gauge(p, name, (double)value / unit, help);
}

static void add_canal_reader(struct prometheus_page *p, struct instance *i, const struct health *h)
{
    struct state_row stored = instance_state_read(instance_stored_state(i));
    prometheus_label(p, "mode", "spring");
    prometheus_gauge(p, "canal_instance", 1, "Always 1.");
    prometheus_gauge(p, "canal_instance_subscriptions", (double)state_row_subscriber_count(&stored),
                     "Client ids that are subscribed.");
    prometheus_label(p, "parallel", "false");
    prometheus_gauge(p, "canal_instance_parser_mode", 1, "Always 1.");
    prometheus_label(p, "parser", "0");
    prometheus_counter(p, "canal_instance_received_binlog_bytes", (double)h->source.received_bytes,
                       "Bytes received from the source.");
    prometheus_label(p, "parser", "0");
    prometheus_counter(p, "canal_instance_publish_blocking_time", (double)h->ring.blocked_ms,
                       "Milliseconds for which reading was held up.");
    prometheus_counter(p, "canal_instance_sink_blocking_time", (double)h->ring.blocked_ms,
                       "Milliseconds spent waiting for room in the ring.");
    prometheus_counter(p, "canal_instance_transactions", (double)h->ring.put.transactions,
                       "Ends of transactions put into the ring.");
    gauge_if_known(p, "canal_instance_traffic_delay", h->read_lag_ms, 1,
                   "Milliseconds by which reading is behind the source.");
    state_row_free(&stored);
}

static void add_canal_store(struct prometheus_page *p, struct instance *i, const struct health *h)
{
    const struct instance_settings *s = instance_settings(i);
    const struct ring_counters *put = &h->ring.put, *acked = &h->ring.acked;
    prometheus_label(p, "batchMode", s->item_size ? "ITEMSIZE" : "MEMSIZE");
    label_number(p, "size", s->ring_entries);
    prometheus_gauge(p, "canal_instance_store", 1, "Always 1.");
    prometheus_counter(p, "canal_instance_store_produce_seq", (double)put->entries - 1,
                       "Number of the last entry put into the ring.");
    prometheus_counter(p, "canal_instance_store_consume_seq", (double)acked->entries - 1,
                       "Number of the last entry acknowledged.");
    prometheus_counter(p, "canal_instance_store_produce_mem", (double)put->bytes,
                       "Bytes put into the ring.");
    prometheus_counter(p, "canal_instance_store_consume_mem", (double)acked->bytes,
                       "Bytes acknowledged.");
    prometheus_counter(p, "canal_instance_put_rows", (double)put->rows, "Rows put into the ring.");
    prometheus_counter(p, "canal_instance_get_rows",
                       (double)batches_counters(consumer_batches(instance_consumer(i)))->rows,
                       "Rows sent to clients, repeats included.");
    prometheus_counter(p, "canal_instance_ack_rows", (double)acked->rows, "Rows acknowledged.");
    gauge_if_known(p, "canal_instance_put_delay", h->read_lag_ms, 1,
                   "Milliseconds by which the ring is behind the source.");
    gauge_if_known(p, "canal_instance_get_delay", h->get_lag_ms, 1,
                   "Milliseconds by which fetching is behind the source.");
    gauge_if_known(p, "canal_instance_ack_delay", h->lag_ms, 1,
                   "Milliseconds by which acknowledging is behind the source.");
}

static void add_request_errors(struct prometheus_page *p, const struct request_stats *stats)
{
    for (int n = 0; n < REQUEST_STATS_ERRORS; n++) {
        label_number(p, "errorCode", REQUEST_STATS_FIRST_ERROR + n);
        prometheus_counter(p, "canal_instance_client_request_error", (double)stats->errors[n],
                           "Requests that were refused.");
    }
}

static void add_canal_clients(struct prometheus_page *p, const struct request_stats *stats)
{
    static const char *const packets[REQUEST_STATS_PACKETS] = { "SUBSCRIPTION", "UNSUBSCRIPTION",
                                                                "GET", "CLIENTACK",
                                                                "CLIENTROLLBACK" };
    static const char *const bounds[REQUEST_STATS_BUCKETS] = { "2.5", "10.0", "25.0", "100.0",
                                                               "+Inf" };
    for (size_t n = 0; n < REQUEST_STATS_PACKETS; n++) {
        prometheus_label(p, "packetType", packets[n]);
        prometheus_counter(p, "canal_instance_client_packets", (double)stats->packets[n],
                           "Requests served, without the GETs that found nothing.");
    }
    prometheus_counter(p, "canal_instance_client_bytes", (double)stats->bytes,
                       "Bytes sent to clients.");
    prometheus_counter(p, "canal_instance_client_empty_batches", (double)stats->empty_batches,
                       "GETs that found nothing.");
    add_request_errors(p, stats);
    prometheus_family(p, "canal_instance_client_request_latency", "histogram",
                      "Milliseconds from a request to its reply.");
    uint64_t count = 0;
    for (size_t n = 0; n < REQUEST_STATS_BUCKETS; n++) {
        count += stats->latencies[n];
        prometheus_label(p, "le", bounds[n]);
        prometheus_sample(p, "_bucket", (double)count);
    }
    prometheus_sample(p, "_count", (double)count);
    prometheus_sample(p, "_sum", (double)stats->latency_us / 1000);
}

static void add_state(struct prometheus_page *p, struct instance *i, const struct health *h)
{
    prometheus_label(p, "source", instance_settings(i)->source->name);
    prometheus_gauge(p, "canald_instance_info", 1, "Always 1.");
    for (enum health_state state = 0; state < HEALTH_STATES; state++) {
        prometheus_label(p, "state", health_state_names[state]);
        prometheus_gauge(p, "canald_instance_state", state == h->state,
                         "1 for the state that it is in.");
    }
    prometheus_gauge(p, "canald_instance_healthy", !h->problem,
                     "1 if /healthz finds no problem with it.");
    if (h->state == HEALTH_STOPPED) {
        prometheus_label(p, "code", h->reader.failure.code ? h->reader.failure.code : "");
        prometheus_gauge(p, "canald_instance_stop_info", 1,
                         "The code of the error that has stopped it.");
    }
    prometheus_gauge(p, "canald_instance_on_standby", h->source.on_standby,
                     "1 while it reads the standby server.");
    prometheus_counter(p, "canald_instance_errors_total", (double)h->reader.failures,
                       "Failures of the reader, each retry included.");
    prometheus_counter(p, "canald_instance_skips_total", (double)h->skips,
                       "Events, gaps and ranges of changes skipped at an operator's request.");
    prometheus_counter(p, "canald_instance_seeks_total",
                       (double)consumer_stats(instance_consumer(i))->seeks,
                       "Moves of the cursor by canalctl seek.");
    prometheus_counter(p, "canald_instance_statements_without_rows_total",
                       (double)h->source.statements,
                       "Changes that the source logged as statements, without their rows.");
}

static void add_lag(struct prometheus_page *p, struct instance *i, const struct health *h)
{
    size_t clients = 0;
    for (struct client_info *c = LIST_FIRST(&consumer_stats(instance_consumer(i))->clients); c;
         c = LIST_NEXT(c, link))
        clients++;
    double by_entries = (double)h->ring.held_entries / (double)instance_settings(i)->ring_entries;
    double by_bytes = (double)h->ring.held_bytes / (double)h->ring_bytes;
    gauge_if_known(p, "canald_instance_lag_seconds", h->lag_ms, 1000,
                   "Age of the oldest change that is not acknowledged.");
    gauge_if_known(p, "canald_instance_read_lag_seconds", h->read_lag_ms, 1000,
                   "Age of the oldest change that may not have been read.");
    prometheus_gauge(p, "canald_instance_archive_lag_seconds", (double)h->archive_lag_ms / 1000,
                     "Age of the oldest change that the source has yet to archive.");
    gauge_if_known(p, "canald_instance_contact_age_seconds", h->contact_age_ms, 1000,
                   "Time since the source was last heard from.");
    prometheus_gauge(p, "canald_instance_stall_seconds", (double)h->stalled_ms / 1000,
                     "Time for which changes have waited without any acknowledgement.");
    prometheus_gauge(p, "canald_instance_ring_fill_ratio", MAX(by_entries, by_bytes),
                     "How full the ring is, by entries or by bytes.");
    prometheus_gauge(p, "canald_instance_clients", (double)clients, "Connections that use it.");
    prometheus_gauge(p, "canald_instance_held_transactions", (double)h->source.held,
                     "Transactions that are open or prepared, and held until they end.");
    prometheus_gauge(p, "canald_instance_held_age_seconds",
                     h->held_age_ms > 0 ? (double)h->held_age_ms / 1000 : 0,
                     "Age of the oldest transaction that is held.");
}

static void add_backlog(struct prometheus_page *p, struct instance *i)
{
    struct backlog s = backlog_recent(i);
    gauge_if_known(p, "canald_instance_lag_bytes", s.unacked_bytes, 1,
                   "Bytes of binlog or redo archive after the cursor.");
    if (backlog_finds_cursor(i) || backlog_misses_cursor(i))
        prometheus_gauge(p, "canald_instance_cursor_in_log", !backlog_misses_cursor(i),
                         "0 if the source does not have the cursor's position.");
    gauge_if_known(p, "canald_instance_purge_margin_bytes", s.margin_bytes, 1,
                   "Bytes of binlog or redo archive before the cursor.");
    gauge_if_known(p, "canald_instance_purge_margin_seconds", s.margin_seconds, 1,
                   "Time until the source may remove the file that the cursor is in.");
    gauge_if_known(p, "canald_instance_purge_room_bytes", s.room_bytes, 1,
                   "Bytes that may be written before the source's size limit removes that file.");
}

static void add_gauge(void *page, const char *name, double value, const char *help)
{
    prometheus_gauge(page, name, value, help);
}

static void add_counter(void *page, const char *name, double value, const char *help)
{
    prometheus_counter(page, name, value, help);
}

static void add_output(struct prometheus_page *p, const struct instance *i)
{
    const struct output_ops *output = output_ops_of(instance_settings(i)->output);
    struct output_status s;
    if (consumer_output_status(instance_consumer(i), &s))
        output->add_metrics(&s, &(struct output_metrics){ add_gauge, add_counter, p });
}

static void add_instance(struct prometheus_page *p, struct admin_context *context,
                         struct instance *i)
{
    struct health h;
    health_get(i, HEALTH_STALL_MS, &h);
    prometheus_destination(p, instance_settings(i)->name);
    add_canal_reader(p, i, &h);
    add_canal_store(p, i, &h);
    add_canal_clients(p, &consumer_stats(instance_consumer(i))->requests);
    add_state(p, i, &h);
    add_lag(p, i, &h);
    status_changelog_add_metrics(p, i);
    status_snapshots_add_metrics(p, i);
    add_output(p, i);
    if (h.lag_ms >= BACKLOG_LAG_MS || h.held_age_ms >= BACKLOG_LAG_MS)
        add_backlog(p, i);
    backlog_refresh_health(context, i);
}

static void count_problem(void *count, const char *instance, const struct error *err)
{
    (void)instance;
    (void)err;
    ++*(size_t *)count;
}

static void add_daemon(struct prometheus_page *p, const struct admin_context *context)
{
    struct error err;
    size_t problems = 0;
    reload_problems(context->daemon.reload, count_problem, &problems);
    prometheus_label(p, "version", PACKAGE_VERSION);
    prometheus_gauge(p, "canald_build_info", 1, "Always 1.");
    prometheus_gauge(p, "canald_state_file_failing", state_failing(context->daemon.state, &err),
                     "1 while the state file cannot be written.");
    prometheus_gauge(p, "canald_reload_problems", (double)problems,
                     "Files whose edits are broken, and so not in force.");
}

/* The number of names in a directory of /proc, or -1. */
static int64_t count_entries(const char *path)
{
    DIR *dir = opendir(path);
    if (!dir)
        return -1;
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(dir));)
        count += entry->d_name[0] != '.';
    closedir(dir);
    return count;
}

static void add_memory(struct prometheus_page *p)
{
    char line[128], *rest;
    FILE *statm = fopen("/proc/self/statm", "re");
    if (statm && fgets(line, sizeof line, statm)) {
        double page_size = (double)sysconf(_SC_PAGESIZE);
        prometheus_gauge(p, "process_virtual_memory_bytes", strtod(line, &rest) * page_size,
                         "Address space in use.");
        prometheus_gauge(p, "process_resident_memory_bytes", strtod(rest, NULL) * page_size,
                         "Memory in use.");
    }
    if (statm)
        fclose(statm);
}

static void add_process(struct prometheus_page *p, const struct admin_context *context)
{
    struct timespec cpu;
    struct rlimit files;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0)
        prometheus_counter(p, "process_cpu_seconds_total",
                           (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9, "Processor time used.");
    prometheus_gauge(p, "process_start_time_seconds", (double)context->started_ms / 1000,
                     "When the daemon started, since 1970.");
    add_memory(p);
    gauge_if_known(p, "process_threads", count_entries("/proc/self/task"), 1, "Threads.");
    gauge_if_known(p, "process_open_fds", count_entries("/proc/self/fd") - 1, 1,
                   "File descriptors in use.");
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        prometheus_gauge(p, "process_max_fds", (double)files.rlim_cur, "File descriptors allowed.");
}

void metrics_write(struct admin_context *context, struct buf *out)
{
    struct prometheus_page p = { 0 };
    struct registry *registry = context->daemon.registry;
    for (size_t n = 0; n < registry_count(registry); n++)
        add_instance(&p, context, registry_at(registry, n));
    prometheus_destination(&p, "");
    add_request_errors(&p, registry_unmatched_requests(registry));
    prometheus_destination(&p, NULL);
    add_daemon(&p, context);
    add_process(&p, context);
    prometheus_finish(&p, out);
}
