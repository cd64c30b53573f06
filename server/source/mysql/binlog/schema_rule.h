/* schema_rule.h: which schemas a server writes to its binlog, by its options binlog-do-db and
 * binlog-ignore-db. */
#pragma once

#include "db/mysql_session.h"

struct binlog_schema_rule {
    bool fold;  /* lower_case_table_names is set */
    bool only;  /* list is binlog-do-db, which overrides binlog-ignore-db */
    char *list; /* with commas; NULL if all is logged */
};

/* Fills a zeroed rule. The caller frees rule->list, also after a failure. */
MUST_CHECK bool binlog_schema_rule_read(struct binlog_schema_rule *rule, struct mysql_session *s,
                                        struct error *err);
/* Whether changes to schema are logged. With fold, the case of its name does not count. */
bool binlog_schema_rule_logs(const struct binlog_schema_rule *rule, const char *schema, bool fold);

/* Sets *logged to whether the server logs changes to schema. */
MUST_CHECK bool binlog_schema_is_logged(struct mysql_session *s, const char *schema, bool *logged,
                                        struct error *err);
