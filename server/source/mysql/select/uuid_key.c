#include "source/mysql/select/uuid_key.h"

#include <stdlib.h>

/* EXCEPT compares what is stored, where = would compare what is shown. Versions 1 to 5 are safe. */
bool mysql_uuid_key_test(struct mysql_session *s, const char *schema, const char *table,
                         const char *column, bool *usable, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "WITH sample AS (SELECT k FROM (SELECT ");
    mysql_add_name(&sql, column);
    buf_add_text(&sql, " k FROM ");
    mysql_add_name(&sql, schema);
    buf_add_byte(&sql, '.');
    mysql_add_name(&sql, table);
    buf_add_text(&sql, " LIMIT 100000) t WHERE SUBSTRING(k, 15, 1) > '5') SELECT k FROM sample "
                       "EXCEPT SELECT CAST(CAST(k AS CHAR) AS UUID) FROM sample LIMIT 1");
    char *misplaced = mysql_session_value(s, buf_text(&sql), err);
    bool answered = misplaced != NULL;
    *usable = answered && !misplaced[0];
    free(misplaced);
    buf_free(&sql);
    return answered;
}
