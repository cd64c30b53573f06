/* view.h: reads entries where they lie, without copying or allocating.
 *
 * Any bytes may be given. Every span that comes back points into them, and an unset field's span
 * has NULL data. Unknown fields are skipped. Texts are not checked for being UTF-8. */
#pragma once

#include "protocol/entry.h"
#include "protocol/wire.h"

/* The values of one repeated field of a message. A walk ends when view_next returns false, and
 * broken then tells whether that was early. */
struct view_list {
    struct span rest;
    unsigned field;
    bool broken;
};

static inline struct view_list view_list(struct span message, unsigned field)
{
    return (struct view_list){ .rest = message, .field = field };
}

MUST_CHECK bool view_next(struct view_list *list, struct span *value);
/* Takes the next field of any number. Fails at the end, or if its value is not bytes. */
MUST_CHECK bool view_next_field(struct span *message, unsigned *field, struct span *value);

/* The last value of a field that is a number, or of one that is not. An absent field leaves *value
 * alone. Both return false if the message is broken. */
MUST_CHECK bool view_number(struct span message, unsigned field, uint64_t *value);
MUST_CHECK bool view_bytes(struct span message, unsigned field, struct span *value);

/* The entries in a Messages, or in what entry_write wrote. */
struct view_list view_entries(struct span messages);

/* What a filter needs to know of an entry. */
struct view_head {
    struct span routing, schema, table;
    enum entry_event event;
};

/* Reads only the start of what entry_write wrote for a ROWDATA entry. */
MUST_CHECK bool view_head(struct span written, struct view_head *head);

/* Fills e. row_count is counted rather than taken from the header, and rows
 * is only good for view_rows. The rows themselves are not looked into yet. */
MUST_CHECK bool view_entry(struct span entry, struct entry *e);
/* Whether e's header has a prop with that key. */
bool view_has_prop(const struct entry *e, const char *key);
/* canal's name for e's event, such as ERASE. NULL for EVENT_NONE. */
const char *view_event_name(enum entry_event event);

struct view_list view_rows(const struct entry *e);
struct view_list view_before(struct span row);
struct view_list view_after(struct span row);

struct view_column {
    struct span name, type, value;
    int32_t index, sql_type;
    bool key, updated, null;
};

MUST_CHECK bool view_next_column(struct view_list *image, struct view_column *column);

/* Walks an after image in step with its before image, where `updated` is never set. */
struct view_updates {
    struct view_list after;
    struct view_column column;
};

struct view_updates view_updates(struct span row);
/* Whether the after image has this column as updated. Indexes must be asked in ascending order. */
bool view_was_updated(struct view_updates *updates, int32_t index);
