#include "admin/status_output.h"

#include "admin/control_protocol.h"
#include "output/output.h"

static json_t *describe(const struct instance *i, const struct output_ops *output)
{
    struct output_status s;
    if (output != output_ops_of(instance_settings(i)->output) ||
        !consumer_output_status(instance_consumer(i), &s))
        return json_null();
    json_t *o =
        control_pack("{so sb}", "servers", control_text(output->servers(instance_settings(i))),
                     "blocked", s.blocked);
    control_set(o, "waiting_messages", control_count((int64_t)s.waiting_messages));
    control_set(o, "waiting_bytes", control_count((int64_t)s.waiting_bytes));
    control_set(o, "waiting_ms", control_count(s.waiting_ms));
    control_set(o, "confirmed_messages", control_count((int64_t)s.confirmed_messages));
    control_set(o, "confirmed_bytes", control_count((int64_t)s.confirmed_bytes));
    control_set(o, "errors", control_count((int64_t)s.errors));
    control_set(o, "failure", s.failure.cause[0] ? control_error(&s.failure) : json_null());
    return o;
}

void status_output_add_members(json_t *status, const struct instance *i)
{
    for (const struct output_ops *const *output = outputs; *output; output++) {
        if ((*output)->consumer)
            control_set(status, (*output)->config.name, describe(i, *output));
    }
}

static void add_gauge(void *page, const char *name, double value, const char *help)
{
    prometheus_gauge(page, name, value, help);
}

static void add_counter(void *page, const char *name, double value, const char *help)
{
    prometheus_counter(page, name, value, help);
}

void status_output_add_metrics(struct prometheus_page *p, const struct instance *i)
{
    const struct output_ops *output = output_ops_of(instance_settings(i)->output);
    struct output_status s;
    if (consumer_output_status(instance_consumer(i), &s))
        output->add_metrics(&s, &(struct output_metrics){ add_gauge, add_counter, p });
}
