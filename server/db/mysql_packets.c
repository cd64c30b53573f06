/* The packet of a binlog event begins:
 *
 *     length (3) | sequence (1) | 0 | time (4) | type (1) | server (4) | event size (4) | ...
 *
 * Its first four bytes are its head. A packet of MAX_LENGTH is continued by the next, and each
 * of those is a part of the event. */
#include "db/mysql_packets.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum {
    HEAD_SIZE = 4,
    MAX_LENGTH = 0xFFFFFF,
    EVENT_SIZE_AT = 10,
    EVENT_SIZE_END = 14,
    READ_BYTES = 64 * 1024,
    KEPT_BYTES = 8 << 20, /* the largest buffer that is kept from one event to the next */
};

static bool await_input(struct mysql_packets *p)
{
    if (p->in.size == 0)
        buf_clear(&p->in);
    int ready = poll(&(struct pollfd){ .fd = p->socket, .events = POLLIN }, 1, p->timeout_ms);
    return ready > 0 || (ready < 0 && errno == EINTR);
}

static void drop_used(struct mysql_packets *p)
{
    if (p->used == 0)
        return;
    p->in.size -= p->used;
    memmove(p->in.data, p->in.data + p->used, p->in.size);
    p->used = 0;
}

static bool receive(struct mysql_packets *p, size_t size)
{
    struct buf *in = &p->in;
    drop_used(p);
    while (in->size < size) {
        ssize_t got = recv(p->socket, buf_reserve(in, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
        if (got > 0)
            in->size += (size_t)got;
        else if (got == 0 || (errno != EINTR && (errno != EAGAIN || !await_input(p))))
            return false;
    }
    return true;
}

/* Waits until p->in has size bytes from p->used on. Returns false on a timeout or a lost
 * connection. */
static inline bool await_bytes(struct mysql_packets *p, size_t size)
{
    return p->in.size - p->used >= size || receive(p, size);
}

static inline uint32_t word_at(const struct mysql_packets *p, size_t offset)
{
    uint32_t word;
    memcpy(&word, p->in.data + p->used + offset, sizeof word);
    return le32toh(word);
}

static inline bool read_head(struct mysql_packets *p, size_t offset, size_t *length)
{
    if (!await_bytes(p, offset + HEAD_SIZE))
        return false;
    uint32_t head = word_at(p, offset);
    *length = head & MAX_LENGTH;
    return head >> 24 == ++p->sequence;
}

static size_t part_length(uint64_t bytes_to_come)
{
    return MIN(bytes_to_come, MAX_LENGTH);
}

/* Joins the continuations to the first part, closing up the gaps that their heads leave. */
static bool join_parts(struct mysql_packets *p, uint64_t whole, struct span *packet)
{
    size_t end = HEAD_SIZE + MAX_LENGTH, size = MAX_LENGTH;
    for (size_t length = MAX_LENGTH; length == MAX_LENGTH; end += HEAD_SIZE + length) {
        if (!read_head(p, end, &length) || length != part_length(whole - size) ||
            !await_bytes(p, end + HEAD_SIZE + length))
            return false;
        uint8_t *start = p->in.data + p->used + HEAD_SIZE;
        memmove(start + size, start + end, length);
        size += length;
    }
    *packet = (struct span){ p->in.data + p->used + HEAD_SIZE, size };
    p->used += end;
    return true;
}

static bool next_part(struct mysql_packets *p)
{
    if (!read_head(p, 0, &p->part_unread) || p->part_unread != part_length(p->unread))
        return false;
    p->used += HEAD_SIZE;
    p->continued = p->part_unread == MAX_LENGTH;
    return true;
}

bool mysql_packets_more(struct mysql_packets *p, size_t max_bytes, struct span *piece)
{
    if (p->unread == 0 || (p->part_unread == 0 && !next_part(p)) || !await_bytes(p, 1))
        return false;
    size_t size = p->in.size - p->used;
    size = MIN(size, max_bytes);
    size = MIN(size, p->part_unread);
    *piece = (struct span){ p->in.data + p->used, size };
    p->used += size;
    p->unread -= size;
    p->part_unread -= size;
    return true;
}

static bool read_prefix(struct mysql_packets *p, uint64_t whole, struct span *packet)
{
    if (!await_bytes(p, HEAD_SIZE + MYSQL_PACKETS_PREFIX_BYTES))
        return false;
    *packet = (struct span){ p->in.data + p->used + HEAD_SIZE, MYSQL_PACKETS_PREFIX_BYTES };
    p->used += HEAD_SIZE + MYSQL_PACKETS_PREFIX_BYTES;
    p->unread = whole - MYSQL_PACKETS_PREFIX_BYTES;
    p->part_unread = part_length(whole) - MYSQL_PACKETS_PREFIX_BYTES;
    p->continued = whole >= MAX_LENGTH;
    return true;
}

/* Makes room for the packet, its heads and the read that completes it. Returns false if the
 * event is over max_event_bytes, or there is no memory for it. */
static bool reserve(struct mysql_packets *p, uint64_t whole)
{
    drop_used(p);
    return whole - 1 <= p->max_event_bytes &&
           buf_try_reserve(&p->in, whole + HEAD_SIZE * (whole / MAX_LENGTH + 1) + READ_BYTES);
}

bool mysql_packets_next(struct mysql_packets *p, struct span *packet)
{
    size_t length;
    if (p->continued && !next_part(p)) /* an empty one, after a part of the greatest length */
        return false;
    /* So that a huge event is not in memory twice while it is decoded. */
    if (p->in.capacity > KEPT_BYTES) {
        drop_used(p);
        buf_shrink(&p->in);
    }
    if (!read_head(p, 0, &length))
        return false;
    /* If the packet's length is damaged, heartbeats could keep the wait for its end alive for
     * hours. So the length is first compared with the event's size. */
    if (length >= EVENT_SIZE_END) {
        if (!await_bytes(p, HEAD_SIZE + EVENT_SIZE_END))
            return false;
        uint64_t whole = (uint64_t)word_at(p, HEAD_SIZE + EVENT_SIZE_AT) + 1;
        if (length > READ_BYTES && length == part_length(whole) && !reserve(p, whole))
            return read_prefix(p, whole, packet);
        if (length == MAX_LENGTH && whole >= MAX_LENGTH)
            return join_parts(p, whole, packet);
        if (length != whole && p->in.data[p->used + HEAD_SIZE] == 0)
            length = EVENT_SIZE_END;
    }
    if (!await_bytes(p, HEAD_SIZE + length))
        return false;
    *packet = (struct span){ p->in.data + p->used + HEAD_SIZE, length };
    p->used += HEAD_SIZE + length;
    return true;
}

void mysql_packets_free(struct mysql_packets *p)
{
    buf_free(&p->in);
}
