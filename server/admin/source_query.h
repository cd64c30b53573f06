/* source_query.h: the questions that an operator puts to a source, alike from the daemon and from
 * canalctl when there is none. They wait for the source. Any thread. */
#pragma once

#include "admin/control_protocol.h"
#include "source/source.h"
#include "state/state.h"

struct source_query {
    const struct instance_settings *settings;
    const struct state_row *facts;
    struct cancel *cancel;
    const struct server_settings *server;
    struct span
        column_records; /* for source_query_check: from column_filter_records_export, or empty */
    struct history *history; /* for source_query_check: that of facts->cursor, or NULL */
    bool cursor_unknown;     /* for source_query_check: one may be stored although facts has none */
};

/* For an instance without a cursor: says in text where it will begin, and fails unless the source
 * has that place. takeover may be NULL. */
MUST_CHECK bool source_query_first_start(const struct instance_settings *settings,
                                         const struct canal_cursor *canal_cursor,
                                         struct cancel *cancel, struct buf *text,
                                         struct error *err);

/* The result of `canalctl check`. */
json_t *source_query_check(const struct source_query *p);

/* What a seek would do. */
struct seek_plan {
    struct buf position, effect;
    bool skips; /* or may skip */
};

/* request has one of "end", "oldest", "time_ms", or the members of a seek_form. out must
 * be zeroed, and is to be freed after a failure too. */
MUST_CHECK bool source_query_locate(const struct source_query *p, const json_t *request,
                                    struct seek_plan *out, struct error *err);
/* The result of `canalctl seek`. */
json_t *seek_plan_describe(const struct source_query *p, struct seek_plan *m, bool done);
void seek_plan_free(struct seek_plan *m);

/* read may be NULL. */
MUST_CHECK bool source_query_backlog(const struct source_query *p, const char *read,
                                     struct backlog *out, struct error *err);
