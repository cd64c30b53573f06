#include "source/mysql/ddl/table.h"

#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"
#include "db/mysql_type.h"
#include "protocol/alloc.h"
#include "schema/column_filter_validate.h"
#include "source/mysql/ddl/name.h"

struct mysql_table *mysql_table_new(void)
{
    return xcalloc(1, sizeof(struct mysql_table));
}

void mysql_table_free(struct mysql_table *t)
{
    if (!t)
        return;
    table_clear(&t->def);
    free(t->charset);
    free(t->engine);
    free(t);
}

struct column *mysql_table_add_column(struct mysql_table *t, const char *name, const char *type,
                                      const char *charset)
{
    struct column *column = table_add_column(&t->def, name);
    mysql_type_parse(&column->type, type, charset);
    return column;
}

struct column *mysql_table_add_hidden(struct mysql_table *t, const char *name, const char *type)
{
    struct column *column = table_add_hidden_column(&t->def, name);
    mysql_type_parse(&column->type, type, NULL);
    return column;
}

struct column *mysql_table_column(const struct mysql_table *t, const char *name)
{
    return table_find_column(&t->def, name, mysql_name_equal);
}

struct index *mysql_table_index(const struct mysql_table *t, const char *name)
{
    return table_find_index(&t->def, name, mysql_name_equal);
}

void mysql_table_remove_hidden(struct mysql_table *t)
{
    for (size_t i = t->def.column_count; i-- > 0;) {
        if (t->def.columns[i].hidden)
            table_remove_column(&t->def, &t->def.columns[i]);
    }
}

static void derive_key(struct mysql_table *t)
{
    struct index *primary = mysql_table_index(t, "PRIMARY");
    if (!primary)
        return;
    for (size_t i = 0; i < primary->part_count; i++) {
        struct column *column = mysql_table_column(t, primary->parts[i].column);
        if (column)
            column->key = true;
    }
    table_remove_index(&t->def, primary);
}

static void derive_period(struct mysql_table *t)
{
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (t->def.columns[i].origin == COLUMN_ROW_START)
            return;
    }
    mysql_table_add_hidden(t, "row_start", "timestamp(6)")->origin = COLUMN_ROW_START;
    mysql_table_add_hidden(t, "row_end", "timestamp(6)")->origin = COLUMN_ROW_END;
}

static void add_hash_column(struct mysql_table *t)
{
    struct buf name = { 0 };
    unsigned number = 0;
    do {
        name.size = 0;
        buf_printf(&name, "DB_ROW_HASH_%u", ++number);
    } while (mysql_table_column(t, buf_text(&name)));
    mysql_table_add_hidden(t, buf_text(&name), "bigint(20) unsigned")->nullable_unsure = true;
    buf_free(&name);
}

static void derive_hashes(struct mysql_table *t)
{
    /* MEMORY has real hash indexes, which need no column. */
    bool native = t->engine && strcasecmp(t->engine, "MEMORY") == 0;
    for (size_t i = 0; i < t->def.index_count; i++) {
        struct index *index = &t->def.indexes[i];
        index->hash = index->hash && index->unique && !native && !t->hashes_unsure;
        if (index->hash)
            add_hash_column(t);
    }
}

/* Removes the last column if it is the server's implicit key, called name. If the table has a
 * primary key on other columns, a column of that name is the table's own. */
static void remove_row_id(struct mysql_table *t, const char *name)
{
    if (!name || t->def.column_count < 2)
        return;
    struct column *last = &t->def.columns[t->def.column_count - 1];
    for (const struct column *column = t->def.columns; column < last; column++) {
        if (column->key)
            return;
    }
    if (strcmp(last->name, name) == 0) {
        table_remove_column(&t->def, last);
        table_release_ids(&t->def, 1);
    }
}

void mysql_table_derive(struct mysql_table *t, const struct mysql_server_info *server)
{
    mysql_table_remove_hidden(t);
    derive_key(t);
    remove_row_id(t, mysql_server_row_id(server));
    if (!server->mariadb) {
        table_remove_indexes(&t->def);
        t->versioned = t->hashes_unsure = false;
    }
    if (t->versioned)
        derive_period(t);
    derive_hashes(t);
}

static void print_field(struct buf *text, const char *label, const char *value)
{
    if (!value)
        return;
    buf_add_text(text, label);
    utf8_add_printable(text, span_of(value));
}

static void print_column(const struct column *column, size_t position, struct buf *text)
{
    static const char *const origins[] = {
        [COLUMN_GENERATED] = "generated",
        [COLUMN_ROW_START] = "row start",
        [COLUMN_ROW_END] = "row end",
    };
    buf_printf(text, "%4zu", position);
    print_field(text, "  ", column->name);
    print_field(text, "  ", column->type.text);
    print_field(text, ", character set ", column->type.charset);
    print_field(text, ", ", column->nullable || column->nullable_unsure ? NULL : "not null");
    print_field(text, ", ", column->key ? "key" : NULL);
    print_field(text, ", ", origins[column->origin]);
    print_field(text, ", ", column->invisible ? "invisible" : NULL);
    print_field(text, ", ", column->hidden ? "not delivered" : NULL);
    buf_add_byte(text, '\n');
}

void mysql_table_print(const struct mysql_table *t, struct buf *text)
{
    if (t->def.state != TABLE_KNOWN) {
        buf_add_text(text, t->def.state == TABLE_SKIPPED ? "skipped" : "unknown");
        print_field(text, ": ", t->def.unknown_reason);
        buf_add_byte(text, '\n');
    }
    for (size_t i = 0; i < t->def.column_count; i++)
        print_column(&t->def.columns[i], i, text);
}

struct column_filter_table mysql_column_filter_table(struct table_name name,
                                                     const struct mysql_table *t)
{
    const char **columns = xcalloc(t->def.column_count + 2, sizeof *columns);
    size_t count = 0;
    for (size_t i = 0; t->def.state == TABLE_KNOWN && i < t->def.column_count; i++) {
        if (!t->def.columns[i].hidden)
            columns[count++] = t->def.columns[i].name;
    }
    /* Without a primary key, the binlog's rows may have one of these implicit keys. */
    if (count > 0 && !table_has_primary_key(&t->def)) {
        columns[count++] = MYSQL_ALIYUN_ROW_ID;
        columns[count++] = MYSQL_POLARDB_ROW_ID;
    }
    return (struct column_filter_table){ name, columns, count };
}

bool mysql_column_filter_validate(struct history *h, struct table_name name,
                                  const struct mysql_table *t, struct error *err)
{
    if (!column_filter_active(h))
        return true;
    struct column_filter_table table = mysql_column_filter_table(name, t);
    bool valid = column_filter_validate(h, &table, err);
    free((void *)table.columns);
    return valid;
}
