/* checker.h: the single checks of a source, and what they share. */
#pragma once

#include "base/map.h"
#include "db/mysql_session.h"
#include "source/source.h"

struct checker {
    struct session *session;
    const struct source_context *context;
    struct report *report;
    const char *role; /* what goes before each subject: "" or "standby " */
    bool thorough;
    const char *cursor; /* or NULL */

    struct map variables; /* name -> value */
    struct buf account;   /* as GRANT takes it */
    bool may_replicate, selects_all, selects_some, selects_revoked;
};

/* Reports a finding. remedy may be NULL. Returns true, for `return checker_say(...)`. */
PRINTF_LIKE(5)
bool checker_say(struct checker *c, enum finding finding, const char *subject, const char *remedy,
                 const char *format, ...);
/* Whether a list, parted by commas, has the item. Case and blanks around an item do not count. */
bool checker_listed(const char *list, const char *item);
/* A session_row_fn that sets a bool. */
bool checker_note_row(void *seen, const struct span *cells, size_t count, struct error *err);

/* The values are the caller's to free. */
MUST_CHECK bool checker_read_variables(struct session *s, struct map *variables, struct error *err);
MUST_CHECK bool checker_read_status(struct session *s, struct map *status, struct error *err);
const char *checker_variable(const struct map *variables, const char *name, const char *otherwise);
MUST_CHECK bool checker_read_account(struct checker *c, struct error *err);

/* A check needs the variables and the account. It returns false if it could not be carried out. */
bool check_version(struct checker *c, struct error *err);
bool check_log_bin(struct checker *c, struct error *err);
bool check_format(struct checker *c, struct error *err);
bool check_image(struct checker *c, struct error *err);
bool check_checksum(struct checker *c, struct error *err);
bool check_gtids(struct checker *c, struct error *err);
bool check_retention(struct checker *c, struct error *err);
bool check_relaying(struct checker *c, struct error *err);
bool check_log_filters(struct checker *c, struct error *err);
bool check_replication(struct checker *c, struct error *err);
bool check_select(struct checker *c, struct error *err);
