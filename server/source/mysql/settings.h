/* settings.h: the settings that only a MySQL or MariaDB source has. */
#pragma once

#include "db/mysql_conn_params.h"
#include "source/source.h"

/* Where the first start begins on the master or on the standby, besides endpoint.timestamp_ms. */
struct mysql_start_settings {
    char *journal_name, *gtid;
    int64_t position; /* 0: not set */
};

struct mysql_settings {
    struct mysql_start_settings master, standby;
    int64_t slave_id; /* 0: derive one */
    bool gtid_on;
    /* canal.instance.detecting.*: the probe of the source, and the failover to the standby. */
    bool detecting, detecting_failover;
    char *detecting_sql, *default_database;
    int64_t detecting_seconds, detecting_threshold, fallback_seconds;
    char *binlog_formats, *binlog_images; /* comma lists that the server's values must be in */
};

static inline const struct mysql_settings *mysql_settings_of(const struct instance_settings *s)
{
    return s->source_settings;
}

/* endpoint is &s->master or &s->standby. */
static inline const struct mysql_start_settings *
mysql_start_settings_of(const struct instance_settings *s, const struct endpoint *endpoint)
{
    const struct mysql_settings *mysql = mysql_settings_of(s);
    return endpoint == &s->standby ? &mysql->standby : &mysql->master;
}

/* For filter_settings.system_schemas. */
extern const char *const mysql_system_schemas[];

/* For struct config_module. */
extern const struct config_key mysql_keys[];
bool mysql_settings_validate(const struct lookup *l, const struct server_settings *server,
                             struct instance_settings *s, void *own, struct error *err);
bool mysql_settings_validate_unused(const struct lookup *l, const void *own, struct error *err);

/* How to reach the standby, if `standby` is true and one is configured, and else the master. */
struct mysql_conn_params mysql_conn_params_of(const struct source_context *context, bool standby);
