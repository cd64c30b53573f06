/* seek_audit.h: logs and counts every seek, also one that was made while the daemon was down.
 * A move is the result of `canalctl seek`. */
#pragma once

#include "admin/source_query.h"
#include "instance/registry.h"

void seeks_record(struct instance *i, const json_t *move, const char *who);

/* These two need the state's lock, and wait for the disk. */

/* Leaves a note in the state directory for the next daemon. */
MUST_CHECK bool seeks_leave_note(const char *state_dir, json_t *move, uid_t who, struct error *err);
/* Records what the notes say, and removes them. */
void seeks_collect_notes(const char *state_dir, struct fleet *fleet);

/* Adds to a seek's effect which snapshots it makes start again. Waits for the disk. Any thread. */
void seeks_explain_snapshots(struct ledger *ledger, struct buf *effect);

/* If the request asks for it, finds the wanted tables whose structure would be unknown after the
 * move, and names them in its effect. Returns them as an array, or null if that was not asked or
 * cannot be told. It reads the source's catalog and log. Any thread. */
json_t *seeks_list_unknown(const struct probe *p, struct ledger *ledger, const json_t *request,
                           struct move *m);
