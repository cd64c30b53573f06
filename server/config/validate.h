/* validate.h: the rules that a table of keys cannot express: values with a syntax of their own, and
 * keys that depend on each other. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Sets err to cause and remedy, at the line where key is set. Returns false. */
bool config_refuse(const struct lookup *l, const char *key, const char *cause, const char *remedy,
                   struct error *err);

/* These refuse wrong values, warn of suspicious ones, and fill in derived ones. */
MUST_CHECK bool validate_server_settings(const struct lookup *l, struct server_settings *s,
                                         struct error *err);
MUST_CHECK bool validate_instance_settings(const struct lookup *l, struct instance_values *v,
                                           struct error *err);

/* The rest is for the validate_* hooks of modules. */

/* Whether key is set, and not blank. */
bool config_has_value(const struct lookup *l, const char *key);
/* For an output that listens on canal.port. */
MUST_CHECK bool config_validate_client_port(const struct lookup *l, const struct server_settings *s,
                                            struct error *err);
/* Gives port to the master's and the standby's address where they have none. */
void config_set_default_port(struct instance_settings *s, int64_t port);
/* For a source that honours sslMode and canald.tls.*: validates them, and fills in the modes. */
MUST_CHECK bool config_validate_tls(const struct lookup *l, struct instance_settings *s,
                                    struct error *err);
/* The use of TLS to a server at host, where no sslMode is given. */
enum ssl_mode config_default_ssl_mode(const struct instance_settings *s, const char *host);
