#include "config/lookup.h"
#include "config/similar_keys.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "config/keys.h"

enum {
    MAX_DEPTH = 32,
    MAX_REFERENCES = 10000,
    MAX_EXPANDED_BYTES = 16 << 20,
};

bool lookup_open(struct lookup *l, struct error *err)
{
    properties_from_environment(&l->environment);
    char *path = text_path(l->dir, "canal.properties");
    bool missing, done = properties_read(&l->server, path, &missing, err);
    if (done && missing) {
        error_set(err, "%s does not exist", path);
        done = error_hint(err, "Name the directory that holds canal.properties with -c.");
    }
    free(path);
    return done;
}

void lookup_close(struct lookup *l)
{
    properties_free(&l->environment);
    properties_free(&l->instance);
    properties_free(&l->server);
}

/* The lookup that has the value of key: l, or that of its upstream. */
static const struct lookup *owner_of(const struct lookup *l, const char *key)
{
    const struct config_key *k = l->upstream ? key_find(key) : NULL;
    return k && k->scope == KEY_UPSTREAM ? l->upstream : l;
}

const struct property *lookup_find(const struct lookup *l, const char *key)
{
    l = owner_of(l, key);
    /* As in canal, a blank variable hides a server key and not an instance key. */
    const struct property *p = properties_get(&l->environment, key);
    if (p && (p->value[0] || !l->name))
        return p;
    p = properties_get(&l->instance, key);
    return p ? p : properties_get(&l->server, key);
}

struct expander {
    const struct lookup *lookup;
    const struct property *open[MAX_DEPTH]; /* being expanded, outermost first */
    size_t open_count, depth, references;
    bool secret, unset;
    struct error *err;
};

/* The offset of the first `byte` in text that is outside braces, or text.size. */
static size_t find_outside_braces(struct span text, uint8_t byte)
{
    size_t at = 0;
    for (size_t depth = 0; at < text.size && (depth > 0 || text.data[at] != byte); at++) {
        depth += text.data[at] == '{';
        depth -= text.data[at] == '}' && depth > 0;
    }
    return at;
}

static bool expand(struct expander *x, struct span text, struct buf *out);

static bool expand_property(struct expander *x, const struct property *p, struct buf *out)
{
    for (size_t i = 0; i < x->open_count; i++) {
        if (x->open[i] == p)
            return error_set(x->err, "${%s} is defined in terms of itself", p->key);
    }
    const struct config_key *k = key_find(p->key);
    x->secret |= k && k->secret;
    const struct lookup *outer = x->lookup;
    x->lookup = owner_of(outer, p->key);
    x->open[x->open_count++] = p;
    bool done = expand(x, span_of(p->value), out);
    x->open_count--;
    x->lookup = outer;
    return done;
}

static bool expand_key(struct expander *x, const char *key, struct buf *out)
{
    if (x->lookup->name && strcmp(key, "canal.instance.destination") == 0) {
        buf_add_text(out, x->lookup->name);
        return true;
    }
    const struct property *p = lookup_find(x->lookup, key);
    x->unset = !p;
    return !p || expand_property(x, p, out);
}

/* An unset ${name} is an error where a blank would turn TLS, a filter or a login off. */
static bool report_unset(const struct expander *x, const char *name)
{
    const struct config_key *k = key_find(x->open[0]->key);
    if (!k || !key_has_field(k) || !key_is_for_safety(k->name)) {
        lookup_warn(x->lookup, x->open[0]->key, "${%s} is not set, and counts as blank", name);
        return true;
    }
    error_set(x->err, "${%s} is not set", name);
    return error_hint(x->err, "Set it, or write ${%s:} if a blank is meant.", name);
}

/* inner is KEY or KEY:DEFAULT, and either part may hold references of its own. */
static bool expand_reference(struct expander *x, struct span inner, struct buf *out)
{
    if (++x->references > MAX_REFERENCES || x->depth + 1 == MAX_DEPTH)
        return error_set(x->err, "its ${...} references are too many or nest too deeply");
    size_t colon = find_outside_braces(inner, ':'), before = out->size;
    struct buf key = { 0 };
    x->depth++;
    bool done =
        expand(x, (struct span){ inner.data, colon }, &key) && expand_key(x, buf_text(&key), out);
    if (done && out->size == before && colon < inner.size)
        done = expand(x, span_from(inner, colon + 1), out);
    else if (done && x->unset && !key_find(buf_text(&key)))
        done = report_unset(x, x->secret ? "..." : buf_text(&key));
    x->unset = false;
    x->depth--;
    buf_free(&key);
    return done;
}

/* A ${ that is never closed is ordinary text. */
static bool expand(struct expander *x, struct span text, struct buf *out)
{
    for (const uint8_t *start; (start = memmem(text.data, text.size, "${", 2));) {
        size_t plain = (size_t)(start - text.data);
        struct span rest = { start + 2, text.size - plain - 2 };
        size_t size = find_outside_braces(rest, '}');
        if (size == rest.size)
            break;
        buf_add(out, text.data, plain);
        if (!expand_reference(x, (struct span){ rest.data, size }, out))
            return false;
        text = span_from(rest, size + 1);
    }
    buf_add_span(out, text);
    return out->size <= MAX_EXPANDED_BYTES ||
           error_set(x->err, "its ${...} references make it longer than %d bytes",
                     MAX_EXPANDED_BYTES);
}

bool lookup_expand(const struct lookup *l, const struct property *p, struct expansion *out,
                   struct error *err)
{
    struct expander x = { .lookup = l, .err = err };
    struct buf text = { 0 };
    bool done = expand_property(&x, p, &text);
    if (done && !x.secret && !utf8_valid(buf_span(&text))) {
        error_set(err, "its text from the environment is not UTF-8");
        done = error_hint(err, "Set the variable in UTF-8.");
    }
    struct span trimmed = x.secret ? text_trim_ascii(buf_span(&text)) : text_trim(buf_span(&text));
    *out = (struct expansion){ done ? text_copy(trimmed) : NULL, x.secret };
    buf_free(&text);
    return done;
}

bool lookup_add_line_location(const struct property *p, const char *key, struct error *err)
{
    return p->path ? error_prefix(err, "%s:%zu: %s", p->path, p->line, key)
                   : error_prefix(err, "environment: %s", key);
}

bool lookup_add_location(const struct lookup *l, const char *key, struct error *err)
{
    l = owner_of(l, key);
    const struct property *p = lookup_find(l, key);
    if (p)
        return lookup_add_line_location(p, key, err);
    return error_prefix(err, "%s: %s", l->name ? l->instance.path : l->server.path, key);
}

void lookup_warn(const struct lookup *l, const char *key, const char *format, ...)
{
    if (owner_of(l, key)->quiet)
        return;
    struct error warning = { 0 };
    va_list args;
    va_start(args, format);
    vsnprintf(warning.cause, sizeof warning.cause, format, args);
    va_end(args);
    lookup_add_location(l, key, &warning);
    log_failure(LOG_LEVEL_WARNING, l->name, NULL, &warning);
}
