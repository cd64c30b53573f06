/* replay_filter.h: applies a destination's filters to the entries of the change log, and gives what
 * passes to its emitter. For replay.c.
 *
 * A function that returns false has set err, unless it is the emitter that failed. */
#pragma once

#include "source/note.h"
#include "source/source.h"
#include "store/record.h"

struct replay_filter;

/* context must outlive the result, and its filter must not change meanwhile. hides_columns is as
 * for replay_begin. */
struct replay_filter *replay_filter_new(const struct source_context *context, bool hides_columns);
void replay_filter_free(struct replay_filter *f);

/* As filter_table, from a cache. */
MUST_CHECK bool replay_filter_includes(struct replay_filter *f, struct table_name name,
                                       bool *included, struct error *err);
/* Whether the history has the table as TABLE_SKIPPED. */
bool replay_filter_skips(struct replay_filter *f, struct table_name name);

/* For a record whose entry has rows. */
MUST_CHECK bool replay_filter_rows(struct replay_filter *f, const struct record *record,
                                   struct error *err);
/* For a record whose entry has SQL. */
MUST_CHECK bool replay_filter_statement(struct replay_filter *f, const struct record *record,
                                        const struct note_statement *s, struct error *err);

/* Sets err for a record that cannot be understood, and returns false. */
bool replay_filter_malformed(struct error *err);
bool replay_filter_is_malformed(const struct error *err);
