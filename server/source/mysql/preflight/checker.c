#include "source/mysql/preflight/checker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

bool mysql_checker_report(struct mysql_checker *c, enum check_level level, const char *subject,
                          const char *remedy, const char *format, ...)
{
    char text[1024], full_subject[64];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    snprintf(full_subject, sizeof full_subject, "%s%s", c->role, subject);
    c->report->add(c->report->arg, level, full_subject, text, remedy ? remedy : "");
    return true;
}

bool mysql_checker_listed(const char *list, const char *item)
{
    size_t size = strlen(item);
    for (const char *at = list; at; at = strchr(at, ',')) {
        at += strspn(at, ", \t");
        if (strncasecmp(at, item, size) == 0 && strchr(",", at[size + strspn(at + size, " \t")]))
            return true;
    }
    return false;
}

bool mysql_checker_note_row(void *seen, const struct span *cells, size_t count, struct error *err)
{
    (void)cells, (void)count, (void)err;
    *(bool *)seen = true;
    return true;
}

static bool keep_variable(void *variables, const struct span *cells, size_t count,
                          struct error *err)
{
    (void)err;
    if (count >= 2 && cells[0].data && cells[1].data)
        free(map_put(variables, cells[0], xstrdup((const char *)cells[1].data)));
    return true;
}

bool mysql_checker_read_variables(struct mysql_session *s, struct map *variables, struct error *err)
{
    return mysql_session_query(
        s,
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format',"
        " 'binlog_row_image', 'binlog_checksum', 'log_replica_updates',"
        " 'log_slave_updates', 'binlog_expire_logs_seconds', 'expire_logs_days',"
        " 'binlog_expire_logs_auto_purge', 'version', 'wsrep_on',"
        " 'wsrep_provider', 'max_binlog_total_size', 'binlog_space_limit',"
        " 'max_binlog_files', 'max_binlog_size', 'gtid_domain_id')",
        keep_variable, variables, err);
}

bool mysql_checker_read_status(struct mysql_session *s, struct map *status, struct error *err)
{
    return mysql_session_query(
        s, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_reset', 'Uptime', 'Slaves_running')",
        keep_variable, status, err);
}

const char *mysql_checker_variable(const struct map *variables, const char *name,
                                   const char *otherwise)
{
    const char *value = map_get(variables, span_of(name));
    return value ? value : otherwise;
}
