/* emit_ddl.h: applies a committed DDL statement to the table definitions, and delivers it if the
 * filter includes its table. */
#pragma once

#include "source/dm8/ddl/ddl_event.h"
#include "source/source.h"

/* s is part of commit, and tables has the definitions before s. e has the entry's type and origin;
 * the rest is filled in from s. */
MUST_CHECK bool dm8_emit_ddl(const struct source_context *context, struct dm8_schema *tables,
                             const struct dm8_commit *commit, struct dm8_ddl_event *s,
                             struct entry e, struct error *err);
