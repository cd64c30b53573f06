/* The checks of how the server writes and keeps its binlog. */
#include "source/mysql/preflight/checker.h"

#include <mysqld_error.h>

#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/settings.h"

/* Proxies and compatible servers give old versions, so such a server is asked for the newest things
 * that reading its catalog takes. */
bool mysql_check_version(struct mysql_checker *c, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(c->session);
    if (!server->mariadb && server->version >= 50708 &&
        mysql_checker_variable(&c->variables, "gtid_domain_id", NULL))
        return mysql_checker_report(
            c, CHECK_LEVEL_FAILED, "version",
            "Start it without the option \"version\", or read from a replica that has none.",
            "the source is MariaDB, but gives MySQL's version %s, so its binlog would be misread",
            mysql_checker_variable(&c->variables, "version", "?"));
    if (server->version >= (server->mariadb ? 100205 : 50708) ||
        mysql_session_query(c->session,
                            server->mariadb
                                ? "SELECT @@max_statement_time, GENERATION_EXPRESSION FROM "
                                  "information_schema.COLUMNS LIMIT 0"
                                : "SELECT @@max_execution_time, GENERATION_EXPRESSION FROM "
                                  "information_schema.COLUMNS LIMIT 0",
                            NULL, NULL, err))
        return true;
    unsigned code = mysql_session_errno(c->session);
    return (code == ER_BAD_FIELD_ERROR || code == ER_UNKNOWN_SYSTEM_VARIABLE) &&
           mysql_checker_report(c, CHECK_LEVEL_FAILED, "version",
                                "Upgrade the source, or read from a newer replica of it that has "
                                "log_slave_updates=ON.",
                                "the source's version is %s, and canald needs %s or later",
                                mysql_checker_variable(&c->variables, "version", "?"),
                                server->mariadb ? "MariaDB 10.2.5" : "MySQL 5.7.8");
}

bool mysql_check_log_bin(struct mysql_checker *c, struct error *err)
{
    (void)err;
    if (strcmp(mysql_checker_variable(&c->variables, "log_bin", "ON"), "OFF") != 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "log_bin", NULL, "the binary log is on");
    return mysql_checker_report(
        c, CHECK_LEVEL_FAILED, "log_bin",
        "Put log_bin, server_id=1 (or any number unique among the servers) and "
        "binlog_format=ROW under [mysqld] in the source's option file, remove skip-log-bin "
        "from it, and restart the source.",
        "the source has log_bin=OFF, so it logs no changes");
}

bool mysql_check_format(struct mysql_checker *c, struct error *err)
{
    const char *format = mysql_checker_variable(&c->variables, "binlog_format", "ROW");
    const char *allowed = mysql_settings_of(c->context->settings)->binlog_formats;
    const char *remedy = "Run SET GLOBAL binlog_format = 'ROW' on the source, put the same in its "
                         "option file, and reconnect the programs that write to it.";
    if (strcmp(format, "ROW") == 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_format", NULL, "ROW");
    bool ignored;
    if (!mysql_unlogged_all_ignored(c->session, c->context, &ignored, err))
        return false;
    /* A format that binlog.format allows is read, up to the first statement without its rows. */
    bool passes = ignored || (!c->thorough && allowed && mysql_checker_listed(allowed, format));
    return mysql_checker_report(
        c, passes ? CHECK_LEVEL_WARNING : CHECK_LEVEL_FAILED, "binlog_format", remedy,
        "the source has binlog_format=%s, so it logs changes without their rows; %s", format,
        ignored ? "canald.missing.rows.ignore lets them pass"
                : "the instance stops at each one to an included table");
}

bool mysql_check_image(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const char *image = mysql_checker_variable(&c->variables, "binlog_row_image", "FULL");
    const char *allowed = mysql_settings_of(c->context->settings)->binlog_images;
    if (allowed && *allowed && !mysql_checker_listed(allowed, image))
        return mysql_checker_report(
            c, CHECK_LEVEL_FAILED, "binlog_row_image",
            strcmp(image, "FULL") == 0
                ? "Add FULL to canal.instance.binlog.image."
                : "Run SET GLOBAL binlog_row_image = 'FULL' on the source and put the same "
                  "in its option file, or add its value to canal.instance.binlog.image.",
            "the source has binlog_row_image=%s, and canal.instance.binlog.image allows "
            "only %s",
            image, allowed);
    if (strcmp(image, "FULL") == 0 || !c->thorough)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_row_image", NULL, "%s", image);
    if (c->context->settings->output_needs.hashes_column)
        return mysql_checker_report(
            c, CHECK_LEVEL_WARNING, "binlog_row_image",
            "Run SET GLOBAL binlog_row_image = 'FULL' on the source.",
            "%s: rows arrive without some of their columns, and the instance stops "
            "at one that lacks a column of canal.mq.partitionHash, or that moves to "
            "another partition",
            image);
    return mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "binlog_row_image",
        "For whole rows, run SET GLOBAL binlog_row_image = 'FULL' on the source.",
        "%s: rows arrive without some of their columns", image);
}

bool mysql_check_checksum(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const char *checksum = mysql_checker_variable(&c->variables, "binlog_checksum", "NONE");
    if (strcmp(checksum, "NONE") != 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_checksum", NULL, "%s", checksum);
    return mysql_checker_report(c, CHECK_LEVEL_WARNING, "binlog_checksum",
                                "Run SET GLOBAL binlog_checksum = 'CRC32' on the source.",
                                "NONE: a damaged event may go unnoticed");
}

bool mysql_check_gtids(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const struct instance_settings *settings = c->context->settings;
    if (mysql_session_server(c->session)->has_gtids)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "GTIDs", NULL,
                                    "every transaction has one");
    if (!mysql_settings_of(settings)->gtid_on && !settings->standby.host)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "GTIDs", NULL,
                                    "off: positions hold on this server alone");
    return mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "GTIDs",
        "Set gtid_mode=ON and enforce_gtid_consistency=ON on the source.",
        "off: another server cannot take over exactly where this one stops");
}
