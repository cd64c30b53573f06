/* seek_audit.h: logs and counts every seek, also one that was made while the daemon was down.
 * A move is the result of `canalctl seek`. */
#pragma once

#include "admin/source_query.h"
#include "instance/registry.h"

void seek_audit_record(struct instance *i, const json_t *move, const char *who);

/* These two need the state's lock, and wait for the disk. */

/* Leaves a note in the state directory for the next daemon. */
MUST_CHECK bool seek_audit_save_offline(const char *state_dir, json_t *move, uid_t who,
                                        struct error *err);
/* Records what the notes say, and removes them. */
void seek_audit_load_offline(const char *state_dir, struct registry *registry);

/* Adds to a seek's effect which snapshots it makes start again. Waits for the disk. Any thread. */
void seek_explain_snapshots(struct instance_state *instance_state, struct buf *effect);

/* If the request asks for it, finds the wanted tables whose structure would be unknown after the
 * move, and names them in its effect. Returns them as an array, or null if that was not asked or
 * cannot be told. It reads the source's catalog and log. Any thread. */
json_t *seek_list_unknown_tables(const struct source_query *p,
                                 struct instance_state *instance_state, const json_t *request,
                                 struct seek_plan *m);
