/* settings.h: what the configuration says, checked and typed. Read-only once loaded.
 * A text that is not set is NULL. canal.properties(5) and instance.properties(5) describe the keys.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cluster_settings;
struct config_module;

struct server_settings {
    char *conf_dir;  /* holds the instances' folders */
    char *state_dir; /* holds the state file, the spool and the control socket */
    bool state_sync; /* canald.state.sync=full: survive a power cut too */
    char *ip;        /* NULL: every interface */
    int64_t port, metrics_port;
    const struct config_module *output; /* canal.serverMode: the default of canald.output */
    bool without_listener;              /* canal.withoutNetty */
    char *user, *passwd;
    bool clear_password; /* canald.login.clear.text: also accept the password itself */
    char *clients_allow; /* networks, between commas */
    bool auto_scan;
    int64_t auto_scan_seconds;
    char *zk_servers;                       /* NULL: no cluster */
    const struct cluster_settings *cluster; /* see cluster/settings.h */

    /* canald.limit.* */
    int64_t max_request_bytes, max_client_bytes, max_connections, login_timeout_ms;
    int64_t max_http_bytes, max_http_connections, http_life_ms;
};

enum ssl_mode {
    SSL_UNSET = -1, /* only until the settings are checked, and for a server that is not used */
    SSL_DISABLED,
    SSL_PREFERRED,
    SSL_REQUIRED,
    SSL_VERIFY_CA,
    SSL_VERIFY_IDENTITY,
};

/* canal.instance.master.* or canal.instance.standby.* */
struct endpoint {
    char *host; /* NULL: no such server is configured */
    int64_t port;
    int64_t timestamp_ms; /* of the first start; 0: not set */
    enum ssl_mode ssl_mode;
    char *tls_versions;
};

struct snapshot_settings {
    bool initial;
    bool create;  /* each table's CREATE statement comes first */
    int64_t rate; /* rows a second; 0: no limit */
    int64_t chunk_rows, chunk_bytes;
};

struct filter_settings {
    char *regex, *black_regex, *field, *black_field;
    char *upstream_regex;      /* a follower gets only tables that this white list has too */
    char *missing_rows_ignore; /* the tables whose changes without rows are skipped */
    bool ceiling;              /* a subscriber's filter can only narrow `regex` */
    bool query_dcl, query_dml, query_ddl;
    bool rows, dml_insert, dml_update, dml_delete;
    bool transaction_entry;
    bool table_error;
    bool druid_ddl;
    int64_t max_length, max_steps; /* canald.limit.filter.* */

    /* The source sets these while it validates its settings. Either may be NULL. */
    const char *const *system_schemas; /* ends with NULL; see filter_is_system_schema */
    /* A table whose name starts with hidden_prefix needs a filter that has that text. */
    const char *hidden_prefix;
};

struct instance_settings;

/* What an instance's output asks of the reader and the consumer. All zero asks for nothing. */
struct output_needs {
    bool routing;   /* entries carry what choosing a topic and partition needs: see emitter_setup */
    bool ddl_alone; /* each DDL entry is a batch of its own */
    bool discards;  /* nobody takes the entries: the instance only feeds its followers */
    /* Whether the value of `column` decides which partition a row goes to; `key` says whether it is
     * a key column. NULL if no table is partitioned by its columns. Any thread. */
    bool (*hashes_column)(const struct instance_settings *s, const char *schema, const char *table,
                          const char *column, bool key);
};

struct instance_settings {
    char *name;
    char *meta_path; /* where canal kept this instance's meta.dat */
    bool lazy;
    /* canald.upstream: the instance whose changes this follower takes. NULL for an instance. A
     * follower has its upstream's source settings, and its filters include the upstream's. */
    char *upstream;
    int64_t changelog_bytes, changelog_keep_hours; /* canald.changelog.* */

    const struct config_module *source; /* canald.source */
    void *source_settings;              /* the struct that source's keys fill */
    /* The source sets these three while it validates its settings. */
    uint64_t entry_options;  /* differs if the source's own keys make it give other entries */
    bool has_start_position; /* a key says where the first start begins */
    int64_t poll_ms;         /* the longest pause that the source makes between two requests */

    struct endpoint master, standby;
    char *username, *password;
    char *tls_ca, *tls_cert, *tls_key; /* PEM files */
    bool clear_password;     /* the source may ask for the password outside verified TLS */
    int64_t timeout_seconds; /* network.soTimeout: a connection silent this long is dead */
    bool auto_reset;         /* canal.auto.reset.latest.pos.mode */

    bool sql_values; /* canald.values=sql */
    char *timezone;  /* NULL: the process's zone */
    /* Java's name for what MySQL's latin1 columns hold; NULL for latin1. It is not the MySQL
     * source's own, since canalctl verify applies it to the MySQL target of any source. */
    char *connection_charset;
    struct filter_settings filter;
    const struct config_module *output; /* canald.output, else canal.serverMode */
    void *output_settings;              /* the struct that output's keys fill, or NULL */
    struct output_needs output_needs;
    struct snapshot_settings snapshot;

    int64_t ring_entries, ring_unit;
    bool item_size; /* memory.batch.mode=ITEMSIZE */
    bool ddl_isolation;
    int64_t linger_ms; /* -1: not set */

    int64_t spool_memory_bytes, max_spool_bytes;
    int64_t max_batches, max_json_depth, max_event_bytes, max_inflated_bytes; /* canald.limit.* */
};
