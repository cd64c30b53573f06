/* seek_audit.h: logs and counts every seek, also one that was made while the daemon was down. The
 * argument seek is an object from seek_plan_describe. */
#pragma once

#include "admin/control_protocol.h"
#include "instance/registry.h"

void seek_audit_record(struct instance *i, const json_t *seek, const char *who);

/* These two need the state file to be locked, and wait for the disk. */

/* Appends seek to seeks.jsonl in state_dir, for the next daemon. */
MUST_CHECK bool seek_audit_save_offline(const char *state_dir, json_t *seek, uid_t who,
                                        struct error *err);
/* Logs and counts the seeks in seeks.jsonl, and removes that file. */
void seek_audit_load_offline(const char *state_dir, struct registry *registry);
