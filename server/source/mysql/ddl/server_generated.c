/* server_generated.c: no flag identifies the server's text, so it is recognised by its layout:
 *
 *     CREATE TABLE `t` (
 *       `a` int DEFAULT NULL
 *     ) only the options that the client gave
 *
 * A client may send what SHOW CREATE TABLE printed, which has the same layout and all options. */
#include "source/mysql/ddl/server_generated.h"

#include "base/utf8.h"
#include "source/mysql/ddl/lexer.h"

static const uint8_t *find(struct span text, const char *piece)
{
    return text.size > 0 ? memmem(text.data, text.size, piece, strlen(piece)) : NULL;
}

static bool has_layout(struct span sql)
{
    if (!span_equal((struct span){ sql.data, sql.size < 7 ? 0 : 7 }, span_of("CREATE ")))
        return false;
    const uint8_t *opening = find(sql, "` (\n  `");
    if (!opening)
        opening = find(sql, "\" (\n  \"");
    return opening && find(sql, "\n") == opening + 3 && find(sql, "\n)");
}

enum mysql_create_author mysql_create_author_of(struct span sql)
{
    if (!has_layout(sql) || !utf8_valid(sql))
        return MYSQL_AUTHOR_CLIENT;
    bool like_show_create = find(sql, "\n) ENGINE=") && find(sql, " CHARSET=");
    return like_show_create && !find(sql, " START TRANSACTION") ? MYSQL_AUTHOR_EITHER
                                                                : MYSQL_AUTHOR_SERVER;
}

bool mysql_create_hides_charset(const struct binlog_query *query)
{
    /* MariaDB sets thread_specific for any CREATE OR REPLACE that drops a table. */
    bool copies_temporary = query->thread_specific && find(query->sql, "\n) ENGINE=") &&
                            !find(query->sql, "CREATE OR REPLACE ");
    return copies_temporary || query->sql_mode & MYSQL_MODES_WITHOUT_OPTIONS;
}
