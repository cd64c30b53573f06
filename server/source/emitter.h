/* emitter.h: where a source puts committed work. Reader thread only.
 *
 * The sink encodes each entry into the ring, and waits while the ring is full. It sends a begin
 * entry only when something wanted follows it. If a run ends inside a transaction, the next run
 * gives that transaction again from its start, and the sink drops the part that it has sent.
 *
 * A call returns false when a stop was requested, or for a reason that emitter_explain gives. The
 * source then returns from its run. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"

struct emitter;

/* The first position, with the history that the source has just read. Returns once it is stored. */
MUST_CHECK bool emitter_start(struct emitter *s, struct span position);

/* Opens a transaction. id tells it from every other, on any server that has it. Copies both. */
void emitter_begin(struct emitter *s, const struct entry *begin, struct span id);
/* Adds a row to the rows entry in the making. See entry_add_row. Returns true if that is now so
 * large that the source should call emitter_rows before it adds another. */
bool emitter_row(struct emitter *s, const struct entry_layout *layout,
                 const struct entry_value *before, const struct entry_value *after);
/* In place of emitter_row, for a row that an earlier run may have sent, and that no longer exists.
 */
void emitter_omit_row(struct emitter *s);
/* Sends the rows added since the last call, if any. It sets e's rows, row_count and routing. */
MUST_CHECK bool emitter_rows(struct emitter *s, struct entry *e);
/* Whether a statement's entry is to list the tables that lose rows: see entry_add_emptied. */
bool emitter_wants_routing(const struct emitter *s);
/* Notes that a table has just been created or truncated, or that its name now stands for another.
 * emitter_is_empty is true until a row of it is sent. The notes are not stored, and may be dropped.
 */
void emitter_note_empty(struct emitter *s, const char *schema, const char *table, bool empty);
bool emitter_is_empty(struct emitter *s, const char *schema, const char *table);
/* Sends a statement, inside a transaction or by itself. */
MUST_CHECK bool emitter_statement(struct emitter *s, const struct entry *e);
/* Closes the open transaction, if there is one. e is sent if its begin was. */
MUST_CHECK bool emitter_end(struct emitter *s, const struct entry *e);
/* Whether an entry has been sent since the last emitter_commit. */
bool emitter_has_sent(const struct emitter *s);
/* Everything given so far, the changes to the history included, lies before position. It becomes
 * the cursor once all that is acknowledged. Called after every transaction and statement, wanted or
 * not, and whenever else the position moves outside a transaction. */
MUST_CHECK bool emitter_commit(struct emitter *s, struct span position);

/* For snapshots. */

/* Notes that a change is passed without its rows, as an operator has asked. */
void emitter_note_skip(struct emitter *s);
/* Has see called with each rows entry from the source, or with NULL no longer. When a transaction
 * is given again, it sees all of its rows again. */
void emitter_watch(struct emitter *s, void (*see)(void *arg, const struct entry *e), void *arg);
/* Sends a finished entry between two transactions. It is never taken for a repeat. */
MUST_CHECK bool emitter_insert(struct emitter *s, const struct entry *e);
/* The same from within see, so that e comes just ahead of the entry that is being shown. */
MUST_CHECK bool emitter_insert_ahead(struct emitter *s, const struct entry *e);
/* Commits at the last position again, for what has been inserted or put in the history since. */
MUST_CHECK bool emitter_recommit(struct emitter *s);

/* The rest is for whoever runs the source. */

struct history;
struct ring;
struct cancel;

struct emitter_setup {
    struct ring *ring;
    struct history *history;
    struct cancel *cancel;
    bool without_markers; /* filter.transaction.entry */
    bool with_routing;    /* the entries go to several topics or partitions, and to no client */
    /* Waits until the ring's cursor is stored, and returns false on a stop request. May be NULL. */
    bool (*store)(void *arg);
    void (*starting)(void *arg); /* called first by emitter_start; may be NULL */
    void (*skipped)(void *arg);  /* called by emitter_note_skip; may be NULL */
    void *arg;
};

/* position is where the history stands, or NULL. */
struct emitter *emitter_new(const struct emitter_setup *setup, const char *position);
void emitter_free(struct emitter *s);
/* After a run: returns true, and sets err, if it was the sink that failed. */
bool emitter_explain(const struct emitter *s, struct error *err);
/* After a run: puts the history back to the last position committed, and returns that or NULL.
 * The text is valid until the next call. */
const char *emitter_rewind(struct emitter *s);
/* The id of the transaction that is partly sent, or an empty span. */
struct span emitter_unfinished(const struct emitter *s);
