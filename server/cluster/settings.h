/* settings.h: the settings of a cluster, which canal.zkServers turns on. */
#pragma once

#include <openssl/ossl_typ.h>

#include "config/module.h"

/* canald.zookeeper.*: how canald logs in to ZooKeeper, and the TLS in which it does. */
struct zookeeper_settings {
    char *user;                         /* NULL: no login */
    char *password, *previous_password; /* the second only during a change */
    bool tls;
    char *tls_ca, *tls_cert, *tls_key; /* PEM files */
};

/* server_settings.cluster */
struct cluster_settings {
    struct zookeeper_settings zookeeper;
    char *register_ip;
    int64_t session_ms, standby_delay_ms, flush_ms;

    /* For the validation, which reads the passwords into `zookeeper`. */
    char *password_file, *password_credential, *previous_password_file;
    bool clear_password;
};

extern const struct config_module cluster_config;

/* Reads the files of canald.zookeeper.tls.* into a context that accepts only a certificate from
 * those authorities. The caller names the host for each connection, and frees the context.
 * Any thread. */
SSL_CTX *cluster_tls_context(const struct zookeeper_settings *s, struct error *err);
