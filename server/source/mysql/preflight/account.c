/* The checks of the account's privileges.
 *
 * An account is never refused because of SHOW GRANTS alone, since proxies and hosted servers print
 * what they like there. It is refused when the server denies the very thing that is needed. */
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/preflight/checker.h"

#include <mysqld_error.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"

static bool note_grant(void *checker, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    struct mysql_checker *c = checker;
    const char *line = count > 0 && cells[0].data ? (const char *)cells[0].data : "";
    const char *start = strchr(line, ' '), *on = strstr(line, " ON ");
    if (!on)
        return true;
    char *privileges = xstrndup(start, (size_t)(on - start));
    bool all = mysql_checker_listed(privileges, "ALL PRIVILEGES"),
         select = all || mysql_checker_listed(privileges, "SELECT");
    bool global = strncmp(on, " ON *.* ", 8) == 0;
    if (strncmp(line, "GRANT ", 6) == 0) {
        c->may_replicate |=
            global && (all || mysql_checker_listed(privileges, "REPLICATION SLAVE"));
        c->selects_all |= global && select;
        c->selects_some |= select;
    } else {
        c->selects_revoked |= select;
    }
    free(privileges);
    return true;
}

/* SHOW GRANTS includes what the roles in force give. */
bool mysql_checker_read_account(struct mysql_checker *c, struct error *err)
{
    char *user = mysql_session_value(c->session, "SELECT CURRENT_USER()", err);
    if (!user)
        return false;
    char *host = strrchr(user, '@');
    if (host)
        *host++ = '\0';
    mysql_add_string(&c->account, user);
    buf_add_byte(&c->account, '@');
    mysql_add_string(&c->account, host ? host : "%");
    free(user);
    if (!mysql_session_query(c->session, "SHOW GRANTS", note_grant, c, err))
        c->selects_all = true; /* a server without grant tables, or one that will not tell */
    return true;
}

static bool report_missing_privilege(struct mysql_checker *c, enum check_level level,
                                     const char *privilege, const char *effect)
{
    const char *account = buf_text(&c->account);
    char *remedy = xasprintf("Run on the source: GRANT %s ON *.* TO %s; if a role holds the "
                             "privilege, make it a default role of the account.",
                             privilege, account);
    mysql_checker_report(c, level, privilege, remedy, "%s lacks %s on *.*, so %s", account,
                         privilege, effect);
    free(remedy);
    return true;
}

static bool ignore_query(void *arg, const struct binlog_pos *at, const struct binlog_query *query,
                         struct error *err)
{
    (void)arg, (void)at, (void)query, (void)err;
    return true;
}

bool mysql_check_replication(struct mysql_checker *c, struct error *err)
{
    if (strcmp(mysql_checker_variable(&c->variables, "log_bin", "ON"), "OFF") == 0)
        return true;
    struct binlog_pos end;
    bool has_end = binlog_end(c->session, &end, err);
    if (has_end)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "REPLICATION CLIENT", NULL,
                             "the binlog ends at %s:%llu", end.file,
                             (unsigned long long)end.offset);
    else if (mysql_session_errno(c->session) == ER_SPECIFIC_ACCESS_DENIED_ERROR)
        report_missing_privilege(c, CHECK_LEVEL_FAILED, "REPLICATION CLIENT",
                                 "it cannot ask where the binlog ends");
    else
        return false;

    bool works = c->may_replicate;
    if (has_end && (!works || c->thorough)) {
        struct binlog_pos from = end, to = end;
        from.offset = 4;
        to.offset = 5;
        works = binlog_walk_queries(mysql_session_params(c->session), &from, &to, ignore_query,
                                    NULL, err);
        if (!works && c->may_replicate)
            return false;
    }
    return works ? mysql_checker_report(c, CHECK_LEVEL_GOOD, "REPLICATION SLAVE", NULL,
                                        "the binlog can be read")
                 : report_missing_privilege(c, CHECK_LEVEL_FAILED, "REPLICATION SLAVE",
                                            "it cannot read the binlog");
}

bool mysql_check_select(struct mysql_checker *c, struct error *err)
{
    if (c->selects_all && !c->selects_revoked)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "SELECT", NULL,
                                    "the definition of every table can be read");
    /* Other privileges, such as REFERENCES, show a table's definition too. */
    bool sees = c->selects_some;
    if (!sees && !mysql_session_query(
                     c->session,
                     "SELECT 1 FROM information_schema.COLUMNS WHERE " MYSQL_IS_STORED_SCHEMA(
                         "TABLE_SCHEMA") " LIMIT 1",
                     mysql_checker_note_row, &sees, err))
        return false;
    return sees ? report_missing_privilege(
                      c, CHECK_LEVEL_WARNING, "SELECT",
                      "a row of an included table that it cannot see stops the instance")
                : report_missing_privilege(c, CHECK_LEVEL_FAILED, "SELECT",
                                           "it cannot read the definition of any table");
}
