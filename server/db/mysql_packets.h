/* mysql_packets.h: the packets of a dump, read straight from a connection without TLS.
 *
 * libmariadb reads 16 KB at a time and copies each packet out of that. This reads more at a time
 * and leaves each packet where it arrived. */
#pragma once

#include "protocol/buf.h"

enum {
    MYSQL_PACKETS_PREFIX_BYTES = 4096
};

/* Once the dump command has been sent, set socket, timeout_ms and max_event_bytes, and zero the
 * rest. */
struct mysql_packets {
    int socket;
    int timeout_ms; /* of silence */
    uint64_t max_event_bytes;
    struct buf in;
    size_t used;
    uint8_t sequence; /* of the last packet */

    uint64_t unread;    /* bytes left of an event that is returned in pieces */
    size_t part_unread; /* how many of those precede the next head */
    bool continued;     /* there is a next head */
};

/* The packet is valid until the next call. Fails if the connection ends, falls silent or loses a
 * packet. If a packet's length is not that of its event, only its start is returned.
 *
 * Of an event that is over the limit, or for which there is no memory, it returns the first
 * MYSQL_PACKETS_PREFIX_BYTES. The caller must then take all the rest with mysql_packets_more. */
MUST_CHECK bool mysql_packets_next(struct mysql_packets *p, struct span *packet);
/* Sets *piece to the next bytes of such an event: at least one, and at most max_bytes. They are
 * valid until the next call. */
MUST_CHECK bool mysql_packets_more(struct mysql_packets *p, size_t max_bytes, struct span *piece);
void mysql_packets_free(struct mysql_packets *p);
