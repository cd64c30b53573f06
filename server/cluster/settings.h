/* settings.h: the rules for canal.zkServers and canald.zookeeper.*. */
#pragma once

#include <openssl/ossl_typ.h>

#include "config/keys.h"
#include "config/lookup.h"

/* Leaves canal.zkServers as HOST:PORT,HOST:PORT[/PATH], without blanks or brackets, and the
 * passwords in v's settings. Does nothing if there is no cluster. */
MUST_CHECK bool cluster_load_settings(const struct lookup *l, struct server_values *v,
                                      struct error *err);

/* Reads the files of canald.zookeeper.tls.* into a context that accepts only a certificate from
 * those authorities. The caller names the host for each connection, and frees it. Any thread. */
SSL_CTX *cluster_tls_context(const struct zookeeper_settings *s, struct error *err);
