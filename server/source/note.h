/* note.h: what replay (replay.h) needs to know beyond the entries of the change log.
 *
 * A record (store/record.h) has any number of notes, side by side. Those of an entry tell of what
 * came before that entry. The format is part of the change log's format on disk:
 *
 *     note     kind (1) | size (as input_packed reads it) | body
 *     text     bytes | 0
 *     name     schema (text) | table (text)
 *     X?       an optional text or name: see name_list_add_optional
 *
 * Numbers have their least significant byte first. Each note_add_* function does nothing if `notes`
 * is NULL, so it can be given the result of emitter_notes. Each note_read_* function returns false
 * if the body is malformed, and its results point into the body. */
#pragma once

#include "schema/column_filter.h"

/* The values are stored. Each comment gives the body. */
enum note_kind {
    /* A transaction's id. It comes with the transaction's first entry. */
    NOTE_BEGIN = 1,       /* that entry is a begin entry */
    NOTE_TRANSACTION = 2, /* it is another */
    /* Comes with each entry that has SQL: flags (1) | size (4) | parts | name... */
    NOTE_STATEMENT = 3,
    /* count (8) | what (1) | event (1) | unnamed (1) | name | code (text) | cause (text) */
    NOTE_ROWS = 4,
    NOTE_COLUMNS = 5,    /* for column_filter_validate: name | column (text)... */
    NOTE_COLUMN_DDL = 6, /* calls: see schema/column_filter_ddl.h */
    NOTE_ALTERED = 7,    /* for emitter_note_altered: name? */
    NOTE_RENAMED = 8,    /* for emitter_note_renamed: name | name */
    NOTE_EMPTY = 9,      /* for emitter_note_empty: name */
    NOTE_NOT_EMPTY = 10,
    /* For missing_rows_enforce: size (4) | id | position (text) | changes: see missing_rows.h */
    NOTE_MISSING_ROWS = 11,
    NOTE_KEY_CHANGE = 12,  /* see partition_key.h */
    NOTE_KEY_ENFORCE = 13, /* for partition_key_enforce: size (4) | id | position (text) */
    NOTE_START = 14,       /* the next checkpoint is a first position: empty */
    /* A definition was taken from the catalog, so a column may have been renamed unseen: name */
    NOTE_REDEFINED = 15,
    NOTE_DISCOVERED = 16, /* the same for a table that the history lacked, and so any table */
};

struct note {
    enum note_kind kind;
    struct span body;
};

/* Takes the next note. Returns false at the end, where nothing is left, or at a malformed note. */
static inline MUST_CHECK bool note_next(struct input *notes, struct note *out)
{
    struct input ahead = *notes;
    uint64_t kind, size;
    if (!input_le(&ahead, 1, &kind) || !input_packed(&ahead, &size) ||
        !input_span(&ahead, size, &out->body))
        return false;
    out->kind = (enum note_kind)kind;
    *notes = ahead;
    return true;
}

void note_add(struct buf *notes, enum note_kind kind, struct span body);
/* For the kinds whose body is a name. Only NOTE_RENAMED has `to`. */
void note_add_name(struct buf *notes, enum note_kind kind, struct table_name name,
                   const struct table_name *to);
void note_add_columns(struct buf *notes, const struct column_filter_table *table);

/* The values are stored. */
enum note_statement_flag {
    STATEMENT_IS_DDL = 1, /* filter.query.ddl drops it */
    STATEMENT_IS_DML = 2, /* filter.query.dml does */
    STATEMENT_IS_DCL = 4, /* filter.query.dcl does */
    /* It may change any table, so all that the history has count as in `changed`. */
    STATEMENT_CHANGES_ANY = 8,
    /* It changes a table that the history lacks, which any column filter may be meant for. */
    STATEMENT_CHANGES_UNKNOWN = 16,
    /* The entry has the event and the names of the first part that the filter includes. */
    STATEMENT_NAMED_BY_PART = 32,
};

/* What decides whether a destination gets a statement or SQL text. */
struct note_statement {
    unsigned flags;
    /* From note_add_part. Unless it is empty, the filter must include one of the parts. */
    struct span parts;
    /* A name list of tables, each of which must be included and have no column filter. */
    struct span changed;
};

/* Stored as event (1) | name? | old name?. Every filter includes a part whose name has a NULL. */
struct note_part {
    enum entry_event event;
    struct table_name name, old_name; /* old_name.table is NULL unless the part is a rename */
};

void note_add_statement(struct buf *notes, const struct note_statement *s);
MUST_CHECK bool note_read_statement(struct span body, struct note_statement *s);
void note_add_part(struct buf *parts, const struct note_part *part);
MUST_CHECK bool note_next_part(struct input *parts, struct note_part *part);

/* Rows of an included table that the entries lack, or lack a part of. */
struct note_rows {
    enum {
        ROWS_UNDECODED = 1,  /* filter.table.error or a skip override allows that */
        ROWS_INCOMPLETE = 2, /* they lack values, which canald.missing.rows.ignore allows */
        ROWS_OMITTED = 3,    /* see emitter_omit_rows */
    } what;                  /* the values are stored */
    enum entry_event event;  /* EVENT_NONE if it is not known */
    struct table_name name;
    bool unnamed;             /* name is made up, so no filter can exclude the table */
    const char *code, *cause; /* of the error that the rows would be; may be NULL */
    uint64_t count;           /* set by note_read_rows: how often the note was added */
};

/* If `notes` has the same note but for its error, only its count grows. */
void note_add_rows(struct buf *notes, const struct note_rows *rows);
MUST_CHECK bool note_read_rows(struct span body, struct note_rows *rows);

/* A decision on changes without rows. changes is empty in NOTE_KEY_ENFORCE. */
struct note_enforce {
    struct span id;
    const char *position;
    struct span changes;
};

void note_add_enforce(struct buf *notes, enum note_kind kind, const struct note_enforce *e);
MUST_CHECK bool note_read_enforce(struct span body, struct note_enforce *e);
