#include "config/unknown_keys.h"
#include "config/similar_keys.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "config/destinations.h"
#include "config/keys.h"
#include "config/validate.h"
#include "config/values.h"
#include "protocol/alloc.h"

static bool is_accepted(const struct config_key *k, const char *value)
{
    bool accepted = !value[0];
    struct span rest = span_of(k->choices), choice;
    while (!accepted && text_next_item(&rest, ',', &choice)) {
        char *pattern = text_copy(choice);
        accepted = fnmatch(pattern, value, FNM_CASEFOLD) == 0;
        free(pattern);
    }
    return accepted;
}

/* Whether value chooses canal's store in ZooKeeper, and canal.zkServers is set. Without that key,
 * the cursor that canal kept there would be ignored. */
static bool is_cluster_store(const struct lookup *l, const struct config_key *k, const char *value)
{
    return strstr(k->name, "spring.xml") && fnmatch("*default-instance.xml", value, 0) == 0 &&
           config_has_value(l, "canal.zkServers");
}

static bool validate_refused(const struct lookup *l, const struct config_key *k,
                             const struct property *p, struct error *err)
{
    struct expansion value;
    if (!lookup_expand(l, p, &value, err))
        return lookup_add_line_location(p, p->key, err);
    bool accepted = is_accepted(k, value.text) || is_cluster_store(l, k, value.text);
    if (accepted && strstr(value.text, "memory-instance.xml"))
        lookup_warn(l, p->key, "canald keeps the cursor across restarts all the same");
    if (!accepted && k->choices && !value.secret)
        error_set(err, "\"%.200s\" is not supported", value.text);
    else if (!accepted)
        error_set(err, "this key is not supported");
    free(value.text);
    return accepted || error_hint(err, "%s", k->help) || lookup_add_line_location(p, p->key, err);
}

/* Whether the file has ${KEY}, or gives the variable's value to the key of a like name, as a script
 * that writes the file from the environment does. */
static bool is_referred_to(const struct properties *file, const struct property *variable)
{
    const char *key = variable->key, *similar = key_find_misspelt(key);
    const struct property *copy = similar ? properties_get(file, similar) : NULL;
    if (!variable->path && copy && strcmp(copy->value, variable->value) == 0)
        return true;
    size_t size = strlen(key);
    for (const struct property *p = file->first; p; p = p->next) {
        for (const char *at = p->value; (at = strstr(at, "${")); at += 2) {
            if (strncmp(at + 2, key, size) == 0 && (at[2 + size] == '}' || at[2 + size] == ':'))
                return true;
        }
    }
    return false;
}

/* A name in canal.properties or the environment may be there for any instance's ${NAME}. */
static bool is_referred_to_by_instances(const struct lookup *l, const struct property *p)
{
    const struct config_key *conf_dir = key_find("canal.conf.dir");
    struct server_values v = { 0 };
    struct destinations folders = { 0 };
    struct error unused;
    bool found = false;
    if (values_load_key(l, conf_dir, conf_dir->name, &v, &unused) &&
        destinations_add_folders(&folders, v.settings.conf_dir, &unused)) {
        for (size_t i = 0; !found && i < folders.count; i++) {
            struct properties file = { 0 };
            char *path =
                xasprintf("%s/%s/instance.properties", v.settings.conf_dir, folders.items[i]);
            found = properties_read(&file, path, NULL, &unused) && is_referred_to(&file, p);
            properties_free(&file);
            free(path);
        }
    }
    destinations_free(&folders);
    free(v.settings.conf_dir);
    return found;
}

/* Whether p, which is no known key, is there to be used as ${KEY}. */
static bool is_variable(const struct lookup *l, const struct property *p)
{
    return is_referred_to(&l->instance, p) || is_referred_to(&l->server, p) ||
           is_referred_to(&l->environment, p) || (!l->name && is_referred_to_by_instances(l, p));
}

/* Returns the first run in key of the characters that keys are made of. The rest may be a value. */
static char *ascii_key_part(const char *key)
{
    while (*key && !isalnum((uint8_t)*key))
        key++;
    size_t size = 0;
    while (isalnum((uint8_t)key[size]) || (key[size] && strchr("._-", key[size])))
        size++;
    return xstrndup(key, size);
}

/* A line that resembles no key may be the rest of a password, and is not quoted. */
static void warn_unknown(const struct lookup *l, const struct property *p, const char *name)
{
    struct error warning;
    const char *nearest = key_nearest(name);
    error_set(&warning, "ignored");
    if (nearest)
        error_hint(&warning, "Did you mean %s?", nearest);
    char *what = nearest || strncmp(name, "canal", 5) == 0 ? xasprintf("unknown key %s", name)
                                                           : xstrdup("unknown key");
    lookup_add_line_location(p, what, &warning);
    log_failure(LOG_LEVEL_WARNING, l->name, NULL, &warning);
    free(what);
}

static bool refuse_near_miss(const struct property *p, const char *name, const char *nearest,
                             struct error *err)
{
    error_set(err, "it looks like one for TLS, a filter or a login, which must not be ignored");
    if (nearest && key_is_for_safety(nearest))
        error_hint(err, "Did you mean %s? Correct the key, or remove it.", nearest);
    else
        error_hint(err, "Correct the key by instance.properties(5) and canal.properties(5), or "
                        "remove it.");
    char *what = nearest || strncasecmp(name, "canal", 5) == 0 ? xasprintf("unknown key %s", name)
                                                               : xstrdup("unknown key");
    lookup_add_line_location(p, what, err);
    free(what);
    return false;
}

/* canal.mq.* is otherwise ignored, as the keys of other queues are there. */
static bool is_misplaced_mq_key(const char *name)
{
    const struct config_key *k = key_find(name);
    return k && strcmp(k->name, "canal.mq.*") == 0 && key_mentions_tls(name);
}

/* A full-width colon or a no-break space looks right, and would leave the key at its default. */
static bool validate_unknown(const struct lookup *l, const struct property *p, struct error *err)
{
    char *name = ascii_key_part(p->key);
    bool valid = true;
    if (!utf8_is_ascii(span_of(p->key)) && key_find(name)) {
        error_set(err, "a character next to the key is not ASCII");
        error_hint(err, "Type the blanks and the = again, in their plain forms.");
        valid = lookup_add_line_location(p, name, err);
    } else if (p->value[0] && (key_is_near_miss(name) || is_misplaced_mq_key(name))) {
        valid = is_variable(l, p) || refuse_near_miss(p, name, key_nearest(name), err);
    } else if (!l->quiet && !is_variable(l, p)) {
        warn_unknown(l, p, name);
    }
    free(name);
    return valid;
}

static bool resembles_safety_key(const char *name)
{
    const char *meant = key_find_misspelt(name);
    return meant && key_is_for_safety(meant);
}

/* The environment is mostly other programs'. But CANAL_PASSWD is meant for canal.passwd, as Spring
 * would read it, and filter.black.regex for the key that ends so. */
static bool validate_foreign(const struct lookup *l, const struct property *p, struct error *err)
{
    bool dotted = strchr(p->key, '.');
    if (!p->value[0] || (!dotted && strncasecmp(p->key, "canal", 5) != 0))
        return true;
    char *name = ascii_key_part(p->key);
    const char *meant = key_find_misspelt(name);
    bool near_miss =
        dotted ? !key_find(p->key) && key_is_near_miss(name) : resembles_safety_key(name);
    bool valid = !near_miss || is_variable(l, p) ||
                 refuse_near_miss(p, name, meant ? meant : key_nearest(name), err);
    free(name);
    return valid;
}

/* Whether k excludes tables or columns, which a mistake in its value would let through. */
static bool hides_data(const struct config_key *k)
{
    return strstr(k->name, ".filter.black.") || strstr(k->name, ".filter.field");
}

static bool report_mistake(const struct lookup *l, const struct config_key *k,
                           const struct property *p, const char *mistake, const char *remedy,
                           struct error *err)
{
    if (!hides_data(k)) {
        lookup_warn(l, p->key, "%s. %s", mistake, remedy);
        return true;
    }
    error_set(err, "%s", mistake);
    error_hint(err, "%s", remedy);
    return lookup_add_line_location(p, p->key, err);
}

/* Any text is valid, so these mistakes would otherwise go unnoticed. */
static bool validate_text(const struct lookup *l, const struct config_key *k,
                          const struct property *p, struct error *err)
{
    struct span value = span_of(p->value);
    if (k->secret && text_trim(value).size != value.size)
        lookup_warn(l, p->key, "an invisible character at one end counts as part of the value");
    if (value.size >= 2 && strchr("\"'", p->value[0]) && p->value[value.size - 1] == p->value[0])
        return report_mistake(l, k, p, "the quotes count as part of the value",
                              "Remove them, unless they are meant.", err);
    if (!k->secret && (strstr(p->value, " #") || strstr(p->value, "\t#")))
        return report_mistake(l, k, p, "the # and what follows it count as part of the value",
                              "Give a comment a line of its own.", err);
    if (!k->secret && strstr(p->value, "\uFF0C"))
        return report_mistake(l, k, p, "a full-width comma does not separate items",
                              "Type a plain comma.", err);
    return true;
}

/* Of two lines with one key the later counts, so what only the earlier (p) excludes would be
 * delivered. The black list of canal's stock file names system tables, which are excluded
 * anyway. */
static bool validate_overridden(const struct properties *layer, const struct property *p,
                                struct error *err)
{
    const struct config_key *k = key_find(p->key);
    const struct property *later = properties_get(layer, p->key);
    if (!k || !hides_data(k) || strstr(later->value, p->value) ||
        strcmp(p->value, "mysql\\.slave_.*") == 0)
        return true;
    error_set(err, "line %zu has the same key, and would replace this one", later->line);
    error_hint(err, "Join the two lists with a comma, or remove one line.");
    return lookup_add_line_location(p, p->key, err);
}

/* Whether the list in p seems to continue on the next line without a backslash, so that the next
 * line is read as a key. */
static bool is_cut_off(const struct property *p)
{
    const struct property *next = p->next;
    if (!p->path || !next || key_find(next->key) || strncmp(next->key, "canal", 5) == 0)
        return false;
    return p->value[0] ? strchr(",/|", p->value[strlen(p->value) - 1]) != NULL : !next->value[0];
}

static bool validate_used(const struct lookup *l, const struct properties *layer,
                          const struct config_key *k, const struct property *p, struct error *err)
{
    if (layer == &l->instance && k->scope == KEY_SERVER) {
        if (p->value[0] && key_is_for_safety(k->name)) {
            error_set(err, "this key has no effect in an instance's file");
            error_hint(err, "Move it to canal.properties, where it applies to every instance.");
            return lookup_add_line_location(p, p->key, err);
        }
        lookup_warn(l, p->key, "has no effect here; it belongs in canal.properties");
    }
    if ((k->type == KEY_TEXT || k->type == KEY_PATH) && !validate_text(l, k, p, err))
        return false;
    if (hides_data(k) && is_cut_off(p))
        return report_mistake(l, k, p, "the next line is not part of the list",
                              "End this line with a backslash, and put no blank after that.", err);
    if (p->lost_escape)
        return report_mistake(l, k, p, "a single backslash is dropped", "Write \\\\ to keep one.",
                              err);
    if (p->lost_backslash)
        lookup_warn(l, p->key, "a single backslash is dropped. Write \\\\ to keep one.");
    return true;
}

static void warn_ignored(const struct lookup *l, const struct properties *layer, const bool *seen)
{
    struct buf names = { 0 };
    for (size_t i = 0; i < keys_count(); i++) {
        if (seen[i])
            buf_printf(&names, "%s%s", names.size > 0 ? ", " : "", keys_at(i)->name);
    }
    if (names.size > 0 && !l->quiet)
        log_warning(l->name, "%s: canald has no use for these keys, and ignores them: %s",
                    layer->path ? layer->path : "environment", buf_text(&names));
    buf_free(&names);
}

static size_t index_of(const struct config_key *k)
{
    size_t index = 0;
    while (keys_at(index) != k)
        index++;
    return index;
}

/* Whether p is an environment variable without canal's or canald's prefix. */
static bool is_foreign(const struct property *p)
{
    return !p->path && strncmp(p->key, "canal.", 6) != 0 && strncmp(p->key, "canald.", 7) != 0;
}

bool unknown_keys_validate(const struct lookup *l, const struct properties *layer,
                           struct error *err)
{
    bool *ignored = xcalloc(keys_count(), sizeof *ignored), valid = true;
    for (const struct property *p = layer->first; p && valid; p = p->next) {
        if (p->overridden) {
            valid = validate_overridden(layer, p, err);
            continue;
        }
        const struct config_key *k = key_find(p->key);
        if (k && k->type == KEY_REFUSED && resembles_safety_key(p->key))
            k = NULL; /* a pattern has matched a typo, as *.mode does master.ssl.mode */
        if (p->value[0] && is_misplaced_mq_key(p->key))
            k = NULL;
        if (is_foreign(p))
            valid = validate_foreign(l, p, err);
        else if (!k)
            valid = validate_unknown(l, p, err);
        else if (k->type == KEY_IGNORED)
            ignored[index_of(k)] |= p->value[0] != '\0';
        else if (lookup_find(l, p->key) != p)
            continue;
        else if (k->type == KEY_REFUSED)
            valid = validate_refused(l, k, p, err);
        else
            valid = validate_used(l, layer, k, p, err);
    }
    if (valid)
        warn_ignored(l, layer, ignored);
    free(ignored);
    return valid;
}
