/* history.h: what a source knows about its tables, as named records that only it can read.
 *
 * In memory the records stand as they were at the reader's position. Each change travels through
 * the ring with the position at which it was committed, and is stored with the cursor when that
 * position is acknowledged. So the state file always holds the records as they were at the cursor.
 * undo_log.h has the earlier ones. One thread at a time. */
#pragma once

#include "protocol/buf.h"

/* Present if a seek came before the instance's first start, which is therefore still to come. */
#define HISTORY_FIRST_START "snapshot/first-start"

/* What the keys of operators' requests start with: to skip a change without rows, and to override a
 * table's definition. A source adds its own separator to the second. */
#define HISTORY_SKIPS "skip/"
#define HISTORY_OVERRIDES "order"

struct history;
struct history *history_new(void);
void history_free(struct history *h);

/* The record's bytes, valid until it changes. Their data is NULL if there is no such record. */
struct span history_get(const struct history *h, struct span key);
/* Copies key and value. */
void history_put(struct history *h, struct span key, struct span value);
void history_drop(struct history *h, struct span key);
/* Drops each record whose key starts with prefix. */
void history_drop_all(struct history *h, struct span prefix);
/* Calls visit, in no useful order, for each record whose key starts with prefix, until it returns
 * false. visit may put or drop the record that it is given, and no other. */
void history_each(struct history *h, struct span prefix,
                  bool (*visit)(void *arg, struct span key, struct span value), void *arg);
/* Puts the records of `from` whose keys start with prefix into `to`, another history. */
void history_copy(const struct history *from, const char *prefix, struct history *to);
/* Drops every record but the lasting ones. Sources call undo_log_leave instead. */
void history_reset(struct history *h);
/* Whether a record outlasts a seek and history_reset. Those under "snapshot/" (snapshot requests),
 * "names/" (former names of tables and columns), "cluster/" (the first start that the cursor
 * descends from) and "undo/" (undo_log.h) do: no catalog could give them. */
bool history_key_lasts(struct span key);
/* Whether a record belongs in the change log: those under "names/", and all that neither last nor
 * are an operator's request to one destination. */
bool history_key_is_definition(struct span key);
/* Whether a source has loaded its catalog into h. */
bool history_has_definitions(const struct history *h);
bool history_has_overrides(const struct history *h);
bool history_key_starts(struct span key, const char *prefix);
/* A number that differs after any change. */
uint64_t history_version(const struct history *h);

/* The rest is for the emitter and the instance. Changes are lists of records (base/write_batch.h).
 */

/* Whether anything has changed since the last history_commit. */
bool history_pending(const struct history *h);
/* Appends every record. */
void history_export(const struct history *h, struct buf *records);
/* Calls visit, until it returns false, for each record that has changed since the last
 * history_commit, with the value that it had then. */
void history_each_pending(const struct history *h,
                          bool (*visit)(void *arg, struct span key, struct span before), void *arg);
/* Appends the changes made since the last history_commit. */
void history_changes(const struct history *h, struct buf *changes);
void history_commit(struct history *h);
/* Undoes the changes made since the last history_commit. */
void history_revert(struct history *h);
/* Applies changes that are stored already, or are stored by other means. */
void history_apply(struct history *h, struct span changes);
/* The same for one record. */
void history_restore(struct history *h, struct span key, struct span value);
