/* The keys come in alphabetical order, as from canal, which puts the rows in two places:
 *
 *     {"data":[ROW,ROW]  ,"database": ... "old":  [OLD,OLD]  ,"pkNames": ... }
 *                        `------- middle ------'             `---- tail -----'
 *
 * Each row is turned into text once. Objects are then copied together from those parts, so their
 * sizes are known beforehand. */
#include "protocol/flat.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/decimal.h"
#include "protocol/update.h"
#include "protocol/view.h"

static const char opening[] = "{\"data\":";

/* A column that some row of the entry has had so far. */
struct flat_column {
    int32_t index, sql_type; /* the type depends on the value, and canal keeps the last row's */
    struct span type;
    size_t name_at, name_size; /* "NAME": in the member names */
    size_t updated_rows;       /* the rows up to the last that changed it */
    bool key;
};

struct row_start {
    size_t data, old;
};

struct flat {
    struct flat_column *columns;
    size_t column_count, column_room;
    struct row_start *starts; /* one more than there are rows */
    size_t row_count, row_room;
    struct buf member_names, data, old; /* each row's object is followed by a comma */
    struct buf middle, tail;
};

/* Whether any of eight bytes is a control, a quote or a backslash. Subtracting n from each byte
 * borrows into its top bit if the byte is below n; XOR turns "equal" into "below 1". */
static bool any_needs_escape(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t borrowed =
        (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return borrowed & ~word & ones * 0x80;
}

/* How many bytes at the start of text stand for themselves. */
static size_t plain_size(const uint8_t *text, size_t size)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        if (any_needs_escape(word))
            break;
    }
    while (at < size && text[at] >= ' ' && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}

static void add_escape(struct buf *json, uint8_t byte)
{
    static const char letters[] = { ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                    ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\' };
    static const char hex[] = "0123456789abcdef";
    if (letters[byte])
        buf_add(json, (char[]){ '\\', letters[byte] }, 2);
    else
        buf_add(json, (char[]){ '\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 0xf] }, 6);
}

static void add_string(struct buf *json, struct span text)
{
    buf_add_byte(json, '"');
    for (size_t at = 0; at < text.size;) {
        struct span plain = { text.data + at, plain_size(text.data + at, text.size - at) };
        wire_put_bytes(buf_reserve(json, plain.size), plain);
        json->size += plain.size;
        at += plain.size;
        if (at < text.size)
            add_escape(json, text.data[at++]);
    }
    buf_add_byte(json, '"');
}

static void add_number(struct buf *json, int64_t value)
{
    struct decimal room;
    if (value < 0)
        buf_add_byte(json, '-');
    buf_add_span(json, decimal_of(&room, value < 0 ? -(uint64_t)value : (uint64_t)value));
}

/* Every member is followed by a comma, and the bracket replaces the last one. */
static void add_closing(struct buf *json, char bracket)
{
    json->size -= json->data[json->size - 1] == ',';
    buf_add(json, (char[]){ bracket, ',' }, 2);
}

static ALWAYS_INLINE void add_text_member(struct buf *json, const char *key, struct span text)
{
    buf_add_text(json, key);
    add_string(json, text);
    buf_add_byte(json, ',');
}

static ALWAYS_INLINE void add_number_member(struct buf *json, const char *key, int64_t value)
{
    buf_add_text(json, key);
    add_number(json, value);
    buf_add_byte(json, ',');
}

struct flat *flat_new(void)
{
    return xcalloc(1, sizeof(struct flat));
}

void flat_free(struct flat *f)
{
    if (!f)
        return;
    free(f->columns);
    free(f->starts);
    buf_free(&f->member_names);
    buf_free(&f->data);
    buf_free(&f->old);
    buf_free(&f->middle);
    buf_free(&f->tail);
    free(f);
}

void flat_clear(struct flat *f)
{
    f->column_count = f->row_count = 0;
    f->member_names.size = f->middle.size = 0;
    buf_clear(&f->data);
    buf_clear(&f->old);
    buf_clear(&f->tail);
}

/* Images have their columns in one order, so the search starts after the last column found. */
static ALWAYS_INLINE struct flat_column *find_column(const struct flat *f, int32_t index,
                                                     size_t *next)
{
    for (size_t tried = 0, at = *next; tried < f->column_count; tried++, at++) {
        at = at < f->column_count ? at : 0;
        if (f->columns[at].index == index) {
            *next = at + 1;
            return &f->columns[at];
        }
    }
    return NULL;
}

static struct flat_column *new_column(struct flat *f, const struct view_column *seen)
{
    if (f->column_count == f->column_room) {
        f->columns = xrealloc(f->columns, 2 * f->column_room + 16, sizeof *f->columns);
        f->column_room = 2 * f->column_room + 16;
    }
    struct flat_column *c = &f->columns[f->column_count++];
    *c = (struct flat_column){
        .index = seen->index, .type = seen->type, .name_at = f->member_names.size, .key = seen->key
    };
    add_string(&f->member_names, seen->name);
    buf_add_byte(&f->member_names, ':');
    c->name_size = f->member_names.size - c->name_at;
    return c;
}

static ALWAYS_INLINE void add_member_name(struct buf *json, const struct flat *f,
                                          const struct flat_column *c)
{
    struct span member_name = { f->member_names.data + c->name_at, c->name_size };
    wire_put_bytes(buf_reserve(json, member_name.size), member_name);
    json->size += member_name.size;
}

static ALWAYS_INLINE void add_value(struct buf *json, const struct flat *f,
                                    const struct flat_column *c, const struct view_column *seen)
{
    add_member_name(json, f, c);
    if (seen->null)
        buf_add_text(json, "null,");
    else
        add_text_member(json, "", seen->value);
}

static bool add_data(struct flat *f, struct view_list image)
{
    size_t next = 0;
    bool first = f->column_count == 0;
    buf_add_byte(&f->data, '{');
    for (struct view_column seen; view_next_column(&image, &seen);) {
        struct flat_column *c = first ? NULL : find_column(f, seen.index, &next);
        c = c ? c : new_column(f, &seen);
        c->sql_type = seen.sql_type;
        if (seen.updated)
            c->updated_rows = f->row_count + 1;
        add_value(&f->data, f, c, &seen);
    }
    add_closing(&f->data, '}');
    return !image.broken;
}

/* It has the columns that changed in this row. canal adds those of the entry's earlier rows. */
static bool add_old(struct flat *f, struct view_list image)
{
    size_t next = 0;
    buf_add_byte(&f->old, '{');
    for (struct view_column seen; view_next_column(&image, &seen);) {
        const struct flat_column *c = find_column(f, seen.index, &next);
        if (c && c->updated_rows > f->row_count)
            add_value(&f->old, f, c, &seen);
    }
    add_closing(&f->old, '}');
    return !image.broken;
}

static bool add_rows(struct flat *f, const struct entry *e)
{
    if (e->row_count >= f->row_room) {
        f->starts = xrealloc(f->starts, 2 * e->row_count + 1, sizeof *f->starts);
        f->row_room = 2 * e->row_count + 1;
    }
    f->starts[0] = (struct row_start){ 0 };
    struct span row;
    for (struct view_list rows = view_rows(e); view_next(&rows, &row);) {
        if (!add_data(f, e->event == EVENT_DELETE ? view_before(row) : view_after(row)) ||
            (e->event == EVENT_UPDATE && !add_old(f, view_before(row))))
            return false;
        f->starts[++f->row_count] = (struct row_start){ f->data.size, f->old.size };
    }
    if (f->column_count == 0)
        f->row_count = f->old.size = 0;
    return true;
}

static void add_types(struct buf *json, const struct flat *f, bool numbers)
{
    if (f->column_count == 0) {
        buf_add_text(json, "null,");
        return;
    }
    buf_add_byte(json, '{');
    for (const struct flat_column *c = f->columns; c < f->columns + f->column_count; c++) {
        add_member_name(json, f, c);
        if (numbers)
            add_number_member(json, "", c->sql_type);
        else
            add_text_member(json, "", c->type);
    }
    add_closing(json, '}');
}

static void add_keys(struct buf *json, const struct flat *f)
{
    size_t count = 0;
    for (size_t n = 0; n < f->column_count; n++) {
        if (!f->columns[n].key)
            continue;
        buf_add_text(json, count++ == 0 ? "[" : "");
        add_member_name(json, f, &f->columns[n]);
        json->data[json->size - 1] = ',';
    }
    if (count > 0)
        add_closing(json, ']');
    else
        buf_add_text(json, "null,");
}

bool flat_load(struct flat *f, const struct entry *e, int64_t batch_id, int64_t now_ms)
{
    flat_clear(f);
    if (!add_rows(f, e))
        return false;

    struct buf *json = &f->middle;
    buf_add_text(json, f->row_count == 0 ? "null" : "");
    add_text_member(json, ",\"database\":", e->schema);
    add_number_member(json, "\"es\":", e->origin.time_ms);
    add_text_member(json, "\"gtid\":", e->origin.gtid);
    add_number_member(json, "\"id\":", batch_id);
    buf_add_text(json, e->is_ddl == FLAG_TRUE ? "\"isDdl\":true," : "\"isDdl\":false,");
    buf_add_text(json, "\"mysqlType\":");
    add_types(json, f, false);
    buf_add_text(json, f->old.size == 0 ? "\"old\":null" : "\"old\":[");

    json = &f->tail;
    buf_add_text(json, ",\"pkNames\":");
    add_keys(json, f);
    add_text_member(json, "\"sql\":", e->sql);
    buf_add_text(json, "\"sqlType\":");
    add_types(json, f, true);
    add_text_member(json, "\"table\":", e->table);
    add_number_member(json, "\"ts\":", now_ms);
    buf_add_text(json, "\"type\":");
    add_string(json, span_of(view_event_name(e->event)));
    buf_add_byte(json, '}');
    return true;
}

size_t flat_row_count(const struct flat *f)
{
    return f->row_count;
}

size_t flat_base_size(const struct flat *f)
{
    return strlen(opening) + (f->row_count > 0) + f->middle.size + f->tail.size;
}

size_t flat_row_size(const struct flat *f, size_t row)
{
    const struct row_start *start = &f->starts[row];
    return start[1].data - start->data + start[1].old - start->old;
}

/* Writes the rows' objects, with a bracket in place of the last comma. */
static uint8_t *put_list(const struct flat *f, const size_t *rows, size_t count, bool old,
                         uint8_t *to)
{
    const uint8_t *text = old ? f->old.data : f->data.data;
    for (size_t n = 0; n < count; n++) {
        const struct row_start *start = &f->starts[rows[n]];
        size_t from = old ? start->old : start->data, end = old ? start[1].old : start[1].data;
        to = mempcpy(to, text + from, end - from);
    }
    to[-1] = ']';
    return to;
}

void flat_write(const struct flat *f, const size_t *rows, size_t count, uint8_t *to)
{
    to = mempcpy(to, opening, strlen(opening));
    if (count > 0) {
        *to++ = '[';
        to = put_list(f, rows, count, false, to);
    }
    to = mempcpy(to, f->middle.data, f->middle.size);
    if (f->old.size > 0)
        to = put_list(f, rows, count, true, to);
    memcpy(to, f->tail.data, f->tail.size);
}

static void append_whole(struct buf *json, const struct flat *f)
{
    size_t *rows = xcalloc(f->row_count + 1, sizeof *rows), size = flat_base_size(f);
    for (size_t n = 0; n < f->row_count; n++) {
        rows[n] = n;
        size += flat_row_size(f, n);
    }
    flat_write(f, rows, f->row_count, buf_reserve(json, size));
    json->size += size;
    free(rows);
}

bool flat_append(struct buf *json, struct span entry, int64_t batch_id, int64_t now_ms)
{
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    if (e.type != ENTRY_ROWDATA)
        return true;
    struct flat *f = flat_new();
    struct buf rows = { 0 };
    bool loaded = true;
    if (update_is_partial(&e)) {
        loaded = update_complete(&e, &rows);
        e.rows = buf_span(&rows);
    }
    loaded = loaded && flat_load(f, &e, batch_id, now_ms);
    if (loaded)
        append_whole(json, f);
    flat_free(f);
    buf_free(&rows);
    return loaded;
}
