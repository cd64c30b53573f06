/* override_request.h: `canalctl schema`, which shows a table's definition or overrides it. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/source.h"

/* source_ops.override_schema, for a reader whose position is `at` on the server with the given
 * identity. */
MUST_CHECK bool mysql_override_schema(const struct source_context *context, struct mysql_session *s,
                                      const char *identity, const struct binlog_pos *at,
                                      const struct schema_override *request, struct buf *text,
                                      struct buf *changes, struct error *err);
