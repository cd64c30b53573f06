#include "admin/status_changelog.h"

const char *status_changelog_reads_from(const struct instance *i)
{
    if (instance_is_replaying(i))
        return "changelog";
    return instance_reader(i) && reader_feed_stats(instance_reader(i))->on_source ? "source" : NULL;
}

json_t *status_changelog_describe(const struct instance *i)
{
    struct changelog_status s;
    json_t *o = json_null();
    changelog_status(instance_changelog(i), &s);
    if (!instance_is_passive(i) && (s.max_bytes > 0 || s.segments > 0)) {
        o = control_pack("{so so so sb}", "bytes", control_count((int64_t)s.bytes), "max_bytes",
                         control_count((int64_t)s.max_bytes), "segments",
                         control_count((int64_t)s.segments), "full", s.full);
        control_set(o, "held_by", control_text(s.held_by));
        control_set(o, "time_left_ms", control_count(s.time_left_ms));
        control_set(o, "oldest_ms", control_count(s.oldest_ms > 0 ? s.oldest_ms : -1));
        control_set(o, "synced_position", control_text(s.written));
        control_set(o, "failure", s.full ? control_error(&s.failure) : json_null());
    }
    changelog_status_free(&s);
    return o;
}

static void add_shared_metrics(struct prometheus_page *p, const struct instance *i)
{
    struct changelog_status s;
    changelog_status(instance_changelog(i), &s);
    prometheus_gauge(p, "canald_changelog_bytes", (double)s.bytes, "Size of its segments.");
    prometheus_gauge(p, "canald_changelog_limit_bytes", (double)s.max_bytes,
                     "The value of canald.changelog.bytes.");
    prometheus_gauge(p, "canald_changelog_full", s.full,
                     "1 while changes that a consumer has left waiting cannot be written.");
    if (s.time_left_ms >= 0)
        prometheus_gauge(p, "canald_changelog_time_left_seconds", (double)s.time_left_ms / 1000,
                         "Time until it is full, at the rate of the last minute.");
    if (s.held_by) {
        prometheus_label(p, "consumer", s.held_by);
        prometheus_gauge(p, "canald_changelog_held_by_info", 1,
                         "The destination that is furthest behind.");
    }
    changelog_status_free(&s);
}

void status_changelog_add_metrics(struct prometheus_page *p, const struct instance *i)
{
    const char *upstream = instance_settings(i)->upstream;
    prometheus_gauge(p, "canald_instance_replaying", instance_is_replaying(i),
                     "1 while it takes its changes from the change log.");
    if (upstream) {
        prometheus_label(p, "upstream", upstream);
        prometheus_gauge(p, "canald_follower_info", 1, "Always 1.");
    } else if (!instance_is_passive(i)) {
        add_shared_metrics(p, i);
    }
}
