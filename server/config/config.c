#include "config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "config/destinations.h"
#include "config/follower.h"
#include "config/module.h"
#include "config/unknown_keys.h"
#include "config/validate.h"
#include "config/values.h"
#include "protocol/alloc.h"

#define SYSTEM_DIR SYSCONFDIR "/canald"
#define SYSTEM_STATE_DIR LOCALSTATEDIR "/lib/canald"

struct config {
    char *dir;
    bool quiet;
    struct server_values values;
    void **module_values; /* by the module's index; NULL unless its kind is CONFIG_SERVER */
    struct destinations listed;
    /* The folders that the last successful auto scan found, so a failed one stops no instance. */
    struct destinations *scanned;
};

static char *normalize_dir(const char *dir)
{
    if (!dir)
        return xstrdup(SYSTEM_DIR);
    size_t size = strlen(dir);
    while (size > 1 && dir[size - 1] == '/')
        size--;
    return size > 0 ? xstrndup(dir, size) : xstrdup(".");
}

static char *default_state_dir(const char *dir)
{
    struct stat dir_stat, system_stat;
    bool is_system_dir = stat(dir, &dir_stat) == 0 && stat(SYSTEM_DIR, &system_stat) == 0 &&
                         dir_stat.st_dev == system_stat.st_dev &&
                         dir_stat.st_ino == system_stat.st_ino;
    return is_system_dir ? xstrdup(SYSTEM_STATE_DIR) : text_path(dir, ".state");
}

static bool list_instances(struct config *c, const struct lookup *l, struct error *err)
{
    const char *expr = c->values.destinations_expr;
    return destinations_parse(&c->listed, expr ? expr : c->values.destinations, expr != NULL,
                              err) ||
           lookup_add_location(l, expr ? "canal.destinations.expr" : "canal.destinations", err);
}

/* *own needs free_module_values even after a failure. */
static bool load_module_values(const struct lookup *l, const struct config_module *m, void **own,
                               struct error *err)
{
    if (m->size == 0)
        return true;
    *own = xcalloc(1, m->size);
    return values_load(l, m->keys, *own, err);
}

static void free_module_values(void **values)
{
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (!values[i])
            continue;
        if (m->free_extra)
            m->free_extra(values[i]);
        values_free(m->keys, values[i]);
        free(values[i]);
    }
    free(values);
}

static void print_module_values(void *const *values, bool follower, struct buf *out)
{
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (!values[i])
            continue;
        values_print(m->keys, values[i], follower, out);
        if (m->print_extra)
            m->print_extra(values[i], out);
    }
}

static bool load_server_values(struct config *c, const struct lookup *l, struct error *err)
{
    struct server_settings *s = &c->values.settings;
    if (!values_load(l, server_keys, &c->values, err))
        return false;
    if (!validate_server_settings(l, s, err))
        return false;
    if (s->output->validate_server && !s->output->validate_server(l, s, NULL, err))
        return false;
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (m->kind != CONFIG_SERVER)
            continue;
        if (!load_module_values(l, m, &c->module_values[i], err))
            return false;
        if (m->validate_server && !m->validate_server(l, s, c->module_values[i], err))
            return false;
    }
    return true;
}

static struct config *load_server(const char *dir, bool quiet, struct error *err)
{
    struct config *c = xcalloc(1, sizeof *c);
    c->dir = normalize_dir(dir);
    c->quiet = quiet;
    c->module_values = xcalloc(config_module_count(), sizeof *c->module_values);
    c->scanned = xcalloc(1, sizeof *c->scanned);
    struct server_settings *s = &c->values.settings;
    struct lookup l = { .dir = c->dir, .quiet = quiet };
    bool loaded = lookup_open(&l, err) && unknown_keys_validate(&l, &l.server, err) &&
                  unknown_keys_validate(&l, &l.environment, err) &&
                  load_server_values(c, &l, err) && list_instances(c, &l, err) &&
                  (!s->auto_scan || destinations_add_folders(c->scanned, s->conf_dir, err) ||
                   lookup_add_location(&l, "canal.conf.dir", err));
    lookup_close(&l);
    if (!loaded) {
        config_free(c);
        return NULL;
    }
    if (!s->state_dir)
        s->state_dir = default_state_dir(c->dir);
    return c;
}

struct config *config_load(const char *dir, struct error *err)
{
    return load_server(dir, false, err);
}

struct config *config_load_quietly(const char *dir, struct error *err)
{
    return load_server(dir, true, err);
}

void config_free(struct config *c)
{
    if (!c)
        return;
    values_free(server_keys, &c->values);
    free_module_values(c->module_values);
    destinations_free(&c->listed);
    destinations_free(c->scanned);
    free(c->scanned);
    free(c->dir);
    free(c);
}

const struct server_settings *config_server(const struct config *c)
{
    return &c->values.settings;
}

static void add_key_name(struct buf *list, const char *name)
{
    buf_printf(list, "%s%s", list->size > 0 ? ", " : "", name);
}

static void list_changed_keys(const struct config_key *table, const void *a, const void *b,
                              struct buf *changed)
{
    for (const struct config_key *k = table; k && k->name; k++) {
        if (key_has_field(k) && !values_same(k, a, b))
            add_key_name(changed, k->name);
    }
}

static void list_changed_modules(void *const *a, void *const *b, struct buf *changed)
{
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (!a[i] || !b[i])
            continue;
        list_changed_keys(m->keys, a[i], b[i], changed);
        const char *extra = m->changed_extra ? m->changed_extra(a[i], b[i]) : NULL;
        if (extra)
            add_key_name(changed, extra);
    }
}

bool config_reload(struct config *c, struct buf *applied, struct buf *need_restart,
                   struct error *err)
{
    struct config *reloaded = load_server(c->dir, true, err);
    if (!reloaded)
        return false;
    for (const struct config_key *k = server_keys; k->name; k++) {
        if (values_same(k, &c->values, &reloaded->values))
            continue;
        if (k->live)
            values_swap(k, &c->values, &reloaded->values);
        add_key_name(k->live ? applied : need_restart, k->name);
    }
    list_changed_modules(c->module_values, reloaded->module_values, need_restart);
    destinations_free(&c->listed);
    destinations_add_all(&c->listed, &reloaded->listed);
    config_free(reloaded);
    return true;
}

char *config_state_dir(const char *dir, struct error *err)
{
    const struct config_key *k = key_find("canald.state.dir");
    char *normalized = normalize_dir(dir), *found = NULL;
    struct server_values v = { 0 };
    struct lookup l = { .dir = normalized, .quiet = true };
    if (lookup_open(&l, err) && values_load_key(&l, k, k->name, &v, err))
        found = v.settings.state_dir ? v.settings.state_dir : default_state_dir(normalized);
    lookup_close(&l);
    free(normalized);
    return found;
}

static void rescan_folders(const struct config *c)
{
    struct destinations found = { 0 };
    struct error err;
    if (destinations_add_folders(&found, c->values.settings.conf_dir, &err)) {
        destinations_free(c->scanned);
        *c->scanned = found;
    } else if (!c->quiet) {
        log_failure(LOG_LEVEL_WARNING, NULL, "auto scan", &err);
    }
}

char **config_instance_names(const struct config *c, size_t *count)
{
    struct destinations all = { 0 };
    destinations_add_all(&all, &c->listed);
    if (c->values.settings.auto_scan) {
        rescan_folders(c);
        destinations_add_all(&all, c->scanned);
    }
    destinations_sort(&all);
    *count = all.count;
    return all.items;
}

void config_free_names(char **names, size_t count)
{
    destinations_free(&(struct destinations){ names, count });
}

static char *instance_path(const struct config *c, const char *name)
{
    return xasprintf("%s/%s/instance.properties", c->values.settings.conf_dir, name);
}

/* As in canal, an instance needs no file if its source is named elsewhere. */
static bool read_instance_file(const struct config *c, struct lookup *l, struct error *err)
{
    char *path = instance_path(c, l->name);
    bool missing, done = properties_read(&l->instance, path, &missing, err);
    if (done && missing && !lookup_find(l, "canal.instance.master.address")) {
        error_set(err, "%s does not exist", path);
        done = error_hint(err, "Create it, or take the name out of canal.destinations.");
    }
    free(path);
    return done;
}

static bool load_lazy(const struct lookup *l, struct instance_values *v, struct error *err)
{
    char *key = xasprintf("canal.instance.%s.lazy", l->name);
    const struct property *own = lookup_find(l, key);
    bool loaded = !own || !own->value[0] ||
                  values_load_key(l, key_find("canal.instance.global.lazy"), key, v, err);
    free(key);
    return loaded;
}

static bool load_instance_modules(const struct lookup *l, struct instance_values *v,
                                  struct error *err)
{
    struct instance_settings *s = &v->settings;
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (m->kind == CONFIG_SERVER || (m->kind == CONFIG_OUTPUT && m != s->output))
            continue;
        if (!load_module_values(l, m, &v->module_values[i], err))
            return false;
        if (m == s->source)
            s->source_settings = v->module_values[i];
        if (m == s->output)
            s->output_settings = v->module_values[i];
    }
    return true;
}

/* upstream is NULL unless v is a follower's. */
static bool validate_instance_modules(const struct lookup *l, const struct server_settings *server,
                                      const struct instance_settings *upstream,
                                      struct instance_values *v, struct error *err)
{
    struct instance_settings *s = &v->settings;
    for (size_t i = 0; i < config_module_count(); i++) {
        const struct config_module *m = config_module_at(i);
        if (m->kind == CONFIG_OUTPUT && m != s->output)
            continue;
        void *own = v->module_values[i];
        if (m->kind == CONFIG_SOURCE && m != s->source) {
            if (m->validate_unused && !m->validate_unused(l, own, err))
                return false;
        } else if (m->validate_instance && !m->validate_instance(l, server, s, own, err)) {
            return false;
        }
        if (upstream && m->merge_upstream && !m->merge_upstream(l, s, upstream, err))
            return false;
    }
    return true;
}

/* l has read its files. upstream is NULL unless they are a follower's. */
static struct instance_settings *load_settings(const struct config *c, const struct lookup *l,
                                               const struct instance_settings *upstream,
                                               struct error *err)
{
    struct instance_values *v = xcalloc(1, sizeof *v);
    v->settings.name = xstrdup(l->name);
    v->settings.output = c->values.settings.output; /* stays unless canald.output is set */
    v->module_values = xcalloc(config_module_count(), sizeof *v->module_values);
    if (unknown_keys_validate(l, &l->instance, err) && values_load(l, instance_keys, v, err) &&
        load_lazy(l, v, err) && load_instance_modules(l, v, err) &&
        validate_instance_settings(l, v, err) &&
        validate_instance_modules(l, &c->values.settings, upstream, v, err))
        return &v->settings;
    config_free_instance(&v->settings);
    return NULL;
}

static bool read_upstream_files(const struct config *c, struct lookup *l, struct error *err)
{
    const struct server_settings *s = &c->values.settings;
    if (destinations_contain(&c->listed, l->name) ||
        (s->auto_scan && destinations_is_folder(s->conf_dir, l->name)))
        return lookup_open(l, err) && read_instance_file(c, l, err);
    error_set(err, "there is no destination \"%s\"", l->name);
    return error_hint(err, s->auto_scan
                               ? "Name the folder of the instance that reads the source."
                               : "Name an instance of canal.destinations, or add this one there.");
}

/* The upstream is loaded too, quietly, since it logs its own warnings. */
static struct instance_settings *load_follower(const struct config *c, struct lookup *l,
                                               const char *upstream_name, struct error *err)
{
    struct lookup upstream_lookup = { .dir = c->dir, .name = upstream_name, .quiet = true };
    struct instance_settings *upstream = NULL, *follower = NULL;
    l->upstream = &upstream_lookup;
    if (!read_upstream_files(c, &upstream_lookup, err)) {
        lookup_add_location(l, FOLLOWER_KEY, err);
    } else if (follower_validate(l, err)) {
        upstream = load_settings(c, &upstream_lookup, NULL, err);
        if (upstream)
            follower = load_settings(c, l, upstream, err);
        else
            lookup_add_location(l, FOLLOWER_KEY, err);
    }
    l->upstream = NULL;
    config_free_instance(upstream);
    lookup_close(&upstream_lookup);
    return follower;
}

struct instance_settings *config_load_instance(const struct config *c, const char *name,
                                               struct error *err)
{
    struct lookup l = { .dir = c->dir, .name = name, .quiet = c->quiet };
    struct instance_settings *s = NULL;
    char *upstream = NULL;
    if (destinations_validate_name(span_of(name), err) && lookup_open(&l, err) &&
        read_instance_file(c, &l, err) && follower_find_upstream(&l, &upstream, err))
        s = upstream ? load_follower(c, &l, upstream, err) : load_settings(c, &l, NULL, err);
    free(upstream);
    lookup_close(&l);
    return s;
}

static void **module_values_of(const struct instance_settings *s)
{
    return ((const struct instance_values *)s)->module_values;
}

void config_free_instance(struct instance_settings *s)
{
    if (!s)
        return;
    values_free(instance_keys, s);
    free_module_values(module_values_of(s));
    free(s->filter.upstream_regex);
    free(s->name);
    free(s->meta_path);
    free(s);
}

void config_list_changes(const struct instance_settings *a, const struct instance_settings *b,
                         struct buf *changed)
{
    /* The change log is the upstream's, and its limits do not concern a follower's reader. */
    struct instance_values compared = *(const struct instance_values *)b;
    if (a->upstream && b->upstream) {
        compared.settings.changelog_bytes = a->changelog_bytes;
        compared.settings.changelog_keep_hours = a->changelog_keep_hours;
    }
    list_changed_keys(instance_keys, a, &compared, changed);
    /* A follower's white list is its own and its upstream's together. */
    if (span_equal(span_of(a->filter.regex), span_of(b->filter.regex)) &&
        !span_equal(span_of(a->filter.upstream_regex), span_of(b->filter.upstream_regex)))
        add_key_name(changed, "canal.instance.filter.regex");
    list_changed_modules(module_values_of(a), module_values_of(b), changed);
}

/* Appends the identity, size and times of the file to stamp, and frees path. Returns false if there
 * is no such file. */
static bool add_stamp(struct buf *stamp, char *path)
{
    struct stat st = { 0 };
    bool exists = stat(path, &st) == 0 || (errno != ENOENT && errno != ENOTDIR);
    buf_add(stamp, &st.st_ino, sizeof st.st_ino);
    buf_add(stamp, &st.st_size, sizeof st.st_size);
    buf_add(stamp, &st.st_mtim, sizeof st.st_mtim);
    buf_add(stamp, &st.st_ctim, sizeof st.st_ctim);
    free(path);
    return exists;
}

/* The upstream that the instance's file names, or NULL. The caller frees it. */
static char *read_upstream_name(const struct config *c, const char *name)
{
    struct error unused;
    struct lookup l = { .dir = c->dir, .name = name, .quiet = true };
    char *path = instance_path(c, name), *upstream = NULL;
    bool found = properties_read(&l.instance, path, NULL, &unused) &&
                 properties_get(&l.instance, FOLLOWER_KEY) && lookup_open(&l, &unused) &&
                 follower_find_upstream(&l, &upstream, &unused);
    lookup_close(&l);
    free(path);
    return found ? upstream : NULL;
}

uint64_t config_instance_stamp(const struct config *c, const char *name)
{
    struct buf stamp = { 0 };
    add_stamp(&stamp, text_path(c->dir, "canal.properties"));
    bool exists = add_stamp(&stamp, instance_path(c, name));
    char *upstream = read_upstream_name(c, name);
    if (upstream)
        add_stamp(&stamp, instance_path(c, upstream));
    uint64_t hash = exists ? map_hash(buf_span(&stamp)) | 1 : 0;
    free(upstream);
    buf_free(&stamp);
    return hash;
}

void config_print_server(const struct config *c, struct buf *out)
{
    values_print(server_keys, &c->values, false, out);
    print_module_values(c->module_values, false, out);
}

void config_print_instance(const struct instance_settings *s, struct buf *out)
{
    bool follower = s->upstream != NULL;
    buf_printf(out, "\n# %s %s\n", follower ? "follower" : "instance", s->name);
    if (follower) {
        buf_printf(out, "# The source's keys are those of %s, and the filters include its own.\n",
                   s->upstream);
        buf_add_text(out, "# within the upstream's ");
        properties_write(out, "canal.instance.filter.regex", s->filter.upstream_regex);
    }
    values_print(instance_keys, s, follower, out);
    print_module_values(module_values_of(s), follower, out);
}
