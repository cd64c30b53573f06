#include "source/mysql/binlog/schema_rule.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "source/mysql/binlog/files.h"

/* The cells of SHOW MASTER STATUS. */
enum {
    CELL_DO_DB = 2,
    CELL_IGNORE_DB = 3,
};

static bool on_status_row(void *rule, const struct span *cells, size_t count, struct error *err)
{
    struct binlog_schema_rule *r = rule;
    (void)err;
    if (count <= CELL_IGNORE_DB || r->list)
        return true;
    r->only = cells[CELL_DO_DB].size > 0;
    struct span list = cells[r->only ? CELL_DO_DB : CELL_IGNORE_DB];
    if (list.size > 0)
        r->list = text_copy(list);
    return true;
}

bool binlog_schema_rule_read(struct binlog_schema_rule *rule, struct mysql_session *s,
                             struct error *err)
{
    rule->fold = mysql_session_server(s)->lower_case_table_names != 0;
    return binlog_status(s, on_status_row, rule, err);
}

bool binlog_schema_rule_logs(const struct binlog_schema_rule *rule, const char *schema, bool fold)
{
    size_t size = strlen(schema);
    for (const char *at = rule->list; at; at = strchr(at, ',')) {
        at += *at == ',';
        if ((fold ? strncasecmp : strncmp)(at, schema, size) == 0 && strchr(",", at[size]))
            return rule->only;
    }
    return !rule->only;
}

bool binlog_schema_is_logged(struct mysql_session *s, const char *schema, bool *logged,
                             struct error *err)
{
    struct binlog_schema_rule rule = { 0 };
    bool read = binlog_schema_rule_read(&rule, s, err);
    *logged = read && binlog_schema_rule_logs(&rule, schema, rule.fold);
    free(rule.list);
    return read;
}
