/* The reader of a dump's packets, fed through a socket pair in pieces of random size. */
#include "db/mysql_packets.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/input.h"
#include "t/unit/tap.h"

enum {
    MAX_LENGTH = 0xFFFFFF
};

struct feed {
    struct buf bytes;
    uint8_t sequence;
    int sockets[2];
    pthread_t thread;
};

static struct buf event_packet(size_t size)
{
    struct buf b = { 0 };
    for (size_t i = 0; i < 10; i++)
        buf_add_byte(&b, (uint8_t)i);
    buf_add_le(&b, 4, size - 1);
    for (uint32_t x = (uint32_t)size; b.size < size; x = x * 1664525 + 1013904223)
        buf_add_byte(&b, (uint8_t)(x >> 24));
    return b;
}

static void add_event(struct feed *f, size_t size)
{
    struct buf packet = event_packet(size);
    for (size_t at = 0, length = MAX_LENGTH; length == MAX_LENGTH; at += length) {
        length = size - at < MAX_LENGTH ? size - at : MAX_LENGTH;
        buf_add_le(&f->bytes, 3, length);
        buf_add_byte(&f->bytes, ++f->sequence);
        buf_add(&f->bytes, packet.data + at, length);
    }
    buf_free(&packet);
}

static void *send_all(void *arg)
{
    struct feed *f = arg;
    unsigned seed = 1;
    for (size_t at = 0; at < f->bytes.size;) {
        size_t size = 1 + (size_t)rand_r(&seed) % (at < 4000 ? 9 : 200000);
        size = size < f->bytes.size - at ? size : f->bytes.size - at;
        ssize_t sent = send(f->sockets[1], f->bytes.data + at, size, MSG_NOSIGNAL);
        if (sent <= 0)
            break;
        at += (size_t)sent;
    }
    shutdown(f->sockets[1], SHUT_WR);
    return NULL;
}

static struct mysql_packets start(struct feed *f)
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, f->sockets) != 0 ||
        pthread_create(&f->thread, NULL, send_all, f) != 0)
        abort();
    return (struct mysql_packets){ .socket = f->sockets[0],
                                   .timeout_ms = 60000,
                                   .max_event_bytes = UINT32_MAX };
}

static void finish(struct feed *f, struct mysql_packets *p)
{
    close(f->sockets[0]);
    pthread_join(f->thread, NULL);
    close(f->sockets[1]);
    buf_free(&f->bytes);
    mysql_packets_free(p);
}

static bool comes(struct mysql_packets *p, size_t size)
{
    struct span packet;
    struct buf expected = event_packet(size);
    bool same = mysql_packets_next(p, &packet) && span_equal(packet, buf_span(&expected));
    buf_free(&expected);
    return same;
}

static void test_sizes(void)
{
    static const size_t large[] = { 65532, MAX_LENGTH - 1, MAX_LENGTH, 20, 2 * MAX_LENGTH + 7, 20 };
    struct feed f = { 0 };
    for (size_t size = 20; size < 1000; size++)
        add_event(&f, size);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        add_event(&f, large[i]);
    struct mysql_packets p = start(&f);
    bool all = true;
    for (size_t size = 20; size < 1000; size++)
        all = all && comes(&p, size);
    ok(all, "small packets come whole, however they are cut and as their numbers wrap");
    for (size_t i = 0; i < COUNT_OF(large); i++)
        ok(comes(&p, large[i]), "a packet of %zu bytes comes whole", large[i]);
    ok(!mysql_packets_next(&p, &(struct span){ 0 }), "the connection's end is a failure");
    finish(&f, &p);
}

static bool comes_in_pieces(struct mysql_packets *p, size_t size)
{
    struct span piece;
    struct buf got = { 0 }, expected = event_packet(size);
    bool good = mysql_packets_next(p, &piece) && piece.size == MYSQL_PACKETS_PREFIX_BYTES;
    for (; good; good = got.size < size && mysql_packets_more(p, size - got.size, &piece))
        buf_add_span(&got, piece);
    good = span_equal(buf_span(&got), buf_span(&expected));
    buf_free(&got);
    buf_free(&expected);
    return good;
}

static void test_limit(void)
{
    static const size_t large[] = { 100002, MAX_LENGTH, MAX_LENGTH + 2 };
    struct feed f = { 0 };
    for (size_t i = 0; i < COUNT_OF(large); i++) {
        add_event(&f, large[i]);
        add_event(&f, 100001);
    }
    struct mysql_packets p = start(&f);
    p.max_event_bytes = 100000;
    for (size_t i = 0; i < COUNT_OF(large); i++)
        ok(comes_in_pieces(&p, large[i]) && p.in.capacity < 1 << 20 && comes(&p, 100001),
           "a packet of %zu bytes over the limit comes in pieces, and the next whole", large[i]);
    finish(&f, &p);
}

static size_t size_after_damage(size_t offset)
{
    struct feed f = { 0 };
    struct span packet = { 0 };
    add_event(&f, 100);
    f.bytes.data[offset] ^= 0x40;
    struct mysql_packets p = start(&f);
    size_t size = mysql_packets_next(&p, &packet) ? packet.size : 0;
    finish(&f, &p);
    return size;
}

int main(void)
{
    test_sizes();
    test_limit();
    ok(size_after_damage(2) == 14, "a length that is not its event's is not waited for");
    ok(size_after_damage(3) == 0, "a packet out of sequence is a failure");
    return done_testing();
}
