/* emit.h: turns committed transactions into entries, and applies their DDL. */
#pragma once

#include "source/dm8/datetime.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"
#include "source/source.h"

struct dm8_emit;

/* Borrows all its arguments. The caller keeps *at just after the commit that is being emitted.
 * session may be NULL: then no value is read back from a table, and the catalog is not asked about
 * unknown tables. */
struct dm8_emit *dm8_emit_new(const struct source_context *context, struct time_zone *zone,
                              struct dm8_schema *tables, struct dm8_session *session,
                              const struct dm8_position *at);
void dm8_emit_free(struct dm8_emit *emit);
/* A dm8_visit_commit, whose arg is a struct dm8_emit. It ends with emitter_commit. */
MUST_CHECK bool dm8_emit_txn(void *arg, const struct dm8_commit *commit, struct error *err);
