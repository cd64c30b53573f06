/* appender.h: adds records (record.h) to the change log. One thread, which runs a source.
 *
 * Readers see the records at the next checkpoint, and whenever a block is full. A call waits while
 * the change log has no room. It fails if the wait is cancelled, or if memory runs out. */
#pragma once

#include "store/record.h"

struct appender;
struct changelog;
struct history;

struct appender_setup {
    struct changelog *log;
    const char *scope;
    struct cancel *cancel;
    /* The caller also gives each entry to the only member's ring, which sets the pace. So the
     * appender does not wait for that member, and records that do not fit in memory are dropped. */
    bool optional;
};

/* Begins a sequence at position, with the definitions that h has. */
struct appender *appender_new(const struct appender_setup *setup, struct span position,
                              struct history *h);
/* Ends the sequence at its last checkpoint. a may be NULL. */
void appender_free(struct appender *a);

/* Returns where to write an entry of that size, and sets *block to the block that this is in. The
 * entry is added only by appender_add_entry, which must be the next call if it comes at all. */
uint8_t *appender_reserve(struct appender *a, size_t size, size_t note_size, struct block **block);
void appender_add_entry(struct appender *a, const struct ring_entry *entry, struct span note);
MUST_CHECK bool appender_add_note(struct appender *a, struct span note);
MUST_CHECK bool appender_add_checkpoint(struct appender *a, struct span position,
                                        struct span changes);
/* After a call has failed: the bytes that it could not allocate, or 0. */
size_t appender_lacking_bytes(const struct appender *a);
