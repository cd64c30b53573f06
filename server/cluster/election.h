/* election.h: this server's candidacy for one instance.
 *
 * The cluster's thread and the event loop pass a post between them:
 *
 *     STANDBY --thread--> WON --loop--> ACTIVE --thread--> OUSTED --loop--> LEAVING --thread-->
 *
 * The loop also leaves by itself, when the lease runs out or the instance is removed. So the ledger
 * is replaced only while no instance uses it, and `running` is given up only after serving ends. */
#pragma once

#include <pthread.h>

#include "cluster/liveness.h"
#include "cluster/zk_state.h"
#include "state/state.h"

/* What all posts share. */
struct post_office {
    const struct server_settings *settings;
    char address[SEAT_ADDRESS_SIZE];
    struct state *state;
    struct zk *zk;
    struct sentry *sentry;
    pthread_mutex_t lock; /* comes before the state's; never held while ZooKeeper is asked */
    struct event *news;   /* has the loop look at every post */
};

enum post_phase {
    POST_STANDBY,
    POST_WON,
    POST_ACTIVE,
    POST_OUSTED,
    POST_LEAVING,
};

struct post {
    struct post_office *office;
    char *name, *meta_path;
    struct post *next;

    struct seat seat; /* the loop's */

    /* Under the office's lock. */
    enum post_phase phase;
    bool wanted;  /* the instance is configured */
    bool stirred; /* a node may have changed */
    struct forms_origin origin;
    char holder[SEAT_ADDRESS_SIZE]; /* only the thread changes it, so it may read it without */
    struct error trouble;
    struct takeover *takeover; /* for the seat, with POST_WON */
    int64_t created_ms;        /* likewise */
    uint64_t first_ticket;     /* earlier writes of the state are not of this term */
    uint64_t last_ticket;      /* with POST_LEAVING: the write after which the ledger is final */
    struct parcel arrived;

    /* The thread's. */
    struct vault *vault;
    struct parcel unsent;
    bool holding;      /* the term is not known to be over */
    bool owns_running; /* this session has made that node, and not been seen to lose it */
    bool written;      /* in this term */
    bool must_look, write_failed;
    bool seen, vacant;  /* `running` has been looked at; it was missing */
    bool follows;       /* another server has had it */
    bool was_mine;      /* its last owner had this address */
    int32_t rival_term; /* that of the active server, if that is another canald; else 0 */
    int64_t rival_session, buried_session;
    int64_t campaign_ms, retry_ms, write_ms; /* by clock_ms: not before then */
};

struct post *post_new(struct post_office *office, const struct instance_settings *settings);
void post_free(struct post *p);

/* The rest is for the cluster's thread. */

/* One turn of that thread. */
struct round {
    bool connected;
    bool closing;
    uint64_t ticket; /* of the state's last write that had arrived when the turn began */
    bool awaited;    /* somebody waits for that */

    /* Results. */
    bool unsent;     /* something from before the ticket is not in ZooKeeper */
    bool engaged;    /* a post is not POST_STANDBY */
    bool term_begun; /* a term has had its first write */
    int64_t due_ms;  /* when the next turn is needed */
};

void post_tend(struct post *p, struct round *round);
/* Ends the term, if there is one. */
void post_oust(struct post *p, const struct error *why);

/* Keeps an ephemeral node with this server's address under parent, or removes it. While an
 * earlier session has the node, it is watched. */
MUST_CHECK bool post_enrol(const struct post_office *office, const char *parent, bool wanted,
                           struct error *err);
