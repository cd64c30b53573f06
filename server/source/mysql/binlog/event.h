/* event.h: one event of a binary log. */
#pragma once

#include "base/input.h"
#include "base/error.h"

enum log_type {
    LOG_QUERY = 2,
    LOG_STOP = 3,
    LOG_ROTATE = 4,
    LOG_INTVAR = 5,
    LOG_APPEND_BLOCK = 9,
    LOG_DELETE_FILE = 11,
    LOG_RAND = 13,
    LOG_USER_VAR = 14,
    LOG_FORMAT = 15,
    LOG_XID = 16,
    LOG_BEGIN_LOAD = 17,
    LOG_EXECUTE_LOAD = 18,
    LOG_TABLE_MAP = 19,
    LOG_WRITE_ROWS_V1 = 23,
    LOG_DELETE_ROWS_V1 = 25,
    LOG_INCIDENT = 26,
    LOG_HEARTBEAT = 27,
    LOG_IGNORABLE = 28,
    LOG_ROWS_QUERY = 29,
    LOG_WRITE_ROWS = 30,
    LOG_DELETE_ROWS = 32,
    LOG_GTID = 33,
    LOG_ANONYMOUS_GTID = 34,
    LOG_PREVIOUS_GTIDS = 35,
    LOG_TRANSACTION_CONTEXT = 36,
    LOG_VIEW_CHANGE = 37,
    LOG_XA_PREPARE = 38,
    LOG_PARTIAL_UPDATE = 39,
    LOG_PAYLOAD = 40,
    LOG_HEARTBEAT_V2 = 41,
    LOG_TAGGED_GTID = 42,
    /* MariaDB's own */
    LOG_ANNOTATE_ROWS = 160,
    LOG_CHECKPOINT = 161,
    LOG_MARIADB_GTID = 162,
    LOG_GTID_LIST = 163,
    LOG_START_ENCRYPTION = 164,
    LOG_COMPRESSED_QUERY = 165,
    LOG_FIRST_COMPRESSED_ROWS = 166,
    LOG_LAST_COMPRESSED_ROWS = 171,
};

enum {
    LOG_HEADER_SIZE = 19,
    LOG_FIRST_OFFSET = 4,
    LOG_FLAG_IN_USE = 0x01,
    LOG_FLAG_THREAD_SPECIFIC = 0x04,
    LOG_FLAG_ARTIFICIAL = 0x20,
    LOG_FLAG_IGNORABLE = 0x80,
};

/* An event inside a compressed transaction has the offset and size of the whole. */
struct log_header {
    uint64_t offset; /* where it starts in its file */
    uint32_t size, timestamp, server_id;
    uint32_t left_out; /* the bytes that the body lacks at its end, since they were not kept */
    uint16_t flags;
    uint8_t type;
    bool packed; /* it came out of a compressed transaction */
};

struct log_event {
    struct log_header header;
    struct span body; /* without the header and the checksum */
};

/* Fills in all but the offset. end is the low half of the offset at which the event ends. */
static inline MUST_CHECK bool log_read_header(struct cursor *c, struct log_header *h, uint32_t *end)
{
    uint64_t timestamp, type, server_id, size, next, flags;
    if (!cursor_le(c, 4, &timestamp) || !cursor_le(c, 1, &type) || !cursor_le(c, 4, &server_id) ||
        !cursor_le(c, 4, &size) || !cursor_le(c, 4, &next) || !cursor_le(c, 2, &flags))
        return false;
    *h = (struct log_header){ .size = (uint32_t)size,
                              .timestamp = (uint32_t)timestamp,
                              .server_id = (uint32_t)server_id,
                              .flags = (uint16_t)flags,
                              .type = (uint8_t)type };
    *end = (uint32_t)next;
    return size >= LOG_HEADER_SIZE;
}

static inline bool log_is_rows(unsigned type)
{
    return (type >= LOG_WRITE_ROWS_V1 && type <= LOG_DELETE_ROWS_V1) ||
           (type >= LOG_WRITE_ROWS && type <= LOG_DELETE_ROWS) || type == LOG_PARTIAL_UPDATE ||
           (type >= LOG_FIRST_COMPRESSED_ROWS && type <= LOG_LAST_COMPRESSED_ROWS);
}

/* The body of a rows event starts with a table id (6) and flags. */
static inline bool log_rows_end_statement(struct span body)
{
    return body.size <= 6 || body.data[6] & 1;
}

/* For an event that passed its checksum and still makes no sense. what is like "a GTID". */
static inline bool log_malformed(struct error *err, const char *what)
{
    error_stop(err, "event-malformed", "%s event is malformed", what);
    return error_hint(err,
                      "Check the file with mysqlbinlog, and read from a replica if it is damaged.");
}
