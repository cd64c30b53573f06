/* target.h: parses the --target of canalctl verify, and connects to it.
 *
 *     mysql://USER@HOST[:PORT][/DATABASE][?OPTION=VALUE&...]
 *     odbc:CONNECTION STRING
 *
 * The options are ssl-mode, ssl-ca, ssl-cert, ssl-key and password-clear-text. Either form may
 * contain a password, so no error repeats any of it. */
#pragma once

#include "config/settings.h"
#include "db/db.h"

/* Start with a zeroed one, and clear it after a failure too. */
struct verify_target {
    char *login;                       /* ODBC's connection string, or NULL for MySQL */
    struct instance_settings settings; /* MySQL's account and address; the password of either */
    char *database;                    /* of a MySQL target, or NULL */
};

MUST_CHECK bool target_parse(struct verify_target *t, const char *text, struct error *err);
/* For a target that has no password of its own. */
MUST_CHECK bool target_set_password(struct verify_target *t, const char *password,
                                    struct error *err);
/* t must outlive the connection. */
struct db_conn *target_open(const struct verify_target *t, int64_t timeout_seconds,
                            struct error *err);
void target_clear(struct verify_target *t);
