#include "source/mysql/binlog/dump.h"

#include <inttypes.h>
#include <stdlib.h>

#include <libdeflate.h>
#include <mysqld_error.h>

#include "config/oversize.h"
#include "db/mysql_packets.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/decompress.h"
#include "source/remedy.h"

enum {
    COMMAND_DUMP = 18,
    COMMAND_DUMP_GTID = 30,
    DUMP_DO_NOT_WAIT = 1,
    DUMP_SEND_ANNOTATIONS = 2, /* on MySQL: heartbeats in their second form */
    DUMP_THROUGH_GTID = 4,
    PACKET_END = 0xFE,
    FILE_NOT_FOUND = 29, /* the server's error number */
    CHECKSUM_SIZE = 4,
    FLAGS_OFFSET = 17,
    VERSION_SIZE = 50,
    SUMMED_SIZE = 64, /* the bytes that identify an event in a binlog without checksums */
    LARGE_EVENT_BYTES = 1 << 20,
    HEARTBEAT_MS = 3000,
    FAST_HEARTBEAT_MS = 10,
};

struct binlog_dump {
    const struct instance_settings *settings;
    struct mysql_session *session;
    struct binlog_decompress *decompress;
    struct binlog_dump_state state;
    bool checksums; /* the events of the current file end in a CRC */
    bool waits;     /* for more events at the binlog's end */
    bool bounds_only;
    uint64_t skip_until; /* an offset in the first file that the command could not name */

    /* An event too large to be received whole comes in pieces. Only its start is kept. */
    struct buf prefix;
    uint64_t unread; /* bytes of its body */
    uint32_t crc;    /* of the bytes received so far */
    bool unverified;
    struct binlog_last_event pending; /* becomes state.last_event when the checksum has come */
};

static binlog_decompress_more_fn next_piece;

static bool prepare_session(struct binlog_dump *d, const struct binlog_dump_start *start,
                            struct error *err)
{
    int64_t heartbeat_ms = start->fast_heartbeat
                               ? FAST_HEARTBEAT_MS
                               : mysql_conn_timeout(mysql_session_params(d->session)) * 1000 / 3;
    int64_t period = MIN(heartbeat_ms, HEARTBEAT_MS) * 1000000;
    /* The write timeout is a year, since a full ring may stop the reader for any length of time. */
    struct buf sql = { 0 };
    buf_printf(&sql,
               "SET SESSION net_write_timeout = 31536000, @mariadb_slave_capability = 4, "
               "@master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', "
               "@master_heartbeat_period = %" PRId64 ", @source_heartbeat_period = %" PRId64,
               period, period);
    if (!start->pos && mysql_gtids_are_mariadb(start->gtids)) {
        buf_printf(&sql,
                   ", @slave_gtid_strict_mode = %d, @slave_gtid_ignore_duplicates = 0, "
                   "@slave_connect_state = ",
                   start->strict);
        mysql_add_string(&sql, (const char *)mysql_gtids_text(start->gtids).data);
    }
    bool good = mysql_session_query(d->session, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    return good;
}

/* OceanBase ignores DUMP_DO_NOT_WAIT unless it is the only flag, and only MariaDB needs another. */
static bool choose_flags(struct binlog_dump *d, bool by_set, unsigned *flags, struct error *err)
{
    *flags = by_set ? DUMP_THROUGH_GTID : DUMP_SEND_ANNOTATIONS;
    if (d->waits)
        return true;
    char *version = mysql_session_value(d->session, "SELECT VERSION()", err);
    if (!version)
        return false;
    *flags = DUMP_DO_NOT_WAIT | (strstr(version, "MariaDB") ? DUMP_SEND_ANNOTATIONS : 0);
    free(version);
    return true;
}

static bool send_command(struct binlog_dump *d, const struct binlog_dump_start *start,
                         struct error *err)
{
    struct buf command = { 0 }, set = { 0 };
    bool by_set = !start->pos && !mysql_gtids_are_mariadb(start->gtids);
    unsigned flags;
    if (!choose_flags(d, by_set, &flags, err))
        return false;
    if (by_set) {
        mysql_gtids_encode(start->gtids, &set);
        buf_add_le(&command, 2, flags);
        buf_add_le(&command, 4, start->replica_id);
        buf_add_le(&command, 4, 0); /* no file name */
        buf_add_le(&command, 8, BINLOG_FIRST_OFFSET);
        buf_add_le(&command, 4, set.size);
        buf_add_span(&command, buf_span(&set));
    } else {
        uint64_t offset = start->pos ? start->pos->offset : BINLOG_FIRST_OFFSET;
        d->skip_until = offset > UINT32_MAX ? offset : 0;
        buf_add_le(&command, 4, d->skip_until ? BINLOG_FIRST_OFFSET : offset);
        buf_add_le(&command, 2, flags);
        buf_add_le(&command, 4, start->replica_id);
        buf_add_text(&command, start->pos ? start->pos->file : "");
    }
    bool good = mysql_session_send(d->session, by_set ? COMMAND_DUMP_GTID : COMMAND_DUMP,
                                   buf_span(&command), err);
    buf_free(&command);
    buf_free(&set);
    return good;
}

struct binlog_dump *binlog_dump_open(const struct mysql_conn_params *conn_params,
                                     const struct binlog_dump_start *start, struct error *err)
{
    struct binlog_dump *d = xcalloc(1, sizeof *d);
    d->settings = conn_params->settings;
    d->decompress = binlog_decompress_new(d->settings, next_piece, d);
    d->checksums = true; /* the first event has one, as prepare_session() asks */
    d->waits = start->replica_id != 0;
    d->bounds_only = start->bounds_only;
    if (start->pos)
        d->state.pos = *start->pos;
    d->session = mysql_session_open_bare(conn_params, err);
    if (!d->session || !prepare_session(d, start, err) || !send_command(d, start, err)) {
        binlog_dump_close(d);
        return NULL;
    }
    if (d->waits)
        mysql_session_leave_quota(d->session);
    return d;
}

void binlog_dump_close(struct binlog_dump *d)
{
    if (!d)
        return;
    mysql_session_close(d->session);
    binlog_decompress_free(d->decompress);
    buf_free(&d->prefix);
    free(d);
}

const struct binlog_dump_state *binlog_dump_state(const struct binlog_dump *d)
{
    return &d->state;
}

/* Gives err the code, the position and the remedy for a binlog that may be damaged. */
static enum binlog_dump_result fail_possibly_damaged(const struct binlog_dump *d, const char *code,
                                                     struct error *err)
{
    err->code = code;
    if (d->state.pos.file[0])
        error_prefix(err, "at %s:%" PRIu64, d->state.pos.file, d->state.pos.offset);
    error_hint(err, "Check the file with mysqlbinlog, and read from a replica if it is damaged.");
    remedy_add_seek(err, mysql_session_params(d->session)->settings->name,
                    "--offset FILE:OFFSET_OF_A_LATER_TRANSACTION");
    return BINLOG_DUMP_FAILED;
}

static enum binlog_dump_result fail_damaged(const struct binlog_dump *d, const char *what,
                                            struct error *err)
{
    error_retry(err, "%s", what);
    return fail_possibly_damaged(d, "event-damaged", err);
}

/* The number of the file that the server opens next. One that was closed by a shutdown or a crash
 * has no rotate event to name it. */
static uint64_t next_file_number(const struct binlog_dump *d)
{
    return binlog_file_number(d->state.pos.file) + (d->state.created != 0);
}

static bool cannot_open_file(const struct binlog_dump *d, const struct error *err)
{
    return d->state.pos.file[0] && (mysql_session_errno(d->session) == FILE_NOT_FOUND ||
                                    strstr(err->cause, "Could not open log file"));
}

/* Adds a remedy, and perhaps a code, to the error with which the dump has failed. */
static enum binlog_dump_result explain_refusal(const struct binlog_dump *d, struct error *err)
{
    if (strstr(err->cause, "same server_")) {
        error_hint(err, "Another replica uses this one's id: give canal.instance.mysql.slaveId a "
                        "value of its own.");
    } else if (strstr(err->cause, "which is not in the master's binlog")) {
        /* MariaDB's GTID position does not show this: others' transactions took those numbers. */
        error_hint(
            err,
            "This server lacks transactions that were delivered. Read from one that has them.");
        remedy_add_seek(err, mysql_session_params(d->session)->settings->name, "--end");
    } else if (cannot_open_file(d, err)) {
        err->code = "dump-refused";
        error_prefix(err, "at %s:%" PRIu64, d->state.pos.file, d->state.pos.offset);
        binlog_hint_missing_files(d->session, d->state.pos.file, next_file_number(d) + 1, err);
    } else if (mysql_session_errno(d->session) == ER_MASTER_FATAL_ERROR_READING_BINLOG) {
        return fail_possibly_damaged(d, "dump-refused", err);
    }
    return BINLOG_DUMP_FAILED;
}

/* The event must have at least CHECKSUM_SIZE bytes. */
static inline uint32_t sent_checksum(struct span event)
{
    uint32_t sent;
    memcpy(&sent, event.data + event.size - CHECKSUM_SIZE, sizeof sent);
    return le32toh(sent);
}

static inline bool checksum_matches(struct span event)
{
    return libdeflate_crc32(0, event.data, event.size - CHECKSUM_SIZE) == sent_checksum(event);
}

/* Returns false if the event is damaged. A format event always ends in a method byte and room for a
 * checksum. The sum is computed as if the method were CRC32, so that damage to that very byte
 * cannot turn the checks off. */
static bool read_format(struct binlog_dump *d, struct span whole,
                        const struct binlog_header *header)
{
    if (whole.size < BINLOG_HEADER_SIZE + 2 + VERSION_SIZE + 1 + CHECKSUM_SIZE)
        return false;
    struct buf copy = { 0 };
    buf_add_span(&copy, whole);
    size_t method_at = whole.size - CHECKSUM_SIZE - 1;
    copy.data[FLAGS_OFFSET] &= (uint8_t)~BINLOG_FLAG_IN_USE;
    copy.data[method_at] = 1;
    bool summed = checksum_matches(buf_span(&copy));
    buf_free(&copy);
    if (whole.data[method_at] != summed)
        return false;
    d->checksums = summed;
    d->state.created = header->timestamp;
    d->state.version = mysql_server_parse_version(
        (struct span){ whole.data + BINLOG_HEADER_SIZE + 2, VERSION_SIZE });
    return true;
}

/* The server goes by its index, and silently skips a file that was removed from that. It sends an
 * artificial rotate event for each file that it opens, which reveals such a gap. */
static enum binlog_dump_result rotate(struct binlog_dump *d, const struct binlog_event *event,
                                      struct error *err)
{
    struct input in = input_over(event->body);
    struct binlog_pos *at = &d->state.pos, next;
    uint64_t offset;
    if (!input_le(&in, 8, &offset) || !binlog_pos_set(&next, input_rest(&in), offset))
        return fail_damaged(d, "a rotate event names no file", err);
    if (event->header.flags & BINLOG_FLAG_ARTIFICIAL && binlog_file_precedes(at->file, next.file) &&
        binlog_file_number(next.file) > next_file_number(d)) {
        error_fatal(err, "position-missing",
                    "the binlog from %s:%" PRIu64 " up to the start of %s has been removed",
                    at->file, at->offset, next.file);
        binlog_hint_missing_files(d->session, next.file, binlog_file_number(next.file), err);
        return BINLOG_DUMP_FAILED;
    }
    if (d->state.created != 0)
        d->skip_until = 0;
    d->state.created = 0;
    d->state.last_event.offset = 0;
    *at = next;
    return BINLOG_DUMP_EVENT;
}

/* Sets header->offset, and advances d->state.pos. `end` is only the low 32 bits of the event's end.
 * It is 0 in the events that the server makes up for the dump, and since MariaDB 11.4 in those
 * inside a transaction. */
static void assign_offset(struct binlog_dump *d, struct binlog_header *header, uint32_t end)
{
    uint64_t *at = &d->state.pos.offset;
    bool heartbeat = header->type == BINLOG_HEARTBEAT || header->type == BINLOG_HEARTBEAT_V2;
    bool resent =
        !end && (header->type == BINLOG_FORMAT || header->type == BINLOG_START_ENCRYPTION);
    if (heartbeat || resent || header->flags & BINLOG_FLAG_ARTIFICIAL) {
        header->flags |= BINLOG_FLAG_ARTIFICIAL;
        header->offset = *at;
        /* These two tell how far the server has come in skipping known GTIDs. Just after a rotate
         * event, OceanBase's heartbeat still names the end of the former file. */
        if ((header->type == BINLOG_HEARTBEAT || header->type == BINLOG_GTID_LIST) && end > *at &&
            d->state.created != 0)
            *at = end;
        return;
    }
    *at += end ? (uint32_t)(end - (uint32_t)*at) : header->size;
    header->offset = *at - header->size;
}

/* The events that open a file are left out, since the server alters them as it sends them. */
static void note_last_event(struct binlog_dump *d, const struct binlog_header *header,
                            struct span whole)
{
    if (header->flags & BINLOG_FLAG_ARTIFICIAL || header->type == BINLOG_FORMAT ||
        header->type == BINLOG_START_ENCRYPTION)
        return;
    size_t summed = MIN(whole.size, SUMMED_SIZE);
    uint32_t sum = d->checksums ? sent_checksum(whole) : libdeflate_crc32(0, whole.data, summed);
    d->state.last_event = (struct binlog_last_event){ header->offset, sum };
}

static bool next_piece(void *dump, struct span *piece, struct error *err)
{
    struct binlog_dump *d = dump;
    *piece = span_of("");
    if (d->unread > 0 && !mysql_session_receive_more(d->session, d->unread, piece, err))
        return false;
    d->unread -= piece->size;
    d->state.received_bytes += piece->size;
    d->crc = libdeflate_crc32(d->crc, piece->data, piece->size);
    return true;
}

static bool is_prefix(struct span packet, const struct binlog_header *header)
{
    return packet.size == MYSQL_PACKETS_PREFIX_BYTES &&
           header->size > MYSQL_PACKETS_PREFIX_BYTES + CHECKSUM_SIZE;
}

/* Over TLS the library has received the whole event, but the size limit applies all the same. */
static void truncate_event(struct binlog_event *event)
{
    if (event->header.type == BINLOG_PAYLOAD)
        return;
    event->header.left_out = (uint32_t)(event->body.size - MYSQL_PACKETS_PREFIX_BYTES);
    event->body.size = MYSQL_PACKETS_PREFIX_BYTES;
}

/* Keeps the start of an event whose rest is yet to be received. */
static void begin_pieces(struct binlog_dump *d, struct span start, struct binlog_event *event)
{
    d->prefix.size = 0;
    buf_add_span(&d->prefix, start);
    d->crc = libdeflate_crc32(0, start.data, start.size);
    d->unread = event->header.size - start.size - (d->checksums ? CHECKSUM_SIZE : 0);
    d->unverified = true;
    event->header.left_out = (uint32_t)d->unread;
    event->body =
        (struct span){ d->prefix.data + BINLOG_HEADER_SIZE, start.size - BINLOG_HEADER_SIZE };
}

/* Discards the unread rest of an event that comes in pieces, and verifies its checksum. */
static bool end_pieces(struct binlog_dump *d, struct error *err)
{
    uint8_t sum[CHECKSUM_SIZE];
    struct span piece;
    d->unverified = false;
    while (d->unread > 0) {
        if (!next_piece(d, &piece, err))
            return false;
    }
    d->state.last_event = d->pending;
    if (!d->checksums)
        return true;
    for (size_t got = 0; got < sizeof sum; got += piece.size) {
        if (!mysql_session_receive_more(d->session, sizeof sum - got, &piece, err))
            return false;
        memcpy(sum + got, piece.data, piece.size);
    }
    d->state.last_event.checksum = sent_checksum((struct span){ sum, sizeof sum });
    if (d->state.last_event.checksum == d->crc)
        return true;
    fail_damaged(d, "the event that ends there fails its checksum", err);
    return false;
}

static enum binlog_dump_result receive(struct binlog_dump *d, struct binlog_event *event,
                                       struct error *err)
{
    struct span packet;
    if (!mysql_session_receive(d->session, &packet, err))
        return explain_refusal(d, err);
    if (packet.size > 0 && packet.size < 9 && packet.data[0] == PACKET_END) {
        error_retry(err, "the source ended the dump");
        return d->waits ? BINLOG_DUMP_FAILED : BINLOG_DUMP_END;
    }
    d->state.received_bytes += packet.size;
    if (packet.size > LARGE_EVENT_BYTES && packet.size > d->state.largest_event &&
        mysql_session_cipher(d->session))
        d->state.largest_event = packet.size;

    struct input in = input_over(packet);
    uint64_t marker;
    uint32_t end;
    if (!input_le(&in, 1, &marker) || marker != 0 ||
        !binlog_read_header(&in, &event->header, &end) ||
        (event->header.size != packet.size - 1 && !is_prefix(packet, &event->header)))
        return fail_damaged(d, "an event's header does not fit its packet", err);
    struct span whole = { packet.data + 1, packet.size - 1 };
    event->body = input_rest(&in);
    if (event->header.size != whole.size) {
        begin_pieces(d, whole, event);
    } else if (event->header.type == BINLOG_FORMAT) {
        if (!read_format(d, whole, &event->header))
            return fail_damaged(d, "a format event fails its checksum", err);
    } else if (d->checksums) {
        if (event->body.size < CHECKSUM_SIZE || !checksum_matches(whole))
            return fail_damaged(d, "an event fails its checksum", err);
        event->body.size -= CHECKSUM_SIZE;
    }
    assign_offset(d, &event->header, end);
    note_last_event(d, &event->header, whole);
    if (d->unverified) {
        d->pending = d->state.last_event;
        d->state.last_event.offset = 0;
    } else if (!oversize_allows(d->settings, event->header.size, false)) {
        truncate_event(event);
    }
    return event->header.type == BINLOG_ROTATE ? rotate(d, event, err) : BINLOG_DUMP_EVENT;
}

/* Receives the next event at or after d->skip_until. The pieces of a compressed transaction are
 * left to be inflated as they come. */
static enum binlog_dump_result receive_from_start(struct binlog_dump *d, struct binlog_event *event,
                                                  struct error *err)
{
    for (;;) {
        enum binlog_dump_result result = receive(d, event, err);
        if (result != BINLOG_DUMP_EVENT)
            return result;
        bool reached = event->header.offset >= d->skip_until;
        if (d->unverified && !(reached && event->header.type == BINLOG_PAYLOAD) &&
            !end_pieces(d, err))
            return BINLOG_DUMP_FAILED;
        if (reached)
            return BINLOG_DUMP_EVENT;
    }
}

bool binlog_dump_refuse_event(const struct instance_settings *settings,
                              const struct binlog_event *event, struct error *err)
{
    const struct binlog_header *h = &event->header;
    uint64_t size = h->in_payload ? BINLOG_HEADER_SIZE + event->body.size + h->left_out : h->size;
    return oversize_refuse(settings, binlog_is_rows(h->type) ? "a rows event" : "an event", size,
                           h->in_payload, err);
}

/* Fails if the event was cut short, unless it is of a type whose readers can deal with that. */
static bool is_usable(const struct binlog_dump *d, const struct binlog_event *event,
                      struct error *err)
{
    unsigned type = event->header.type;
    if (event->header.left_out == 0 || d->bounds_only)
        return true;
    if (binlog_is_rows(type) || type == BINLOG_ANNOTATE_ROWS || type == BINLOG_ROWS_QUERY ||
        type == BINLOG_BEGIN_LOAD || type == BINLOG_APPEND_BLOCK || type == BINLOG_PAYLOAD)
        return true;
    return binlog_dump_refuse_event(d->settings, event, err);
}

static enum binlog_dump_result next_decompressed(struct binlog_dump *d, struct binlog_event *event,
                                                 struct error *err)
{
    bool good = true;
    if (!binlog_decompress_has_more(d->decompress)) {
        enum binlog_dump_result result = receive_from_start(d, event, err);
        if (result != BINLOG_DUMP_EVENT)
            return result;
        if (event->header.type == BINLOG_COMPRESSED_QUERY && d->bounds_only)
            event->header.type = BINLOG_QUERY; /* BEGIN and COMMIT are too short to be compressed */
        if (!is_usable(d, event, err))
            good = false;
        else if (event->header.type == BINLOG_COMPRESSED_QUERY)
            good = binlog_decompress_query(d->decompress, event, err);
        else if (event->header.type == BINLOG_PAYLOAD)
            good = binlog_decompress_payload(d->decompress, event, err);
        else
            return BINLOG_DUMP_EVENT;
    }
    if (good && binlog_decompress_has_more(d->decompress))
        good = binlog_decompress_next(d->decompress, event, err) && is_usable(d, event, err);
    /* A payload that comes in pieces is verified before its last event, the commit, is returned. It
     * is also verified before a fatal error is, since damage by the network is only transient. */
    if (d->unverified && (good ? !binlog_decompress_has_more(d->decompress) : !err->transient) &&
        !end_pieces(d, err))
        return BINLOG_DUMP_FAILED;
    if (good)
        return BINLOG_DUMP_EVENT;
    error_prefix(err, "before %s:%" PRIu64, d->state.pos.file, d->state.pos.offset);
    return BINLOG_DUMP_FAILED;
}

enum binlog_dump_result binlog_dump_next(struct binlog_dump *d, struct binlog_event *event,
                                         struct error *err)
{
    enum binlog_dump_result result = next_decompressed(d, event, err);
    if (result == BINLOG_DUMP_EVENT && event->header.type == BINLOG_TABLE_MAP)
        d->state.last_rows =
            (struct binlog_last_rows){ event->header.server_id, event->header.timestamp };
    return result;
}
