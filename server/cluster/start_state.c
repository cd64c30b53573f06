#include "cluster/start_state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"

/* The record, in every ledger that descends from a first start, of what its node says. */
#define FIRST_START "cluster/first-start"

static void swap(char **a, char **b)
{
    char *held = *a;
    *a = *b;
    *b = held;
}

/* After this process's own term, the local ledger also has what could not be sent any more. */
static bool use_local(struct instance_state *local, struct state_summary *facts,
                      struct zk_state_contents *found, struct error *err)
{
    struct state_buffer *p = &found->stored;
    swap(&p->source, &facts->source);
    swap(&p->cursor, &facts->cursor);
    if (found->kind == ZK_STATE_OWN || !p->filter)
        swap(&p->filter, &facts->filter);
    p->paused = facts->paused || (found->kind != ZK_STATE_OWN && p->paused);
    p->clients.size = 0;
    return instance_state_export(local, &p->clients, &p->changes, err);
}

/* ZooKeeper has lost the cursor, or canal never kept it there. A first start would skip changes. */
static void refuse_first_start(struct error *err)
{
    error_set(err, "another server has been active, but its cursor is neither in ZooKeeper nor in "
                   "this state file");
    error_hint(err, "Start canald where the cursor is. To do without it, restart this one.");
}

static void note_first_start(struct zk_state_contents *found)
{
    found->first_start = xasprintf("%" PRId64, clock_wall_ms());
    write_batch_add(&found->stored.changes, span_of(FIRST_START), span_of(found->first_start));
}

const char *choose_start_state(struct instance_state *local, const char *meta_path,
                               struct zk_state_contents *found, bool follows, struct error *err)
{
    struct state_summary facts = instance_state_read(local);
    const char *origin = NULL;
    if (found->stored.batch_limit < facts.batch_limit)
        found->stored.batch_limit = facts.batch_limit;
    if (found->kind == ZK_STATE_CANALD)
        origin = "with the cursor in ZooKeeper";
    else if (found->kind == ZK_STATE_CANAL)
        origin = "with canal's cursor in ZooKeeper";
    else if (found->kind == ZK_STATE_OWN)
        origin = "with its own cursor, since no other server has been active";
    else if (facts.cursor)
        origin = "with the state file's cursor, since ZooKeeper has none";
    else if (follows && found->unused)
        refuse_first_start(err);
    else
        origin = "with no cursor in ZooKeeper or in the state file";
    bool good = origin && (found->kind == ZK_STATE_CANALD || found->kind == ZK_STATE_CANAL ||
                           use_local(local, &facts, found, err));
    if (good && found->kind == ZK_STATE_EMPTY && !found->stored.cursor &&
        access(meta_path, F_OK) != 0)
        note_first_start(found);
    state_summary_free(&facts);
    return good ? origin : NULL;
}

static bool has_first_start(struct span records, struct span first_start)
{
    struct span key, value;
    bool found = false;
    for (struct input c = input_over(records); write_batch_next(&c, &key, &value);) {
        if (span_equal(key, span_of(FIRST_START)))
            found = span_equal(value, first_start);
    }
    return found;
}

bool validate_cluster_first_start(struct instance_state *local, const char *meta_path,
                                  const struct zk_node *node, const char *path, struct error *err)
{
    if (!node->exists)
        return true;
    struct state_summary facts = instance_state_read(local);
    struct buf records = { 0 };
    bool good = instance_state_export_lasting(local, &records, err);
    if (good && (facts.cursor || access(meta_path, F_OK) == 0) &&
        !has_first_start(buf_span(&records), buf_span(&node->data))) {
        error_set(err,
                  "the cluster began without this server's cursor, so the changes after it may "
                  "have been skipped: %s%s",
                  facts.cursor ? "" : "see ", facts.cursor ? facts.cursor : meta_path);
        good = error_hint(err,
                          "To get them, go there with canalctl seek on the active server. Then, or "
                          "to do without them, delete %s in ZooKeeper.",
                          path);
    }
    buf_free(&records);
    state_summary_free(&facts);
    return good;
}
