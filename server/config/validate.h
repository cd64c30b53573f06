/* validate.h: what the table of keys cannot say: syntax of its own, and how keys bear on each
 * other.
 */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Sets err to cause and remedy, at the line where key is set. Returns false. */
bool config_refuse(const struct lookup *l, const char *key, const char *cause, const char *remedy,
                   struct error *err);

/* These check the loaded values, warn of doubtful ones, and work out those that follow. */
MUST_CHECK bool validate_server_settings(const struct lookup *l, struct server_settings *s,
                                         struct error *err);
MUST_CHECK bool validate_instance_settings(const struct lookup *l, struct instance_values *v,
                                           struct error *err);

/* The rest is for the checks of modules. */

/* Whether key is set, and not blank. */
bool config_has_value(const struct lookup *l, const char *key);
/* Gives port to the master's and the standby's address where they have none. */
void config_set_default_port(struct instance_settings *s, int64_t port);
/* For a source that honours sslMode and canald.tls.*: checks them, and fills in the modes. */
MUST_CHECK bool config_validate_tls(const struct lookup *l, struct instance_settings *s,
                                    struct error *err);
/* The use of TLS to a server at host, where no sslMode is given. */
enum ssl_mode config_default_ssl_mode(const struct instance_settings *s, const char *host);
