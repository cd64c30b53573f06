/* start_search.h: finds the STARTs of transactions that began before the SCNs that polling has
 * mined. The search goes back one archive at a time, and keeps every START whose transaction does
 * not end in the same archive, so that no archive is searched twice. */
#pragma once

#include "base/map.h"
#include "source/dm8/logminer/archives.h"

/* A zeroed search has not begun. */
struct dm8_start_search {
    uint64_t from;       /* the lowest SCN searched. The caller sets the first value */
    struct map starts;   /* by XID */
    bool unfiltered;     /* the server has refused to leave out the transactions that end */
    uint64_t first_xid;  /* this XID and all above it began at `from` or later. 0: none is known */
    uint64_t bounded_at; /* the value of `from` when first_xid was last looked for */
};

/* Searches the archive before search->from. Sets *moved to false if there is no such archive, or a
 * gap. */
MUST_CHECK bool dm8_start_search_step(struct dm8_start_search *search, struct dm8_session *s,
                                      const struct dm8_archives *archives, bool *moved,
                                      struct error *err);
/* May lower search->first_xid, from the commits between search->from and the SCN `to`. */
MUST_CHECK bool dm8_start_search_bound(struct dm8_start_search *search, struct dm8_session *s,
                                       const struct dm8_archives *archives, uint64_t to,
                                       struct error *err);
/* Whether the transaction xid is known to have begun at search->from or later. */
bool dm8_start_search_covers(const struct dm8_start_search *search, uint64_t xid);
/* The SCN of the START of the transaction xid, or 0 if none has been found. */
uint64_t dm8_start_search_scn(const struct dm8_start_search *search, uint64_t xid);
/* The largest XID whose START has been found, or 0. */
uint64_t dm8_start_search_last_xid(const struct dm8_start_search *search);
/* Whether the search has covered all that the server has ever archived. */
bool dm8_start_search_complete(const struct dm8_start_search *search,
                               const struct dm8_archives *archives);
/* Frees what has been found, so that the search can begin again. */
void dm8_start_search_clear(struct dm8_start_search *search);
