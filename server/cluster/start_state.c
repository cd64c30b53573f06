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
static bool use_local(struct ledger *local, struct ledger_facts *facts,
                      struct vault_contents *found, struct error *err)
{
    struct parcel *p = &found->ledger;
    swap(&p->source, &facts->source);
    swap(&p->cursor, &facts->cursor);
    if (found->kind == VAULT_OWN || !p->filter)
        swap(&p->filter, &facts->filter);
    p->paused = facts->paused || (found->kind != VAULT_OWN && p->paused);
    p->clients.size = 0;
    return ledger_export(local, &p->clients, &p->changes, err);
}

/* ZooKeeper has lost the cursor, or canal never kept it there. A first start would skip changes. */
static void refuse_first_start(struct error *err)
{
    error_set(err, "another server has been active, but its cursor is neither in ZooKeeper nor in "
                   "this state file");
    error_hint(err, "Start canald where the cursor is. To do without it, restart this one.");
}

static void note_first_start(struct vault_contents *found)
{
    found->first_start = xasprintf("%" PRId64, clock_wall_ms());
    record_add(&found->ledger.changes, span_of(FIRST_START), span_of(found->first_start));
}

const char *inherit(struct ledger *local, const char *meta_path, struct vault_contents *found,
                    bool follows, struct error *err)
{
    struct ledger_facts facts = ledger_read(local);
    const char *origin = NULL;
    if (found->ledger.batch_limit < facts.batch_limit)
        found->ledger.batch_limit = facts.batch_limit;
    if (found->kind == VAULT_CANALD)
        origin = "with the cursor in ZooKeeper";
    else if (found->kind == VAULT_CANAL)
        origin = "with canal's cursor in ZooKeeper";
    else if (found->kind == VAULT_OWN)
        origin = "with its own cursor, since no other server has been active";
    else if (facts.cursor)
        origin = "with the state file's cursor, since ZooKeeper has none";
    else if (follows && found->unused)
        refuse_first_start(err);
    else
        origin = "with no cursor in ZooKeeper or in the state file";
    bool good = origin && (found->kind == VAULT_CANALD || found->kind == VAULT_CANAL ||
                           use_local(local, &facts, found, err));
    if (good && found->kind == VAULT_EMPTY && !found->ledger.cursor && access(meta_path, F_OK) != 0)
        note_first_start(found);
    ledger_facts_free(&facts);
    return good ? origin : NULL;
}

static bool has_first_start(struct span records, struct span first_start)
{
    struct span key, value;
    bool found = false;
    for (struct cursor c = cursor_over(records); record_next(&c, &key, &value);) {
        if (span_equal(key, span_of(FIRST_START)))
            found = span_equal(value, first_start);
    }
    return found;
}

bool inherit_check_first_start(struct ledger *local, const char *meta_path,
                               const struct zk_node *node, const char *path, struct error *err)
{
    if (!node->exists)
        return true;
    struct ledger_facts facts = ledger_read(local);
    struct buf records = { 0 };
    bool good = ledger_export_lasting(local, &records, err);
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
    ledger_facts_free(&facts);
    return good;
}
