/* database.c: a database's record is a version byte (1), then its character set and a zero byte.
 * Any other record, the empty one included, means that the database is lost. */
#include "source/mysql/ddl/database.h"

#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

enum {
    RECORD_VERSION = 1
};

static struct span get_record(const struct history *h, const struct mysql_server_info *server,
                              const char *name)
{
    struct buf key = { 0 };
    mysql_name_add_database_key(&key, server, name);
    struct span record = history_get(h, buf_span(&key));
    buf_free(&key);
    return record;
}

/* Drops the record if record.data is NULL. */
static void set_record(struct history *h, const struct mysql_server_info *server, const char *name,
                       struct span record)
{
    struct buf key = { 0 };
    mysql_name_add_database_key(&key, server, name);
    if (record.data)
        history_put(h, buf_span(&key), record);
    else
        history_drop(h, buf_span(&key));
    buf_free(&key);
}

static bool means_listed(struct span record)
{
    return record.size >= 2 && record.data[0] == RECORD_VERSION &&
           record.data[record.size - 1] == 0;
}

bool mysql_database_is_listed(const struct history *h, const struct mysql_server_info *server,
                              const char *name)
{
    return means_listed(get_record(h, server, name));
}

bool mysql_database_is_recorded(const struct history *h, const struct mysql_server_info *server,
                                const char *name)
{
    return get_record(h, server, name).data != NULL;
}

bool mysql_database_load(const struct history *h, const struct mysql_server_info *server,
                         const char *name, char **charset)
{
    struct span record = get_record(h, server, name);
    bool listed = means_listed(record);
    *charset = listed && record.size > 2 ? xstrdup((const char *)record.data + 1) : NULL;
    return listed;
}

void mysql_database_store(struct history *h, const struct mysql_server_info *server,
                          const char *name, const char *charset)
{
    struct buf record = { 0 };
    buf_add_byte(&record, RECORD_VERSION);
    buf_add_span(&record, span_of(charset));
    buf_add_byte(&record, 0);
    set_record(h, server, name, buf_span(&record));
    buf_free(&record);
}

struct database_ref {
    struct history *h;
    const struct mysql_server_info *server;
};

static bool drop_table(void *arg, struct table_name name)
{
    const struct database_ref *ref = arg;
    mysql_table_drop(ref->h, ref->server, name);
    return true;
}

void mysql_database_erase(struct history *h, const struct mysql_server_info *server,
                          const char *name)
{
    mysql_table_each(h, server, name, drop_table, &(struct database_ref){ h, server });
    set_record(h, server, name, (struct span){ 0 });
}

void mysql_database_set_lost(struct history *h, const struct mysql_server_info *server,
                             const char *name)
{
    mysql_database_erase(h, server, name);
    set_record(h, server, name, span_of(""));
}
