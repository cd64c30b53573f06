#include "schema/column_filter_validate.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_rules.h"

#define MISSING_KEY span_of(COLUMN_FILTER_PREFIX "missing")

enum {
    MISSPELT_BYTES = 2
};

static const char *setting_of(const struct column_filter_rule *rule)
{
    return rule->flags & RULE_WHITE ? "canal.instance.filter.field"
                                    : "canal.instance.filter.black.field";
}

static bool refuse_column(const struct column_rules *r, const struct column_filter_rule *rule,
                          struct table_name name, struct error *err)
{
    error_fatal(err, "field-unknown", "%s lists %s:%s, but %s.%s %s", setting_of(rule), rule->item,
                rule->listed, name.schema, name.table,
                rule->flags & RULE_SEEN
                    ? "no longer has that column, and no DDL that was read says what became of it"
                    : "has no such column, and is not known to have had one");
    if (strcmp(rule->item, r->table) != 0)
        return error_hint(err,
                          "The item applies because this table is a renamed, copied or shadow "
                          "table of %s. Correct the item, give %s.%s an item of its own, or add "
                          "it to canal.instance.filter.black.regex.",
                          rule->item, name.schema, name.table);
    return error_hint(err, "Give the column's present name there, or remove the name if the column "
                           "is gone. If it is yet to be added, add it and run canalctl resume.");
}

/* Fails if t lacks a listed column. If the table has an item of its own, that says what is to be
 * hidden, so the names of other items need not fit. */
static bool validate_columns(const struct column_rules *r, const struct column_filter_table *t,
                             struct error *err)
{
    if (r->role == SHADOW_CHANGES || r->role == SHADOW_CHECKPOINT)
        return true;
    bool has_own_item = column_rules_of_item(r, r->table);
    for (size_t i = 0; i < r->count; i++) {
        const struct column_filter_rule *rule = &r->rules[i];
        if (column_rules_is_literal(rule) && (!has_own_item || strcmp(rule->item, r->table) == 0) &&
            !(rule->flags & RULE_DROPPED) &&
            !column_rules_has_listed(r, rule, t->columns, t->count))
            return refuse_column(r, rule, t->name, err);
    }
    return true;
}

/* Whether two SCHEMA.TABLE names differ only in the schema, or by a likely misspelling. */
static bool is_near(const char *item, const char *table)
{
    const char *item_dot = strchr(item, '.'), *table_dot = strchr(table, '.');
    return (item_dot && strcmp(item_dot, table_dot) == 0) ||
           text_distance(item, table) <= MISSPELT_BYTES;
}

static const struct column_filter_rule *first_rule(const struct column_rules *r)
{
    const struct column_filter_rule *own = column_rules_of_item(r, r->table);
    return own ? own : r->rules;
}

/* Whether the rules of a missing table would hide a column that t delivers, and fit t well enough
 * to have been meant for it. r has the rules of t. */
static bool may_be_meant(const struct column_rules *missing, const struct column_rules *r,
                         const struct column_filter_table *t)
{
    if (missing->count == 0 || missing->state != NAME_UNTOUCHED)
        return false;
    const struct column_filter_rule *first = first_rule(missing);
    bool white = first->flags & RULE_WHITE, has_all = true, has_any = false, would_hide = false;
    for (size_t i = 0; i < missing->count; i++) {
        const struct column_filter_rule *rule = &missing->rules[i];
        if (strcmp(rule->item, first->item) != 0 || !column_rules_is_literal(rule))
            continue;
        bool present = column_rules_has_listed(missing, rule, t->columns, t->count);
        has_all &= present || (rule->flags & RULE_DROPPED);
        has_any |= present;
    }
    for (size_t i = 0; has_any && i < t->count && !would_hide; i++)
        would_hide = !column_rules_deliver_column(missing, t->columns[i]) &&
                     column_rules_deliver_column(r, t->columns[i]);
    if (!would_hide || (white && r->count > 0))
        return false;
    return is_near(missing->table, r->table) ||
           (r->count == 0 && has_all && (!white || column_rules_table_seen(missing)));
}

static bool refuse_table(const struct column_rules *missing, struct table_name name,
                         struct error *err)
{
    const struct column_filter_rule *rule = first_rule(missing);
    if (column_rules_table_seen(missing)) {
        error_fatal(err, "field-unknown",
                    "%s, which %s covers, is gone without logged DDL, and may have been renamed "
                    "to %s.%s, which would deliver a hidden column",
                    missing->table, setting_of(rule), name.schema, name.table);
        return error_hint(err,
                          "If so, name %s.%s in the item for %s. Otherwise remove that item, and "
                          "put it back if other tables need it.",
                          name.schema, name.table, rule->item);
    }
    error_fatal(err, "field-unknown",
                "%s names the table %s, which the source does not have, and %s.%s would deliver a "
                "column that the item is to hide",
                setting_of(rule), missing->table, name.schema, name.table);
    return error_hint(err,
                      "If the item means %s.%s, correct its name. If %s is yet to be created, "
                      "create it and run canalctl resume. Otherwise remove the item.",
                      name.schema, name.table, missing->table);
}

/* Fails if the item of a table that the source lacks may have been meant for t. */
static bool validate_missing_tables(const struct history *h, const struct column_rules *r,
                                    const struct column_filter_table *t, struct error *err)
{
    struct span list = history_get(h, MISSING_KEY);
    bool good = true;
    for (size_t at = 0; good && at < list.size;) {
        char *table = xstrndup((const char *)list.data + at,
                               strnlen((const char *)list.data + at, list.size - at));
        struct column_rules missing;
        column_rules_read(&missing, h, table);
        if (strcmp(table, r->table) != 0 && may_be_meant(&missing, r, t))
            good = refuse_table(&missing, t->name, err);
        at += strlen(table) + 1;
        column_rules_free(&missing);
        free(table);
    }
    return good;
}

bool column_filter_validate(struct history *h, const struct column_filter_table *table,
                            struct error *err)
{
    if (!column_filter_active(h) || table->count == 0)
        return true;
    struct column_rules r;
    column_rules_load(&r, h, table->name);
    bool good = validate_columns(&r, table, err) && validate_missing_tables(h, &r, table, err);
    column_rules_free(&r);
    return good;
}

struct filter_validation {
    struct history *history;
    const struct filter *filter;
    struct map existing; /* folded SCHEMA.TABLE of the tables that have a record */
    struct buf missing;
    struct error *err;
    bool failed;
};

static void note_table(void *arg, const struct column_filter_table *t)
{
    struct filter_validation *v = arg;
    char *table = column_rules_fold_table(t->name);
    struct column_rules r;
    column_rules_read(&r, v->history, table);
    if (r.count > 0) {
        map_put(&v->existing, span_of(table), v);
        r.state = NAME_UNTOUCHED;
        column_rules_note_columns(&r, t->columns, t->count);
        column_rules_store(&r, v->history);
    }
    column_rules_free(&r);
    free(table);
}

/* Whether r's table should exist and does not. A shadow table that a migration leaves behind does
 * not count: it is often dropped without logging, and is not renamed. */
static bool is_missing(const struct column_rules *r, const struct map *existing)
{
    bool left_behind = strstr(r->table, "._") && !column_rules_of_item(r, r->table);
    return r->state != NAME_VACATED && !left_behind && !map_get(existing, span_of(r->table));
}

static void note_if_missing(void *arg, struct column_rules *r)
{
    struct filter_validation *v = arg;
    if (!is_missing(r, &v->existing))
        return;
    r->state = NAME_UNTOUCHED;
    buf_add(&v->missing, r->table, strlen(r->table) + 1);
}

static void validate_if_included(void *arg, const struct column_filter_table *t)
{
    struct filter_validation *v = arg;
    struct column_rules original = { 0 };
    bool included = false;
    column_rules_load_original(&original, v->history, t->name);
    if (!v->failed && original.count == 0)
        v->failed = !filter_table(v->filter, t->name, &included, v->err);
    if (!v->failed && included)
        v->failed = !column_filter_validate(v->history, t, v->err);
    column_rules_free(&original);
}

bool column_filter_validate_all(struct history *h, const struct filter_settings *settings,
                                const struct filter *filter, struct column_filter_catalog catalog,
                                struct error *err)
{
    struct filter_validation v = { .history = h, .filter = filter, .err = err };
    if (column_filter_active(h)) {
        catalog.each(catalog.source, note_table, &v);
        column_rules_update(h, NULL, note_if_missing, &v);
    }
    if (v.missing.size > 0)
        history_put(h, MISSING_KEY, buf_span(&v.missing));
    else
        history_drop(h, MISSING_KEY);
    if (column_filter_active(h) && !settings->rows)
        catalog.each(catalog.source, validate_if_included, &v);
    map_clear(&v.existing, NULL);
    buf_free(&v.missing);
    return !v.failed;
}

struct inheritance {
    const struct column_filter_table *table;
    const struct map *existing;
    struct column_rules rules;
    bool inherited;
};

static void inherit_if_meant(void *arg, struct column_rules *r)
{
    struct inheritance *a = arg;
    if (!is_missing(r, a->existing))
        return;
    r->state = NAME_UNTOUCHED;
    if (!column_rules_table_seen(r) || !may_be_meant(r, &a->rules, a->table))
        return;
    for (size_t i = 0; i < r->count; i++)
        column_rules_add(&a->rules, r->rules[i]);
    a->inherited = true;
}

void column_filter_inherit(struct history *copy, const struct column_filter_table *table,
                           const struct map *existing, struct buf *changes)
{
    struct inheritance a = { .table = table, .existing = existing };
    column_rules_load(&a.rules, copy, table->name);
    column_rules_update(copy, NULL, inherit_if_meant, &a);
    if (a.inherited) {
        char *key = xasprintf(COLUMN_RULES_TABLE "%s", a.rules.table);
        column_rules_store(&a.rules, copy);
        write_batch_add(changes, span_of(key), history_get(copy, span_of(key)));
        free(key);
    }
    column_rules_free(&a.rules);
}

void column_filter_add_existing(struct map *existing, struct table_name name)
{
    char *table = column_rules_fold_table(name);
    map_put(existing, span_of(table), existing);
    free(table);
}
