#include "protocol/render.h"

#include <inttypes.h>
#include <time.h>

#include "protocol/view.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define NORMAL_WEIGHT "\033[22m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define RESET "\033[0m"

struct render_buffer {
    struct buf *out;
    bool colour;
};

static void add_style(struct render_buffer p, const char *style)
{
    if (p.colour)
        buf_add_text(p.out, style);
}

/* The characters beyond ASCII that are safe to show, as ranges of their UTF-8, which sorts as they
 * do. The gaps are the C1 controls, the marks that reorder or break a line, and the surrogates. */
static const struct {
    const char *first, *last;
} shown[] = {
    { "\xc2\xa0", "\xd8\x9b" },                 /* U+00A0 to U+061B */
    { "\xd8\x9d", "\xdf\xbf" },                 /* U+061D to U+07FF */
    { "\xe0\xa0\x80", "\xe2\x80\x8d" },         /* U+0800 to U+200D */
    { "\xe2\x80\x90", "\xe2\x80\xa7" },         /* U+2010 to U+2027 */
    { "\xe2\x80\xaf", "\xe2\x81\xa5" },         /* U+202F to U+2065 */
    { "\xe2\x81\xaa", "\xed\x9f\xbf" },         /* U+206A to U+D7FF */
    { "\xee\x80\x80", "\xef\xbf\xbf" },         /* U+E000 to U+FFFF */
    { "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf" }, /* U+10000 to U+10FFFF */
};

/* The size of the character that starts text if it may be shown as it is, or 0. */
static size_t shown_size(const uint8_t *text, size_t left)
{
    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;
    size_t size = 1;
    while (size < left && size < 4 && (text[size] & 0xc0) == 0x80)
        size++;
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        size_t width = strlen(shown[i].first);
        if (width <= size && memcmp(text, shown[i].first, width) >= 0 &&
            memcmp(text, shown[i].last, width) <= 0)
            return width;
    }
    return 0;
}

/* escaped lists the printable characters that get a backslash. */
static void add_escaped(struct buf *out, struct span text, const char *escaped)
{
    for (size_t at = 0; at < text.size;) {
        uint8_t byte = text.data[at];
        size_t size = shown_size(text.data + at, text.size - at);
        if (size == 1 && strchr(escaped, byte))
            buf_add_byte(out, '\\');
        if (size > 0)
            buf_add(out, text.data + at, size);
        else if (byte == '\n' || byte == '\t' || byte == '\r')
            buf_add_text(out, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\r");
        else
            buf_printf(out, "\\x%02x", byte);
        at += size > 0 ? size : 1;
    }
}

void render_escaped(struct buf *out, struct span text)
{
    add_escaped(out, text, "");
}

static bool is_plain_word(struct span text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        size = shown_size(text.data + at, text.size - at);
        if (size == 0 || strchr(" \"\\=", text.data[at]))
            return false;
    }
    return text.size > 0 && !span_equal(text, span_of("NULL"));
}

static void add_word(struct buf *out, struct span text)
{
    if (is_plain_word(text)) {
        buf_add_span(out, text);
        return;
    }
    buf_add_byte(out, '"');
    add_escaped(out, text, "\"\\");
    buf_add_byte(out, '"');
}

static void add_origin(struct render_buffer p, const struct entry_origin *origin)
{
    char when[sizeof "-2147483648-01-01 00:00:00"] = "";
    time_t seconds = (time_t)(origin->time_ms / 1000);
    struct tm local;
    if (localtime_r(&seconds, &local))
        strftime(when, sizeof when, "%F %T", &local);
    add_style(p, DIM);
    buf_printf(p.out, "  %s  ", when);
    render_escaped(p.out, origin->file);
    buf_printf(p.out, ":%" PRIu64, origin->offset);
    add_style(p, RESET);
}

static void add_heading(struct render_buffer p, const struct entry *e)
{
    add_style(p, BOLD);
    if (e->type == ENTRY_ROWDATA)
        buf_add_text(p.out, view_event_name(e->event));
    else
        buf_add_text(p.out, e->type == ENTRY_BEGIN ? "BEGIN" : "COMMIT");
    if (e->schema.size > 0) {
        buf_add_byte(p.out, ' ');
        add_word(p.out, e->schema);
    }
    if (e->table.size > 0) {
        buf_add_byte(p.out, e->schema.size > 0 ? '.' : ' ');
        add_word(p.out, e->table);
    }
    add_style(p, RESET);
    add_origin(p, &e->origin);
    buf_add_byte(p.out, '\n');
}

static void add_statement(struct buf *out, struct span sql)
{
    for (size_t at = 0; at < sql.size;) {
        const uint8_t *start = sql.data + at, *end = memchr(start, '\n', sql.size - at);
        struct span line = { start, end ? (size_t)(end - start) : sql.size - at };
        buf_add_text(out, "    ");
        render_escaped(out, line);
        buf_add_byte(out, '\n');
        at += line.size + 1;
    }
}

static void add_column(struct render_buffer p, const struct view_column *c, bool changed)
{
    buf_add_byte(p.out, ' ');
    add_style(p, changed ? BOLD : "");
    add_word(p.out, c->name);
    buf_add_byte(p.out, '=');
    if (c->null)
        buf_add_text(p.out, "NULL");
    else
        add_word(p.out, c->value);
    add_style(p, changed ? NORMAL_WEIGHT : "");
}

static bool add_image(struct render_buffer p, const struct entry *e, struct span row, bool after)
{
    struct view_list image = after ? view_after(row) : view_before(row);
    struct view_updates updates = view_updates(row);
    add_style(p, after ? GREEN : RED);
    buf_add_byte(p.out, after ? '+' : '-');
    for (struct view_column c; view_next_column(&image, &c);)
        add_column(p, &c, e->event == EVENT_UPDATE && view_was_updated(&updates, c.index));
    add_style(p, RESET);
    buf_add_byte(p.out, '\n');
    return !image.broken;
}

static bool add_rows(struct render_buffer p, const struct entry *e)
{
    struct span row;
    for (struct view_list rows = view_rows(e); view_next(&rows, &row);) {
        if (e->event != EVENT_INSERT && !add_image(p, e, row, false))
            return false;
        if (e->event != EVENT_DELETE && !add_image(p, e, row, true))
            return false;
    }
    return true;
}

bool render_entry(struct buf *out, struct span entry, unsigned options)
{
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    if (e.type != ENTRY_ROWDATA && !(options & RENDER_TRANSACTIONS))
        return true;

    struct render_buffer p = { out, options & RENDER_COLOUR };
    size_t start = out->size;
    add_heading(p, &e);
    add_statement(out, e.sql);
    if (add_rows(p, &e))
        return true;
    out->size = start;
    return false;
}
