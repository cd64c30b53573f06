/* These records are flags, which are set by being present:
 *
 *     "dependencies/merge"                    there has been a MERGE table
 *     "dependencies/lost"                     see mysql_dependencies_any_lost
 *     "dependencies/lost/" SCHEMA NUL TABLE   see mysql_dependencies_were_lost */
#include "source/mysql/ddl/dependencies.h"

#include <stdlib.h>

#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"

#define MERGE_KEY span_of("dependencies/merge")
#define LOST "dependencies/lost"

bool mysql_engine_is_merge(const char *engine)
{
    return engine && (mysql_name_equal(engine, "MRG_MyISAM") || mysql_name_equal(engine, "MERGE"));
}

void mysql_dependencies_record_merge_table(struct history *h)
{
    history_put(h, MERGE_KEY, span_of("1"));
}

bool mysql_dependencies_may_merge(const struct history *h)
{
    return history_get(h, MERGE_KEY).data != NULL;
}

bool mysql_dependencies_were_lost(const struct history *h, struct table_name table)
{
    struct buf key = mysql_name_record_key(LOST "/", table);
    bool lost = history_get(h, buf_span(&key)).data != NULL;
    buf_free(&key);
    return lost;
}

static void set_lost(struct history *h, struct table_name table, bool lost)
{
    struct buf key = mysql_name_record_key(LOST "/", table);
    if (lost) {
        history_put(h, buf_span(&key), span_of("1"));
        history_put(h, span_of(LOST), span_of("1"));
    } else {
        history_drop(h, buf_span(&key));
    }
    buf_free(&key);
}

bool mysql_dependencies_any_lost(const struct history *h)
{
    return history_get(h, span_of(LOST)).data != NULL;
}

void mysql_dependencies_clear_lost(struct history *h)
{
    history_drop_all(h, span_of(LOST));
}

struct dependency_update {
    const struct mysql_ddl *p;
    struct history *h;
    struct buf name_bufs[2];
};

/* Returns the statement's nth table, folded. The result is valid until the next call with an n of
 * the same parity. */
static struct table_name table_at(struct dependency_update *update, size_t n)
{
    return mysql_name_fold(&update->name_bufs[n % 2], update->p->in->server, update->p->tables[n]);
}

static bool drop_table(void *history, struct table_name name)
{
    mysql_foreign_keys_drop(history, name);
    mysql_triggers_drop(history, name);
    return true;
}

static void rename_table(struct dependency_update *update, size_t from, size_t to)
{
    mysql_foreign_keys_rename(update->h, table_at(update, from), table_at(update, to));
    mysql_triggers_rename(update->h, table_at(update, from), table_at(update, to));
}

static bool list_table(void *names, struct table_name name)
{
    name_list_add_table(names, name);
    return true;
}

/* The tables are listed first, since a callback of mysql_table_each() must not change other
 * records. */
static void drop_database(struct dependency_update *update)
{
    struct buf names = { 0 };
    struct table_name name;
    mysql_table_each(update->h, update->p->in->server, update->p->database, list_table, &names);
    for (struct input c = input_over(buf_span(&names)); name_list_next_table(&c, &name);)
        drop_table(update->h, name);
    buf_free(&names);
}

static void create_table(struct dependency_update *update)
{
    struct table_name name = table_at(update, 0);
    struct mysql_table *old =
        update->p->conditional ? mysql_table_load(update->h, update->p->in->server, name) : NULL;
    char *charset = NULL;
    if (!update->p->conditional ||
        (!old && mysql_database_load(update->h, update->p->in->server, name.schema, &charset))) {
        drop_table(update->h, name);
        mysql_triggers_set_complete(update->h, name);
    }
    if (!old)
        mysql_foreign_keys_apply(update->p, update->h, name);
    free(charset);
    mysql_table_free(old);
}

static void alter_table_dependencies(struct dependency_update *update)
{
    const struct mysql_ddl *p = update->p;
    mysql_foreign_keys_apply(p, update->h, table_at(update, 0));
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        rename_table(update, 0, 1);
    else if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION)
        drop_table(update->h, table_at(update, 1));
}

void mysql_dependencies_apply(const struct mysql_ddl *p, struct history *h)
{
    struct dependency_update update = { .p = p, .h = h };
    mysql_stored_objects_apply(p, h);
    if (mysql_engine_is_merge(p->engine))
        mysql_dependencies_record_merge_table(h);
    if (p->verb == MYSQL_DDL_CREATE)
        create_table(&update);
    else if (p->verb == MYSQL_DDL_ALTER)
        alter_table_dependencies(&update);
    else if (p->verb == MYSQL_DDL_DROP_DATABASE ||
             (p->verb == MYSQL_DDL_CREATE_DATABASE && p->replaces))
        drop_database(&update);
    /* DROP VIEW and DROP SEQUENCE are MYSQL_DDL_DROP too, but not MYSQL_STATEMENT_TABLE. */
    for (size_t i = 0; p->kind == MYSQL_STATEMENT_TABLE && i < p->table_count; i++) {
        if (p->verb == MYSQL_DDL_DROP)
            drop_table(h, table_at(&update, i));
        else if (p->verb == MYSQL_DDL_RENAME && i % 2 == 1)
            rename_table(&update, i - 1, i);
    }
    buf_free(&update.name_bufs[0]);
    buf_free(&update.name_bufs[1]);
}

static void undo_rename(struct dependency_update *update, size_t from, size_t to)
{
    bool lost = mysql_dependencies_were_lost(update->h, table_at(update, to));
    rename_table(update, to, from);
    set_lost(update->h, table_at(update, to), false);
    set_lost(update->h, table_at(update, from), lost);
}

/* gh-ost and pt-osc swap a table for its copy with one RENAME, and then drop the original.
 * Consumers keep their rows through that, so the original is assumed to have had the copy's foreign
 * keys. */
static void undo_renames(struct dependency_update *update)
{
    const struct mysql_ddl *p = update->p;
    for (size_t i = p->table_count; i >= 2; i -= 2)
        undo_rename(update, i - 2, i - 1);
    for (size_t i = 0; i + 3 < p->table_count; i += 2) {
        if (table_name_equal(table_at(update, i), table_at(update, i + 3)) &&
            mysql_dependencies_were_lost(update->h, table_at(update, i + 3)))
            mysql_foreign_keys_copy(update->h, table_at(update, i + 2), table_at(update, i + 3));
    }
}

static void undo_parsed(struct dependency_update *update)
{
    const struct mysql_ddl *p = update->p;
    if (!mysql_stored_objects_undo(p, update->h))
        history_put(update->h, span_of(LOST), span_of("1"));
    if (p->verb == MYSQL_DDL_CREATE && !p->conditional) {
        drop_table(update->h, table_at(update, 0));
        set_lost(update->h, table_at(update, 0), p->replaces);
    } else if (p->verb == MYSQL_DDL_ALTER) {
        if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
            undo_rename(update, 0, 1);
        mysql_foreign_keys_undo(p, update->h, table_at(update, 0));
        if (p->dropped_constraints.size > 0)
            set_lost(update->h, table_at(update, 0), true);
    } else if (p->verb == MYSQL_DDL_RENAME) {
        undo_renames(update);
    }
    for (size_t i = 0;
         p->verb == MYSQL_DDL_DROP && p->kind == MYSQL_STATEMENT_TABLE && i < p->table_count; i++) {
        set_lost(update->h, table_at(update, i), true);
        mysql_triggers_add(update->h, table_at(update, i),
                           &(struct mysql_stored_program){ .name = "" });
    }
}

void mysql_dependencies_undo(const struct mysql_statement_input *in, struct history *h)
{
    struct mysql_ddl p;
    struct dependency_update update = { .p = &p, .h = h };
    mysql_ddl_parse(&p, in);
    if (!p.temporary)
        undo_parsed(&update);
    buf_free(&update.name_bufs[0]);
    buf_free(&update.name_bufs[1]);
    mysql_ddl_free(&p);
}
