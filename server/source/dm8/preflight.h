/* preflight.h: what a server must offer before it can be mined. */
#pragma once

#include "source/dm8/session.h"
#include "source/source.h"

/* The check of struct source_ops. */
void dm8_preflight(const struct source_context *context, const char *cursor,
                   struct check_report *report);
/* Fails with the first precondition that does not hold. If the reader has a position already, a
 * setting that keeps changes out of the log is a stop: mending it does not bring them back. */
MUST_CHECK bool dm8_preflight_require(struct dm8_session *s, bool has_position, struct error *err);
/* One of them, for whoever reads text without the others: the driver must speak UTF-8. */
MUST_CHECK bool dm8_preflight_encoding(struct dm8_session *s, struct error *err);
/* Reports on each of those preconditions. */
void dm8_preflight_server(struct dm8_session *s, struct check_report *report);
/* The same as dm8_preflight_require for the settings alone, which can change while the reader is
 * connected. */
MUST_CHECK bool dm8_preflight_settings(struct dm8_session *s, struct error *err);
