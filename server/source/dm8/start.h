/* start.h: finds the position at which to start, for an SCN, a time or the oldest archive. The
 * dm8_start_at_* functions set a fatal error if the redo at that position has been purged. */
#pragma once

#include "source/dm8/session.h"

/* Sets *p just before the commits at scn. */
MUST_CHECK bool dm8_start_at_scn(struct dm8_session *s, uint64_t scn, struct dm8_position *p,
                                 struct error *err);
/* Sets *p to the start of the archives, or just after the last gap in them. */
MUST_CHECK bool dm8_start_at_oldest(struct dm8_session *s, struct dm8_position *p,
                                    struct error *err);
/* Sets *p just before the first commit at or after time_ms, in milliseconds since the epoch. */
MUST_CHECK bool dm8_start_at_time(struct dm8_session *s, int64_t time_ms, struct dm8_position *p,
                                  struct error *err);
/* Completes a position from dm8_session_end_position: sets its proof, and moves a restart that has
 * been purged up to the oldest archive left. A transaction that began before that archive stops the
 * instance only if it commits. */
MUST_CHECK bool dm8_start_within_archives(struct dm8_session *s, struct dm8_position *p,
                                          struct error *err);
/* Sets p->proof.proved anew, from the transactions that are open now. */
MUST_CHECK bool dm8_start_prove(struct dm8_session *s, struct dm8_position *p, struct error *err);
/* Appends a sentence to text if the instance may stop after p because a START has been purged. */
MUST_CHECK bool dm8_start_explain(struct dm8_session *s, const struct dm8_position *p,
                                  struct buf *text, struct error *err);
/* For a seek from cursor to p: adds to p's proof what cursor knows of the transactions after p. */
void dm8_start_inherit(struct dm8_position *p, const struct dm8_position *cursor);
