#include "source/note.h"

enum {
    HEAD_BYTES = 2,        /* the kind, and a size below ONE_BYTE_SIZES */
    ONE_BYTE_SIZES = 251,  /* see input_packed */
    EIGHT_BYTE_SIZE = 254, /* precedes a longer size */
    COUNT_BYTES = 8,
};

/* Returns the offset of the body, which the caller appends before it calls close_note. */
static size_t open_note(struct buf *notes, enum note_kind kind)
{
    buf_add_le(notes, HEAD_BYTES, kind);
    return notes->size;
}

static void close_note(struct buf *notes, size_t body)
{
    uint64_t size = notes->size - body, stored = htole64(size);
    notes->data[body - 1] = size < ONE_BYTE_SIZES ? (uint8_t)size : EIGHT_BYTE_SIZE;
    if (size < ONE_BYTE_SIZES)
        return;
    buf_reserve(notes, sizeof stored);
    memmove(notes->data + body + sizeof stored, notes->data + body, size);
    memcpy(notes->data + body, &stored, sizeof stored);
    notes->size += sizeof stored;
}

void note_add(struct buf *notes, enum note_kind kind, struct span body)
{
    if (!notes)
        return;
    size_t start = open_note(notes, kind);
    buf_add_span(notes, body);
    close_note(notes, start);
}

void note_add_name(struct buf *notes, enum note_kind kind, struct table_name name,
                   const struct table_name *to)
{
    if (!notes)
        return;
    size_t start = open_note(notes, kind);
    if (kind == NOTE_ALTERED)
        name_list_add_optional_table(notes, name);
    else
        name_list_add_table(notes, name);
    if (to)
        name_list_add_table(notes, *to);
    close_note(notes, start);
}

void note_add_columns(struct buf *notes, const struct column_filter_table *table)
{
    if (!notes || table->count == 0)
        return;
    size_t start = open_note(notes, NOTE_COLUMNS);
    name_list_add_table(notes, table->name);
    for (size_t i = 0; i < table->count; i++)
        name_list_add(notes, table->columns[i]);
    close_note(notes, start);
}

void note_add_statement(struct buf *notes, const struct note_statement *s)
{
    if (!notes)
        return;
    size_t start = open_note(notes, NOTE_STATEMENT);
    buf_add_byte(notes, (uint8_t)s->flags);
    buf_add_counted(notes, 4, s->parts);
    buf_add_span(notes, s->changed);
    close_note(notes, start);
}

bool note_read_statement(struct span body, struct note_statement *s)
{
    struct input in = input_over(body);
    uint64_t flags;
    if (!input_le(&in, 1, &flags) || !input_counted(&in, 4, &s->parts))
        return false;
    s->flags = (unsigned)flags;
    s->changed = input_rest(&in);
    for (struct table_name name; in.left > 0;) {
        if (!name_list_next_table(&in, &name))
            return false;
    }
    in = input_over(s->parts);
    for (struct note_part part; in.left > 0;) {
        if (!note_next_part(&in, &part))
            return false;
    }
    return true;
}

void note_add_part(struct buf *parts, const struct note_part *part)
{
    buf_add_byte(parts, (uint8_t)part->event);
    name_list_add_optional_table(parts, part->name);
    name_list_add_optional_table(parts, part->old_name);
}

static bool read_event(struct input *in, enum entry_event *event)
{
    uint64_t number;
    if (!input_le(in, 1, &number) || number > EVENT_XAROLLBACK)
        return false;
    *event = (enum entry_event)number;
    return true;
}

bool note_next_part(struct input *parts, struct note_part *part)
{
    return read_event(parts, &part->event) && name_list_next_optional_table(parts, &part->name) &&
           name_list_next_optional_table(parts, &part->old_name);
}

/* Adds 1 to the count of a note that is the same as rows, and returns whether there is one. */
static bool count_again(struct buf *notes, const struct note_rows *rows)
{
    struct note note;
    struct note_rows old;
    for (struct input in = input_over(buf_span(notes)); note_next(&in, &note);) {
        if (note.kind != NOTE_ROWS || !note_read_rows(note.body, &old) || old.what != rows->what ||
            old.event != rows->event || !table_name_equal(old.name, rows->name))
            continue;
        uint64_t count = htole64(old.count + 1);
        memcpy(notes->data + (note.body.data - notes->data), &count, COUNT_BYTES);
        return true;
    }
    return false;
}

void note_add_rows(struct buf *notes, const struct note_rows *rows)
{
    if (!notes || count_again(notes, rows))
        return;
    size_t start = open_note(notes, NOTE_ROWS);
    buf_add_le(notes, COUNT_BYTES, 1);
    buf_add_byte(notes, (uint8_t)rows->what);
    buf_add_byte(notes, (uint8_t)rows->event);
    buf_add_byte(notes, rows->unnamed);
    name_list_add_table(notes, rows->name);
    name_list_add(notes, rows->code ? rows->code : "");
    name_list_add(notes, rows->cause ? rows->cause : "");
    close_note(notes, start);
}

bool note_read_rows(struct span body, struct note_rows *rows)
{
    struct input in = input_over(body);
    uint64_t what, unnamed;
    if (!input_le(&in, COUNT_BYTES, &rows->count) || !input_le(&in, 1, &what) ||
        what < ROWS_UNDECODED || what > ROWS_OMITTED || !read_event(&in, &rows->event) ||
        !input_le(&in, 1, &unnamed))
        return false;
    rows->what = (unsigned)what;
    rows->unnamed = unnamed;
    return name_list_next_table(&in, &rows->name) && name_list_next(&in, &rows->code) &&
           name_list_next(&in, &rows->cause);
}

void note_add_enforce(struct buf *notes, enum note_kind kind, const struct note_enforce *e)
{
    if (!notes)
        return;
    size_t start = open_note(notes, kind);
    buf_add_counted(notes, 4, e->id);
    name_list_add(notes, e->position);
    buf_add_span(notes, e->changes);
    close_note(notes, start);
}

bool note_read_enforce(struct span body, struct note_enforce *e)
{
    struct input in = input_over(body);
    if (!input_counted(&in, 4, &e->id) || !name_list_next(&in, &e->position))
        return false;
    e->changes = input_rest(&in);
    return true;
}
