/* emit_ddl.h: applies a committed DDL statement, and delivers it if it is wanted. */
#pragma once

#include "source/dm8/ddl/ddl_event.h"
#include "source/source.h"

/* s is part of commit, and ts are the tables before s. e has the entry's type and origin. */
MUST_CHECK bool dm8_emit_ddl(const struct source_context *context, struct dm8_schema *ts,
                             const struct dm8_commit *commit, struct dm8_ddl_event *s,
                             struct entry e, struct error *err);
