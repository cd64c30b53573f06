/* event.h: one event of a binlog: its types, its header and its body. */
#pragma once

#include "base/error.h"
#include "base/input.h"

enum binlog_event_type {
    BINLOG_NONE = 0, /* not an event of the server: a record that its reader is to skip */
    BINLOG_QUERY = 2,
    BINLOG_STOP = 3,
    BINLOG_ROTATE = 4,
    BINLOG_INTVAR = 5,
    BINLOG_APPEND_BLOCK = 9,
    BINLOG_DELETE_FILE = 11,
    BINLOG_RAND = 13,
    BINLOG_USER_VAR = 14,
    BINLOG_FORMAT = 15,
    BINLOG_XID = 16,
    BINLOG_BEGIN_LOAD = 17,
    BINLOG_EXECUTE_LOAD = 18,
    BINLOG_TABLE_MAP = 19,
    BINLOG_WRITE_ROWS_V1 = 23,
    BINLOG_DELETE_ROWS_V1 = 25,
    BINLOG_INCIDENT = 26,
    BINLOG_HEARTBEAT = 27,
    BINLOG_IGNORABLE = 28,
    BINLOG_ROWS_QUERY = 29,
    BINLOG_WRITE_ROWS = 30,
    BINLOG_DELETE_ROWS = 32,
    BINLOG_GTID = 33,
    BINLOG_ANONYMOUS_GTID = 34,
    BINLOG_PREVIOUS_GTIDS = 35,
    BINLOG_TRANSACTION_CONTEXT = 36,
    BINLOG_VIEW_CHANGE = 37,
    BINLOG_XA_PREPARE = 38,
    BINLOG_PARTIAL_UPDATE = 39,
    BINLOG_PAYLOAD = 40,
    BINLOG_HEARTBEAT_V2 = 41,
    BINLOG_TAGGED_GTID = 42,
    /* MariaDB's own */
    BINLOG_ANNOTATE_ROWS = 160,
    BINLOG_CHECKPOINT = 161,
    BINLOG_MARIADB_GTID = 162,
    BINLOG_GTID_LIST = 163,
    BINLOG_START_ENCRYPTION = 164,
    BINLOG_COMPRESSED_QUERY = 165,
    BINLOG_FIRST_COMPRESSED_ROWS = 166,
    BINLOG_LAST_COMPRESSED_ROWS = 171,
};

enum {
    BINLOG_HEADER_SIZE = 19,
    BINLOG_FIRST_OFFSET = 4,
    BINLOG_FLAG_IN_USE = 0x01,
    BINLOG_FLAG_THREAD_SPECIFIC = 0x04,
    BINLOG_FLAG_ARTIFICIAL = 0x20,
    BINLOG_FLAG_IGNORABLE = 0x80,
};

/* An event inside a compressed transaction has the offset and size of the whole payload event. */
struct binlog_header {
    uint64_t offset; /* where the event starts in its file */
    uint32_t size, timestamp, server_id;
    uint32_t left_out; /* the bytes that the body lacks at its end, since they were not kept */
    uint16_t flags;
    uint8_t type;
    bool in_payload; /* the event came out of a compressed transaction */
};

struct binlog_event {
    struct binlog_header header;
    struct span body; /* without the header and the checksum */
};

/* Fills in all of h but the offset. *end becomes the low 32 bits of the offset at which the event
 * ends. Returns false if the header is malformed. */
static inline MUST_CHECK bool binlog_read_header(struct input *in, struct binlog_header *h,
                                                 uint32_t *end)
{
    uint64_t timestamp, type, server_id, size, next, flags;
    if (!input_le(in, 4, &timestamp) || !input_le(in, 1, &type) || !input_le(in, 4, &server_id) ||
        !input_le(in, 4, &size) || !input_le(in, 4, &next) || !input_le(in, 2, &flags))
        return false;
    *h = (struct binlog_header){ .size = (uint32_t)size,
                                 .timestamp = (uint32_t)timestamp,
                                 .server_id = (uint32_t)server_id,
                                 .flags = (uint16_t)flags,
                                 .type = (uint8_t)type };
    *end = (uint32_t)next;
    return size >= BINLOG_HEADER_SIZE;
}

static inline bool binlog_is_rows(unsigned type)
{
    return (type >= BINLOG_WRITE_ROWS_V1 && type <= BINLOG_DELETE_ROWS_V1) ||
           (type >= BINLOG_WRITE_ROWS && type <= BINLOG_DELETE_ROWS) ||
           type == BINLOG_PARTIAL_UPDATE ||
           (type >= BINLOG_FIRST_COMPRESSED_ROWS && type <= BINLOG_LAST_COMPRESSED_ROWS);
}

/* Whether a rows event is the last of its statement. Its body starts with a table id (6) and
 * flags. */
static inline bool binlog_rows_end_statement(struct span body)
{
    return body.size <= 6 || body.data[6] & 1;
}

/* Sets err for an event that passed its checksum and still makes no sense. `what` is like "a GTID".
 * Returns false. */
static inline bool binlog_malformed(struct error *err, const char *what)
{
    error_fatal(err, "event-malformed", "%s event is malformed", what);
    return error_hint(err,
                      "Check the file with mysqlbinlog, and read from a replica if it is damaged.");
}
