/* archives.h: the archive files of a server, as V$ARCH_FILE lists them at one moment. */
#pragma once

#include "source/dm8/session.h"

struct dm8_archive {
    char *path;
    uint64_t first, last; /* LSNs, both inclusive */
    uint64_t previous;    /* the last LSN of the file before that held anything, or 0 */
    uint64_t bytes, fill; /* LEN, and FREE, which changes with every write */
    int64_t created;      /* see moment.h */
    bool active;
    bool clipped; /* it goes on beyond last, with rows that the next file has too */
};

/* A zeroed one is empty. */
struct dm8_archives {
    struct dm8_archive *files; /* oldest first, one copy of each, none of them empty */
    size_t count;
    struct dm8_archive fresh; /* an empty file after all of those, if any. Its path is NULL */
};

/* Replaces the contents of a. */
MUST_CHECK bool dm8_archives_list(struct dm8_archives *a, struct dm8_session *s, struct error *err);
void dm8_archives_free(struct dm8_archives *a);
/* Sorts the files, and drops empty ones and second copies. dm8_archives_list does this. */
void dm8_archives_normalize(struct dm8_archives *a);

/* Lends *part the files that a run from `from` may have, so that it sees no row twice. Returns the
 * LSN at which that run must end, or UINT64_MAX. */
uint64_t dm8_archives_part(const struct dm8_archives *a, uint64_t from, struct dm8_archives *part);

/* The largest LSN that can be mined, or 0. */
uint64_t dm8_archives_end(const struct dm8_archives *a);
/* Whether all that is logged up to lsn has been archived. The server's LSN jumps when it restarts,
 * and then only an empty file shows that nothing lies between. */
bool dm8_archives_passed(const struct dm8_archives *a, uint64_t lsn);
/* A number that differs once anything has been archived, or a file has been closed. */
uint64_t dm8_archives_stamp(const struct dm8_archives *a);
/* Proves that nothing is missing from `from` on. Sets *reach to the last LSN for which that holds,
 * and stops with the gap's bounds if anything is missing after it. */
MUST_CHECK bool dm8_archives_cover(const struct dm8_archives *a, uint64_t from, uint64_t *reach,
                                   struct error *err);
/* Where a run from `from` should end, so as to read about so many bytes and yet make headway. */
uint64_t dm8_archives_run_end(const struct dm8_archives *a, uint64_t from, uint64_t bytes);
/* The first LSN of the file that lies up to count files before lsn, with no gap between. That is
 * lsn itself if there is nothing earlier. */
uint64_t dm8_archives_before(const struct dm8_archives *a, uint64_t lsn, size_t count);
/* Whether the server has never archived anything before lsn. */
bool dm8_archives_none_before(const struct dm8_archives *a, uint64_t lsn);
/* Whether a closed file ends at lsn, and a later one has begun beyond it. */
bool dm8_archives_sealed(const struct dm8_archives *a, uint64_t lsn);
/* An estimate of the bytes in the files before lsn. */
uint64_t dm8_archives_offset(const struct dm8_archives *a, uint64_t lsn);

static inline bool dm8_archive_overlaps(const struct dm8_archive *f, uint64_t from, uint64_t to)
{
    return f->first <= to && f->last >= from;
}
