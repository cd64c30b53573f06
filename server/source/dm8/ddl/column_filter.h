/* column_filter.h: keeps the field filters' records (schema/column_filter.h) in step with the log.
 */
#pragma once

#include "schema/column_filter.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/session.h"
#include "source/source.h"

/* Call it for each statement that the reader applies to ts. */
void dm8_column_filter_apply_ddl(const struct dm8_ddl_event *s, const struct dm8_schema *ts,
                                 struct history *h);
/* Fails, and stops the instance, if a field filter has a name that does not fit the table. */
MUST_CHECK bool dm8_column_filter_validate(struct history *h, const struct dm8_table *t,
                                           struct error *err);

/* Whether the structure of t, which is not known, may be taken from the catalog unasked. It may not
 * if a statement that was not understood could have renamed a hidden column. */
bool dm8_column_filter_trusts_catalog(struct history *h, const struct dm8_table *t);

/* Brings the records to `at`, for which ts has just been read from the catalog. */
MUST_CHECK bool dm8_column_filter_move(const struct source_context *context, struct dm8_session *s,
                                       const struct dm8_schema *ts, const struct dm8_position *at,
                                       struct error *err);
/* Call it before each run reads from `at`. It takes up changed settings, and checks their names. */
MUST_CHECK bool dm8_column_filter_start(const struct source_context *context, struct dm8_session *s,
                                        const struct dm8_schema *ts, const struct dm8_position *at,
                                        struct error *err);

/* source_ops.update_column_filter */
MUST_CHECK bool dm8_column_filter_update(const struct source_context *context, struct error *err);
