/* dump.h: the events of a server's log, on a connection of their own. One thread.
 *
 * Checksums are verified, compressed transactions and statements are opened, and offsets are
 * followed past the 4 GiB that the protocol can name. */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/binlog/gtid.h"
#include "source/mysql/binlog/files.h"

struct dump_start {
    const struct log_place *place; /* if NULL, every transaction that gtids lacks */
    struct gtids *gtids;
    uint32_t replica_id; /* 0: end at the log's end instead of waiting there */
    bool brisk;          /* an idle server's heartbeats come within milliseconds, not seconds */
    bool strict; /* MariaDB refuses a GTID that its log lacks, and does not take the next higher */
    bool bounds_only; /* statements count only as ends of groups, so their text may be cut or raw */
};

struct dump;
struct dump *dump_open(const struct route *route, const struct dump_start *start,
                       struct error *err);
void dump_close(struct dump *d);

enum dump_result {
    DUMP_EVENT,
    DUMP_END,
    DUMP_FAILED,
};

/* The event is valid until the next call. Of rows, or of the text or file that goes with a change,
 * only the start is kept if they are too large: see left_out. Other such events are an error.
 *
 * An error that may lie in the log rather than in the
 * link is transient and has a code: if it comes again at the same place, it is there to stay. */
MUST_CHECK enum dump_result dump_next(struct dump *d, struct log_event *event, struct error *err);

/* Says why part of the event was left out. Returns false. */
bool dump_refuse_event(const struct instance_settings *settings, const struct log_event *event,
                       struct error *err);

/* The last event that was read from a file. It tells that file from one with other contents. */
struct last_event {
    uint64_t offset; /* where it starts; 0 if there is none */
    uint32_t checksum;
};

/* The last statement that changed rows. A replica logs it with the same server id and time. */
struct last_rows {
    uint32_t server_id;
    uint32_t time; /* 0 if there is none */
};

struct dump_state {
    struct log_place place; /* where the last event ends */
    uint32_t born;          /* when that file was begun; 0 until its format event has come */
    unsigned version;       /* of the server that wrote it */
    struct last_event last_event;
    struct last_rows last_rows;
    uint64_t received_bytes;
    size_t largest_event; /* over TLS, where the library keeps a buffer of this size */
};

/* Follows the dump, and is valid until it is closed. */
const struct dump_state *dump_state(const struct dump *d);
