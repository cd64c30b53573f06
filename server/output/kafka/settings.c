#include "output/kafka/settings.h"

#include <stdlib.h>

#include "config/values.h"
#include "output/kafka/options.h"
#include "output/mq/routes.h"
#include "protocol/alloc.h"

static void warn_of_rule(void *lookup, const char *key, const struct error *why)
{
    lookup_warn(lookup, key, "%s", why->cause);
}

static bool check_routes(const struct lookup *l, const struct instance_settings *s,
                         struct error *err)
{
    const char *key;
    struct routes_warner warner = { warn_of_rule, (void *)l };
    struct routes *routes = routes_new(s, &warner, &key, err);
    if (!routes)
        return lookup_add_location(l, key, err);
    routes_free(routes);
    if (s->kafka->partition_hash && s->kafka->partitions == 1 && !s->kafka->topic_partitions)
        lookup_warn(l, "canal.mq.partitionHash",
                    "everything goes to partition 0 unless canal.mq.partitionsNum is set");
    return true;
}

bool kafka_settings_load(const struct lookup *l, struct instance_settings *s, struct error *err)
{
    struct kafka_settings *k = s->kafka = xcalloc(1, sizeof *k);
    if (!values_load(l, KEY_KAFKA, k, err))
        return false;
    if (!k->topic)
        k->topic = xstrdup(s->name);
    return check_routes(l, s, err) && kafka_options_load(l, k, err);
}

void kafka_settings_free(struct kafka_settings *k)
{
    if (!k)
        return;
    values_free(KEY_KAFKA, k);
    for (size_t n = 0; n < k->option_count; n++) {
        free(k->options[n].name);
        free(k->options[n].value);
    }
    free(k->options);
    free(k);
}

bool kafka_same_options(const struct kafka_settings *a, const struct kafka_settings *b)
{
    if (!a || !b)
        return a == b;
    bool same = a->option_count == b->option_count;
    for (size_t n = 0; same && n < a->option_count; n++)
        same = strcmp(a->options[n].name, b->options[n].name) == 0 &&
               strcmp(a->options[n].value, b->options[n].value) == 0;
    return same;
}

void kafka_settings_print(const struct kafka_settings *k, struct buf *out)
{
    if (!k)
        return;
    values_print(KEY_KAFKA, k, out);
    for (const struct kafka_option *o = k->options; o < k->options + k->option_count; o++) {
        char *key = xasprintf("kafka.%s", o->name);
        properties_write(out, key, kafka_option_is_secret(o->name) ? "********" : o->value);
        free(key);
    }
}
