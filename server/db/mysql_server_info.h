/* mysql_server_info.h: the version and settings of a MySQL or MariaDB server that decide how its
 * binlog is read. */
#pragma once

#include "base/map.h"

/* Who hosts the server. If its variables point to several, the last in this list wins. */
enum mysql_server_host {
    MYSQL_HOST_NONE,
    MYSQL_HOST_ALIYUN_RDS,
    MYSQL_HOST_POLARDB_X,
    MYSQL_HOST_OCEANBASE,
    MYSQL_HOST_AMAZON_RDS, /* or Aurora */
};

/* The key columns that hosted servers log after those of a table without a primary key. */
#define MYSQL_ALIYUN_ROW_ID "__#alibaba_rds_row_id#__"
#define MYSQL_POLARDB_ROW_ID "_drds_implicit_id_"

struct mysql_server_info {
    bool mariadb;
    enum mysql_server_host host;
    unsigned version; /* 80402 for 8.4.2, 101119 for 10.11.19 */
    unsigned lower_case_table_names;
    uint64_t id;
    char identity[48]; /* server_uuid, or on MariaDB the server id */
    bool has_gtids;    /* every transaction gets one */
    bool utf8_is_mb4;  /* by MariaDB's global old_mode; the binlog does not have a session's */

    /* For mysql_server_charset. */
    const char **charset_of_collation;
    size_t collation_count;
    struct map charset_names; /* owns the names */
};

/* The server's name for the character set of a collation id, or NULL if it has no such id. */
static inline const char *mysql_server_charset(const struct mysql_server_info *s,
                                               uint64_t collation)
{
    return collation < s->collation_count ? s->charset_of_collation[collation] : NULL;
}

/* Sets s->host if the global variable shows it. */
void mysql_server_note_host(struct mysql_server_info *s, const char *variable, const char *value);
/* The name of the key column that the server may add to a table, or NULL. */
const char *mysql_server_row_id(const struct mysql_server_info *s);
void mysql_server_add_collation(struct mysql_server_info *s, unsigned id, const char *charset);
void mysql_server_clear(struct mysql_server_info *s);
/* The number for a version such as "8.4.2-log". */
unsigned mysql_server_parse_version(struct span text);
