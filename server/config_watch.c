#include "config_watch.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"

struct seen {
    uint64_t stamp; /* of the files when they were last read */
    bool removed;   /* its file has gone, though it is still listed */
    uint64_t round;
};

struct scan {
    struct config *config;
    struct state *state;
    struct map seen; /* by name */
    uint64_t round;
    struct change *first, **end;
};

void change_free(struct change *c)
{
    fleet_plan_free(&c->plan);
    buf_free(&c->keys);
    free(c->name);
    free(c);
}

struct scan *scan_new(struct config *config, struct state *state)
{
    struct scan *s = xcalloc(1, sizeof *s);
    *s = (struct scan){ .config = config, .state = state };
    return s;
}

void scan_free(struct scan *s)
{
    if (s)
        map_clear(&s->seen, free);
    free(s);
}

static struct change *add_change(struct scan *s, const char *name)
{
    struct change *c = xcalloc(1, sizeof *c);
    c->name = xstrdup(name);
    *s->end = c;
    s->end = &c->next;
    return c;
}

static bool reread_server(struct scan *s)
{
    struct change *c = add_change(s, NULL);
    struct buf need_restart = { 0 };
    bool good = config_reload(s->config, &c->keys, &need_restart, &c->err);
    c->kind = good && need_restart.size == 0 ? CHANGE_SERVER_GOOD : CHANGE_BROKEN;
    if (good && need_restart.size > 0) {
        error_set(&c->err, "these keys take effect only at a start: %s", buf_text(&need_restart));
        error_hint(&c->err, "Restart canald.");
    }
    buf_free(&need_restart);
    return good;
}

static void look_at(struct scan *s, const char *name, bool everything)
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
    struct change *c = add_change(s, name);
    if (stamp == 0 && (seen->stamp != 0 || seen->removed)) {
        c->kind = CHANGE_REMOVE;
        seen->removed = true;
    } else {
        c->kind =
            fleet_plan(s->config, name, s->state, &c->plan, &c->err) ? CHANGE_PUT : CHANGE_BROKEN;
        seen->removed = false;
    }
    seen->stamp = stamp;
}

struct change *scan_run(struct scan *s, bool everything)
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
            add_change(s, (const char *)w.key.data)->kind = CHANGE_REMOVE;
            free(map_remove(&s->seen, w.key));
        }
    }
    return s->first;
}
