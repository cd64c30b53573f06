/* render.h: an entry as a diff, for people.
 *
 *   UPDATE shop.user  2026-03-01 09:30:00  bin.000007:4711
 *   - id=1 name=Ann note=NULL
 *   + id=1 name="Ann Lee" note=""
 *
 * A name or value is quoted unless it is one plain word, so NULL and "NULL" differ. A statement
 * follows its heading, indented. Nothing in an entry can control the terminal or fake a line.
 * Times are in the process's zone. */
#pragma once

#include "protocol/buf.h"

enum render_option {
    RENDER_COLOUR = 1 << 0,       /* red and green images, with an update's changes in bold */
    RENDER_TRANSACTIONS = 1 << 1, /* without it, begin and end entries append nothing */
};

/* Appends whole lines for one serialized Entry, given as for flat_append. Returns false, having
 * appended nothing, if the entry cannot be decoded. */
MUST_CHECK bool render_entry(struct buf *out, struct span entry, unsigned options);
/* Appends text with backslash escapes for controls, for what reorders text and for stray bytes. */
void render_escaped(struct buf *out, struct span text);
