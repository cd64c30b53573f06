/* emit.h: turns committed transactions into entries, and applies their DDL. */
#pragma once

#include "source/dm8/datetime.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"
#include "source/source.h"

struct dm8_emit;

/* Borrows everything. at is always the position just after the commit in hand. server may be NULL:
 * then no value is read back, and no table that is not known is asked for. */
struct dm8_emit *dm8_emit_new(const struct source_context *context, struct time_zone *zone,
                              struct dm8_schema *tables, struct dm8_session *server,
                              const struct dm8_position *at);
void dm8_emit_free(struct dm8_emit *p);
/* A dm8_visit_commit. It ends with emitter_commit. */
MUST_CHECK bool dm8_emit_txn(void *emit, const struct dm8_commit *commit, struct error *err);
