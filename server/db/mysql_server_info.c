#include "db/mysql_server_info.h"

#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"

static enum mysql_server_host host_of(const char *variable, const char *value)
{
    if (strcmp(variable, "aurora_version") == 0 ||
        (strcmp(variable, "basedir") == 0 && strstr(value, "/rdsdbbin/")))
        return MYSQL_HOST_AMAZON_RDS;
    if (strcmp(variable, "version") == 0 && strstr(value, "OceanBase"))
        return MYSQL_HOST_OCEANBASE;
    if (text_starts_with(variable, "polarx_"))
        return MYSQL_HOST_POLARDB_X;
    if (text_starts_with(variable, "rds_") || strcmp(variable, "implicit_primary_key") == 0)
        return MYSQL_HOST_ALIYUN_RDS;
    return MYSQL_HOST_NONE;
}

void mysql_server_note_host(struct mysql_server_info *s, const char *variable, const char *value)
{
    enum mysql_server_host host = host_of(variable, value);
    if (host > s->host)
        s->host = host;
}

const char *mysql_server_row_id(const struct mysql_server_info *s)
{
    if (s->host == MYSQL_HOST_POLARDB_X)
        return MYSQL_POLARDB_ROW_ID;
    return s->host == MYSQL_HOST_ALIYUN_RDS ? MYSQL_ALIYUN_ROW_ID : NULL;
}

void mysql_server_add_collation(struct mysql_server_info *s, unsigned id, const char *charset)
{
    char *name = map_get(&s->charset_names, span_of(charset));
    if (!name) {
        name = xstrdup(charset);
        map_put(&s->charset_names, span_of(charset), name);
    }
    if (id >= s->collation_count) {
        size_t count = (id | 255) + 1;
        s->charset_of_collation = xrealloc(s->charset_of_collation, count, sizeof(char *));
        while (s->collation_count < count)
            s->charset_of_collation[s->collation_count++] = NULL;
    }
    s->charset_of_collation[id] = name;
}

void mysql_server_clear(struct mysql_server_info *s)
{
    map_clear(&s->charset_names, free);
    free(s->charset_of_collation);
    *s = (struct mysql_server_info){ 0 };
}

unsigned mysql_server_parse_version(struct span text)
{
    unsigned version = 0;
    size_t at = 0;
    for (int i = 0; i < 3; i++, at++) {
        unsigned part = 0;
        while (at < text.size && text.data[at] >= '0' && text.data[at] <= '9')
            part = part * 10 + (text.data[at++] - '0');
        version = version * 100 + MIN(part, 99);
    }
    return version;
}
