/* election.h: leader election for one instance.
 *
 * The cluster's thread and the event loop take turns to advance its phase:
 *
 *     PASSIVE --thread--> WON --loop--> ACTIVE --thread--> RESIGNED --loop--> LEAVING --thread-->
 *
 * The loop also leaves by itself, when the lease runs out or the instance is removed. So the stored
 * state is replaced only while no instance uses it, and the node `running` is deleted only after
 * serving has ended.
 *
 * A follower has an election and nodes of its own, but is active only where its upstream is. The
 * thread lets it campaign only during its upstream's term, and the loop makes it leave as soon as
 * the upstream is no longer active. */
#pragma once

#include <pthread.h>

#include "cluster/liveness.h"
#include "cluster/zk_state.h"
#include "state/state.h"

/* What all elections share. */
struct cluster_env {
    const struct server_settings *settings;
    char address[LEADERSHIP_ADDRESS_SIZE];
    struct state *state;
    struct zk *zk;
    struct liveness *liveness;
    pthread_mutex_t lock;        /* comes before the state's; never held while ZooKeeper is asked */
    struct event *changed_event; /* has the event loop update every leadership */
};

enum election_phase {
    ELECTION_PASSIVE,
    ELECTION_WON,
    ELECTION_ACTIVE,
    ELECTION_RESIGNED,
    ELECTION_LEAVING,
};

struct election {
    struct cluster_env *env;
    char *name;
    char *meta_path; /* set once, when it is first configured */
    struct election *next;

    struct leadership leadership; /* event loop only */

    /* Under env->lock. */
    enum election_phase phase;
    bool configured;  /* the instance is in the configuration */
    bool watch_fired; /* a node may have changed */
    struct canal_nodes_origin origin;
    /* NULL unless it is a follower's. The loop alone changes it, and reads it without the lock. */
    struct election *upstream;
    /* The leader's address. The cluster's thread alone changes it, and reads it without the lock.
     */
    char leader_address[LEADERSHIP_ADDRESS_SIZE];
    struct error error;
    struct canal_cursor *canal_cursor; /* for leadership, with ELECTION_WON */
    int64_t created_ms;                /* likewise */
    uint64_t first_write_seq;          /* earlier writes of the state are not of this term */
    uint64_t last_write_seq;   /* with ELECTION_LEAVING: the write that has the term's last state */
    struct state_row incoming; /* what the state has written since the last pass */

    /* The cluster's thread only. */
    struct zk_state *zk_state;
    struct state_row unsent;
    bool in_term;      /* the term is not known to be over */
    bool owns_running; /* this session has made that node, and not been seen to lose it */
    bool written;      /* in this term */
    bool must_read, write_failed;
    bool seen, vacant;     /* `running` has been read; it was missing */
    bool other_was_active; /* another server has had it */
    bool was_mine;         /* its last owner had this address */
    int32_t leader_term;   /* that of the active server, if that is another canald; else 0 */
    int64_t leader_session, dead_session;
    int64_t campaign_ms, retry_ms, write_ms; /* by clock_ms: not before then */
};

/* meta_path must be set before the election is configured. */
struct election *election_new(struct cluster_env *env, const char *name);
void election_free(struct election *e);

/* Whether this server has won, and has not begun to give the term up. The caller holds the lock. */
static inline bool election_is_won(const struct election *e)
{
    return e->phase == ELECTION_WON || e->phase == ELECTION_ACTIVE;
}

/* The rest is for the cluster's thread. */

/* One pass of that thread over all elections. */
struct election_pass {
    bool connected;
    bool closing;
    uint64_t write_seq; /* of the state's last write that had arrived when the pass began */
    bool awaited;       /* write_seq has yet to be confirmed */

    /* Results. */
    bool unsent;      /* a write up to write_seq is not in ZooKeeper */
    bool not_passive; /* an election is not ELECTION_PASSIVE */
    bool term_begun;  /* a term has had its first write */
    int64_t due_ms;   /* when the next pass is needed */
};

void election_step(struct election *e, struct election_pass *pass);
/* Ends the term, if there is one. */
void election_resign(struct election *e, const struct error *reason);

/* Keeps an ephemeral node with this server's address under parent or, without present, removes it.
 * While an earlier session has the node, it is watched. */
MUST_CHECK bool election_register_server(const struct cluster_env *env, const char *parent,
                                         bool present, struct error *err);
