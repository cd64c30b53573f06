#include "admin/config_watch.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"

struct seen {
    uint64_t stamp; /* of the files when they were last read */
    bool removed;   /* its file has gone, though it is still listed */
    uint64_t round;
};

struct config_watch {
    struct config *config;
    struct state *state;
    struct map seen; /* by name */
    uint64_t round;
    struct config_change *first, **end;
};

void config_change_free(struct config_change *c)
{
    instance_config_free(&c->plan);
    buf_free(&c->keys);
    free(c->name);
    free(c);
}

struct config_watch *config_watch_new(struct config *config, struct state *state)
{
    struct config_watch *s = xcalloc(1, sizeof *s);
    *s = (struct config_watch){ .config = config, .state = state };
    return s;
}

void config_watch_free(struct config_watch *s)
{
    if (s)
        map_clear(&s->seen, free);
    free(s);
}

static struct config_change *add_change(struct config_watch *s, const char *name)
{
    struct config_change *c = xcalloc(1, sizeof *c);
    c->name = xstrdup(name);
    *s->end = c;
    s->end = &c->next;
    return c;
}

static bool reread_server(struct config_watch *s)
{
    struct config_change *c = add_change(s, NULL);
    struct buf need_restart = { 0 };
    bool good = config_reload(s->config, &c->keys, &need_restart, &c->err);
    c->kind = good && need_restart.size == 0 ? CONFIG_CHANGE_SERVER_GOOD : CONFIG_CHANGE_BROKEN;
    if (good && need_restart.size > 0) {
        error_set(&c->err, "these keys take effect only at a start: %s", buf_text(&need_restart));
        error_hint(&c->err, "Restart canald.");
    }
    buf_free(&need_restart);
    return good;
}

static void look_at(struct config_watch *s, const char *name, bool everything)
{
    uint64_t stamp = config_instance_stamp(s->config, name);
    struct seen *seen = map_get(&s->seen, span_of(name));
    bool changed = !seen || seen->stamp != stamp;
    if (!seen) {
        seen = xcalloc(1, sizeof *seen);
        map_put(&s->seen, span_of(name), seen);
    }
    seen->round = s->round;
    if (!changed && !everything)
        return;
    struct config_change *c = add_change(s, name);
    if (stamp == 0 && (seen->stamp != 0 || seen->removed)) {
        c->kind = CONFIG_CHANGE_REMOVE;
        seen->removed = true;
    } else {
        c->kind = instance_config_load(s->config, name, s->state, &c->plan, &c->err)
                      ? CONFIG_CHANGE_PUT
                      : CONFIG_CHANGE_BROKEN;
        seen->removed = false;
    }
    seen->stamp = stamp;
}

struct config_change *config_watch_poll(struct config_watch *s, bool everything)
{
    s->first = NULL;
    s->end = &s->first;
    if (everything && s->round > 0 && !reread_server(s))
        return s->first;
    s->round++;
    size_t count;
    char **names = config_instance_names(s->config, &count);
    for (size_t i = 0; i < count; i++)
        look_at(s, names[i], everything);
    config_free_names(names, count);
    for (struct map_walk w = { 0 }; map_next(&s->seen, &w);) {
        if (((struct seen *)w.value)->round != s->round) {
            add_change(s, (const char *)w.key.data)->kind = CONFIG_CHANGE_REMOVE;
            free(map_remove(&s->seen, w.key));
        }
    }
    return s->first;
}
