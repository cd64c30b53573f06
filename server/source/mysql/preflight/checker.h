/* checker.h: what the checks of preflight.c and of this folder share. */
#pragma once

#include "base/map.h"
#include "db/mysql_session.h"
#include "source/source.h"

struct mysql_checker {
    struct mysql_session *session;
    const struct source_context *context;
    struct check_report *report;
    const char *role;   /* what goes before each subject: "" or "standby " */
    bool thorough;      /* for canalctl check, and not for a connect */
    const char *cursor; /* or NULL */

    struct map variables; /* name -> value */
    struct buf account;   /* 'USER'@'HOST', as GRANT takes it */
    bool may_replicate, selects_all, selects_some, selects_revoked;
};

/* Reports a finding. remedy may be NULL. Returns true, for `return mysql_checker_report(...)`. */
PRINTF_LIKE(5)
bool mysql_checker_report(struct mysql_checker *c, enum check_level level, const char *subject,
                          const char *remedy, const char *format, ...);
/* Whether a comma list has item. Case and blanks around an item do not count. */
bool mysql_checker_listed(const char *list, const char *item);
/* A mysql_session_row_fn that sets a bool. */
bool mysql_checker_note_row(void *seen, const struct span *cells, size_t count, struct error *err);

/* These fill a map from name to value. The caller frees the values. */
MUST_CHECK bool mysql_checker_read_variables(struct mysql_session *s, struct map *variables,
                                             struct error *err);
MUST_CHECK bool mysql_checker_read_status(struct mysql_session *s, struct map *status,
                                          struct error *err);
const char *mysql_checker_variable(const struct map *variables, const char *name,
                                   const char *otherwise);

/* Each check needs c->variables and c->account, and reports its findings. It returns false, with
 * err set, only if it could not be carried out. */
bool mysql_check_retention(struct mysql_checker *c, struct error *err);
bool mysql_check_relaying(struct mysql_checker *c, struct error *err);
bool mysql_check_binlog_filters(struct mysql_checker *c, struct error *err);
bool mysql_check_definitions(struct mysql_checker *c, struct error *err);
