/* query.h: a Query event, which holds a statement and the session settings that it ran under. */
#pragma once

#include "source/mysql/binlog/event.h"

/* The spans point into the event. */
struct binlog_query {
    struct span sql;      /* in the client's character set */
    struct span database; /* UTF-8; empty if there was no default database */
    uint64_t thread_id;
    unsigned error_code;
    uint64_t sql_mode;
    uint64_t options;                            /* Q_FLAGS2_CODE */
    unsigned client_collation, server_collation; /* ids; 0 if the event has none */
    unsigned connection_collation;
    int explicit_timestamps; /* MySQL's explicit_defaults_for_timestamp; -1 if not logged */
    unsigned version;        /* of the server that wrote the file, as in struct mysql_server_info */
    uint64_t mariadb_flags;  /* Q_GTID_FLAGS3, which marks the phases of a two-phase ALTER */
    bool thread_specific;    /* it used something of its session's, such as a temporary table */
    /* MySQL lists the databases of all tables that the statement read or changed, each ended by a
     * zero byte. It withholds the list if they are over 16, or if a foreign key refers to one of
     * the tables. */
    struct span databases;
    bool databases_withheld;
};

/* Parses a Query event, or the event that ends a LOAD DATA. version becomes out->version. Returns
 * false if the event is malformed. */
MUST_CHECK bool binlog_query_parse(const struct binlog_event *event, unsigned version,
                                   struct binlog_query *out);

/* What a Query event does to a transaction. The server writes these statements itself. */
enum binlog_txn_verb {
    BINLOG_TXN_OTHER,
    BINLOG_TXN_BEGIN,
    BINLOG_TXN_COMMIT,
    BINLOG_TXN_ROLLBACK,
    BINLOG_TXN_SAVEPOINT,
    BINLOG_TXN_ROLLBACK_TO,
    BINLOG_TXN_XA_START,
    BINLOG_TXN_XA_END,
    BINLOG_TXN_XA_COMMIT,
    BINLOG_TXN_XA_ROLLBACK,
};

/* Much cheaper than binlog_query_parse(). *argument becomes what follows the verb, its leading
 * blank included; for BINLOG_TXN_OTHER that is the whole statement. */
enum binlog_txn_verb binlog_query_verb(struct span body, struct span *argument);
/* For how long the statement had run when the event was written. */
uint32_t binlog_query_seconds(struct span body);
/* Where the statement starts in body, or 0 if body is malformed. */
size_t binlog_query_text_offset(struct span body);
