/* emitter.h: where a source puts committed work. Reader thread only.
 *
 * The sink encodes each entry into the ring, and waits while the ring is full. It sends a begin
 * entry only when something wanted follows it. If a run ends inside a transaction, the next run
 * gives that transaction again from its start, and the sink drops the part that it has sent.
 *
 * A call returns false when a stop was requested, or for a reason that sink_explain gives. The
 * source then returns from its run. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"

struct sink;

/* The first position, with the history that the source has just read. Returns once it is stored. */
MUST_CHECK bool sink_start(struct sink *s, struct span position);

/* Opens a transaction. id tells it from every other, on any server that has it. Copies both. */
void sink_begin(struct sink *s, const struct entry *begin, struct span id);
/* Adds a row to the rows entry in the making. See entry_add_row. Returns true if that is now so
 * large that the source should call sink_rows before it adds another. */
bool sink_row(struct sink *s, const struct entry_layout *layout, const struct entry_value *before,
              const struct entry_value *after);
/* In place of sink_row, for a row that an earlier run may have sent, and that no longer exists. */
void sink_omit_row(struct sink *s);
/* The bytes that those rows take so far, for a source that chooses where an entry ends. */
size_t sink_rows_size(const struct sink *s);
/* Sends the rows added since the last call, if any. It sets e's rows, row_count and routing. */
MUST_CHECK bool sink_rows(struct sink *s, struct entry *e);
/* Whether a statement's entry is to list the tables that lose rows: see entry_add_emptied. */
bool sink_wants_routing(const struct sink *s);
/* Notes that a table has just been created or truncated, or that its name now stands for another.
 * sink_is_empty is true until a row of it is sent. The notes are not stored, and may be dropped. */
void sink_note_empty(struct sink *s, const char *schema, const char *table, bool empty);
bool sink_is_empty(struct sink *s, const char *schema, const char *table);
/* Sends a statement, inside a transaction or by itself. */
MUST_CHECK bool sink_statement(struct sink *s, const struct entry *e);
/* Closes the open transaction, if there is one. e is sent if its begin was. */
MUST_CHECK bool sink_end(struct sink *s, const struct entry *e);
/* Whether an entry has been sent since the last sink_commit. */
bool sink_has_sent(const struct sink *s);
/* Everything given so far, the changes to the history included, lies before position. It becomes
 * the cursor once all that is acknowledged. Called after every transaction and statement, wanted or
 * not, and whenever else the position moves outside a transaction. */
MUST_CHECK bool sink_commit(struct sink *s, struct span position);

/* For snapshots. */

/* Has see called with each rows entry from the source, or with NULL no longer. When a transaction
 * is given again, it sees all of its rows again. */
void sink_watch(struct sink *s, void (*see)(void *arg, const struct entry *e), void *arg);
/* Sends a finished entry between two transactions. It is never taken for a repeat. */
MUST_CHECK bool sink_insert(struct sink *s, const struct entry *e);
/* The same from within see, so that e comes just ahead of the entry that is being shown. */
MUST_CHECK bool sink_insert_ahead(struct sink *s, const struct entry *e);
/* Commits at the last position again, for what has been inserted or put in the history since. */
MUST_CHECK bool sink_recommit(struct sink *s);

/* The rest is for whoever runs the source. */

struct history;
struct ring;
struct stop;

struct sink_setup {
    struct ring *ring;
    struct history *history;
    struct stop *stop;
    bool without_markers; /* filter.transaction.entry */
    bool with_routing;    /* the entries go to several topics or partitions, and to no client */
    /* Waits until the ring's cursor is stored, and returns false on a stop request. May be NULL. */
    bool (*store)(void *arg);
    void (*starting)(void *arg); /* called first by sink_start; may be NULL */
    void *arg;
};

/* position is where the history stands, or NULL. */
struct sink *sink_new(const struct sink_setup *setup, const char *position);
void sink_free(struct sink *s);
/* After a run: returns true, and sets err, if it was the sink that failed. */
bool sink_explain(const struct sink *s, struct error *err);
/* After a run: puts the history back to the last position committed, and returns that or NULL.
 * The text is valid until the next call. */
const char *sink_rewind(struct sink *s);
/* The id of the transaction that is partly sent, or an empty span. */
struct span sink_unfinished(const struct sink *s);
