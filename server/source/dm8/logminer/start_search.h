/* start_search.h: finds the STARTs of transactions that began before the part of the log that a
 * miner has read. It goes back one archive at a time, and remembers every START that has no end
 * there, so that no archive is searched twice. */
#pragma once

#include "base/map.h"
#include "source/dm8/logminer/archives.h"

/* A zeroed one has not begun. */
struct dm8_start_search {
    uint64_t from;      /* it has covered the log from this SCN on. The user sets the first value */
    struct map starts;  /* by XID */
    bool unfiltered;    /* the server has refused to leave out the transactions that end */
    uint64_t first_xid; /* this XID and all above it began at `from` or later. 0: none is known */
    uint64_t bounded_at; /* the value of `from` when that was last looked for */
};

/* Searches the archive before search->from. *moved is false if there is none, or a gap. */
MUST_CHECK bool dm8_start_search_step(struct dm8_start_search *search, struct dm8_session *s,
                                      const struct dm8_archives *archives, bool *moved,
                                      struct error *err);
/* May lower search->first_xid, by the commits just after search->from and up to `to`. */
MUST_CHECK bool dm8_start_search_bound(struct dm8_start_search *search, struct dm8_session *s,
                                       const struct dm8_archives *archives, uint64_t to,
                                       struct error *err);
/* Whether the transaction is known to have begun at search->from or later. */
bool dm8_start_search_covers(const struct dm8_start_search *search, uint64_t xid);
/* The SCN of the transaction's START, or 0. */
uint64_t dm8_start_search_scn(const struct dm8_start_search *search, uint64_t xid);
/* The largest XID that has been found, or 0. */
uint64_t dm8_start_search_last_xid(const struct dm8_start_search *search);
/* Whether it has covered all that the server has ever archived. */
bool dm8_start_search_complete(const struct dm8_start_search *search,
                               const struct dm8_archives *archives);
/* Leaves it as if it had not begun. */
void dm8_start_search_clear(struct dm8_start_search *search);
