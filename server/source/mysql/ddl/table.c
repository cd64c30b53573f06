#include "source/mysql/ddl/table.h"

#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

struct mysql_table *mysql_table_new(void)
{
    return xcalloc(1, sizeof(struct mysql_table));
}

static void remove_indexes(struct mysql_table *t)
{
    while (t->index_count > 0)
        mysql_table_remove_index(t, &t->indexes[t->index_count - 1]);
}

void mysql_table_free(struct mysql_table *t)
{
    if (!t)
        return;
    while (t->column_count > 0)
        mysql_table_remove_column(t, &t->columns[t->column_count - 1]);
    remove_indexes(t);
    free(t->columns);
    free(t->indexes);
    free(t->reason);
    free(t->charset);
    free(t->engine);
    free(t);
}

struct mysql_column *mysql_table_add_column(struct mysql_table *t, const char *name)
{
    t->columns = xrealloc(t->columns, t->column_count + 1, sizeof *t->columns);
    t->columns[t->column_count] = (struct mysql_column){ .name = xstrdup(name) };
    return &t->columns[t->column_count++];
}

struct mysql_index *mysql_table_add_index(struct mysql_table *t, const char *name)
{
    t->indexes = xrealloc(t->indexes, t->index_count + 1, sizeof *t->indexes);
    t->indexes[t->index_count] = (struct mysql_index){ .name = xstrdup(name) };
    return &t->indexes[t->index_count++];
}

void mysql_table_add_part(struct mysql_index *index, const char *column, unsigned prefix)
{
    index->parts = xrealloc(index->parts, index->part_count + 1, sizeof *index->parts);
    index->parts[index->part_count++] = (struct mysql_index_part){ xstrdup(column), prefix };
}

struct mysql_column *mysql_table_column(const struct mysql_table *t, const char *name)
{
    for (size_t i = 0; i < t->column_count; i++) {
        if (mysql_name_equal(t->columns[i].name, name))
            return &t->columns[i];
    }
    return NULL;
}

struct mysql_index *mysql_table_index(const struct mysql_table *t, const char *name)
{
    for (size_t i = 0; i < t->index_count; i++) {
        if (t->indexes[i].name && mysql_name_equal(t->indexes[i].name, name))
            return &t->indexes[i];
    }
    return NULL;
}

void mysql_table_remove_column(struct mysql_table *t, struct mysql_column *column)
{
    free(column->name);
    free(column->type);
    free(column->charset);
    t->column_count--;
    memmove(column, column + 1, (size_t)(t->columns + t->column_count - column) * sizeof *column);
}

void mysql_table_remove_index(struct mysql_table *t, struct mysql_index *index)
{
    for (size_t i = 0; i < index->part_count; i++)
        free(index->parts[i].column);
    free(index->parts);
    free(index->name);
    t->index_count--;
    memmove(index, index + 1, (size_t)(t->indexes + t->index_count - index) * sizeof *index);
}

void mysql_table_remove_hidden(struct mysql_table *t)
{
    for (size_t i = t->column_count; i-- > 0;) {
        if (t->columns[i].hidden)
            mysql_table_remove_column(t, &t->columns[i]);
    }
}

bool mysql_table_has_key(const struct mysql_table *t)
{
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].key)
            return true;
    }
    return false;
}

static struct mysql_column *add_hidden(struct mysql_table *t, const char *name, const char *type)
{
    struct mysql_column *column = mysql_table_add_column(t, name);
    column->type = xstrdup(type);
    column->hidden = true;
    return column;
}

static void derive_key(struct mysql_table *t)
{
    struct mysql_index *primary = mysql_table_index(t, "PRIMARY");
    if (!primary)
        return;
    for (size_t i = 0; i < primary->part_count; i++) {
        struct mysql_column *column = mysql_table_column(t, primary->parts[i].column);
        if (column)
            column->key = true;
    }
    mysql_table_remove_index(t, primary);
}

static void derive_period(struct mysql_table *t)
{
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].origin == MYSQL_COLUMN_ROW_START)
            return;
    }
    add_hidden(t, "row_start", "timestamp(6)")->origin = MYSQL_COLUMN_ROW_START;
    add_hidden(t, "row_end", "timestamp(6)")->origin = MYSQL_COLUMN_ROW_END;
}

static void add_hash_column(struct mysql_table *t)
{
    struct buf name = { 0 };
    unsigned number = 0;
    do {
        name.size = 0;
        buf_printf(&name, "DB_ROW_HASH_%u", ++number);
    } while (mysql_table_column(t, buf_text(&name)));
    add_hidden(t, buf_text(&name), "bigint(20) unsigned")->nullable_unsure = true;
    buf_free(&name);
}

static void derive_hashes(struct mysql_table *t)
{
    /* MEMORY has real hash indexes, which need no column. */
    bool native = t->engine && strcasecmp(t->engine, "MEMORY") == 0;
    for (size_t i = 0; i < t->index_count; i++) {
        struct mysql_index *index = &t->indexes[i];
        index->hash = index->hash && index->unique && !native && !t->hashes_unsure;
        if (index->hash)
            add_hash_column(t);
    }
}

/* Beside a primary key of other columns, a column of that name is the table's own. */
static void remove_row_id(struct mysql_table *t, const char *name)
{
    if (!name || t->column_count < 2)
        return;
    struct mysql_column *last = &t->columns[t->column_count - 1];
    for (const struct mysql_column *column = t->columns; column < last; column++) {
        if (column->key)
            return;
    }
    if (strcmp(last->name, name) == 0)
        mysql_table_remove_column(t, last);
}

void mysql_table_derive(struct mysql_table *t, const struct mysql_server_info *server)
{
    mysql_table_remove_hidden(t);
    derive_key(t);
    remove_row_id(t, mysql_server_row_id(server));
    if (!server->mariadb) {
        remove_indexes(t);
        t->versioned = t->hashes_unsure = false;
    }
    if (t->versioned)
        derive_period(t);
    derive_hashes(t);
}

static void print_after(struct buf *text, const char *label, const char *value)
{
    if (!value)
        return;
    buf_add_text(text, label);
    utf8_add_printable(text, span_of(value));
}

static void print_column(const struct mysql_column *column, size_t position, struct buf *text)
{
    static const char *const origins[] = {
        [MYSQL_COLUMN_GENERATED] = "generated",
        [MYSQL_COLUMN_ROW_START] = "row start",
        [MYSQL_COLUMN_ROW_END] = "row end",
    };
    buf_printf(text, "%4zu", position);
    print_after(text, "  ", column->name);
    print_after(text, "  ", column->type);
    print_after(text, ", character set ", column->charset);
    print_after(text, ", ", column->nullable || column->nullable_unsure ? NULL : "not null");
    print_after(text, ", ", column->key ? "key" : NULL);
    print_after(text, ", ", origins[column->origin]);
    print_after(text, ", ", column->invisible ? "invisible" : NULL);
    print_after(text, ", ", column->hidden ? "not delivered" : NULL);
    buf_add_byte(text, '\n');
}

void mysql_table_print(const struct mysql_table *t, struct buf *text)
{
    if (t->state != MYSQL_TABLE_KNOWN) {
        buf_add_text(text, t->state == MYSQL_TABLE_SKIPPED ? "skipped" : "unknown");
        print_after(text, ": ", t->reason);
        buf_add_byte(text, '\n');
    }
    for (size_t i = 0; i < t->column_count; i++)
        print_column(&t->columns[i], i, text);
}
