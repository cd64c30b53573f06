/* unarchived.h: the log that the server has flushed but not yet archived, which cannot be mined. */
#pragma once

#include "base/timezone.h"
#include "source/dm8/logminer/archives.h"
#include "source/source.h"

enum {
    /* A commit made with NOWAIT may be seen before its flush is asked for. It is given this long.
     */
    DM8_FLUSH_GRACE_MS = 1000,
    DM8_FLUSHES = 64,
};

/* No commit has a higher LSN than this. Read it before the archives that it is compared with. */
MUST_CHECK bool dm8_flushed_lsn(struct dm8_session *s, uint64_t *flushed, struct error *err);
/* An estimate of the bytes up to flushed that a lacks. It is 0 only if a lacks none. */
int64_t dm8_unarchived_bytes(const struct dm8_archives *a, uint64_t flushed);
/* Lowers *since_ms to the earliest time at which the server recorded log that a lacks. It records
 * once a minute, if at all. */
MUST_CHECK bool dm8_unarchived_since(struct dm8_session *s, const struct dm8_archives *a,
                                     struct time_zone *zone, int64_t *since_ms, struct error *err);

/* Reports on ARCH_FLUSH_BUF_SIZE for each local destination. A buffer is a failure if they all have
 * one, and otherwise a warning. */
void dm8_unarchived_check(struct dm8_session *s, struct check_report *report);
/* Says why log would wait to be archived. Returns whether ARCH_FLUSH_BUF_SIZE is the cause. */
bool dm8_unarchived_explain(struct dm8_session *s, struct error *why);

/* When each part of the unarchived log was flushed, as far as polling tells. Zero it to begin. */
struct dm8_unarchived {
    struct dm8_flush {
        uint64_t lsn;
        int64_t after_ms, seen_ms; /* the first log since the flush before came between these */
    } flushes[DM8_FLUSHES];        /* oldest first */
    size_t count;
};

/* Adds a flush, unless its LSN is known already, and removes those that a holds. */
void dm8_unarchived_update(struct dm8_unarchived *u, struct dm8_flush flush,
                           const struct dm8_archives *a);
