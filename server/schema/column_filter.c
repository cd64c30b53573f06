#include "schema/column_filter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_rules.h"

#define CURSOR_PREFIX COLUMN_FILTER_PREFIX "cursor/"

/* The field filters as the settings have them. */
struct field_settings {
    struct map items; /* from a folded SCHEMA.TABLE to a struct column_rules of its item */
    bool has_new_names;
};

static void free_item(void *item)
{
    column_rules_free(item);
    free(item);
}

static char *fold_span(struct span text)
{
    char *copy = text_copy(text), *folded = column_rules_fold(copy);
    free(copy);
    return folded;
}

/* A name on both lists is black. The white item gets the empty name in its place, which no column
 * has, so that it hides the other columns even if it is left with no name of its own. */
static void add_names(struct column_rules *item, struct span names, unsigned flags)
{
    static char no_name[] = "";
    for (struct span name; text_next_item(&names, '/', &name);) {
        char *listed = fold_span(name);
        struct column_filter_rule rule = { flags, item->table, listed, listed };
        const struct column_filter_rule *equal = column_rules_find(item, &rule);
        if (equal && ((equal->flags ^ flags) & RULE_WHITE))
            rule =
                (struct column_filter_rule){ flags | RULE_DROPPED, item->table, no_name, no_name };
        column_rules_add(item, rule);
        free(listed);
    }
}

/* A white item replaces an earlier white item of its table, as in canal. Black items add up, and
 * must be added first. */
static void add_items(struct map *items, const char *list, unsigned flags)
{
    struct span rest = span_of(list), text, table, names;
    while (text_next_item(&rest, ',', &text)) {
        if (!filter_split_field(text, &table, &names))
            continue;
        char *folded = fold_span(table);
        struct column_rules *item = map_get(items, span_of(folded));
        if (!item) {
            item = xcalloc(1, sizeof *item);
            item->table = xstrdup(folded);
            map_put(items, span_of(folded), item);
        }
        while (item->count > 0 && (item->rules[item->count - 1].flags & RULE_WHITE))
            column_rules_remove(item, &item->rules[item->count - 1]);
        add_names(item, names, flags);
        free(folded);
    }
}

static void add_new_names(struct field_settings *c, struct column_rules *r,
                          const struct column_rules *item)
{
    for (size_t i = 0; item && i < item->count; i++) {
        if (!column_rules_find(r, &item->rules[i])) {
            column_rules_add(r, item->rules[i]);
            c->has_new_names = true;
        }
    }
}

/* Returns the literal rule that the settings have for rule's item and listed name, or NULL. */
static const struct column_filter_rule *find_setting(const struct field_settings *c,
                                                     const struct column_filter_rule *rule)
{
    const struct column_rules *item = map_get(&c->items, span_of(rule->item));
    struct column_filter_rule literal = { 0, rule->item, rule->listed, rule->listed };
    return item ? column_rules_find(item, &literal) : NULL;
}

/* A listed name that the operator has replaced with the column's or table's new name. */
struct item_rename {
    const struct column_filter_rule *former, *present;
};

/* Copies those of r's rules that stem from the former name to the present one. */
static void inherit_rules(void *arg, struct column_rules *r)
{
    const struct item_rename *s = arg;
    char *item = s->present->item, *listed = s->present->listed;
    if (strcmp(r->table, s->former->item) == 0 && strcmp(r->table, item) != 0)
        return;
    bool renamed = column_rules_find(r, s->former);
    for (size_t i = r->count; i-- > 0;) {
        struct column_filter_rule rule = r->rules[i];
        if (strcmp(rule.item, s->former->item) != 0 || strcmp(rule.listed, s->former->listed) != 0)
            continue;
        unsigned flags = rule.flags & ~(unsigned)RULE_NAME_REUSED;
        bool literal = column_rules_is_literal(&rule);
        if (literal)
            column_rules_add(r, (struct column_filter_rule){ flags, item, listed, listed });
        if (!literal || !(renamed || (rule.flags & RULE_NAME_REUSED)))
            column_rules_add(
                r, (struct column_filter_rule){ flags & RULE_WHITE, item, listed, rule.column });
    }
}

/* An operator who updates an item to the new name of a table or a column means the same column as
 * before. So the former name's rules pass to the item, and the copies and shadow tables that still
 * have the old name keep the column hidden. */
static void inherit_renamed(const struct field_settings *c, struct history *h,
                            const struct column_rules *item)
{
    struct column_rules r;
    column_rules_read(&r, h, item->table);
    for (size_t i = 0; i < r.count; i++) {
        const struct column_filter_rule *former = &r.rules[i];
        const struct column_filter_rule *present = column_rules_find(
            item, &(struct column_filter_rule){ 0, item->table, former->column, former->column });
        if (present && !((present->flags ^ former->flags) & RULE_WHITE) &&
            !(former->flags & RULE_NAME_REUSED) && !find_setting(c, former) &&
            !column_rules_find(&r, present))
            column_rules_update(h, NULL, inherit_rules, &(struct item_rename){ former, present });
    }
    column_rules_free(&r);
}

/* A table keeps an item whose names have all been replaced, so the new ones are added first. */
static void configure_table(void *settings, struct column_rules *r)
{
    struct field_settings *c = settings;
    for (size_t i = r->count; i-- > 0;) {
        if (i == 0 || strcmp(r->rules[i].item, r->rules[i - 1].item) != 0)
            add_new_names(c, r, map_get(&c->items, span_of(r->rules[i].item)));
    }
    for (size_t i = r->count; i-- > 0;) {
        struct column_filter_rule *rule = &r->rules[i];
        const struct column_filter_rule *set = find_setting(c, rule);
        if (!set)
            column_rules_remove(r, rule);
        else /* the item may have moved to the other setting */
            rule->flags = (rule->flags & ~(unsigned)RULE_WHITE) | (set->flags & RULE_WHITE);
    }
}

bool column_filter_configure(struct history *h, const struct filter_settings *settings)
{
    struct field_settings c = { 0 };
    add_items(&c.items, settings->black_field, RULE_NEW);
    add_items(&c.items, settings->field, RULE_NEW | RULE_WHITE);
    for (struct map_walk w = { 0 }; map_next(&c.items, &w);)
        inherit_renamed(&c, h, w.value);
    column_rules_update(h, NULL, configure_table, &c);
    for (struct map_walk w = { 0 }; map_next(&c.items, &w);) {
        const struct column_rules *item = w.value;
        struct column_rules r;
        column_rules_read(&r, h, item->table);
        add_new_names(&c, &r, item);
        column_rules_store(&r, h);
        column_rules_free(&r);
    }
    if (c.items.count > 0)
        history_put(h, span_of(COLUMN_RULES_ACTIVE), span_of(""));
    else
        history_drop(h, span_of(COLUMN_RULES_ACTIVE));
    map_clear(&c.items, free_item);
    return c.has_new_names;
}

static void clear_new(void *arg, struct column_rules *r)
{
    (void)arg;
    for (size_t i = 0; i < r->count; i++)
        r->rules[i].flags &= ~(unsigned)RULE_NEW;
}

static bool drop_cursor(void *history, struct span key, struct span cursor)
{
    (void)cursor;
    history_drop(history, key);
    return true;
}

void column_filter_start(struct history *h)
{
    column_rules_update(h, NULL, clear_new, NULL);
    history_each(h, span_of(CURSOR_PREFIX), drop_cursor, h);
}

bool column_filter_active(const struct history *h)
{
    return history_get(h, span_of(COLUMN_RULES_ACTIVE)).data;
}

bool column_filter_covers(struct history *h, struct table_name name)
{
    if (!column_filter_active(h))
        return false;
    struct column_rules r;
    column_rules_load(&r, h, name);
    bool covered = r.count > 0;
    column_rules_free(&r);
    return covered;
}

bool column_filter_delivers(struct history *h, struct table_name name, const char *column)
{
    if (!column_filter_active(h))
        return true;
    struct column_rules r;
    column_rules_load(&r, h, name);
    bool delivered = column_rules_deliver_column(&r, column);
    column_rules_free(&r);
    return delivered;
}

void column_filter_add_cursor(struct buf *changes, const char *cursor)
{
    char *key = xasprintf(CURSOR_PREFIX "%020" PRId64, clock_wall_ms());
    write_batch_add(changes, span_of(key), span_of(cursor));
    free(key);
}

struct oldest_cursor {
    struct span key, cursor;
};

static bool keep_oldest(void *oldest, struct span key, struct span cursor)
{
    struct oldest_cursor *o = oldest;
    if (!o->key.data || (key.size == o->key.size && memcmp(key.data, o->key.data, key.size) < 0))
        *o = (struct oldest_cursor){ key, cursor };
    return true;
}

char *column_filter_cursor(struct history *h)
{
    struct oldest_cursor o = { 0 };
    history_each(h, span_of(CURSOR_PREFIX), keep_oldest, &o);
    return o.key.data ? text_copy(o.cursor) : NULL;
}
