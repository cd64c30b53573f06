/* emitter.h: what a source hands its committed changes to. Reader thread only.
 *
 * The emitter encodes each entry into the ring, and waits while the ring is full. It sends a begin
 * entry only when another entry follows it. If a run (source_ops.run) ends inside a transaction,
 * the next run gives that transaction again from its start, and the emitter drops the part that it
 * has already sent.
 *
 * With an appender, the entries and checkpoints also go into the change log, along with the notes
 * (note.h) that replay needs.
 *
 * A MUST_CHECK call returns false when the run was cancelled, or for a reason that
 * emitter_get_error gives. The source then returns from its run. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"
#include "schema/table_name.h"

struct emitter;

/* Commits the first position, with the history that the source has just loaded. Returns once both
 * are stored. */
MUST_CHECK bool emitter_start(struct emitter *em, struct span position);

/* Opens a transaction. id distinguishes it from every other, on any server that has it. Copies
 * begin and id. */
void emitter_begin(struct emitter *em, const struct entry *begin, struct span id);
/* Adds a row to the next rows entry: see entry_add_row. Returns true if that entry is now so large
 * that the source should call emitter_rows before it adds another. */
bool emitter_row(struct emitter *em, const struct entry_layout *layout,
                 const struct entry_value *before, const struct entry_value *after);
/* In place of emitter_row, for logged rows that the source leaves out because their values have to
 * be read from the table, where they have since been deleted. An earlier run may still have found
 * and sent them, so they count among the rows that are dropped as repeats. */
void emitter_omit_rows(struct emitter *em, uint64_t count);
/* Sends the rows added since the last call, if any. It sets e's rows, row_count and routing. */
MUST_CHECK bool emitter_rows(struct emitter *em, struct entry *e);
/* Whether a statement's entry is to list the tables that lose rows: see entry_add_emptied. */
bool emitter_needs_routing(const struct emitter *em);
/* With empty set, notes that a table has just been created or truncated: emitter_is_empty is then
 * true until a row of it is sent. Without, notes that its name now stands for another table. The
 * notes are not stored, and may be dropped at any time. */
void emitter_note_empty(struct emitter *em, const char *schema, const char *table, bool empty);
bool emitter_is_empty(struct emitter *em, const char *schema, const char *table);
/* Sends a statement, inside a transaction or by itself. Call note_add_statement just before. */
MUST_CHECK bool emitter_statement(struct emitter *em, const struct entry *e);
/* Closes the open transaction, if there is one. e is sent if its begin was. */
MUST_CHECK bool emitter_end(struct emitter *em, const struct entry *e);
/* Whether an entry has been sent since the last emitter_commit. */
bool emitter_has_sent(const struct emitter *em);
/* Says that everything given so far, the changes to the history included, lies before position.
 * That becomes the cursor once it is all acknowledged. Call it after every transaction and
 * statement, even one that the filter excludes, and whenever else the position moves outside a
 * transaction. */
MUST_CHECK bool emitter_commit(struct emitter *em, struct span position);

/* Notes that a change is skipped at an operator's request: see source/missing_rows.h. */
void emitter_note_skip(struct emitter *em);
/* Call these for each logged statement that changes a table or its rows, whether or not the filter
 * includes the table, before the statement's emitter_commit. A NULL name.table stands for all
 * tables of the schema, and a NULL name.schema for all schemas. em may be NULL. */
void emitter_note_altered(struct emitter *em, struct table_name name);
void emitter_note_renamed(struct emitter *em, struct table_name from, struct table_name to);
/* Where to add notes (note.h) on what has been read since the last entry or commit. NULL if there
 * is no appender, or if em is NULL. A repeated transaction's notes are logged once. */
struct buf *emitter_notes(struct emitter *em);
/* That of the last commit, or an empty span. It is valid until the next. */
struct span emitter_position(const struct emitter *em);
/* Whether it was emitter_setup.committed that failed a call of this run. Such a commit has taken
 * effect, and says nothing about the source's health. */
bool emitter_was_stopped(const struct emitter *em);

/* For snapshots. */

/* Has on_rows called with each rows entry from the source, before the entry is sent. NULL ends
 * that. When a transaction is given again, on_rows gets all of its rows again. */
void emitter_watch(struct emitter *em, void (*on_rows)(void *arg, const struct entry *e),
                   void *arg);
/* Has emitter_note_altered and emitter_note_renamed call these. */
void emitter_watch_tables(struct emitter *em, void (*altered)(void *arg, struct table_name name),
                          void (*renamed)(void *arg, struct table_name from, struct table_name to),
                          void *arg);
/* Sends a complete entry between two transactions. It is never dropped as a repeat. */
MUST_CHECK bool emitter_insert(struct emitter *em, const struct entry *e);
/* Sends e from within on_rows, just ahead of the entry that on_rows was called with. */
MUST_CHECK bool emitter_insert_ahead(struct emitter *em, const struct entry *e);
/* Commits at the last position again, for what has been inserted or put in the history since. It
 * also logs a checkpoint that the appender has refused. */
MUST_CHECK bool emitter_recommit(struct emitter *em);

/* For replay, whose emitter has no appender. The emitter_share_* functions stand for emitter_begin,
 * emitter_rows, emitter_statement and emitter_end. They send the record's entry without a copy. */

struct record;

/* begin is NULL if the change log has no begin entry. */
void emitter_share_begin(struct emitter *em, const struct record *begin, struct span id);
/* If this is false, the next rows entry must go to emitter_encoded_rows. */
bool emitter_can_share_rows(const struct emitter *em);
MUST_CHECK bool emitter_share_rows(struct emitter *em, const struct record *record,
                                   struct span schema, struct span table);
MUST_CHECK bool emitter_share_statement(struct emitter *em, const struct record *record);
MUST_CHECK bool emitter_share_end(struct emitter *em, const struct record *record);
/* As emitter_row for each row of e, which is from view_entry, and then emitter_rows. */
MUST_CHECK bool emitter_encoded_rows(struct emitter *em, struct entry *e);

/* The rest is for the instance's reader, which runs the source. */

struct appender;
struct history;
struct ring;
struct cancel;

struct emitter_setup {
    struct ring *ring;
    /* For a tool without a ring: if ring is NULL, this gets each encoded Entry, and positions go
     * nowhere. Returning false fails the emitter's call, as a cancellation does. With neither,
     * entries go only to the appender. */
    bool (*on_entry)(void *arg, struct span entry);
    struct history *history;
    struct cancel *cancel;
    bool without_markers; /* canal.instance.filter.transaction.entry: no begin or end */
    bool with_routing;    /* the output needs entry.routing, for its topics or partitions */
    /* Waits until the ring's cursor is stored. Returns false if the run was cancelled. May be
     * NULL. */
    bool (*store)(void *arg);
    void (*starting)(void *arg); /* called first by emitter_start; may be NULL */
    void (*skipped)(void *arg);  /* called by emitter_note_skip; may be NULL */
    /* Called at the end of each commit that leaves no transaction partly sent. Returning false
     * fails the call as a cancellation does, but the commit stands. May be NULL. */
    bool (*committed)(void *arg, struct span position);
    void *arg;
};

/* position is where the history stands, or NULL. */
struct emitter *emitter_new(const struct emitter_setup *setup, const char *position);
void emitter_free(struct emitter *em);
/* a may be NULL. Call it between runs or from emitter_setup.committed, when no transaction is
 * partly sent. A run may end with its last checkpoint not yet logged: see emitter_recommit. */
void emitter_set_appender(struct emitter *em, struct appender *a);
/* After a run: returns true, and sets err, if it was the emitter that failed. */
bool emitter_get_error(const struct emitter *em, struct error *err);
/* After a run: puts the history back to the last position committed, and returns that or NULL.
 * The text is valid until the next call. */
const char *emitter_rewind(struct emitter *em);
/* The id of the transaction that is partly sent, or an empty span. */
struct span emitter_unfinished(const struct emitter *em);
