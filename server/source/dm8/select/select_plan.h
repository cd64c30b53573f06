/* select_plan.h: the table that a snapshot is reading. See source/table_reader.h for the terms. */
#pragma once

#include "schema/history.h"
#include "source/table_reader.h"
#include "source/dm8/session.h"

struct dm8_subject;

/* Takes over t, whose structure is known. history has the field filters. where may be
 * NULL. */
struct dm8_subject *dm8_subject_new(struct dm8_server *s, struct dm8_table *t,
                                    struct history *history, const char *where,
                                    struct scan_shape *shape, struct error *err);
void dm8_subject_free(struct dm8_subject *u);
const struct dm8_table *dm8_subject_table(const struct dm8_subject *u);

/* as_of is an SCN, or 0 for the present. */
MUST_CHECK bool dm8_subject_read(struct dm8_subject *u, struct dm8_server *s, uint64_t as_of,
                                 const struct scan_request *request, struct chunk *chunk,
                                 struct scan_result *result, struct error *err);
MUST_CHECK bool dm8_subject_respell(const struct dm8_subject *u, size_t column, struct span given,
                                    struct buf *text, struct error *err);
