/* start.h: finds the position for an SCN or a time. Each stops if its log has been purged. */
#pragma once

#include "source/dm8/session.h"

/* Just before the commits at scn. */
MUST_CHECK bool dm8_start_at_scn(struct dm8_session *s, uint64_t scn, struct dm8_position *p,
                                 struct error *err);
/* At the start of the archives, or after the last gap in them. */
MUST_CHECK bool dm8_start_at_oldest(struct dm8_session *s, struct dm8_position *p,
                                    struct error *err);
/* Just before the first commit at or after a time since the epoch. */
MUST_CHECK bool dm8_start_at_time(struct dm8_session *s, int64_t time_ms, struct dm8_position *p,
                                  struct error *err);
/* For a position from dm8_session_end_position: gives it its proof, and moves a restart that has
 * been purged up to what is left. A transaction that began before then stops the instance only if
 * it commits.
 */
MUST_CHECK bool dm8_start_within_archives(struct dm8_session *s, struct dm8_position *p,
                                          struct error *err);
/* Sets p->proof.proved anew, from the transactions that are open now. */
MUST_CHECK bool dm8_start_prove(struct dm8_session *s, struct dm8_position *p, struct error *err);
/* Appends a sentence if the instance may stop after p for want of a START. */
MUST_CHECK bool dm8_start_explain(struct dm8_session *s, const struct dm8_position *p,
                                  struct buf *text, struct error *err);
/* For a position that is sought: adds what the cursor knows of the transactions after it. */
void dm8_start_inherit(struct dm8_position *p, const struct dm8_position *cursor);
