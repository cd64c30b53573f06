#include "db/mysql_describe.h"

#include <errmsg.h>
#include <mysqld_error.h>

void mysql_describe_add_condition(struct buf *sql, struct table_name name)
{
    buf_add_text(sql, "TABLE_SCHEMA = ");
    mysql_add_string(sql, name.schema);
    buf_add_text(sql, " AND TABLE_NAME = ");
    mysql_add_string(sql, name.table);
}

static enum mysql_presence presence_after(unsigned error)
{
    switch (error) {
    case ER_NO_SUCH_TABLE:
    case ER_BAD_DB_ERROR:
    case ER_WRONG_TABLE_NAME:
    case ER_WRONG_DB_NAME:
    case ER_TOO_LONG_IDENT:
    case ER_INVALID_CHARACTER_STRING:
        return MYSQL_PRESENCE_MISSING;
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
        return MYSQL_PRESENCE_DENIED;
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
        return MYSQL_PRESENCE_BUSY;
    default:
        return MYSQL_PRESENCE_FOUND; /* and damaged */
    }
}

bool mysql_describe_presence(struct mysql_session *s, struct table_name name,
                             enum mysql_presence *presence, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, name.table ? "SHOW CREATE TABLE " : "SHOW CREATE DATABASE ");
    mysql_describe_add_name(&sql, name);
    bool found = mysql_session_query(s, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    *presence = found ? MYSQL_PRESENCE_FOUND : presence_after(mysql_session_errno(s));
    return found || mysql_describe_was_refused(s);
}

bool mysql_describe_was_refused(const struct mysql_session *s)
{
    unsigned error = mysql_session_errno(s);
    return error > 0 && (error < CR_MIN_ERROR || error > CR_MAX_ERROR) &&
           error != ER_QUERY_INTERRUPTED && error != ER_SERVER_SHUTDOWN &&
           error != ER_CONNECTION_KILLED;
}

void mysql_describe_add_name(struct buf *sql, struct table_name name)
{
    mysql_add_name(sql, name.schema);
    if (name.table) {
        buf_add_byte(sql, '.');
        mysql_add_name(sql, name.table);
    }
}
