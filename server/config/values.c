#include "config/values.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "config/module.h"
#include "protocol/alloc.h"

_Static_assert(sizeof(enum ssl_mode) == sizeof(int), "a choice is stored as an int");

static bool is_text(const struct config_key *k)
{
    return k->type == KEY_TEXT || k->type == KEY_PATH || k->type == KEY_LIST;
}

static bool is_module(const struct config_key *k)
{
    return k->type == KEY_SOURCE || k->type == KEY_OUTPUT;
}

static enum config_module_kind module_kind(const struct config_key *k)
{
    return k->type == KEY_SOURCE ? CONFIG_SOURCE : CONFIG_OUTPUT;
}

static bool takes_module(const struct config_key *k, const struct config_module *m)
{
    return m->kind == module_kind(k) && !(k->scope == KEY_SERVER && m->not_server_mode);
}

char *values_choices(const struct config_key *k)
{
    if (!is_module(k))
        return xstrdup(k->choices);
    struct buf list = { 0 };
    for (size_t i = 0; i < config_module_count(); i++) {
        if (takes_module(k, config_module_at(i)))
            buf_printf(&list, "%s%s", list.size > 0 ? "," : "", config_module_at(i)->name);
    }
    return buf_to_string(&list);
}

/* The index of word among the choices, or -1. */
static int find_choice(const char *choices, struct span word)
{
    struct span rest = span_of(choices), choice;
    for (int i = 0; text_next_item(&rest, ',', &choice); i++) {
        if (choice.size == word.size &&
            strncasecmp((const char *)choice.data, (const char *)word.data, word.size) == 0)
            return i;
    }
    return -1;
}

static void add_choice(struct buf *out, const char *choices, int index)
{
    struct span rest = span_of(choices), choice;
    for (int i = 0; text_next_item(&rest, ',', &choice); i++) {
        if (i == index)
            buf_add_span(out, choice);
    }
}

static bool parse_bool(const char *text, bool *out)
{
    *out = find_choice("true,on,yes,1", span_of(text)) >= 0;
    return *out || find_choice("false,off,no,0", span_of(text)) >= 0;
}

static bool parse_choice(const struct config_key *k, const char *text, void *field)
{
    int index = find_choice(k->choices, span_of(text));
    if (k->type == KEY_EITHER)
        *(bool *)field = index == 1;
    else
        memcpy(field, &index, sizeof index);
    return index >= 0;
}

static bool parse_module(const struct config_key *k, const char *text,
                         const struct config_module **out)
{
    *out = config_module_find(module_kind(k), text);
    return *out && takes_module(k, *out);
}

static bool parse_list(const struct config_key *k, const char *text, char **out)
{
    struct buf list = { 0 };
    struct span rest = span_of(text), word;
    int index = -1;
    while (text_next_item(&rest, ',', &word) && (index = find_choice(k->choices, word)) >= 0) {
        buf_add_text(&list, list.size > 0 ? "," : "");
        add_choice(&list, k->choices, index);
    }
    *out = buf_to_string(&list);
    return index >= 0;
}

static bool parse_number(const struct config_key *k, const char *text, int64_t *out)
{
    bool negative = text[0] == '-';
    uint64_t magnitude;
    if (!number_parse(span_of(text + (negative || text[0] == '+')), &magnitude) ||
        magnitude > INT64_MAX)
        return false;
    int64_t value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    *out = negative ? 0 : value;
    return value >= k->min && value <= k->max;
}

bool values_is_host(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:%";
    if (!text[0] || text[strspn(text, allowed)])
        return false;
    struct in6_addr address;
    char *without_zone = xstrndup(text, strcspn(text, "%"));
    bool valid = !strpbrk(text, ":%") || inet_pton(AF_INET6, without_zone, &address) == 1;
    free(without_zone);
    return valid;
}

/* Leaves the port 0 if text has none. */
static bool parse_address(const char *text, struct endpoint *out)
{
    struct span host = span_of(text);
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (colon && !strchr(colon, ']')) {
        if (!number_parse(text_trim(span_of(colon + 1)), &port) || port < 1 || port > 65535)
            return false;
        host = text_trim((struct span){ host.data, (size_t)(colon - text) });
    }
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct span){ host.data + 1, host.size - 2 };
    out->host = text_copy(host);
    out->port = (int64_t)port;
    return values_is_host(out->host);
}

/* canal runs in bin/, from where ../conf is the configuration directory. */
static char *parse_path(const char *dir, const char *text)
{
    bool stock = strcmp(text, "../conf") == 0 || strcmp(text, "../conf/") == 0;
    return stock ? xstrdup(dir) : text_path(dir, text);
}

static bool parse_value(const struct lookup *l, const struct config_key *k, const char *text,
                        void *field)
{
    switch (k->type) {
    case KEY_BOOL:
        return parse_bool(text, field);
    case KEY_EITHER:
    case KEY_CHOICE:
        return parse_choice(k, text, field);
    case KEY_SOURCE:
    case KEY_OUTPUT:
        return parse_module(k, text, field);
    case KEY_LIST:
        return parse_list(k, text, field);
    case KEY_NUMBER:
        return parse_number(k, text, field);
    case KEY_ADDRESS:
        return parse_address(text, field);
    default:
        *(char **)field = k->type == KEY_PATH ? parse_path(l->dir, text) : xstrdup(text);
        return true;
    }
}

static void add_expected(struct buf *out, const struct config_key *k)
{
    char *choices = values_choices(k);
    if (k->type == KEY_BOOL)
        buf_add_text(out, "true or false");
    else if (k->type == KEY_ADDRESS)
        buf_add_text(out, "an address such as db1:3306 or [::1]:3306");
    else if (k->type != KEY_NUMBER)
        buf_printf(out, "%s of %s", k->type == KEY_LIST ? "a list" : "one", choices);
    else if (k->max == INT64_MAX)
        buf_printf(out, "a whole number from %" PRId64 " up", MAX(k->min, 0));
    else
        buf_printf(out, "a whole number from %" PRId64 " to %" PRId64, MAX(k->min, 0), k->max);
    free(choices);
}

static bool refuse_value(const struct config_key *k, struct expansion value, struct error *err)
{
    struct buf expected = { 0 };
    add_expected(&expected, k);
    /* A URL in place of an address may hold a password. */
    if (value.secret || strpbrk(value.text, "@?="))
        error_set(err, "the value is not %s", buf_text(&expected));
    else
        error_set(err, "\"%.200s\" is not %s", value.text, buf_text(&expected));
    buf_free(&expected);
    return error_hint(err, "This key sets %s.%s", k->help,
                      strpbrk(value.text, "#;\"'")
                          ? " Quotes and comments on its line count as part of the value."
                          : "");
}

static void clear_field(const struct config_key *k, void *field)
{
    if (k->type == KEY_NUMBER)
        *(int64_t *)field = k->unset;
    if (k->type == KEY_CHOICE)
        memcpy(field, &(int){ (int)k->unset }, sizeof(int));
    if (is_text(k) || k->type == KEY_ADDRESS) {
        char **text = k->type == KEY_ADDRESS ? &((struct endpoint *)field)->host : field;
        free(*text);
        *text = NULL;
    }
}

bool values_load_key(const struct lookup *l, const struct config_key *k, const char *name,
                     void *values, struct error *err)
{
    void *field = (char *)values + k->offset;
    const struct property *p = lookup_find(l, name);
    struct expansion value = { 0 };
    if (p && !lookup_expand(l, p, &value, err))
        return lookup_add_location(l, name, err);
    if (!value.text || !value.text[0]) {
        text_replace(&value.text,
                     p && k->secret ? NULL : k->fallback); /* a blank password is blank */
    }
    clear_field(k, field);
    bool done = !value.text || parse_value(l, k, value.text, field) || refuse_value(k, value, err);
    free(value.text);
    return done || lookup_add_location(l, name, err);
}

/* Appends nothing for what is not set. */
static void add_value(struct buf *out, const struct config_key *k, const void *values)
{
    const void *field = (const char *)values + k->offset;
    if (is_text(k)) {
        buf_add_span(out, span_of(*(char *const *)field));
    } else if (k->type == KEY_BOOL) {
        buf_add_text(out, *(const bool *)field ? "true" : "false");
    } else if (k->type == KEY_EITHER) {
        add_choice(out, k->choices, *(const bool *)field);
    } else if (k->type == KEY_CHOICE) {
        int index;
        memcpy(&index, field, sizeof index);
        add_choice(out, k->choices, index);
    } else if (is_module(k)) {
        buf_add_text(out, (*(const struct config_module *const *)field)->name);
    } else if (k->type == KEY_NUMBER) {
        if (k->fallback || *(const int64_t *)field != k->unset)
            buf_printf(out, "%" PRId64, *(const int64_t *)field);
    } else {
        const struct endpoint *e = field;
        if (e->host)
            buf_printf(out, strchr(e->host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, e->host,
                       e->port);
    }
}

bool values_same(const struct config_key *k, const void *a, const void *b)
{
    struct buf first = { 0 }, second = { 0 };
    add_value(&first, k, a);
    add_value(&second, k, b);
    bool same = span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return same;
}

void values_swap(const struct config_key *k, void *a, void *b)
{
    size_t size = is_text(k)            ? sizeof(char *)
                  : k->type == KEY_BOOL ? sizeof(bool)
                                        : sizeof(int64_t);
    char saved[sizeof(int64_t)];
    memcpy(saved, (char *)a + k->offset, size);
    memcpy((char *)a + k->offset, (char *)b + k->offset, size);
    memcpy((char *)b + k->offset, saved, size);
}

bool values_load(const struct lookup *l, const struct config_key *table, void *values,
                 struct error *err)
{
    for (const struct config_key *k = table; k && k->name; k++) {
        if (key_has_field(k) && !values_load_key(l, k, k->name, values, err))
            return false;
    }
    return true;
}

void values_free(const struct config_key *table, void *values)
{
    for (const struct config_key *k = table; k && k->name; k++) {
        if (key_has_field(k))
            clear_field(k, (char *)values + k->offset);
    }
}

void values_print(const struct config_key *table, const void *values, bool follower,
                  struct buf *out)
{
    struct buf value = { 0 };
    for (const struct config_key *k = table; k && k->name; k++) {
        if (!key_has_field(k) || (follower && k->scope == KEY_UPSTREAM))
            continue;
        value.size = 0;
        add_value(&value, k, values);
        properties_write(out, k->name, k->secret && value.size > 0 ? "********" : buf_text(&value));
    }
    buf_free(&value);
}
