/* dump.h: receives the events of a server's binlog as a replica does, on a connection of its own.
 * One thread.
 *
 * Checksums are verified, compressed transactions and statements are decompressed, and offsets are
 * followed past the 4 GiB that the protocol can name. */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/binlog/files.h"
#include "source/mysql/binlog/gtid.h"

struct binlog_dump_start {
    const struct binlog_pos *pos; /* if NULL, the dump has every transaction that gtids lacks */
    struct mysql_gtids *gtids;
    uint32_t replica_id; /* 0: stop at the binlog's end instead of waiting there */
    bool fast_heartbeat; /* an idle server's heartbeats come within milliseconds, not seconds */
    /* MariaDB is to refuse a GTID that its binlog lacks, not start at the next higher one. */
    bool strict;
    /* The caller needs only transaction boundaries, so statements may come cut short or
     * compressed. */
    bool bounds_only;
};

struct binlog_dump;
struct binlog_dump *binlog_dump_open(const struct mysql_conn_params *conn_params,
                                     const struct binlog_dump_start *start, struct error *err);
void binlog_dump_close(struct binlog_dump *d);

enum binlog_dump_result {
    BINLOG_DUMP_EVENT,
    BINLOG_DUMP_END,
    BINLOG_DUMP_FAILED,
};

/* Waits for the next event, which is valid until the next call. Of rows, or of the text or file
 * that goes with a change, only the start is kept if they are too large: see header.left_out. Any
 * other event that is too large is an error.
 *
 * An error that may mean a damaged binlog, and not only a bad connection, is transient and has a
 * code. If it comes again at the same position, the caller should make it fatal. */
MUST_CHECK enum binlog_dump_result binlog_dump_next(struct binlog_dump *d,
                                                    struct binlog_event *event, struct error *err);

/* Sets err to the reason why part of event was left out. Returns false. */
bool binlog_dump_refuse_event(const struct instance_settings *settings,
                              const struct binlog_event *event, struct error *err);

/* The last event that was read from a file. It tells that file from another of the same name. */
struct binlog_last_event {
    uint64_t offset; /* where it starts; 0 if there is none */
    uint32_t checksum;
};

/* The last statement that changed rows. A replica logs it with the same server id and time. */
struct binlog_last_rows {
    uint32_t server_id;
    uint32_t time; /* 0 if there is none */
};

struct binlog_dump_state {
    struct binlog_pos pos; /* where the last event ends */
    uint32_t created;      /* when pos.file was created; 0 until its format event has come */
    unsigned version;      /* of the server that wrote the file */
    struct binlog_last_event last_event;
    struct binlog_last_rows last_rows;
    uint64_t received_bytes;
    size_t largest_event; /* over TLS, where the library keeps a buffer of this size */
};

/* The result is updated with each event, and is valid until d is closed. */
const struct binlog_dump_state *binlog_dump_state(const struct binlog_dump *d);
