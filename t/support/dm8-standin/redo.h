/* redo.h: a row change as the text of SQL_REDO, at the logging level in force. */
#pragma once

#include "archive.h"
#include "catalog.h"

struct redo {
    const struct standin_table *table;
    sqlite3_str *text;
    int64_t level, in_row_limit, lobs_in_where;
    bool logged; /* false if the settings keep this table's rows out of the log */
    bool compressed, lob_ids, lob_content, old_build, other_zone, pads, omits_virtual;
};

struct change {
    int64_t row_id;
    const struct value *before, *after; /* one is NULL unless it is an update */
    const bool *assigned;               /* of an update */
    bool partial;                       /* the update is a write to a part of one LOB */
};

struct redo redo_open(struct session *s, const struct standin_table *t);
void redo_close(struct redo *r);

/* How many of a change's values go out of their row. */
int redo_long_values(const struct redo *r, const struct change *change);
/* The locator record of a write to that column of the change's row. */
struct record redo_render_locator(struct redo *r, const struct change *change, size_t column);
/* The record's text is in r->text until the next call. */
struct record redo_render(struct redo *r, const struct change *change);
