/* unarchived.h: the redo that the server has flushed but not yet archived, which cannot be
 * mined. */
#pragma once

#include "base/timezone.h"
#include "source/dm8/logminer/archives.h"
#include "source/source.h"

enum {
    /* A commit made with NOWAIT may be visible before its flush is requested. This is how long to
     * wait for that request. */
    DM8_FLUSH_GRACE_MS = 1000,
    DM8_FLUSHES = 64,
};

/* Sets *flushed to an LSN that no commit exceeds. Call this before listing the archives that
 * *flushed is compared with. */
MUST_CHECK bool dm8_flushed_lsn(struct dm8_session *s, uint64_t *flushed, struct error *err);
/* An estimate of the bytes of redo up to the LSN flushed that the archives a lack. It is 0 only if
 * they lack none. */
int64_t dm8_unarchived_bytes(const struct dm8_archives *a, uint64_t flushed);
/* Lowers *since_ms to the earliest time at which V$RLOG_HISTORY shows redo that the archives a
 * lack. The server adds to that view once a minute, if at all. */
MUST_CHECK bool dm8_unarchived_since(struct dm8_session *s, const struct dm8_archives *a,
                                     struct time_zone *zone, int64_t *since_ms, struct error *err);

/* Reports on ARCH_FLUSH_BUF_SIZE for each local archive destination. A buffer is a failure if every
 * destination has one, and otherwise a warning. */
void dm8_unarchived_check(struct dm8_session *s, struct check_report *report);
/* Sets why to the reason for which redo would wait to be archived. Returns true if the reason is
 * ARCH_FLUSH_BUF_SIZE. */
bool dm8_unarchived_explain(struct dm8_session *s, struct error *why);

/* When each part of the unarchived redo was flushed, as far as polling shows. Zero it to begin. */
struct dm8_unarchived {
    struct dm8_flush {
        uint64_t lsn;
        int64_t after_ms, seen_ms; /* the first redo since the previous flush came between these */
    } flushes[DM8_FLUSHES];        /* oldest first */
    size_t count;
};

/* Adds flush to u, unless its LSN is known already, and removes the flushes that the archives a
 * have reached. */
void dm8_unarchived_update(struct dm8_unarchived *u, struct dm8_flush flush,
                           const struct dm8_archives *a);
