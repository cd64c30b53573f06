/* source_query.h: the questions that an operator puts to a source, alike from the daemon and from
 * canalctl when there is none. They wait for the source. Any thread. */
#pragma once

#include "admin/control_protocol.h"
#include "source/source.h"
#include "state/state.h"

struct probe {
    const struct instance_settings *settings;
    const struct ledger_facts *facts;
    struct stop *stop;
    const struct server_settings *server;
    struct span column_records; /* for probe_check: from column_records_export, or empty */
    struct history *history;    /* for probe_check: that of facts->cursor, or NULL */
    bool cursor_unknown;        /* for probe_check: one may be stored although facts has none */
};

/* For an instance without a cursor: says in text where it will begin, and fails unless the source
 * has that place. takeover may be NULL. */
MUST_CHECK bool probe_first_start(const struct instance_settings *settings,
                                  const struct takeover *takeover, struct stop *stop,
                                  struct buf *text, struct error *err);

/* The result of `canalctl check`. */
json_t *probe_check(const struct probe *p);

/* What a seek would do. */
struct move {
    struct buf position, effect;
    bool skips; /* or may skip */
};

/* request has one of "end", "oldest", "time_ms", "gtid", "scn", or "file" with "offset". out must
 * be zeroed, and is to be freed after a failure too. */
MUST_CHECK bool probe_locate(const struct probe *p, const json_t *request, struct move *out,
                             struct error *err);
/* The result of `canalctl seek`. */
json_t *probe_describe_move(const struct probe *p, struct move *m, bool done);
void probe_free_move(struct move *m);

/* read may be NULL. */
MUST_CHECK bool probe_survey(const struct probe *p, const char *read, struct survey *out,
                             struct error *err);
