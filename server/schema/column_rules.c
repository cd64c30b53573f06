#include "schema/column_rules.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"

char *column_rules_fold(const char *name)
{
    struct buf folded = { 0 };
    utf8_add_folded(&folded, span_of(name));
    return buf_to_string(&folded);
}

char *column_rules_fold_table(struct table_name name)
{
    char *full = xasprintf("%s.%s", name.schema, name.table), *folded = column_rules_fold(full);
    free(full);
    return folded;
}

struct column_filter_rule *column_rules_find(const struct column_rules *r,
                                             const struct column_filter_rule *like)
{
    for (size_t i = 0; i < r->count; i++) {
        struct column_filter_rule *rule = &r->rules[i];
        if (strcmp(rule->column, like->column) == 0 && strcmp(rule->listed, like->listed) == 0 &&
            strcmp(rule->item, like->item) == 0)
            return rule;
    }
    return NULL;
}

static void append_rule(struct column_rules *r, struct column_filter_rule rule)
{
    r->rules = xrealloc(r->rules, r->count + 1, sizeof *r->rules);
    r->rules[r->count++] =
        (struct column_filter_rule){ rule.flags, xstrdup(rule.item), xstrdup(rule.listed),
                                     xstrdup(rule.column) };
}

void column_rules_add(struct column_rules *r, struct column_filter_rule rule)
{
    struct column_filter_rule *equal = column_rules_find(r, &rule);
    if (equal)
        equal->flags |= rule.flags;
    else
        append_rule(r, rule);
}

void column_rules_remove(struct column_rules *r, struct column_filter_rule *rule)
{
    free(rule->item);
    free(rule->listed);
    free(rule->column);
    memmove(rule, rule + 1, (size_t)(r->rules + --r->count - rule) * sizeof *rule);
}

const struct column_filter_rule *column_rules_of_item(const struct column_rules *r,
                                                      const char *item)
{
    for (size_t i = 0; i < r->count; i++) {
        if (strcmp(r->rules[i].item, item) == 0)
            return &r->rules[i];
    }
    return NULL;
}

bool column_rules_table_seen(const struct column_rules *r)
{
    bool seen = false;
    for (size_t i = 0; i < r->count; i++)
        seen |= r->rules[i].flags & RULE_SEEN;
    return seen;
}

/* A table's white item and its black item have the same name. */
static bool is_same_item(const struct column_filter_rule *a, const struct column_filter_rule *b)
{
    return !((a->flags ^ b->flags) & RULE_WHITE) && strcmp(a->item, b->item) == 0;
}

bool column_rules_item_lists(const struct column_rules *r, const struct column_filter_rule *like,
                             const char *column)
{
    const unsigned not_listed = RULE_WHITE | RULE_NAME_REUSED;
    for (size_t i = 0; i < r->count; i++) {
        const struct column_filter_rule *rule = &r->rules[i];
        if (strcmp(rule->column, column) == 0 && is_same_item(rule, like) &&
            (rule->flags & not_listed) != not_listed)
            return true;
    }
    return false;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* A white item that names the table itself overrides those of other tables. Otherwise any item
 * can hide. */
bool column_rules_deliver_column(const struct column_rules *r, const char *column)
{
    char *folded = column_rules_fold(column);
    if (r->role == SHADOW_CHECKPOINT && (ends_with(folded, "_min") || ends_with(folded, "_max")))
        folded[strlen(folded) - strlen("_min")] = '\0';
    bool overridden = false, delivered = true;
    for (size_t i = 0; i < r->count; i++)
        overridden |= (r->rules[i].flags & RULE_WHITE) && strcmp(r->rules[i].item, r->table) == 0;
    for (size_t i = 0; i < r->count && delivered; i++) {
        const struct column_filter_rule *rule = &r->rules[i];
        bool same_item = i > 0 && is_same_item(rule, rule - 1);
        if (!same_item && (!overridden || strcmp(rule->item, r->table) == 0))
            delivered = column_rules_item_lists(r, rule, folded) == !!(rule->flags & RULE_WHITE);
    }
    free(folded);
    return delivered;
}

bool column_rules_has_listed(const struct column_rules *r, const struct column_filter_rule *literal,
                             const char *const *columns, size_t count)
{
    bool present = false;
    for (size_t i = 0; i < count && !present; i++) {
        struct column_filter_rule rule = { 0, literal->item, literal->listed,
                                           column_rules_fold(columns[i]) };
        present = column_rules_find(r, &rule);
        free(rule.column);
    }
    return present;
}

void column_rules_note_columns(struct column_rules *r, const char *const *columns, size_t count)
{
    for (size_t i = 0; i < r->count; i++) {
        struct column_filter_rule *rule = &r->rules[i];
        if (column_rules_is_literal(rule) && column_rules_has_listed(r, rule, columns, count))
            rule->flags = (rule->flags | RULE_SEEN) & ~(unsigned)RULE_DROPPED;
    }
}

static bool next_text(struct span *rest, char **text)
{
    const uint8_t *end = memchr(rest->data, 0, rest->size);
    if (!end)
        return false;
    *text = (char *)rest->data;
    *rest = (struct span){ end + 1, rest->size - (size_t)(end + 1 - rest->data) };
    return true;
}

static bool next_byte(struct span *rest, unsigned *flags)
{
    if (rest->size == 0)
        return false;
    *flags = rest->data[0];
    *rest = span_from(*rest, 1);
    return true;
}

void column_rules_read(struct column_rules *r, const struct history *h, const char *table)
{
    char *key = xasprintf(COLUMN_RULES_TABLE "%s", table);
    struct span rest = history_get(h, span_of(key));
    unsigned state = 0;
    *r = (struct column_rules){ .table = xstrdup(table) };
    if (next_byte(&rest, &state))
        r->state = state;
    for (struct column_filter_rule rule;
         next_byte(&rest, &rule.flags) && next_text(&rest, &rule.item) &&
         next_text(&rest, &rule.listed) && next_text(&rest, &rule.column);)
        append_rule(r, rule);
    free(key);
}

void column_rules_store(const struct column_rules *r, struct history *h)
{
    char *key = xasprintf(COLUMN_RULES_TABLE "%s", r->table);
    struct buf record = { 0 };
    buf_add_byte(&record, (uint8_t)r->state);
    for (size_t i = 0; i < r->count; i++) {
        const struct column_filter_rule *rule = &r->rules[i];
        buf_add_byte(&record, (uint8_t)rule->flags);
        buf_add(&record, rule->item, strlen(rule->item) + 1);
        buf_add(&record, rule->listed, strlen(rule->listed) + 1);
        buf_add(&record, rule->column, strlen(rule->column) + 1);
    }
    if (r->count > 0)
        history_put(h, span_of(key), buf_span(&record));
    else
        history_drop(h, span_of(key));
    buf_free(&record);
    free(key);
}

void column_rules_free(struct column_rules *r)
{
    while (r->count > 0)
        column_rules_remove(r, &r->rules[r->count - 1]);
    free(r->rules);
    free(r->table);
    *r = (struct column_rules){ 0 };
}

struct rules_update {
    struct history *history;
    void (*change)(void *arg, struct column_rules *r);
    void *arg;
};

static bool update_record(void *update, struct span key, struct span value)
{
    (void)value;
    const struct rules_update *u = update;
    size_t skipped = strlen(COLUMN_RULES_TABLE);
    char *table = xstrndup((const char *)key.data + skipped, key.size - skipped);
    struct column_rules r;
    column_rules_read(&r, u->history, table);
    u->change(u->arg, &r);
    column_rules_store(&r, u->history);
    column_rules_free(&r);
    free(table);
    return true;
}

void column_rules_update(struct history *h, const char *schema,
                         void (*change)(void *arg, struct column_rules *r), void *arg)
{
    char *prefix = schema ? column_rules_fold_table((struct table_name){ schema, "" }) : NULL;
    char *start = xasprintf(COLUMN_RULES_TABLE "%s", prefix ? prefix : "");
    history_each(h, span_of(start), update_record, &(struct rules_update){ h, change, arg });
    free(start);
    free(prefix);
}

enum shadow_role column_rules_shadow_role(const struct column_rules *r, struct table_name name)
{
    char *schema = column_rules_fold_table((struct table_name){ name.schema, "" });
    char *table = column_rules_fold(name.table);
    size_t skipped = strlen(schema);
    bool sibling =
        strncmp(r->table, schema, skipped) == 0 && strcmp(r->table + skipped, table) != 0;
    enum shadow_role role = sibling ? shadow_role_of(table, r->table + skipped) : SHADOW_NONE;
    free(schema);
    free(table);
    return role;
}

struct shadow_search {
    struct table_name shadow;
    struct column_rules *found;
};

static void add_if_original(void *search, struct column_rules *r)
{
    const struct shadow_search *s = search;
    enum shadow_role role = column_rules_shadow_role(r, s->shadow);
    if (role == SHADOW_NONE)
        return;
    s->found->role = role;
    for (size_t i = 0; i < r->count; i++)
        column_rules_add(s->found, r->rules[i]);
}

void column_rules_load_original(struct column_rules *r, struct history *h, struct table_name name)
{
    char *table = column_rules_fold(name.table);
    struct shadow_original *originals;
    if (shadow_originals(table, &originals) > 0)
        column_rules_update(h, name.schema, add_if_original, &(struct shadow_search){ name, r });
    free(originals);
    free(table);
}

void column_rules_load(struct column_rules *r, struct history *h, struct table_name name)
{
    char *table = column_rules_fold_table(name);
    struct column_rules original = { 0 };
    column_rules_read(r, h, table);
    column_rules_load_original(&original, h, name);
    r->role = original.role;
    size_t own_count = r->count;
    for (size_t i = 0; i < original.count; i++) {
        const struct column_filter_rule *own = column_rules_of_item(r, original.rules[i].item);
        if (!own || own >= r->rules + own_count)
            append_rule(r, original.rules[i]);
    }
    column_rules_free(&original);
    free(table);
}
