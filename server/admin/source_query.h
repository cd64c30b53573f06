/* source_query.h: the queries to a source behind canalctl check, seek and status. The daemon makes
 * them, or canalctl itself if no daemon runs. They wait for the source. Any thread. */
#pragma once

#include "admin/control_protocol.h"
#include "admin/seek_changelog.h"
#include "source/source.h"
#include "state/state.h"
#include "store/changelog.h"

struct source_query {
    const struct instance_settings *settings;
    const struct state_row *stored;
    struct cancel *cancel;
    const struct server_settings *server;
    struct changelog *changelog; /* of the instance or its upstream; may be NULL */

    /* For source_query_check only. */
    struct span column_records; /* from history_copy_export_filters, or empty */
    struct history *history;    /* the schema history at stored->cursor, or NULL */
    bool cursor_unknown;        /* a cursor may be stored although stored->cursor is NULL */
};

/* For an instance without a cursor: appends to text where it will start, and fails unless the
 * source has that position. canal_cursor may be NULL. */
MUST_CHECK bool source_query_first_start(const struct instance_settings *settings,
                                         const struct canal_cursor *canal_cursor,
                                         struct cancel *cancel, struct buf *text,
                                         struct error *err);

/* Where the segments that go on from the cursor end, or NULL if there are none: a restart needs the
 * source only from there. The caller frees the result. */
char *source_query_changelog_end(const struct source_query *q);

/* Runs the checks of the source, the output and the cluster. Returns what `canalctl check --json`
 * prints. */
json_t *source_query_check(const struct source_query *q);

/* Plans the seek in request, which has one of "end", "oldest", "time_ms", or the members of a
 * seek_form. out must be zeroed, and is to be freed after a failure too. */
MUST_CHECK bool source_query_locate(const struct source_query *q, const json_t *request,
                                    struct seek_plan *out, struct error *err);
/* Returns what `canalctl seek --json` prints. */
json_t *seek_plan_describe(const struct source_query *q, struct seek_plan *plan, bool done);
void seek_plan_free(struct seek_plan *plan);

/* Appends to a plan's effect which snapshots the seek would restart. Waits for the disk. */
void seek_explain_snapshots(struct instance_state *instance_state, struct buf *effect);
/* If request has "list_unknown", finds the tables that the filter includes and whose definition
 * would be unknown after the seek, and names them in plan->effect. Returns them as an array, or
 * null if that was not requested or cannot be determined. */
json_t *seek_list_unknown_tables(const struct source_query *q,
                                 struct instance_state *instance_state, const json_t *request,
                                 struct seek_plan *plan);

/* read is the reader's position, and may be NULL. */
MUST_CHECK bool source_query_backlog(const struct source_query *q, const char *read,
                                     struct backlog *out, struct error *err);
/* As source_ops.next_change_time. Returns false if the source does not tell. */
MUST_CHECK bool source_query_next_change_time(const struct source_query *q, const char *position,
                                              int64_t *time_ms);
