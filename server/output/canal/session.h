/* session.h: canal's requests and replies on one connection, apart from its socket. Event loop
 * only.
 *
 * Clients pair replies with requests by their order alone, and read none after an ack or a
 * rollback. So those two are never answered, and a request that has to wait holds up the rest. */
#pragma once

#include "base/socket.h"
#include "instance/registry.h"
#include "output/canal/request_metrics.h"
#include "protocol/frame.h"

struct evbuffer;

struct canal_session {
    const struct server_settings *settings;
    struct registry *registry;
    struct evbuffer *out;
    char peer[SOCKET_NAME_SIZE];
    uint8_t seed[SCRAMBLE_SEED_SIZE];
    bool logged_in;
    int64_t idle_ms; /* how long the peer may stay silent */
    bool compiled;   /* the last request had a filter to compile, which takes a while */
    struct subscriber *subscribers; /* one for each instance that it has addressed */

    /* While a request waits, waiter is woken when it may be able to go on. */
    bool waiting;
    struct request request;
    size_t request_size;
    int64_t deadline_ms; /* by clock_ms */
    struct instance_waiter waiter;
    struct subscriber *getter; /* whose GET it is */
    struct buf reply;

    /* The parts of a ring that out refers to. */
    struct ring_pin **pins;
    size_t pin_count, pin_room;

    /* For the operator. */
    struct client_info client_info;
    struct reply_info reply_info;
    int64_t began_us; /* of the last request, or of the one that waits */
};

/* Sends the handshake. The members before seed and waiter.wake must be set, and the rest zero. */
void session_open(struct canal_session *d);
/* Takes back the batches that the peer has not acknowledged. */
void session_close(struct canal_session *d);

enum session_result {
    SESSION_TAKEN,
    SESSION_LATER,  /* give it again once nothing waits and out is empty */
    SESSION_BROKEN, /* close the connection */
};

/* packet is a frame without its length. With acks_only, anything else is left for later. */
enum session_result session_take(struct canal_session *d, struct span packet, bool acks_only);
/* For a frame that is left when the connection ends: takes an ack, and passes over a GET.
 * Returns false for a frame that may change what the later ones mean. */
bool session_take_leftover(struct canal_session *d, struct span packet);
/* Answers the waiting request if it can be answered, or if its deadline has passed. */
void session_resume(struct canal_session *d);
/* To be called when out has become empty. */
void session_sent(struct canal_session *d);
/* The memory that closing it would free: a waiting request, and an unsent batch that is void. */
size_t session_held_bytes(const struct canal_session *d);
