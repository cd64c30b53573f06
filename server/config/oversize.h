/* oversize.h: the errors for an event or a row that is too large, for a setting or for the memory
 * that there is. Those that set or add to an error return false, as the functions of error.h do. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* Whether an event of that size is allowed. inflated says that the event came out of compressed
 * data. */
static inline bool oversize_allows(const struct instance_settings *s, uint64_t size, bool inflated)
{
    return size <= (uint64_t)s->max_event_bytes &&
           (!inflated || size <= (uint64_t)s->max_inflated_bytes);
}

/* Sets err for an event or row of `size` bytes that could not be kept: limit-exceeded if
 * oversize_allows is false for it, else out-of-memory. `what` is a phrase such as "an event". */
bool oversize_refuse(const struct instance_settings *s, const char *what, uint64_t size,
                     bool inflated, struct error *err);
/* Sets err to out-of-memory. size is 0 if it is not known. */
bool oversize_no_memory(uint64_t size, struct error *err);
bool oversize_is_no_memory(const struct error *err);
/* Adds the table's name to err, and to its remedy how to exclude that table. */
bool oversize_name_table(struct span schema, struct span table, struct error *err);

/* Returns what work returns, or fails if a large allocation in it does: see alloc_guard. */
MUST_CHECK bool oversize_guard(bool (*work)(void *arg, struct error *err), void *arg,
                               struct error *err);
