/* Java's format, read in one pass: each logical line is joined from its physical lines, split into
 * key and value, and unescaped. Keys and values must be UTF-8. Comments are skipped as bytes, so
 * they may be in any extension of ASCII. */
#include "config/properties.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

#define BLANKS " \t\f"

/* Removes the first line from *rest, and returns it without its indent and its line end. Files
 * that were concatenated have a byte order mark on later lines too. */
static struct span read_line(struct span *rest)
{
    struct span text = text_without_bom(*rest);
    size_t start = 0;
    while (start < text.size && strchr(BLANKS, text.data[start]))
        start++;
    size_t end = start;
    while (end < text.size && text.data[end] != '\n' && text.data[end] != '\r')
        end++;
    size_t next = end + (end < text.size);
    if (next < text.size && text.data[end] == '\r' && text.data[next] == '\n')
        next++;
    *rest = span_from(text, next);
    return (struct span){ text.data + start, end - start };
}

static bool is_continued(struct span line)
{
    size_t count = 0;
    while (count < line.size && line.data[line.size - 1 - count] == '\\')
        count++;
    return count % 2 == 1;
}

static bool is_surrogate(uint64_t unit)
{
    return unit >= 0xD800 && unit <= 0xDFFF;
}

/* Returns the code point of a surrogate pair, or high if the two are not a pair. */
static uint32_t join_surrogates(uint64_t high, uint64_t low)
{
    bool pair = high <= 0xDBFF && low >= 0xDC00 && low <= 0xDFFF;
    return (uint32_t)(pair ? 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00) : high);
}

/* Moves *at past \uXXXX and returns its UTF-16 code unit, or 0 if *at has no such escape. */
static uint32_t read_code_unit(const char **at)
{
    char digits[5] = "";
    if (strncmp(*at, "\\u", 2) != 0 || strspn(*at + 2, "0123456789abcdefABCDEF") < 4)
        return 0;
    memcpy(digits, *at + 2, 4);
    *at += 6;
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* Appends the text at *text to out, up to the first unescaped byte that is in ends, and moves *text
 * there. Sets the lost_ flags of property. Returns false for a malformed \u escape. */
static bool unescape(const char **text, const char *ends, struct buf *out,
                     struct property *property)
{
    static const char letters[] = "tnrf", controls[] = "\t\n\r\f";
    const char *at = *text;
    while (*at && !strchr(ends, *at)) {
        if (at[0] != '\\') {
            buf_add_byte(out, (uint8_t)*at++);
        } else if (at[1] == 'u') {
            uint32_t c = read_code_unit(&at);
            if (is_surrogate(c))
                c = join_surrogates(c, read_code_unit(&at));
            if (c == 0 || is_surrogate(c))
                return false;
            utf8_add(out, c);
        } else if (*++at) {
            const char *letter = strchr(letters, *at);
            property->lost_backslash |= !strchr("\\=:#! ", *at);
            property->lost_escape |= !strchr("\\=:#! .-_/", *at);
            buf_add_byte(out, (uint8_t)(letter ? controls[letter - letters] : *at));
            at++;
        }
    }
    *text = at;
    return true;
}

static struct property *add_property(struct properties *p, struct span key, struct span value)
{
    struct property *item = xmalloc(sizeof *item);
    *item = (struct property){
        .key = text_copy(key),
        .value = text_copy(text_trim_ascii(value)),
        .path = p->path,
    };
    *(p->last ? &p->last->next : &p->first) = item;
    p->last = item;
    struct property *earlier = map_put(&p->by_key, key, item);
    if (earlier)
        earlier->overridden = true;
    return item;
}

/* text is a logical line, which began at line_number. */
static bool add_line(struct properties *p, const char *text, size_t line_number, struct error *err)
{
    struct buf key = { 0 }, value = { 0 };
    struct property key_flags = { 0 }, value_flags = { 0 };
    bool good = unescape(&text, "=:" BLANKS, &key, &key_flags);
    text += strspn(text, BLANKS);
    text += *text == '=' || *text == ':';
    good = good && unescape(&text, "", &value, &value_flags);
    if (good) {
        struct property *item = add_property(p, buf_span(&key), buf_span(&value));
        item->line = line_number;
        item->lost_backslash = value_flags.lost_backslash;
        item->lost_escape = value_flags.lost_escape;
    } else {
        error_set(err, "%s:%zu: \\u is not followed by the four hex digits of a character", p->path,
                  line_number);
        error_hint(err, "Write a backslash that is meant as such twice.");
    }
    buf_free(&key);
    buf_free(&value);
    return good;
}

bool properties_parse(struct properties *p, const char *path, struct span bytes, struct error *err)
{
    p->path = xstrdup(path);
    struct buf logical = { 0 };
    bool good = text_validate_not_utf16(path, bytes, err);
    for (size_t number = 1, first_number = 1; good && bytes.size > 0; number++) {
        struct span line = read_line(&bytes);
        if (logical.size == 0) {
            if (line.size == 0 || line.data[0] == '#' || line.data[0] == '!')
                continue;
            first_number = number;
        }
        good = text_validate_utf8(path, number, line, err);
        bool continued = is_continued(line);
        buf_add(&logical, line.data, line.size - continued);
        if (good && logical.size > 0 && (!continued || bytes.size == 0)) {
            good = add_line(p, buf_text(&logical), first_number, err);
            logical.size = 0;
        }
    }
    buf_free(&logical);
    return good;
}

bool properties_read(struct properties *p, const char *path, bool *missing, struct error *err)
{
    struct buf bytes = { 0 };
    bool done = text_read_file(path, &bytes, missing, err) &&
                properties_parse(p, path, buf_span(&bytes), err);
    buf_free(&bytes);
    return done;
}

void properties_from_environment(struct properties *p)
{
    for (char **pair = environ; pair && *pair; pair++) {
        size_t size = strcspn(*pair, "=");
        if ((*pair)[size] == '=')
            add_property(p, (struct span){ (uint8_t *)*pair, size }, span_of(*pair + size + 1));
    }
}

void properties_free(struct properties *p)
{
    for (struct property *item = p->first, *next; item; item = next) {
        next = item->next;
        free(item->key);
        free(item->value);
        free(item);
    }
    map_clear(&p->by_key, NULL);
    free(p->path);
    *p = (struct properties){ 0 };
}

const struct property *properties_get(const struct properties *p, const char *key)
{
    return map_get(&p->by_key, span_of(key));
}

/* special lists the ASCII characters that would not read back as themselves. */
static void add_escaped(struct buf *out, const char *text, const char *special)
{
    for (struct span rest = span_of(text); rest.size > 0;) {
        uint32_t c;
        size_t size = utf8_decode(rest, &c);
        if (size == 0) {
            c = 0xFFFD;
            size = 1;
        }
        bool outermost = rest.data == (const uint8_t *)text || size == rest.size;
        if (c < ' ' || (c >= 0x7F && c <= 0x9F) || (outermost && (c == ' ' || c == 0xFEFF)))
            buf_printf(out, "\\u%04X", c);
        else if (c < 0x80 && strchr(special, (int)c))
            buf_printf(out, "\\%c", (int)c);
        else
            utf8_add(out, c);
        rest = span_from(rest, size);
    }
}

void properties_write(struct buf *out, const char *key, const char *value)
{
    add_escaped(out, key, "\\ =:#!");
    buf_add_byte(out, '=');
    add_escaped(out, value, "\\");
    buf_add_byte(out, '\n');
}
