#include "config/follower.h"

#include <stdlib.h>

#include "base/text.h"
#include "config/destinations.h"
#include "config/validate.h"
#include "config/values.h"

static bool validate_upstream_name(const struct lookup *l, const char *upstream, struct error *err)
{
    if (lookup_find(l, FOLLOWER_KEY) != properties_get(&l->instance, FOLLOWER_KEY))
        return config_refuse(l, FOLLOWER_KEY, "here it would make every instance a follower",
                             "Move it to the follower's instance.properties.", err);
    if (strcmp(upstream, l->name) == 0)
        return config_refuse(l, FOLLOWER_KEY, "a follower cannot be its own upstream",
                             "Name the folder of the instance that reads the source.", err);
    return destinations_validate_name(span_of(upstream), err) ||
           lookup_add_location(l, FOLLOWER_KEY, err);
}

bool follower_find_upstream(const struct lookup *l, char **upstream, struct error *err)
{
    struct instance_values v = { 0 };
    bool good = values_load_key(l, key_find(FOLLOWER_KEY), FOLLOWER_KEY, &v, err) &&
                (!v.settings.upstream || validate_upstream_name(l, v.settings.upstream, err));
    if (!good)
        text_replace(&v.settings.upstream, NULL);
    *upstream = v.settings.upstream;
    return good;
}

static bool refuse_upstreams_key(const struct lookup *l, const struct property *p,
                                 struct error *err)
{
    error_set(err, "a follower cannot set this key, which belongs to its upstream \"%s\"",
              l->upstream->name);
    error_hint(err, "Remove it, or move it to %s.", l->upstream->instance.path);
    return lookup_add_line_location(p, p->key, err);
}

bool follower_validate(const struct lookup *l, struct error *err)
{
    if (config_has_value(l->upstream, FOLLOWER_KEY)) {
        error_set(err, "\"%s\" is a follower itself", l->upstream->name);
        error_hint(err, "Name the instance that reads the source, and repeat here the filters of "
                        "that follower.");
        return lookup_add_location(l, FOLLOWER_KEY, err);
    }
    for (const struct property *p = l->instance.first; p; p = p->next) {
        const struct config_key *k = key_find(p->key);
        if (k && k->scope == KEY_UPSTREAM && p->value[0] && !p->overridden)
            return refuse_upstreams_key(l, p, err);
    }
    return true;
}
