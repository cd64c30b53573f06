/* settings.h: the rules for canal.zkServers and canald.zookeeper.*. */
#pragma once

#include <openssl/ossl_typ.h>

#include "config/module.h"

extern const struct config_module cluster_config;

/* Reads the files of canald.zookeeper.tls.* into a context that accepts only a certificate from
 * those authorities. The caller names the host for each connection, and frees it. Any thread. */
SSL_CTX *cluster_tls_context(const struct zookeeper_settings *s, struct error *err);
