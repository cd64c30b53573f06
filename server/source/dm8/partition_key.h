/* partition_key.h: applies source/partition_key.h to DM8's DDL. */
#pragma once

#include "source/dm8/ddl/parser.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/source.h"

/* Fails if the instance has to stop before d, which is part of commit and is qualified. ts are the
 * tables before d. */
MUST_CHECK bool dm8_partition_key_validate(const struct source_context *context,
                                           const struct dm8_ddl *d, const struct dm8_schema *ts,
                                           const struct dm8_commit *commit, struct error *err);
