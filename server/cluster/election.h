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
struct cluster_env {
    const struct server_settings *settings;
    char address[LEADERSHIP_ADDRESS_SIZE];
    struct state *state;
    struct zk *zk;
    struct liveness *liveness;
    pthread_mutex_t lock; /* comes before the state's; never held while ZooKeeper is asked */
    struct event *news;   /* has the loop look at every post */
};

enum election_phase {
    ELECTION_FOLLOWER,
    ELECTION_WON,
    ELECTION_ACTIVE,
    ELECTION_RESIGNED,
    ELECTION_LEAVING,
};

struct election {
    struct cluster_env *env;
    char *name, *meta_path;
    struct election *next;

    struct leadership leadership; /* the loop's */

    /* Under the office's lock. */
    enum election_phase phase;
    bool wanted;      /* the instance is configured */
    bool watch_fired; /* a node may have changed */
    struct canal_nodes_origin origin;
    char
        holder[LEADERSHIP_ADDRESS_SIZE]; /* only the thread changes it, so it may read it without */
    struct error error;
    struct canal_cursor *canal_cursor; /* for the seat, with ELECTION_WON */
    int64_t created_ms;                /* likewise */
    uint64_t first_write_seq;          /* earlier writes of the state are not of this term */
    uint64_t last_write_seq; /* with ELECTION_LEAVING: the write after which the ledger is final */
    struct state_buffer arrived;

    /* The thread's. */
    struct zk_state *zk_state;
    struct state_buffer unsent;
    bool holding;      /* the term is not known to be over */
    bool owns_running; /* this session has made that node, and not been seen to lose it */
    bool written;      /* in this term */
    bool must_read, write_failed;
    bool seen, vacant;  /* `running` has been looked at; it was missing */
    bool follows;       /* another server has had it */
    bool was_mine;      /* its last owner had this address */
    int32_t rival_term; /* that of the active server, if that is another canald; else 0 */
    int64_t rival_session, dead_session;
    int64_t campaign_ms, retry_ms, write_ms; /* by clock_ms: not before then */
};

struct election *election_new(struct cluster_env *env, const struct instance_settings *settings);
void election_free(struct election *p);

/* The rest is for the cluster's thread. */

/* One turn of that thread. */
struct election_pass {
    bool connected;
    bool closing;
    uint64_t write_seq; /* of the state's last write that had arrived when the turn began */
    bool awaited;       /* somebody waits for that */

    /* Results. */
    bool unsent;     /* something from before the ticket is not in ZooKeeper */
    bool engaged;    /* a post is not ELECTION_FOLLOWER */
    bool term_begun; /* a term has had its first write */
    int64_t due_ms;  /* when the next turn is needed */
};

void election_step(struct election *p, struct election_pass *pass);
/* Ends the term, if there is one. */
void election_resign(struct election *p, const struct error *why);

/* Keeps an ephemeral node with this server's address under parent, or removes it. While an
 * earlier session has the node, it is watched. */
MUST_CHECK bool election_register_server(const struct cluster_env *env, const char *parent,
                                         bool wanted, struct error *err);
