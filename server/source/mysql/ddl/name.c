#include "source/mysql/ddl/name.h"

#include "base/utf8.h"

bool mysql_name_equal(const char *a, const char *b)
{
    return utf8_equal_caseless(a, b);
}

void mysql_name_add_folded(struct buf *b, const struct mysql_server_info *server, const char *name)
{
    if (server->lower_case_table_names == 0)
        buf_add_text(b, name);
    else
        utf8_add_lower(b, name);
}

struct table_name mysql_name_fold(struct buf *scratch, const struct mysql_server_info *server,
                                  struct table_name name)
{
    scratch->size = 0;
    mysql_name_add_folded(scratch, server, name.schema ? name.schema : "");
    buf_add_byte(scratch, 0);
    size_t table_at = scratch->size;
    mysql_name_add_folded(scratch, server, name.table ? name.table : "");
    const char *text = buf_text(scratch);
    return (struct table_name){ text, name.table ? text + table_at : NULL };
}

struct buf mysql_name_record_key(const char *prefix, struct table_name name)
{
    struct buf key = { 0 };
    buf_add_text(&key, prefix);
    name_list_add(&key, name.schema);
    buf_add_text(&key, name.table);
    return key;
}

void mysql_name_add_table_key(struct buf *key, const struct mysql_server_info *server,
                              struct table_name name)
{
    buf_add_text(key, MYSQL_TABLE_KEY_PREFIX);
    mysql_name_add_folded(key, server, name.schema);
    buf_add_byte(key, 0);
    mysql_name_add_folded(key, server, name.table);
}

void mysql_name_add_database_key(struct buf *key, const struct mysql_server_info *server,
                                 const char *name)
{
    buf_add_text(key, "database/");
    mysql_name_add_folded(key, server, name);
}

struct span mysql_name_key(struct buf *scratch, const struct mysql_server_info *server,
                           struct table_name name)
{
    scratch->size = 0;
    if (name.table)
        mysql_name_add_table_key(scratch, server, name);
    else
        mysql_name_add_database_key(scratch, server, name.schema);
    return buf_span(scratch);
}
