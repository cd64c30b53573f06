/* admin.h: what an operator asks of the source. See struct source_ops. */
#pragma once

#include "source/source.h"

bool dm8_locate(const struct source_context *context, const char *cursor, const struct seek *seek,
                struct buf *position, struct buf *effect, struct error *err);
bool dm8_survey(const struct source_context *context, const char *read, const char *cursor,
                struct survey *survey, struct error *err);
bool dm8_schema(const struct source_context *context, const char *position,
                const struct schema_request *request, struct buf *text, struct buf *changes,
                struct error *err);
bool dm8_check_first_start(const struct source_context *context, struct buf *text,
                           struct error *err);
