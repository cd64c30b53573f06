/* zk_state.h: an instance's state in ZooKeeper, and the right to write it. Cluster's thread only.
 *
 *     D/running             canal's: the active server, ephemeral
 *     D/1001/cursor         canal's, as is D/1001/filter
 *     D/canald              its version counts the elections, and is the winner's term
 *     D/canald/position     the source's position, the subscribers, and the history's range
 *     D/canald/first-start  a unique text, if the cluster began without a cursor
 *     D/canald/history/N    the schema history: see zk_history.h
 *
 * The transaction that creates `running` begins a term, and every write checks the term. Canal's
 * nodes and `position` change in one transaction. */
#pragma once

#include "cluster/canal_nodes.h"
#include "cluster/zk.h"
#include "state/row.h"

struct zk_state;
struct zk_state *zk_state_new(struct zk *zk, const char *name);
void zk_state_free(struct zk_state *zs);
const char *zk_state_path(const struct zk_state *zs); /* D */
const char *zk_state_running_path(const struct zk_state *zs);
const char *zk_state_first_start_path(const struct zk_state *zs);

/* Sets *term if the last election was won by the canald at that address, and else to 0. */
MUST_CHECK bool zk_state_term_of(struct zk_state *zs, const char *address, int32_t *term,
                                 struct error *err);
/* Removes `running`, unless that term is over. */
MUST_CHECK bool zk_state_end_term(struct zk_state *zs, int32_t term, struct error *err);

struct zk_state_contents {
    enum {
        ZK_STATE_EMPTY,  /* no cursor */
        ZK_STATE_CANAL,  /* a cursor that canald did not write, in canal_cursor */
        ZK_STATE_CANALD, /* a cursor with its history */
        ZK_STATE_OWN,    /* the same, from this process's last term; the history is not read */
    } kind;
    bool unused;        /* no canald has been elected since the nodes were made */
    char *first_start;  /* set by choose_start_state if the term begins without a cursor */
    int64_t created_ms; /* of the node D */
    struct state_row stored;
    struct canal_cursor *canal_cursor;
};

/* Reads what the last active server left. Call it once `running` has been seen to be missing. */
MUST_CHECK bool zk_state_read(struct zk_state *zs, const struct canal_nodes_origin *origin,
                              struct zk_state_contents *out, struct error *err);
void zk_state_contents_free(struct zk_state_contents *contents);
/* Creates `running` and begins a term, unless another has begun since zk_state_read. Writes
 * first_start, unless that is NULL, to its node. */
MUST_CHECK bool zk_state_claim(struct zk_state *zs, const char *address, const char *first_start,
                               struct error *err);
/* The first write of a term must have the whole history. After a transient error, write the same
 * changes again, with any later ones. After another the term is over. */
MUST_CHECK bool zk_state_write(struct zk_state *zs, const struct canal_nodes_origin *origin,
                               const struct state_row *row, struct error *err);
