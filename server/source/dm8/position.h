/* position.h: where a DM8 reader stands.
 *
 *     magic=1468354 scn=52310 xids=18059,18061 restart=52288 proved=50112
 *
 * Every commit below scn is delivered, and at scn those of xids, or all if that word is missing.
 * Mining resumes at restart, the start of the oldest transaction that had not ended. sealed=1 says
 * that the file which ends at restart is finished and read, and so may be purged. The other
 * words are those of struct dm8_proof. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"
#include "source/source.h"

#define DM8_LOGFILE_NAME "dm8" /* the logfileName of entries */

/* DM8 may log a COMMIT with neither START nor rows. A transaction that logged all else before
 * restart looks the same, so a position says where there is no such transaction. */
struct dm8_proof {
    uint64_t proved;   /* what commits from this SCN on, and is undelivered, began at restart or
                          later. 0 in a position of release 1.0, which did not record it */
    uint64_t older;    /* transactions with an XID up to this are exempt from proved and since */
    uint64_t since;    /* what is undelivered, or commits from proved on, began at this SCN or
                          later. 0: not known */
    uint64_t accepted; /* up to this SCN, such a COMMIT passes if no archive has its START */
};

#define DM8_NEVER_PROVED ((uint64_t)INT64_MAX)

struct dm8_position {
    char magic[24]; /* DB_MAGIC */
    uint64_t scn, restart;
    uint64_t *xids;
    size_t xid_count; /* 0: all */
    bool sealed;
    struct dm8_proof proof;
};

/* The position just after every commit at scn. */
struct dm8_position dm8_position_after(const char *magic, uint64_t scn, uint64_t restart);
struct dm8_position dm8_position_copy(const struct dm8_position *p);
void dm8_position_free(struct dm8_position *p);

MUST_CHECK bool dm8_position_parse(struct dm8_position *p, const char *line, struct error *err);
/* Replaces the contents of line, and returns them. */
struct span dm8_position_format(const struct dm8_position *p, struct buf *line);

bool dm8_position_covers(const struct dm8_position *p, uint64_t scn, uint64_t xid);
/* Whether a commit that p does not cover is known to have begun at p->restart or later. */
bool dm8_position_proves(const struct dm8_position *p, uint64_t scn, uint64_t xid);
/* Notes that a transaction which may yet commit began before p->restart. */
void dm8_position_add_older(struct dm8_position *p, uint64_t xid);
/* Moves p past a commit that it does not cover. */
void dm8_position_advance(struct dm8_position *p, uint64_t scn, uint64_t xid, uint64_t restart);
/* The lowest SCN at which a commit may still be undelivered. */
uint64_t dm8_position_next(const struct dm8_position *p);
/* The serverId of entries. */
uint64_t dm8_position_server_id(const struct dm8_position *p);
/* For source_ops.compare: by the commits that a and b cover. */
enum position_order dm8_position_compare(const char *a, const char *b);
