/* archives.h: a server's redo archive files, as one query of V$ARCH_FILE lists them.
 *
 * LSNs and SCNs are the same numbers: V$ARCH_FILE and V$RLOG use one name, and LogMiner the
 * other. */
#pragma once

#include "source/dm8/session.h"

struct dm8_archive {
    char *path;
    uint64_t first, last; /* LSNs, both inclusive */
    uint64_t previous;    /* PREV_LSN: the last LSN of the latest earlier file with data, or 0 */
    uint64_t bytes, fill; /* LEN, and FREE, which changes with every write */
    int64_t created;      /* a local_ms: see dm8/datetime.h */
    bool active;
    bool clipped; /* the file goes on beyond last, with rows that the next file has too */
};

/* A zeroed struct is an empty list. */
struct dm8_archives {
    struct dm8_archive *files; /* oldest first, one copy of each, none of them empty */
    size_t count;
    struct dm8_archive fresh; /* an empty file after all of files, or zeroed. Its path is NULL */
};

/* Replaces the contents of a. */
MUST_CHECK bool dm8_archives_list(struct dm8_archives *a, struct dm8_session *s, struct error *err);
void dm8_archives_free(struct dm8_archives *a);
/* Sorts a's files, and drops empty ones and second copies. dm8_archives_list calls this. */
void dm8_archives_normalize(struct dm8_archives *a);

/* Points *part at those of a's files that a mining run starting at `from` can use without seeing a
 * row twice. Do not free *part. Returns the LSN at which that run must end, or UINT64_MAX. */
uint64_t dm8_archives_part(const struct dm8_archives *a, uint64_t from, struct dm8_archives *part);

/* The largest LSN that can be mined, or 0. */
uint64_t dm8_archives_end(const struct dm8_archives *a);
/* Whether all redo up to lsn has been archived. The server's LSN jumps when it restarts, and then
 * only an empty file shows that nothing lies in between. */
bool dm8_archives_reached(const struct dm8_archives *a, uint64_t lsn);
/* A hash that changes whenever anything is archived, or a file is closed. */
uint64_t dm8_archives_stamp(const struct dm8_archives *a);
/* Returns true if no archive is missing from the LSN `from` on, and otherwise sets a fatal error
 * with the gap's bounds. Either way *reach is the last LSN before any gap, or 0 if the gap includes
 * `from`. */
MUST_CHECK bool dm8_archives_cover(const struct dm8_archives *a, uint64_t from, uint64_t *reach,
                                   struct error *err);
/* The LSN at which a mining run that starts at `from` should end, to read about `bytes` bytes. It
 * is the end of a file, and beyond `from` if any file is. */
uint64_t dm8_archives_run_end(const struct dm8_archives *a, uint64_t from, uint64_t bytes);
/* Goes back from lsn by at most count files, never across a gap, and returns the first LSN of the
 * file reached. Returns lsn if there is no earlier file. */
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
