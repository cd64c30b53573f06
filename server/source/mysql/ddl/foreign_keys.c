/* A key is stored twice, in the records of its child and of its parent. A name ends with a zero
 * byte.
 *
 *     "foreign-keys/" SCHEMA NUL TABLE   { size (4) | key }...
 *     "foreign-keys/act"                 present once any key has had an action
 *
 *     key   ON DELETE (1) | ON UPDATE (1) | name | alias | child's schema | table |
 *           parent's schema | table | size (4) | columns | size (4) | parent's columns */
#include "source/mysql/ddl/foreign_keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

#define PREFIX "foreign-keys/"
#define HAS_ACTION_KEY span_of(PREFIX "act")

/* InnoDB names an unnamed key TABLE_ibfk_N. */
static const char generated_infix[] = "_ibfk_";

struct buf mysql_foreign_keys_load(const struct history *h, struct table_name name)
{
    struct buf key = mysql_name_record_key(PREFIX, name), keys = { 0 };
    buf_add_span(&keys, history_get(h, buf_span(&key)));
    buf_free(&key);
    return keys;
}

bool mysql_foreign_keys_next(struct input *keys, struct mysql_foreign_key *key)
{
    struct span bytes;
    uint64_t on_delete, on_update;
    if (!input_counted(keys, 4, &bytes))
        return false;
    struct input c = input_over(bytes);
    if (!input_le(&c, 1, &on_delete) || !input_le(&c, 1, &on_update))
        return false;
    *key = (struct mysql_foreign_key){ .on_delete = (enum mysql_fk_action)on_delete,
                                       .on_update = (enum mysql_fk_action)on_update };
    return name_list_next(&c, &key->name) && name_list_next(&c, &key->alias) &&
           name_list_next_table(&c, &key->child) && name_list_next_table(&c, &key->parent) &&
           input_counted(&c, 4, &key->columns) && input_counted(&c, 4, &key->parent_columns);
}

static struct buf encode(const struct mysql_foreign_key *key)
{
    struct buf b = { 0 };
    const char *const names[] = {
        key->name,        key->alias ? key->alias : "", key->child.schema,
        key->child.table, key->parent.schema,           key->parent.table
    };
    buf_add_le(&b, 1, key->on_delete);
    buf_add_le(&b, 1, key->on_update);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        name_list_add(&b, names[i]);
    buf_add_counted(&b, 4, key->columns);
    buf_add_counted(&b, 4, key->parent_columns);
    return b;
}

/* Adds the key encoded to table's record if present is set, and otherwise removes it. */
static void set_in_record(struct history *h, struct table_name table, struct span encoded,
                          bool present)
{
    struct buf key = mysql_name_record_key(PREFIX, table), record = { 0 };
    struct span other;
    for (struct input c = input_over(history_get(h, buf_span(&key)));
         input_counted(&c, 4, &other);) {
        if (!span_equal(other, encoded))
            buf_add_counted(&record, 4, other);
    }
    if (present)
        buf_add_counted(&record, 4, encoded);
    if (record.size > 0)
        history_put(h, buf_span(&key), buf_span(&record));
    else
        history_drop(h, buf_span(&key));
    buf_free(&key);
    buf_free(&record);
}

static void set_key(struct history *h, const struct mysql_foreign_key *key, bool present)
{
    struct buf encoded = encode(key);
    set_in_record(h, key->child, buf_span(&encoded), present);
    set_in_record(h, key->parent, buf_span(&encoded), present);
    if (present && (key->on_delete != MYSQL_FK_NONE || key->on_update != MYSQL_FK_NONE))
        history_put(h, HAS_ACTION_KEY, span_of("1"));
    buf_free(&encoded);
}

bool mysql_foreign_keys_may_act(const struct history *h)
{
    return history_get(h, HAS_ACTION_KEY).data != NULL;
}

/* Returns what follows TABLE_ibfk_ in name, or NULL if name does not have that form. */
static const char *generated_suffix(const char *name, const char *table)
{
    const char *infix = strstr(name + strnlen(name, strlen(table)), generated_infix);
    char *stem = infix ? xstrndup(name, (size_t)(infix - name)) : NULL;
    bool generated = stem && mysql_name_equal(stem, table);
    free(stem);
    return generated ? infix + strlen(generated_infix) : NULL;
}

/* Returns whether keys has a key called name whose child is table, and sets *key to it. */
static bool find_key(const struct buf *keys, struct table_name table, const char *name,
                     struct mysql_foreign_key *key)
{
    for (struct input c = input_over(buf_span(keys)); mysql_foreign_keys_next(&c, key);) {
        if (table_name_equal(key->child, table) &&
            (mysql_name_equal(key->name, name) || mysql_name_equal(key->alias, name)))
            return true;
    }
    return false;
}

static uint64_t highest_number(const struct buf *keys, struct table_name table)
{
    uint64_t highest = 0, number;
    struct mysql_foreign_key key;
    for (struct input c = input_over(buf_span(keys)); mysql_foreign_keys_next(&c, &key);) {
        const char *suffix = generated_suffix(key.name, table.table);
        if (table_name_equal(key.child, table) && suffix &&
            number_parse(span_of(suffix), &number) && number > highest)
            highest = number;
    }
    return highest;
}

static struct span rename_in_list(const struct mysql_ddl *p, bool backward, struct span list,
                                  struct buf *out)
{
    const char *name;
    out->size = 0;
    for (struct input c = input_over(list); name_list_next(&c, &name);) {
        for (const struct mysql_clause *k = p->clauses; k != p->clauses + p->clause_count; k++) {
            bool renames =
                k->kind == MYSQL_CLAUSE_CHANGE_COLUMN || k->kind == MYSQL_CLAUSE_RENAME_COLUMN;
            if (renames && mysql_name_equal(backward ? k->new_name : k->name, name)) {
                name = backward ? k->name : k->new_name;
                break;
            }
        }
        name_list_add(out, name);
    }
    return buf_span(out);
}

static void rename_columns(const struct mysql_ddl *p, bool backward, struct history *h,
                           struct table_name table)
{
    struct buf keys = mysql_foreign_keys_load(h, table), columns = { 0 }, parent_columns = { 0 };
    struct mysql_foreign_key old;
    for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &old);) {
        struct mysql_foreign_key key = old;
        if (table_name_equal(key.child, table))
            key.columns = rename_in_list(p, backward, old.columns, &columns);
        if (table_name_equal(key.parent, table))
            key.parent_columns = rename_in_list(p, backward, old.parent_columns, &parent_columns);
        if (span_equal(key.columns, old.columns) &&
            span_equal(key.parent_columns, old.parent_columns))
            continue;
        set_key(h, &old, false);
        set_key(h, &key, true);
    }
    buf_free(&keys);
    buf_free(&columns);
    buf_free(&parent_columns);
}

/* Returns the statement's nth key, with its child and parent set. name_buf stores the parent's
 * name. */
static struct mysql_foreign_key declared_key(const struct mysql_ddl *p, size_t n,
                                             struct table_name table, struct buf *name_buf)
{
    struct mysql_foreign_key key = p->foreign_keys[n];
    key.child = table;
    key.parent.schema = key.parent.schema ? key.parent.schema : table.schema;
    key.parent = mysql_name_fold(name_buf, p->in->server, key.parent);
    return key;
}

/* Other engines accept a FOREIGN KEY clause and ignore it. The binlog does not name the default
 * engine, which is assumed to support them. */
static bool engine_has_foreign_keys(const struct mysql_ddl *p, const struct history *h,
                                    struct table_name table)
{
    struct mysql_table *t =
        p->verb == MYSQL_DDL_ALTER ? mysql_table_load(h, p->in->server, table) : NULL;
    const char *engine = p->engine ? p->engine : t ? t->engine : NULL;
    bool supported =
        !engine || mysql_name_equal(engine, "innodb") || strncasecmp(engine, "ndb", 3) == 0;
    mysql_table_free(t);
    return supported;
}

void mysql_foreign_keys_apply(const struct mysql_ddl *p, struct history *h, struct table_name table)
{
    struct buf before = mysql_foreign_keys_load(h, table), name_buf = { 0 };
    struct mysql_foreign_key old;
    const char *name;
    for (struct input c = input_over(buf_span(&p->dropped_constraints));
         name_list_next(&c, &name);) {
        if (find_key(&before, table, name, &old))
            set_key(h, &old, false);
    }
    rename_columns(p, false, h, table);
    uint64_t number = highest_number(&before, table);
    for (size_t n = 0; n < p->foreign_key_count && engine_has_foreign_keys(p, h, table); n++) {
        struct mysql_foreign_key key = declared_key(p, n, table, &name_buf);
        if (key.conditional && key.name && find_key(&before, table, key.name, &old))
            continue;
        char *generated =
            key.name ? NULL : xasprintf("%s%s%" PRIu64, table.table, generated_infix, ++number);
        key.name = key.name ? key.name : generated;
        set_key(h, &key, true);
        free(generated);
    }
    buf_free(&before);
    buf_free(&name_buf);
}

static bool same_list(struct span a, struct span b)
{
    struct input first = input_over(a), second = input_over(b);
    const char *x, *y;
    while (name_list_next(&first, &x)) {
        if (!name_list_next(&second, &y) || !mysql_name_equal(x, y))
            return false;
    }
    return second.left == 0;
}

static bool same_effect(const struct mysql_foreign_key *a, const struct mysql_foreign_key *b)
{
    return table_name_equal(a->child, b->child) && table_name_equal(a->parent, b->parent) &&
           same_list(a->columns, b->columns) && a->on_delete == b->on_delete &&
           a->on_update == b->on_update;
}

/* An unnamed key is found by its tables, columns and actions. */
static void undo_addition(struct history *h, const struct mysql_foreign_key *added)
{
    struct buf keys = mysql_foreign_keys_load(h, added->child);
    struct mysql_foreign_key key;
    bool found = added->name && find_key(&keys, added->child, added->name, &key);
    for (struct input c = input_over(buf_span(&keys));
         !added->name && !found && mysql_foreign_keys_next(&c, &key);)
        found = same_effect(&key, added);
    if (found)
        set_key(h, &key, false);
    buf_free(&keys);
}

void mysql_foreign_keys_undo(const struct mysql_ddl *p, struct history *h, struct table_name table)
{
    struct buf name_buf = { 0 };
    for (size_t n = 0; n < p->foreign_key_count; n++) {
        struct mysql_foreign_key key = declared_key(p, n, table, &name_buf);
        if (!key.conditional)
            undo_addition(h, &key);
    }
    buf_free(&name_buf);
    rename_columns(p, true, h, table);
    struct mysql_foreign_key lost = { .child = table,
                                      .parent = MYSQL_UNKNOWN_PARENT,
                                      .on_delete = MYSQL_FK_CASCADE,
                                      .on_update = MYSQL_FK_CASCADE };
    for (struct input c = input_over(buf_span(&p->dropped_constraints));
         name_list_next(&c, &lost.name);)
        set_key(h, &lost, true);
}

void mysql_foreign_keys_rename(struct history *h, struct table_name from, struct table_name to)
{
    struct buf keys = mysql_foreign_keys_load(h, from);
    struct mysql_foreign_key key;
    for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &key);) {
        set_key(h, &key, false);
        bool is_child = table_name_equal(key.child, from);
        const char *suffix = is_child ? generated_suffix(key.name, from.table) : NULL;
        char *name = suffix ? xasprintf("%s%s%s", to.table, generated_infix, suffix) : NULL;
        key.name = name ? name : key.name;
        key.child = is_child ? to : key.child;
        key.parent = table_name_equal(key.parent, from) ? to : key.parent;
        set_key(h, &key, true);
        free(name);
    }
    buf_free(&keys);
}

void mysql_foreign_keys_copy(struct history *h, struct table_name from, struct table_name to)
{
    struct buf keys = mysql_foreign_keys_load(h, from);
    struct mysql_foreign_key key;
    for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &key);) {
        bool is_child = table_name_equal(key.child, from);
        key.child = to;
        if (is_child)
            set_key(h, &key, true);
    }
    buf_free(&keys);
}

void mysql_foreign_keys_drop(struct history *h, struct table_name table)
{
    struct buf keys = mysql_foreign_keys_load(h, table);
    struct mysql_foreign_key key;
    for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &key);) {
        if (table_name_equal(key.child, table))
            set_key(h, &key, false);
    }
    buf_free(&keys);
}

/* For each key whose child is table, and that from has but except lacks: adds the key to the
 * history to if present is set, and otherwise removes it. */
static void set_difference(const struct history *from, const struct history *except,
                           struct table_name table, struct history *to, bool present)
{
    struct buf keys = mysql_foreign_keys_load(from, table),
               others = mysql_foreign_keys_load(except, table);
    struct mysql_foreign_key key, other;
    for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &key);) {
        bool shared = find_key(&others, table, key.name, &other) && same_effect(&key, &other);
        if (table_name_equal(key.child, table) && !shared)
            set_key(to, &key, present);
    }
    buf_free(&keys);
    buf_free(&others);
}

void mysql_foreign_keys_import(struct history *h, const struct history *source,
                               struct table_name table, bool exactly)
{
    if (exactly)
        set_difference(h, source, table, h, false);
    set_difference(source, h, table, h, true);
}

void mysql_foreign_keys_clear(struct history *h)
{
    history_drop_all(h, span_of(PREFIX));
}
