/* session.h: canal's requests and replies on one connection, apart from its socket. Event loop
 * only.
 *
 * Clients pair replies with requests by their order alone, and read none after an ack or a
 * rollback. So those two are never answered, and a request that has to wait holds up the rest. */
#pragma once

#include "base/socket.h"
#include "instance/registry.h"
#include "protocol/frame.h"

struct evbuffer;

/* The subscribers of all connections. A zeroed list is empty. */
struct subscriber;
LIST_HEAD(subscribers, subscriber);

/* What a request has been answered with, for the metrics. A zeroed one is no answer. */
struct reply_info {
    size_t bytes;
    enum frame_error error;
    bool empty;
};

struct canal_session {
    const struct server_settings *settings;
    struct registry *registry;
    struct subscribers *all_subscribers;
    struct evbuffer *out;
    char peer[SOCKET_NAME_SIZE];
    uint8_t seed[SCRAMBLE_SEED_SIZE];
    bool logged_in;
    int64_t idle_ms; /* how long the peer may stay silent */
    bool compiled;   /* the last request had a filter to compile, which takes a while */
    struct subscriber *subscribers; /* one for each consumer that it has addressed */

    /* While a request waits, waiter is woken when it may be able to go on. */
    bool waiting;
    struct request request;
    size_t request_size;
    int64_t deadline_ms; /* by clock_ms */
    struct consumer_waiter waiter;
    struct subscriber *fetcher;        /* whose GET is waiting */
    struct filter_check *filter_check; /* of the waiting subscription, until it has a result */
    struct buf reply;

    /* The parts of a ring that out refers to. */
    struct block **pins;
    size_t pin_count, pin_room;

    /* For the status and the metrics. */
    struct client_info client_info;
    struct reply_info reply_info;
    int64_t began_us; /* of the last request, or of the one that waits */
};

/* Sends the handshake. The members before seed and waiter.wake must be set, and the rest zero. */
void session_open(struct canal_session *session);
/* Rolls back the batches that the peer has not acknowledged. */
void session_close(struct canal_session *session);

enum session_result {
    SESSION_TAKEN,
    SESSION_LATER,  /* pass the packet again once nothing waits and out is empty */
    SESSION_BROKEN, /* close the connection */
};

/* packet is a frame without its length. With acks_only, anything else is left for later. */
enum session_result session_take(struct canal_session *session, struct span packet, bool acks_only);
/* For a frame that is left when the connection ends: takes an ack, and skips a GET.
 * Returns false for a frame that may change what the later ones mean. */
bool session_take_leftover(struct canal_session *session, struct span packet);
/* Answers the waiting request if it can be answered, or if its deadline has passed. */
void session_resume(struct canal_session *session);
/* To be called when out has become empty. */
void session_sent(struct canal_session *session);
/* The memory that session_close would free: a waiting request, and an unsent batch that is void. */
size_t session_held_bytes(const struct canal_session *session);
