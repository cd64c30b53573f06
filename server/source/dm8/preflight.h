/* preflight.h: checks the preconditions for mining a server: its state, the account's grants, the
 * archive and logging parameters, DBMS_LOGMNR and the driver's encoding. */
#pragma once

#include "source/dm8/session.h"
#include "source/source.h"

/* source_ops.preflight, for canalctl check. It also checks the archives, the cursor and the
 * tables. */
void dm8_preflight(const struct source_context *context, const char *cursor,
                   struct check_report *report);
/* Fails with the first precondition that does not hold. If has_position is set, a parameter that
 * keeps changes out of the redo is a fatal error, since fixing it does not bring those changes
 * back. */
MUST_CHECK bool dm8_preflight_require(struct dm8_session *s, bool has_position, struct error *err);
/* Checks only that the driver passes UTF-8 through, for a caller that needs no other
 * precondition. */
MUST_CHECK bool dm8_preflight_encoding(struct dm8_session *s, struct error *err);
/* Adds a result to report for each precondition of dm8_preflight_require. */
void dm8_preflight_server(struct dm8_session *s, struct check_report *report);
/* Like dm8_preflight_require, for the archive mode and the parameters alone, which can change while
 * the reader is connected. */
MUST_CHECK bool dm8_preflight_settings(struct dm8_session *s, struct error *err);
