/* emitter.h: what a source hands its committed changes to. Reader thread only.
 *
 * The emitter encodes each entry into the ring, and waits while the ring is full. It sends a begin
 * entry only when another entry follows it. If a run (source_ops.run) ends inside a transaction,
 * the next run gives that transaction again from its start, and the emitter drops the part that it
 * has already sent.
 *
 * A MUST_CHECK call returns false when the run was cancelled, or for a reason that
 * emitter_get_error gives. The source then returns from its run. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"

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
/* In place of emitter_row, for a logged row that the source leaves out because its values have to
 * be read from the table, where it has since been deleted. An earlier run may still have found and
 * sent it, so it counts among the rows that are dropped as repeats. */
void emitter_omit_row(struct emitter *em);
/* Sends the rows added since the last call, if any. It sets e's rows, row_count and routing. */
MUST_CHECK bool emitter_rows(struct emitter *em, struct entry *e);
/* Whether a statement's entry is to list the tables that lose rows: see entry_add_emptied. */
bool emitter_needs_routing(const struct emitter *em);
/* With empty set, notes that a table has just been created or truncated: emitter_is_empty is then
 * true until a row of it is sent. Without, notes that its name now stands for another table. The
 * notes are not stored, and may be dropped at any time. */
void emitter_note_empty(struct emitter *em, const char *schema, const char *table, bool empty);
bool emitter_is_empty(struct emitter *em, const char *schema, const char *table);
/* Sends a statement, inside a transaction or by itself. */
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

/* For snapshots. */

/* Has on_rows called with each rows entry from the source, before the entry is sent. NULL ends
 * that. When a transaction is given again, on_rows gets all of its rows again. */
void emitter_watch(struct emitter *em, void (*on_rows)(void *arg, const struct entry *e),
                   void *arg);
/* Sends a complete entry between two transactions. It is never dropped as a repeat. */
MUST_CHECK bool emitter_insert(struct emitter *em, const struct entry *e);
/* Sends e from within on_rows, just ahead of the entry that on_rows was called with. */
MUST_CHECK bool emitter_insert_ahead(struct emitter *em, const struct entry *e);
/* Commits at the last position again, for what has been inserted or put in the history since. */
MUST_CHECK bool emitter_recommit(struct emitter *em);

/* The rest is for the instance's reader, which runs the source. */

struct history;
struct ring;
struct cancel;

struct emitter_setup {
    struct ring *ring;
    /* For a tool without a ring: if ring is NULL, this gets each encoded Entry, and positions go
     * nowhere. Returning false fails the emitter's call, as a cancellation does. */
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
    void *arg;
};

/* position is where the history stands, or NULL. */
struct emitter *emitter_new(const struct emitter_setup *setup, const char *position);
void emitter_free(struct emitter *em);
/* After a run: returns true, and sets err, if it was the emitter that failed. */
bool emitter_get_error(const struct emitter *em, struct error *err);
/* After a run: puts the history back to the last position committed, and returns that or NULL.
 * The text is valid until the next call. */
const char *emitter_rewind(struct emitter *em);
/* The id of the transaction that is partly sent, or an empty span. */
struct span emitter_unfinished(const struct emitter *em);
