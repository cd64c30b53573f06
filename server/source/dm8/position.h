/* position.h: a position in DM8's redo archive, and its stored text:
 *
 *     magic=1468354 scn=52310 xids=18059,18061 restart=52288 proved=50112
 *
 * The position covers, that is, lies after, every commit below scn. At scn it covers the commits of
 * xids, or all if that word is missing. Mining resumes at restart, the start of the oldest
 * transaction that had not ended. sealed=1 says that the archive which ends at restart is closed
 * and has been read, and so may be purged. The other words are the members of struct dm8_proof. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"
#include "source/source.h"

#define DM8_LOGFILE_NAME "dm8" /* the logfileName of entries */

/* DM8 may log a bare commit: a COMMIT with neither START nor rows. A transaction that logged
 * everything else before restart looks the same, and must not be treated as empty. So a position
 * records for which commits that cannot be the case. */
struct dm8_proof {
    /* An undelivered transaction that commits at this SCN or later began at restart or later. It is
     * 0 in a position of release 1.0, which did not record it. */
    uint64_t proved;
    /* Transactions with an XID up to this are exempt from proved and since. */
    uint64_t older;
    /* A transaction that is undelivered, or commits from proved on, began at this SCN or later. It
     * is 0 if that is not known. */
    uint64_t since;
    /* Up to this SCN, a bare commit is treated as empty if no archive has its START. */
    uint64_t accepted;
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

/* Whether the commit of xid at scn lies before p. */
bool dm8_position_covers(const struct dm8_position *p, uint64_t scn, uint64_t xid);
/* Whether a commit that p does not cover is known to have begun at p->restart or later. */
bool dm8_position_proves(const struct dm8_position *p, uint64_t scn, uint64_t xid);
/* Records in p's proof that the transaction xid, which may yet commit, began before p->restart. */
void dm8_position_add_older(struct dm8_position *p, uint64_t xid);
/* Moves p past a commit that it does not cover. */
void dm8_position_advance(struct dm8_position *p, uint64_t scn, uint64_t xid, uint64_t restart);
/* The lowest SCN at which a commit may still be undelivered. */
uint64_t dm8_position_next(const struct dm8_position *p);
/* The serverId of entries. */
uint64_t dm8_position_server_id(const struct dm8_position *p);
/* For source_ops.compare: by the commits that a and b cover. */
enum position_order dm8_position_compare(const char *a, const char *b);
