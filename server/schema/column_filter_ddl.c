/* A table name keeps its rules when its table is dropped or renamed, as a name in the setting
 * does. The next table of that name usually replaces the former: a dump is loaded, a log table is
 * rotated, or a copy is swapped in. A column's name keeps its rules only when the column is
 * dropped. */
#include "schema/column_filter_ddl.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "schema/column_rules.h"

/* The values are stored. */
enum call_function {
    CALL_ALTER = 1,
    CALL_CREATE = 2,
    CALL_CREATE_LIKE = 3,
    CALL_MOVE_ROWS = 4,
    CALL_RENAME = 5,
    CALL_DROP = 6,
};

struct ddl_call {
    enum call_function function;
    struct table_name table, second;
    bool transient;
    size_t count; /* of changes, or else of columns */
    const struct column_filter_change *changes;
    const char *const *columns;
};

/* Appends call to ddl.calls, and returns true, unless that is NULL. */
static bool add_call(struct column_filter_ddl ddl, struct ddl_call call)
{
    if (!ddl.calls)
        return false;
    struct buf b = { 0 };
    buf_add_byte(&b, (uint8_t)call.function);
    buf_add_byte(&b, ddl.conditional);
    buf_add_byte(&b, call.transient);
    name_list_add_optional_table(&b, call.table);
    name_list_add_optional_table(&b, call.second);
    for (size_t i = 0; i < call.count; i++) {
        name_list_add_optional(&b, call.changes ? call.changes[i].from : NULL);
        name_list_add_optional(&b, call.changes ? call.changes[i].to : call.columns[i]);
    }
    buf_add_counted(ddl.calls, 4, buf_span(&b));
    buf_free(&b);
    return true;
}

struct folded_change {
    char *from, *to; /* swapped if the statement is undone */
};

/* The column changes of one statement, and the table's rules before it. */
struct alteration {
    struct column_filter_ddl ddl;
    struct folded_change *changes;
    size_t count;
    const struct column_rules *before;
};

/* Returns the change that takes the name `column` away, or with by_new_name the one that gives it.
 * NULL if there is none. */
static const struct folded_change *change_of(const struct alteration *a, const char *column,
                                             bool by_new_name)
{
    for (size_t i = 0; i < a->count; i++) {
        const char *name = by_new_name ? a->changes[i].to : a->changes[i].from;
        if (name && strcmp(name, column) == 0)
            return &a->changes[i];
    }
    return NULL;
}

/* Whether a column that the item does not list is renamed to rule->column. */
static bool is_name_reused(const struct alteration *a, const struct column_filter_rule *rule)
{
    const struct folded_change *gains_name = change_of(a, rule->column, true);
    return gains_name && gains_name->from &&
           !column_rules_item_lists(a->before, rule, gains_name->from);
}

/* Returns the flags that a literal rule has after the alteration. */
static unsigned literal_flags(const struct alteration *a, const struct column_filter_rule *rule)
{
    const struct folded_change *loses_name = change_of(a, rule->column, false),
                               *gains_name = change_of(a, rule->column, true);
    unsigned flags = rule->flags;
    if (loses_name && !a->ddl.conditional)
        flags |= RULE_SEEN;
    if (loses_name && (flags & RULE_NAME_REUSED))
        flags |= loses_name->to ? RULE_DROPPED : RULE_DROPPED | RULE_ONCE_NAME_REUSED;
    if (!a->ddl.conditional && ((loses_name && loses_name->to) || (gains_name && gains_name->from)))
        flags &= ~(unsigned)RULE_NAME_REUSED;
    /* A name that the table has not had before can only mean the column that now gets it. */
    if (is_name_reused(a, rule) && (flags & RULE_SEEN) &&
        (flags & (RULE_WHITE | RULE_NEW)) != RULE_NEW)
        flags |= RULE_NAME_REUSED;
    bool undoes_drop = gains_name && !gains_name->from && a->ddl.backward;
    if (undoes_drop && !(flags & RULE_WHITE))
        flags &= ~(unsigned)RULE_NAME_REUSED;
    else if (undoes_drop && (flags & RULE_ONCE_NAME_REUSED))
        flags |= RULE_NAME_REUSED;
    if (gains_name && !undoes_drop)
        flags &= ~(unsigned)RULE_DROPPED;
    return gains_name ? flags | RULE_SEEN : flags;
}

/* Adds what one rule says of its own column name after the alteration. */
static void keep_rule(const struct alteration *a, struct column_filter_rule rule,
                      struct column_rules *after)
{
    const struct folded_change *loses_name = change_of(a, rule.column, false);
    bool white = rule.flags & RULE_WHITE;
    if (column_rules_is_literal(&rule))
        rule.flags = literal_flags(a, &rule);
    else if (loses_name && !loses_name->to && !white && !a->ddl.backward)
        rule.flags |= RULE_DROPPED;
    else if ((loses_name && loses_name->to && !a->ddl.conditional &&
              !(rule.flags & RULE_DROPPED)) ||
             (white && is_name_reused(a, &rule)))
        return;
    column_rules_add(after, rule);
}

/* Adds what one rule says of its column once that is renamed or dropped. */
static void follow_rule(const struct alteration *a, struct column_filter_rule rule,
                        struct column_rules *after)
{
    const struct folded_change *loses_name = change_of(a, rule.column, false);
    if (!loses_name ||
        ((rule.flags & RULE_NAME_REUSED) && ((rule.flags & RULE_WHITE) || a->ddl.backward)))
        return;
    rule.flags &= RULE_WHITE | RULE_TRANSIENT;
    rule.column = loses_name->to ? loses_name->to : rule.listed;
    const struct column_filter_rule *literal = column_rules_find(after, &rule);
    if (!loses_name->to && literal && (literal->flags & RULE_SEEN))
        rule.flags |= RULE_DROPPED;
    column_rules_add(after, rule);
}

/* A name that is new in filter.field, and has belonged to two columns since the reader's position,
 * may mean either of them. Neither is delivered. */
static void hide_ambiguous(const struct alteration *a, struct column_rules *after)
{
    const unsigned new_white = RULE_NEW | RULE_WHITE;
    for (size_t i = after->count; i-- > 0;) {
        struct column_filter_rule *rule = &after->rules[i];
        struct column_filter_rule *literal = column_rules_find(
            after, &(struct column_filter_rule){ 0, rule->item, rule->listed, rule->listed });
        const struct folded_change *gains_name = change_of(a, rule->listed, true);
        if (literal && literal != rule && (literal->flags & new_white) == new_white && gains_name) {
            if (gains_name->from || a->ddl.backward)
                literal->flags |= RULE_NAME_REUSED;
            column_rules_remove(after, rule);
        }
    }
}

static void add_change(struct alteration *a, const char *from, const char *to)
{
    struct folded_change c = { from ? column_rules_fold(from) : NULL,
                               to ? column_rules_fold(to) : NULL };
    if (c.from && c.to && strcmp(c.from, c.to) == 0) {
        free(c.from);
        free(c.to);
    } else {
        a->changes[a->count++] = c;
    }
}

void column_filter_ddl_alter(struct column_filter_ddl ddl, struct table_name table,
                             const struct column_filter_change *changes, size_t count)
{
    if (add_call(ddl, (struct ddl_call){ CALL_ALTER, table, .count = count, .changes = changes }))
        return;
    struct column_rules before;
    column_rules_load(&before, ddl.history, table);
    struct column_rules after = { .table = xstrdup(before.table), .state = before.state };
    struct alteration a = { ddl, xcalloc(count + 1, sizeof *a.changes), 0, &before };
    for (size_t i = 0; i < count; i++) {
        if (ddl.backward)
            add_change(&a, changes[i].to, changes[i].from);
        else
            add_change(&a, changes[i].from, changes[i].to);
    }
    for (size_t i = 0; i < before.count; i++)
        keep_rule(&a, before.rules[i], &after);
    for (size_t i = 0; i < before.count; i++)
        follow_rule(&a, before.rules[i], &after);
    hide_ambiguous(&a, &after);
    column_rules_store(&after, ddl.history);
    for (size_t i = 0; i < a.count; i++) {
        free(a.changes[i].from);
        free(a.changes[i].to);
    }
    free(a.changes);
    column_rules_free(&before);
    column_rules_free(&after);
}

/* Lets a listed column be absent, since another table takes the name and need not have the columns
 * of the former. But a white list that came to the name by DDL would hide all of an unrelated
 * table, so there a missing column stays a fatal error. */
static void allow_missing(const struct column_rules *r, struct column_filter_rule *rule)
{
    if ((rule->flags & RULE_SEEN) &&
        (!(rule->flags & RULE_WHITE) || strcmp(rule->item, r->table) == 0))
        rule->flags |= RULE_DROPPED;
}

/* Whether r knows the column that literal lists by another name too. */
static bool is_renamed(const struct column_rules *r, const struct column_filter_rule *literal)
{
    for (size_t i = 0; i < r->count; i++) {
        const struct column_filter_rule *rule = &r->rules[i];
        if (!column_rules_is_literal(rule) && strcmp(rule->listed, literal->listed) == 0 &&
            strcmp(rule->item, literal->item) == 0)
            return true;
    }
    return false;
}

/* Gives `to` the rules of `from`, in place of those that it has of the same items. But a name
 * that a black list has come to hide stays hidden. */
static void replace_rules(struct column_filter_ddl ddl, struct column_rules *to,
                          const struct column_rules *from, bool transient)
{
    struct column_rules result = { .table = xstrdup(to->table),
                                   .state = ddl.conditional ? NAME_VACATED : NAME_TAKEN };
    for (size_t i = 0; i < to->count; i++) {
        struct column_filter_rule rule = to->rules[i];
        bool replaced = column_rules_of_item(from, rule.item);
        bool hides = !(rule.flags & RULE_WHITE) && !column_rules_is_literal(&rule);
        if (!replaced)
            allow_missing(to, &rule);
        else if (hides && !ddl.backward && !column_rules_find(from, &rule))
            rule.flags |= RULE_DROPPED;
        if (!replaced || hides || ddl.conditional)
            column_rules_add(&result, rule);
    }
    for (size_t i = 0; i < from->count; i++) {
        struct column_filter_rule rule = from->rules[i];
        const struct column_filter_rule *former = column_rules_of_item(to, rule.item);
        rule.flags &= ~(unsigned)RULE_TRANSIENT;
        if (former ? former->flags & RULE_TRANSIENT : transient)
            rule.flags |= RULE_TRANSIENT;
        const struct column_filter_rule *replaced = column_rules_find(to, &rule);
        if (replaced && (replaced->flags & (RULE_NAME_REUSED | RULE_ONCE_NAME_REUSED)))
            rule.flags |= RULE_ONCE_NAME_REUSED;
        if (replaced && ((replaced->flags & RULE_ONCE_RENAMED) || is_renamed(to, replaced)))
            rule.flags |= RULE_ONCE_RENAMED;
        column_rules_add(&result, rule);
    }
    column_rules_free(to);
    *to = result;
}

/* Undoes the statement that gave r's name to a table whose rules came with it. What is left must be
 * safe for any earlier table of the name. So a white list no longer delivers a column under another
 * name, and if an earlier table needed that, the column's absence is a fatal error. */
static void undo_name_taken(struct column_rules *r)
{
    r->state = NAME_VACATED;
    for (size_t i = r->count; i-- > 0;) {
        struct column_filter_rule *rule = &r->rules[i];
        if (rule->flags & RULE_SEEN)
            rule->flags |= RULE_DROPPED;
        if (!(rule->flags & RULE_WHITE)) {
            rule->flags &= ~(unsigned)RULE_NAME_REUSED;
            continue;
        }
        if (rule->flags & RULE_ONCE_NAME_REUSED)
            rule->flags |= RULE_NAME_REUSED;
        if (rule->flags & RULE_ONCE_RENAMED)
            rule->flags &= ~(unsigned)RULE_DROPPED;
        if (!column_rules_is_literal(rule))
            column_rules_remove(r, rule);
    }
}

/* Before a copy was made, its original had the copy's columns. */
static void merge_into_original(struct column_rules *original, const struct column_rules *copy)
{
    for (size_t i = 0; i < copy->count; i++) {
        struct column_filter_rule rule = copy->rules[i];
        rule.flags &= ~(unsigned)RULE_TRANSIENT;
        if (column_rules_of_item(original, rule.item))
            column_rules_add(original, rule);
    }
}

struct undone_shadow {
    struct table_name name;
    const struct column_rules *rules;
};

static void merge_if_original(void *undone_shadow, struct column_rules *r)
{
    const struct undone_shadow *u = undone_shadow;
    if (column_rules_shadow_role(r, u->name) != SHADOW_NONE)
        merge_into_original(r, u->rules);
}

void column_filter_ddl_create(struct column_filter_ddl ddl, const struct column_filter_table *table)
{
    if (add_call(ddl, (struct ddl_call){ CALL_CREATE, table->name, .count = table->count,
                                         .columns = table->columns }))
        return;
    struct column_rules r, original = { 0 };
    column_rules_load(&r, ddl.history, table->name);
    column_rules_load_original(&original, ddl.history, table->name);
    bool shadow = original.count > 0;
    if (shadow && ddl.backward)
        column_rules_update(ddl.history, table->name.schema, merge_if_original,
                            &(struct undone_shadow){ table->name, &r });
    if (shadow && ddl.backward && !ddl.conditional)
        undo_name_taken(&r);
    else
        replace_rules(ddl, &r, &original, false);
    for (size_t i = 0; shadow && i < r.count; i++)
        r.rules[i].flags |= r.rules[i].flags & RULE_SEEN ? RULE_DROPPED : 0;
    if (ddl.backward)
        r.state = NAME_VACATED;
    else if (!ddl.conditional)
        column_rules_note_columns(&r, table->columns, table->count);
    column_rules_store(&r, ddl.history);
    column_rules_free(&r);
    column_rules_free(&original);
}

void column_filter_ddl_create_like(struct column_filter_ddl ddl, struct table_name from,
                                   struct table_name to)
{
    if (add_call(ddl, (struct ddl_call){ CALL_CREATE_LIKE, from, .second = to }))
        return;
    struct column_rules original, copy;
    column_rules_load(&original, ddl.history, from);
    column_rules_load(&copy, ddl.history, to);
    if (ddl.backward) {
        merge_into_original(&original, &copy);
        column_rules_store(&original, ddl.history);
    }
    if (!ddl.backward)
        replace_rules(ddl, &copy, &original, false);
    else if (!ddl.conditional)
        undo_name_taken(&copy);
    column_rules_store(&copy, ddl.history);
    column_rules_free(&original);
    column_rules_free(&copy);
}

void column_filter_ddl_move_rows(struct column_filter_ddl ddl, struct table_name from,
                                 struct table_name to)
{
    if (add_call(ddl, (struct ddl_call){ CALL_MOVE_ROWS, from, .second = to }))
        return;
    struct column_rules from_rules, to_rules;
    column_rules_load(&from_rules, ddl.history, from);
    column_rules_load(&to_rules, ddl.history, to);
    for (size_t i = 0; i < from_rules.count; i++)
        column_rules_add(&to_rules, from_rules.rules[i]);
    column_rules_store(&to_rules, ddl.history);
    column_rules_free(&from_rules);
    column_rules_free(&to_rules);
}

void column_filter_ddl_rename(struct column_filter_ddl ddl, struct table_name from,
                              struct table_name to, bool transient)
{
    if (add_call(ddl, (struct ddl_call){ CALL_RENAME, from, to, .transient = transient }))
        return;
    struct column_rules vacated, taken;
    column_rules_load(&vacated, ddl.history, ddl.backward ? to : from);
    column_rules_load(&taken, ddl.history, ddl.backward ? from : to);
    if (strcmp(vacated.table, taken.table) != 0) {
        replace_rules(ddl, &taken, &vacated, transient || ddl.backward);
        column_rules_store(&taken, ddl.history);
        for (size_t i = vacated.count; !ddl.conditional && i-- > 0;) {
            if (vacated.rules[i].flags & RULE_TRANSIENT)
                column_rules_remove(&vacated, &vacated.rules[i]);
        }
        if (ddl.backward && !ddl.conditional)
            undo_name_taken(&vacated);
        vacated.state = NAME_VACATED;
        column_rules_store(&vacated, ddl.history);
    }
    column_rules_free(&vacated);
    column_rules_free(&taken);
}

/* A DROP that names a table which the source never had does not account for that name. */
static void note_drop(void *arg, struct column_rules *r)
{
    (void)arg;
    if (column_rules_table_seen(r))
        r->state = NAME_VACATED;
}

void column_filter_ddl_drop(struct column_filter_ddl ddl, struct table_name name)
{
    if (add_call(ddl, (struct ddl_call){ CALL_DROP, .table = name }))
        return;
    if (!name.table) {
        column_rules_update(ddl.history, name.schema, note_drop, NULL);
        return;
    }
    char *table = column_rules_fold_table(name);
    struct column_rules r;
    column_rules_read(&r, ddl.history, table);
    note_drop(NULL, &r);
    if (!ddl.conditional)
        r.state = NAME_VACATED;
    column_rules_store(&r, ddl.history);
    column_rules_free(&r);
    free(table);
}

/* Reads call->count changes into changes, and their new names into columns. */
static bool read_changes(struct input *in, struct ddl_call *call,
                         struct column_filter_change *changes, const char **columns)
{
    for (; in->left > 0; call->count++) {
        struct column_filter_change *c = &changes[call->count];
        if (!name_list_next_optional(in, &c->from) || !name_list_next_optional(in, &c->to) ||
            (call->function == CALL_CREATE && !c->to))
            return false;
        columns[call->count] = c->to;
    }
    call->changes = changes;
    call->columns = columns;
    return true;
}

/* Returns false if call lacks an argument. */
static bool make_call(struct column_filter_ddl ddl, const struct ddl_call *call)
{
    bool has_second = call->second.schema && call->second.table;
    if (!call->table.schema || (!call->table.table && call->function != CALL_DROP))
        return false;
    if (call->function == CALL_ALTER)
        column_filter_ddl_alter(ddl, call->table, call->changes, call->count);
    else if (call->function == CALL_CREATE)
        column_filter_ddl_create(
            ddl, &(struct column_filter_table){ call->table, call->columns, call->count });
    else if (call->function == CALL_CREATE_LIKE && has_second)
        column_filter_ddl_create_like(ddl, call->table, call->second);
    else if (call->function == CALL_MOVE_ROWS && has_second)
        column_filter_ddl_move_rows(ddl, call->table, call->second);
    else if (call->function == CALL_RENAME && has_second)
        column_filter_ddl_rename(ddl, call->table, call->second, call->transient);
    else if (call->function == CALL_DROP)
        column_filter_ddl_drop(ddl, call->table);
    else
        return false;
    return true;
}

static bool repeat_call(struct column_filter_ddl ddl, struct span stored)
{
    struct input in = input_over(stored);
    struct ddl_call call = { 0 };
    uint64_t function, conditional, transient;
    if (!input_le(&in, 1, &function) || !input_le(&in, 1, &conditional) ||
        !input_le(&in, 1, &transient) || !name_list_next_optional_table(&in, &call.table) ||
        !name_list_next_optional_table(&in, &call.second))
        return false;
    call.function = (enum call_function)function;
    call.transient = transient;
    ddl.conditional = conditional;
    struct column_filter_change *changes = xcalloc(in.left / 2 + 1, sizeof *changes);
    const char **columns = xcalloc(in.left / 2 + 1, sizeof *columns);
    bool good = read_changes(&in, &call, changes, columns) && make_call(ddl, &call);
    free(changes);
    free((void *)columns);
    return good;
}

bool column_filter_ddl_repeat(struct history *h, struct span calls, bool backward)
{
    struct column_filter_ddl ddl = { .history = h, .backward = backward };
    struct input in = input_over(calls);
    struct buf list = { 0 };
    for (struct span call; input_counted(&in, 4, &call);)
        buf_add(&list, &call, sizeof call);
    const struct span *each = (const void *)list.data;
    bool good = in.left == 0;
    for (size_t n = 0, count = list.size / sizeof *each; n < count; n++)
        good &= repeat_call(ddl, each[backward ? count - 1 - n : n]);
    buf_free(&list);
    return good;
}
