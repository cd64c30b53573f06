#include "source/mysql/settings.h"

#include "config/validate.h"

enum {
    DEFAULT_PORT = 3306
};

#define M(type, field) KEY_FIELD(UPSTREAM, type, mysql_settings, field)
#define START(type, field) KEY_FIELD(INSTANCE, type, mysql_settings, field)

/* clang-format off */
const struct config_key mysql_keys[] = {
    { "canal.instance.master.journal.name", START(TEXT, master.journal_name), NULL,
      .help = "the binlog file to start in" },
    { "canal.instance.master.position", START(NUMBER, master.position), NULL,
      "the offset to start at", KEY_RANGE(-1, INT64_MAX) },
    { "canal.instance.master.gtid", START(TEXT, master.gtid), NULL,
      .help = "the GTIDs to start after" },
    { "canal.instance.standby.journal.name", START(TEXT, standby.journal_name), NULL,
      .help = "the standby's binlog file to start in" },
    { "canal.instance.standby.position", START(NUMBER, standby.position), NULL,
      "the offset to start at on the standby", KEY_RANGE(-1, INT64_MAX) },
    { "canal.instance.standby.gtid", START(TEXT, standby.gtid), NULL,
      .help = "the GTIDs to start after on the standby" },
    { "canal.instance.mysql.slaveId", M(NUMBER, slave_id), "0",
      "the server id that canald replicates under", KEY_RANGE(INT64_MIN, UINT32_MAX) },
    { "canal.instance.gtidon", M(BOOL, gtid_on), "false", .help = "whether to position by GTID" },
    { "canal.instance.binlog.format", M(LIST, binlog_formats), NULL,
      "the values of binlog_format to accept", .choices = "ROW,STATEMENT,MIXED" },
    { "canal.instance.binlog.image", M(LIST, binlog_images), NULL,
      "the values of binlog_row_image to accept", .choices = "FULL,MINIMAL,NOBLOB" },
    { "canal.instance.detecting.enable", M(BOOL, detecting), "false",
      .help = "whether to probe the source" },
    { "canal.instance.detecting.sql", M(TEXT, detecting_sql), NULL, .help = "the probe" },
    { "canal.instance.defaultDatabaseName", M(TEXT, default_database), NULL,
      .help = "the database that detecting.sql runs in" },
    { "canal.instance.detecting.interval.time", M(NUMBER, detecting_seconds), "5",
      "the seconds between probes", KEY_RANGE(1, KEY_DAY) },
    { "canal.instance.detecting.retry.threshold", M(NUMBER, detecting_threshold), "3",
      "the intervals for which probes may fail", KEY_RANGE(0, INT32_MAX) },
    { "canal.instance.detecting.heartbeatHaEnable", M(BOOL, detecting_failover), "false",
      .help = "whether failures switch to the other server" },
    { "canal.instance.fallbackIntervalInSeconds", M(NUMBER, fallback_seconds), "60",
      "the seconds to go back after a switch without GTIDs", KEY_RANGE(0, INT32_MAX) },
    { 0 },
};
/* clang-format on */

const char *const mysql_system_schemas[] = {
    "mysql",
    "sys",
    "information_schema",
    "performance_schema",
    "ndbinfo",
    "mysql_innodb_cluster_metadata",
    NULL,
};

static bool validate_offset(const struct lookup *l, const char *key,
                            const struct mysql_start_settings *start, struct error *err)
{
    if (start->position == 0 || start->journal_name)
        return true;
    return config_refuse(l, key, "an offset needs its file", "Set journal.name too, or neither.",
                         err);
}

static bool validate_offsets(const struct lookup *l, const struct mysql_settings *mysql,
                             struct error *err)
{
    return validate_offset(l, "canal.instance.master.position", &mysql->master, err) &&
           validate_offset(l, "canal.instance.standby.position", &mysql->standby, err);
}

bool mysql_settings_validate(const struct lookup *l, const struct server_settings *server,
                             struct instance_settings *s, void *own, struct error *err)
{
    struct mysql_settings *mysql = own;
    (void)server;
    if (!s->master.host)
        return config_refuse(l, "canal.instance.master.address", "the source's address is not set",
                             "Set it to HOST:PORT, or set canald.upstream for a follower.", err);
    config_set_default_port(s, DEFAULT_PORT);
    s->has_start_position |= mysql->master.journal_name || mysql->master.gtid;
    s->entry_options = mysql->gtid_on;
    if (s->upstream) /* the source ends a dump when another starts with its server id */
        mysql->slave_id = 0;
    s->filter.system_schemas = mysql_system_schemas;
    return validate_offsets(l, mysql, err) && config_validate_tls(l, s, err);
}

bool mysql_settings_validate_unused(const struct lookup *l, const void *own, struct error *err)
{
    return validate_offsets(l, own, err);
}

struct mysql_conn_params mysql_conn_params_of(const struct source_context *context, bool standby)
{
    const struct instance_settings *settings = context->settings;
    return (struct mysql_conn_params){ .settings = settings,
                                       .endpoint = standby && settings->standby.host
                                                       ? &settings->standby
                                                       : &settings->master,
                                       .cancel = context->cancel };
}
