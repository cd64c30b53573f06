/* inih splits KEY=VALUE lines, but Java's format has more: continued lines, blanks as separators,
 * escaped separators, lone CRs. So inih reads through next_line, which turns each logical line
 * into a plain KEY=VALUE with Java's escapes still in it, and take_pair undoes the escapes.
 *
 * The encoding is judged line by line, so a comment in GBK does not spoil a value in UTF-8. */
#include "config/properties.h"

#include <ini.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/input.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

struct properties_parser {
    struct properties *out;
    struct input input;
    size_t lines_read, line; /* line is where the logical line in hand began */
    struct buf logical, plain;
    struct input unsent; /* of plain */
    bool latin1, failed;
    struct error *err;
};

static bool is_blank(uint8_t c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static size_t skip_blanks(struct span text, size_t at)
{
    while (at < text.size && is_blank(text.data[at]))
        at++;
    return at;
}

/* Without its leading blanks and its end. Files that were joined have a BOM on later lines too. */
static struct span physical_line(struct properties_parser *p)
{
    struct span rest = text_without_bom(input_rest(&p->input));
    size_t start = skip_blanks(rest, 0), end = start;
    while (end < rest.size && rest.data[end] != '\n' && rest.data[end] != '\r')
        end++;
    size_t next = end + (end < rest.size);
    next += next < rest.size && rest.data[end] == '\r' && rest.data[next] == '\n';
    p->input = (struct input){ rest.data + next, rest.size - next };
    p->lines_read++;
    return (struct span){ rest.data + start, end - start };
}

static bool is_continued(struct span line)
{
    size_t count = 0;
    while (count < line.size && line.data[line.size - 1 - count] == '\\')
        count++;
    return count % 2 == 1;
}

static bool logical_line(struct properties_parser *p)
{
    p->logical.size = 0;
    while (p->input.left > 0) {
        struct span line = physical_line(p);
        if (p->logical.size == 0) {
            if (line.size == 0 || line.data[0] == '#' || line.data[0] == '!')
                continue;
            p->line = p->lines_read;
        }
        bool continued = is_continued(line);
        buf_add(&p->logical, line.data, line.size - continued);
        if (!continued)
            break;
    }
    return p->logical.size > 0;
}

/* Appends the key with whatever means something to inih as \uXXXX. Returns its size in line. */
static size_t add_key(struct buf *plain, struct span line)
{
    size_t at = 0;
    for (; at < line.size; at++) {
        uint8_t c = line.data[at];
        if (c == '=' || c == ':' || is_blank(c))
            break;
        bool escaped = c == '\\' && at + 1 < line.size;
        if (escaped)
            c = line.data[++at];
        if (c <= ' ' || strchr("=:;#![", c))
            buf_printf(plain, "\\u%04X", c);
        else
            buf_add(plain, &line.data[at - escaped], 1U + escaped);
    }
    return at;
}

static void make_plain(struct properties_parser *p)
{
    struct buf converted = { 0 };
    struct span line = buf_span(&p->logical);
    p->latin1 = !utf8_valid(line);
    if (p->latin1) {
        utf8_add_binary(&converted, line);
        line = buf_span(&converted);
    }
    p->plain.size = 0;
    size_t at = skip_blanks(line, add_key(&p->plain, line));
    at += at < line.size && (line.data[at] == '=' || line.data[at] == ':');
    buf_add_byte(&p->plain, '=');
    buf_add(&p->plain, line.data + at, line.size - at);
    buf_add_byte(&p->plain, '\n');
    p->unsent = input_over(buf_span(&p->plain));
    buf_free(&converted);
}

/* inih's fgets. */
static char *next_line(char *to, int room, void *parser)
{
    struct properties_parser *p = parser;
    if (p->unsent.left == 0) {
        if (p->failed || !logical_line(p))
            return NULL;
        make_plain(p);
    }
    size_t most = (size_t)room - 1;
    struct span piece;
    if (!input_span(&p->unsent, p->unsent.left < most ? p->unsent.left : most, &piece))
        return NULL;
    memcpy(to, piece.data, piece.size);
    to[piece.size] = '\0';
    return to;
}

static bool is_surrogate(uint64_t unit)
{
    return unit >= 0xD800 && unit <= 0xDFFF;
}

/* Leaves high as it is unless the two are a pair. */
static uint32_t join_surrogates(uint64_t high, uint64_t low)
{
    bool pair = high <= 0xDBFF && low >= 0xDC00 && low <= 0xDFFF;
    return (uint32_t)(pair ? 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00) : high);
}

/* Takes \uXXXX from *at. Returns 0 if that is not what stands there. */
static uint32_t take_unit(const char **at)
{
    char digits[5] = "";
    if (strncmp(*at, "\\u", 2) != 0 || strspn(*at + 2, "0123456789abcdefABCDEF") < 4)
        return 0;
    memcpy(digits, *at + 2, 4);
    *at += 6;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static bool unescape(const char *at, struct buf *out, struct property *notes)
{
    static const char letters[] = "tnrf", controls[] = "\t\n\r\f";
    while (*at) {
        if (at[0] != '\\') {
            buf_add_byte(out, (uint8_t)*at++);
        } else if (at[1] == 'u') {
            uint32_t c = take_unit(&at);
            if (is_surrogate(c))
                c = join_surrogates(c, take_unit(&at));
            if (c == 0 || is_surrogate(c))
                return false;
            utf8_add(out, c);
        } else if (*++at) {
            const char *letter = strchr(letters, *at);
            notes->lost_backslash |= !strchr("\\=:#! ", *at);
            notes->lost_escape |= !strchr("\\=:#! .-_/", *at);
            buf_add_byte(out, (uint8_t)(letter ? controls[letter - letters] : *at));
            at++;
        }
    }
    return true;
}

static struct property *add(struct properties *p, struct span key, struct span value)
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

/* inih's handler. */
static int take_pair(void *parser, const char *section, const char *name, const char *text)
{
    (void)section;
    struct properties_parser *p = parser;
    struct buf key = { 0 }, value = { 0 };
    struct property of_key = { 0 }, of_value = { 0 };
    p->failed = !unescape(name, &key, &of_key) || !unescape(text, &value, &of_value);
    if (p->failed) {
        error_set(p->err, "%s:%zu: \\u is not followed by the four hex digits of a character",
                  p->out->path, p->line);
        error_hint(p->err, "Write a backslash that is meant as such twice.");
    } else {
        struct property *item = add(p->out, buf_span(&key), buf_span(&value));
        item->line = p->line;
        item->lost_backslash = of_value.lost_backslash;
        item->lost_escape = of_value.lost_escape;
        item->latin1 = p->latin1;
    }
    buf_free(&key);
    buf_free(&value);
    return !p->failed;
}

static void configure_inih(void)
{
    ini_allow_bom = false;
    ini_allow_inline_comments = false;
    ini_allow_multiline = false;
    ini_use_stack = false;
    ini_allow_realloc = true;
    ini_max_line = INT_MAX / 2;
}

/* Notepad's "Unicode". False unless bytes are a byte order mark and well-formed UTF-16. */
static bool from_utf16(struct span bytes, struct buf *out)
{
    struct input c = input_over(bytes);
    uint64_t mark, unit, low;
    if (!input_be(&c, 2, &mark) || (mark != 0xFEFF && mark != 0xFFFE))
        return false;
    bool (*take)(struct input *, size_t, uint64_t *) = mark == 0xFEFF ? input_be : input_le;
    while (take(&c, 2, &unit)) {
        if (is_surrogate(unit) && take(&c, 2, &low))
            unit = join_surrogates(unit, low);
        if (is_surrogate(unit))
            return false;
        utf8_add(out, (uint32_t)unit);
    }
    return c.left == 0;
}

static bool parse_text(struct properties *out, struct span text, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (text.size > 0 && memchr(text.data, '\0', text.size)) {
        error_set(err, "%s holds zero bytes, as UTF-16 and binary files do", out->path);
        return error_hint(err, "Save it as UTF-8.");
    }
    pthread_once(&once, configure_inih);
    struct properties_parser p = { .out = out, .input = input_over(text), .err = err };
    int status = ini_parse_stream(next_line, &p, take_pair, &p);
    if (status != 0 && !p.failed)
        error_set(err, "%s:%zu: cannot read this line", out->path, p.line);
    buf_free(&p.logical);
    buf_free(&p.plain);
    return status == 0;
}

bool properties_parse(struct properties *p, const char *path, struct span bytes, struct error *err)
{
    struct buf converted = { 0 };
    p->path = xstrdup(path);
    bool parsed = parse_text(p, from_utf16(bytes, &converted) ? buf_span(&converted) : bytes, err);
    buf_free(&converted);
    return parsed;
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
            add(p, (struct span){ (uint8_t *)*pair, size }, span_of(*pair + size + 1));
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
            c = rest.data[0];
            size = 1;
        }
        bool outermost = rest.data == (const uint8_t *)text || size == rest.size;
        if (c < ' ' || (c >= 0x7F && c <= 0x9F) || (outermost && (c == ' ' || c == 0xFEFF)))
            buf_printf(out, "\\u%04X", c);
        else if (c < 0x80 && strchr(special, (int)c))
            buf_printf(out, "\\%c", (int)c);
        else
            utf8_add(out, c);
        rest = (struct span){ rest.data + size, rest.size - size };
    }
}

void properties_write(struct buf *out, const char *key, const char *value)
{
    add_escaped(out, key, "\\ =:#!");
    buf_add_byte(out, '=');
    add_escaped(out, value, "\\");
    buf_add_byte(out, '\n');
}
