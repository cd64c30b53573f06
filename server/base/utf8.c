#include "base/utf8.h"

#include <locale.h>
#include <pthread.h>
#include <wctype.h>

size_t utf8_decode(struct span text, uint32_t *code_point)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (text.size == 0)
        return 0;
    uint32_t c = *code_point = text.data[0];
    if (c < 0x80)
        return 1;
    size_t size = c < 0xC2 ? 0 : c < 0xE0 ? 2 : c < 0xF0 ? 3 : c < 0xF5 ? 4 : 0;
    if (size == 0 || size > text.size)
        return 0;
    c &= 0x7FU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xC0) != 0x80)
            return 0;
        c = c << 6 | (text.data[i] & 0x3FU);
    }
    *code_point = c;
    return c < least[size] || c > 0x10FFFF || (c >= 0xD800 && c <= 0xDFFF) ? 0 : size;
}

/* What may come next. A byte's entry in `moves` has the following state for each state, at that
 * state's bit offset, so a step is one shift. What is not listed leads to BROKEN. */
enum expectation {
    BROKEN = 0,
    START = 6,
    ONE_MORE = 12,
    TWO_MORE = 18,
    THREE_MORE = 24,
    AFTER_E0 = 30,
    AFTER_ED = 36,
    AFTER_F0 = 42,
    AFTER_F4 = 48,
};

#define MOVE(from, to) ((uint64_t)(to) << (from))
#define TAIL (MOVE(ONE_MORE, START) | MOVE(TWO_MORE, ONE_MORE) | MOVE(THREE_MORE, TWO_MORE))

static const uint64_t moves[256] = {
    [0x00 ... 0x7F] = MOVE(START, START),
    [0x80 ... 0x8F] = TAIL | MOVE(AFTER_ED, ONE_MORE) | MOVE(AFTER_F4, TWO_MORE),
    [0x90 ... 0x9F] = TAIL | MOVE(AFTER_ED, ONE_MORE) | MOVE(AFTER_F0, TWO_MORE),
    [0xA0 ... 0xBF] = TAIL | MOVE(AFTER_E0, ONE_MORE) | MOVE(AFTER_F0, TWO_MORE),
    [0xC2 ... 0xDF] = MOVE(START, ONE_MORE),
    [0xE0] = MOVE(START, AFTER_E0),
    [0xE1 ... 0xEC] = MOVE(START, TWO_MORE),
    [0xED] = MOVE(START, AFTER_ED),
    [0xEE ... 0xEF] = MOVE(START, TWO_MORE),
    [0xF0] = MOVE(START, AFTER_F0),
    [0xF1 ... 0xF3] = MOVE(START, THREE_MORE),
    [0xF4] = MOVE(START, AFTER_F4),
};

bool utf8_valid(struct span text)
{
    if (utf8_is_ascii(text))
        return true;
    uint64_t state = START;
    for (size_t at = 0; at < text.size; at++)
        state = moves[text.data[at]] >> state % 64;
    return state % 64 == START;
}

void utf8_add(struct buf *b, uint32_t code_point)
{
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    uint8_t *to = buf_reserve(b, size);
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        to[i] = (uint8_t)(0x80 | (code_point & 0x3F));
    to[0] = (uint8_t)(size == 1 ? code_point : 0xF00U >> size | code_point);
    b->size += size;
}

void utf8_add_repaired(struct buf *b, struct span text)
{
    for (size_t at = 0; at < text.size;) {
        uint32_t c;
        size_t size = utf8_decode(span_from(text, at), &c);
        utf8_add(b, size ? c : 0xFFFD);
        at += size ? size : 1;
    }
}

void utf8_add_binary(struct buf *b, struct span bytes)
{
    uint8_t *start = buf_reserve(b, bytes.size * 2), *to = start;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        to[0] = byte < 0x80 ? byte : (uint8_t)(0xC0 | byte >> 6);
        to[1] = byte & 0xBF;
        to += 1 + (byte >> 7);
    }
    b->size += (size_t)(to - start);
}

void utf8_add_printable(struct buf *b, struct span text)
{
    for (size_t at = 0; at < text.size;) {
        uint32_t c;
        size_t size = utf8_decode(span_from(text, at), &c);
        if (size > 0 && c >= 0x20 && (c < 0x7F || c > 0x9F)) {
            buf_add(b, text.data + at, size);
            at += size;
        } else if (c == '\n' || c == '\t') {
            buf_add_text(b, text.data[at++] == '\n' ? "\\n" : "\\t");
        } else {
            buf_printf(b, "\\x%02x", text.data[at++]);
        }
    }
}

/* The C library's case tables, whatever locale the process runs in. Kept until exit. */
static locale_t unicode;
static pthread_once_t unicode_once = PTHREAD_ONCE_INIT;

static void open_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static uint32_t fold(uint32_t c)
{
    if (c < 0x80)
        return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
    pthread_once(&unicode_once, open_unicode);
    bool turkish_i = c == 0x130 || c == 0x131; /* Unicode folds neither to i */
    return unicode && !turkish_i ? towlower_l(towupper_l(c, unicode), unicode) : c;
}

void utf8_add_folded(struct buf *out, struct span text)
{
    while (text.size > 0) {
        uint32_t c;
        size_t size = utf8_decode(text, &c);
        utf8_add(out, size > 0 ? fold(c) : 0xFFFD);
        size += size == 0;
        text = span_from(text, size);
    }
}

/* Takes one character from *text, which is not at its end, and returns it in lower case. */
static uint32_t take_lower(const char **text)
{
    uint32_t c = (uint8_t) * *text;
    size_t size =
        c < 0x80 ? 0 : utf8_decode((struct span){ (const uint8_t *)*text, strnlen(*text, 4) }, &c);
    if (size == 0) {
        c = (uint8_t) * (*text)++;
        return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
    }
    *text += size;
    pthread_once(&unicode_once, open_unicode);
    return unicode ? towlower_l(c, unicode) : c;
}

void utf8_add_lower(struct buf *b, const char *text)
{
    while (*text)
        utf8_add(b, take_lower(&text));
}

bool utf8_equal_caseless(const char *a, const char *b)
{
    while (*a && *b) {
        if (take_lower(&a) != take_lower(&b))
            return false;
    }
    return *a == *b;
}
