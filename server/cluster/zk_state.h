/* zk_state.h: an instance's ledger in ZooKeeper, and the right to write it. The cluster's thread only.
 *
 *     D/running            canal's: the active server, ephemeral
 *     D/1001/cursor        canal's, as is D/1001/filter
 *     D/canald             its version counts the elections, and is the winner's term
 *     D/canald/position    the source's position, the subscribers, and the history's range
 *     D/canald/first-start if the cluster began without a cursor: a text that is unique to that
 * start D/canald/history/N   the pieces of the schema history
 *
 * The transaction that creates `running` begins a term, and every write checks the term. Canal's
 * nodes and `position` change in one transaction. */
#pragma once

#include "cluster/canal_nodes.h"
#include "cluster/state_buffer.h"
#include "cluster/zk.h"

struct vault;
struct vault *vault_new(struct zk *zk, const char *name);
void vault_free(struct vault *v);
const char *vault_path(const struct vault *v); /* D */
const char *vault_running_path(const struct vault *v);
const char *vault_first_start_path(const struct vault *v);

/* Sets *term if the last election was won by the canald at that address, and else to 0. */
MUST_CHECK bool vault_term_of(struct vault *v, const char *address, int32_t *term,
                              struct error *err);
/* Removes `running`, unless that term is over. */
MUST_CHECK bool vault_end_term(struct vault *v, int32_t term, struct error *err);

struct vault_contents {
    enum {
        VAULT_EMPTY,  /* no cursor */
        VAULT_CANAL,  /* a cursor that canald did not write, in takeover */
        VAULT_CANALD, /* a cursor with its history */
        VAULT_OWN,    /* the same, from this process's last term; the history is not read */
    } kind;
    bool unused;        /* no canald has been elected since the nodes were made */
    char *first_start;  /* set by inherit if the term begins without a cursor */
    int64_t created_ms; /* of the node D */
    struct parcel ledger;
    struct takeover *takeover;
};

/* Reads what the last active server left. Call it once `running` has been seen to be missing. */
MUST_CHECK bool vault_read(struct vault *v, const struct forms_origin *origin,
                           struct vault_contents *out, struct error *err);
void vault_contents_free(struct vault_contents *contents);
/* Creates `running` and begins a term, unless another has begun since vault_read. Writes
 * first_start, unless that is NULL, to its node. */
MUST_CHECK bool vault_claim(struct vault *v, const char *address, const char *first_start,
                            struct error *err);
/* The first write of a term must have the whole history. After a transient error, write the same
 * changes again, with any later ones. After another the term is over. */
MUST_CHECK bool vault_write(struct vault *v, const struct forms_origin *origin,
                            const struct parcel *ledger, struct error *err);
