/* The first use of a set asks iconv for each of its codes once, applies the corrections that make
 * the answers those of the servers, and keeps them in tables. Decoding is then one lookup for each
 * character, and needs no lock. */
#include "db/mysql_charset.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/utf8.h"
#include "db/mysql_charset_list.h"
#include "protocol/alloc.h"

enum {
    PAIRS = 0x8000, /* two bytes, of which the first has its top bit set */
    EUC_SHIFT = 0x8F,
    /* GB18030's four-byte codes, counted in order, cover the rest of the first plane and then,
     * after a gap, the other planes. The last of the first plane is U+FFFF. */
    QUAD_FFFF = 39419,
    QUAD_10000 = 189000,

    LOAD_TRIES = 3,
    SHORTAGE_PAUSE_US = 100 * 1000,
};

#define NO_CHARACTER UINT32_MAX

struct mysql_charset {
    const struct mysql_charset_definition *definition; /* NULL until the tables are made */
    bool keeps_ascii;
    bool leads[256];
    uint16_t singles[256];
    uint16_t *pairs;
    uint16_t *longer; /* EUC-JP's pairs after EUC_SHIFT, or GB18030's four-byte codes */
};

static struct mysql_charset charsets[MYSQL_CHARSET_COUNT];
static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

static uint32_t quad_index(uint32_t code)
{
    uint32_t index = (code >> 24) - 0x81;
    index = index * 10 + (code >> 16 & 0xFF) - '0';
    index = index * 126 + (code >> 8 & 0xFF) - 0x81;
    return index * 10 + (code & 0xFF) - '0';
}

static uint32_t quad_code(uint32_t index)
{
    return (index / 12600 + 0x81) << 24 | (index / 1260 % 10 + '0') << 16 |
           (index / 10 % 126 + 0x81) << 8 | (index % 10 + '0');
}

static uint16_t *slot_of(struct mysql_charset *cs, uint32_t code)
{
    if (code <= 0xFF)
        return &cs->singles[code];
    if (code <= 0xFFFF)
        return &cs->pairs[code % PAIRS];
    return &cs->longer[code <= 0xFFFFFF ? code % PAIRS : quad_index(code)];
}

static void load_code(struct mysql_charset *cs, iconv_t converter, uint32_t code)
{
    uint32_t bytes = htobe32(code);
    uint16_t character;
    size_t left = 1U + (code > 0xFF) + (code > 0xFFFF) + (code > 0xFFFFFF);
    size_t room = sizeof character;
    char *from = (char *)(&bytes + 1) - left, *to = (char *)&character;
    bool known = iconv(converter, &from, &left, &to, &room) == 0 && room == 0;
    *slot_of(cs, code) = known ? be16toh(character) : MYSQL_CHAR_UNDEFINED;
}

static void fill_tables(struct mysql_charset *cs, enum mysql_encoding encoding, iconv_t converter)
{
    for (uint32_t code = 0; code <= 0xFF; code++)
        load_code(cs, converter, code);
    if (encoding == MYSQL_ENCODING_SINGLE || encoding == MYSQL_ENCODING_UTF8_OR_SINGLE)
        return;
    cs->pairs = xcalloc(PAIRS, sizeof *cs->pairs);
    for (uint32_t code = PAIRS; code <= 0xFFFF; code++)
        load_code(cs, converter, code);
    if (encoding == MYSQL_ENCODING_EUC_JP) {
        cs->longer = xcalloc(PAIRS, sizeof *cs->longer);
        for (uint32_t code = PAIRS; code <= 0xFFFF; code++)
            load_code(cs, converter, EUC_SHIFT << 16 | code);
    } else if (encoding == MYSQL_ENCODING_GB18030) {
        cs->longer = xcalloc(QUAD_FFFF, sizeof *cs->longer);
        for (uint32_t index = 0; index < QUAD_FFFF; index++)
            load_code(cs, converter, quad_code(index));
    }
}

static bool make_tables(struct mysql_charset *cs, const struct mysql_charset_definition *definition)
{
    iconv_t converter = iconv_open("UTF-16BE", definition->iconv_name);
    if ((intptr_t)converter == -1)
        return false;
    fill_tables(cs, definition->encoding, converter);
    iconv_close(converter);

    for (size_t i = 0; i < definition->correction_count; i++) {
        const struct mysql_charset_correction *c = &definition->corrections[i];
        for (uint32_t code = c->first; code <= c->last; code++)
            *slot_of(cs, code) =
                c->to == MYSQL_CHAR_UNDEFINED ? c->to : (uint16_t)(c->to + code - c->first);
    }
    cs->keeps_ascii = true;
    for (unsigned byte = 0; byte < 0x80; byte++)
        cs->keeps_ascii &= cs->singles[byte] == byte;
    for (unsigned byte = 0x81; cs->pairs && byte < 0xFF; byte++)
        cs->leads[byte] = cs->singles[byte] == MYSQL_CHAR_UNDEFINED;
    return true;
}

static const struct mysql_charset *try_load_charset(size_t index)
{
    struct mysql_charset *cs = &charsets[index];
    const struct mysql_charset_definition *definition = &mysql_charset_list[index];
    pthread_mutex_lock(&tables_lock);
    if (!cs->definition && (!definition->iconv_name || make_tables(cs, definition)))
        cs->definition = definition;
    bool usable = cs->definition != NULL;
    pthread_mutex_unlock(&tables_lock);
    return usable ? cs : NULL;
}

static bool lacks_descriptors(void)
{
    int fd = open("/", O_PATH | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return fd < 0 && (errno == EMFILE || errno == ENFILE);
}

/* iconv does not say why it cannot load a character set. Treating one as unknown when
 * descriptors are only short would stop an instance, or garble the names in a statement, so this
 * waits for a descriptor. */
static const struct mysql_charset *load_charset(size_t index)
{
    const struct mysql_charset *cs;
    for (int tries = 1; !(cs = try_load_charset(index)) && tries < LOAD_TRIES; tries++) {
        for (; lacks_descriptors(); tries = 0) {
            log_warning(NULL,
                        "waiting to load the character set %s. Raise the limit on open files.",
                        mysql_charset_list[index].name);
            usleep(SHORTAGE_PAUSE_US);
        }
    }
    return cs;
}

void mysql_charset_prepare(void)
{
    iconv_t converter = iconv_open("UTF-8", "ASCII");
    if ((intptr_t)converter != -1)
        iconv_close(converter);
}

const struct mysql_charset *mysql_charset_find(const char *name)
{
    if (name && strcasecmp(name, "utf8") == 0)
        name = "utf8mb3";
    for (size_t i = 0; name && i < MYSQL_CHARSET_COUNT; i++) {
        if (strcasecmp(name, mysql_charset_list[i].name) == 0)
            return load_charset(i);
    }
    return NULL;
}

static bool has_word(const char *words, struct span word)
{
    while (*words) {
        size_t size = strcspn(words, " ");
        if (span_equal((struct span){ (const uint8_t *)words, size }, word))
            return true;
        words += size + (words[size] == ' ');
    }
    return false;
}

const struct mysql_charset *mysql_charset_find_java(const char *name)
{
    uint8_t folded[32];
    size_t size = 0;
    for (; *name && size < sizeof folded; name++) {
        if (*name != '-' && *name != '_')
            folded[size++] = (uint8_t)tolower((unsigned char)*name);
    }
    for (size_t i = 0; i < MYSQL_CHARSET_COUNT; i++) {
        if (has_word(mysql_charset_list[i].java_names, (struct span){ folded, size }))
            return load_charset(i);
    }
    return NULL;
}

const char *mysql_charset_name(const struct mysql_charset *cs)
{
    return cs->definition->name;
}

unsigned mysql_charset_width(const struct mysql_charset *cs)
{
    return cs->definition->width;
}

/* A character or NO_CHARACTER, and the number of bytes that encode it. */
struct decoded_char {
    uint32_t character;
    unsigned size;
};

static struct decoded_char from_table(uint16_t entry, unsigned size)
{
    return (struct decoded_char){ entry == MYSQL_CHAR_UNDEFINED ? NO_CHARACTER : entry, size };
}

static struct decoded_char from_scalar(uint32_t c, unsigned size)
{
    bool valid = c < 0xD800 || (c > 0xDFFF && c <= 0x10FFFF);
    return (struct decoded_char){ valid ? c : NO_CHARACTER, size };
}

static uint32_t four_bytes(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}

static struct decoded_char next_quad(const struct mysql_charset *cs, const uint8_t *at, size_t left)
{
    if (left < 4 || !cs->leads[at[2]] || !isdigit(at[3]))
        return (struct decoded_char){ NO_CHARACTER, 1 };
    uint32_t index = quad_index(four_bytes(at));
    if (index < QUAD_FFFF)
        return from_table(cs->longer[index], 4);
    if (index >= QUAD_10000)
        return from_scalar(index - QUAD_10000 + 0x10000, 4);
    return (struct decoded_char){ index == QUAD_FFFF ? 0xFFFF : NO_CHARACTER, 4 };
}

/* Decodes a sequence that starts with a lead byte, but not with a pair that cs defines. No
 * character set has a quote, a blank or a control character as its second byte. */
static struct decoded_char next_unpaired(const struct mysql_charset *cs, const uint8_t *at,
                                         size_t left)
{
    enum mysql_encoding encoding = cs->definition->encoding;
    if (left > 1 && encoding == MYSQL_ENCODING_GB18030 && isdigit(at[1]))
        return next_quad(cs, at, left);
    if (left > 2 && encoding == MYSQL_ENCODING_EUC_JP && at[0] == EUC_SHIFT &&
        (at[1] & at[2] & 0x80))
        return from_table(cs->longer[(at[1] << 8 | at[2]) % PAIRS], 3);
    return (struct decoded_char){ NO_CHARACTER, left > 1 && at[1] >= 0x40 ? 2 : 1 };
}

/* high is the offset of the more significant byte in each unit. */
static struct decoded_char next_utf16(const uint8_t *at, size_t left, unsigned high)
{
    if (left < 2)
        return (struct decoded_char){ NO_CHARACTER, 1 };
    uint32_t unit = (uint32_t)at[high] << 8 | at[1 - high];
    if (unit >> 10 != 0xD800 >> 10 || left < 4 || at[2 + high] >> 2 != 0xDC >> 2)
        return from_scalar(unit, 2);
    uint32_t low = (at[2 + high] & 3U) << 8 | at[3 - high];
    return (struct decoded_char){ 0x10000 + ((unit & 0x3FF) << 10 | low), 4 };
}

static struct decoded_char next_unicode(enum mysql_encoding encoding, const uint8_t *at,
                                        size_t left)
{
    if (encoding != MYSQL_ENCODING_UTF32)
        return next_utf16(at, left, encoding == MYSQL_ENCODING_UTF16LE);
    return left < 4 ? (struct decoded_char){ NO_CHARACTER, 1 } : from_scalar(four_bytes(at), 4);
}

static inline uint8_t *put_character(uint8_t *to, uint32_t c)
{
    if (c < 0x80) {
        *to++ = (uint8_t)c;
        return to;
    }
    if (c < 0x800) {
        *to++ = (uint8_t)(0xC0 | c >> 6);
    } else {
        if (c < 0x10000) {
            *to++ = (uint8_t)(0xE0 | c >> 12);
        } else {
            *to++ = (uint8_t)(0xF0 | c >> 18);
            *to++ = (uint8_t)(0x80 | (c >> 12 & 0x3F));
        }
        *to++ = (uint8_t)(0x80 | (c >> 6 & 0x3F));
    }
    *to++ = (uint8_t)(0x80 | (c & 0x3F));
    return to;
}

static uint8_t *put_decoded(uint8_t *to, struct decoded_char decoded, uint32_t substitute)
{
    return put_character(to, decoded.character == NO_CHARACTER ? substitute : decoded.character);
}

static uint8_t *convert_by_tables(uint8_t *to, const struct mysql_charset *cs, struct span text,
                                  uint32_t substitute)
{
    const uint16_t *pairs = cs->pairs;
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        uint16_t c;
        if (!cs->leads[*at]) {
            to = put_decoded(to, from_table(cs->singles[*at++], 1), substitute);
        } else if (end - at > 1 &&
                   (c = pairs[(at[0] << 8 | at[1]) & (PAIRS - 1)]) != MYSQL_CHAR_UNDEFINED) {
            to = put_character(to, c);
            at += 2;
        } else {
            struct decoded_char decoded = next_unpaired(cs, at, (size_t)(end - at));
            to = put_decoded(to, decoded, substitute);
            at += decoded.size;
        }
    }
    return to;
}

static uint8_t *convert_unicode(uint8_t *to, enum mysql_encoding encoding, struct span text,
                                uint32_t substitute)
{
    for (size_t at = 0; at < text.size;) {
        struct decoded_char decoded = next_unicode(encoding, text.data + at, text.size - at);
        to = put_decoded(to, decoded, substitute);
        at += decoded.size;
    }
    return to;
}

static struct span convert(const struct mysql_charset *cs, struct span text, uint32_t substitute,
                           struct buf *scratch)
{
    enum mysql_encoding encoding = cs->definition->encoding;
    scratch->size = 0;
    if (encoding == MYSQL_ENCODING_UTF8) {
        utf8_add_repaired(scratch, text);
    } else if (encoding == MYSQL_ENCODING_BINARY) {
        utf8_add_binary(scratch, text);
    } else {
        uint8_t *to = buf_reserve(scratch, text.size * 3); /* no byte grows to more */
        to = cs->definition->iconv_name ? convert_by_tables(to, cs, text, substitute)
                                        : convert_unicode(to, encoding, text, substitute);
        scratch->size = (size_t)(to - scratch->data);
    }
    return buf_span(scratch);
}

bool mysql_charset_keeps_ascii(const struct mysql_charset *cs)
{
    return cs->keeps_ascii || cs->definition->encoding == MYSQL_ENCODING_UTF8 ||
           cs->definition->encoding == MYSQL_ENCODING_BINARY;
}

static inline bool needs_no_change(const struct mysql_charset *cs, struct span text)
{
    if (cs->definition->encoding == MYSQL_ENCODING_UTF8 ||
        cs->definition->encoding == MYSQL_ENCODING_UTF8_OR_SINGLE)
        return utf8_valid(text);
    return mysql_charset_keeps_ascii(cs) && utf8_is_ascii(text);
}

struct span mysql_charset_decode(const struct mysql_charset *cs, struct span text,
                                 struct buf *scratch)
{
    return needs_no_change(cs, text) ? text : convert(cs, text, 0xFFFD, scratch);
}

struct span mysql_charset_decode_sql(const struct mysql_charset *cs, struct span text,
                                     struct buf *scratch)
{
    return needs_no_change(cs, text) ? text : convert(cs, text, '?', scratch);
}

static bool add_latin1_bytes(struct buf *bytes, struct span text)
{
    const struct mysql_charset *latin1 = mysql_charset_find("latin1");
    while (latin1 && text.size > 0) {
        uint32_t c;
        size_t size = utf8_decode(text, &c);
        unsigned byte = size > 0 && c <= 0xFF ? c : 0x80;
        while (size > 0 && byte <= 0xFF && latin1->singles[byte] != c)
            byte++;
        if (size == 0 || byte > 0xFF)
            return false;
        buf_add_byte(bytes, (uint8_t)byte);
        text = span_from(text, size);
    }
    return latin1 != NULL;
}

struct span mysql_charset_reinterpret(const struct mysql_charset *cs, struct span text,
                                      struct buf *scratch)
{
    if (mysql_charset_keeps_ascii(cs) && utf8_is_ascii(text))
        return text;
    struct buf bytes = { 0 };
    if (add_latin1_bytes(&bytes, text)) {
        text = mysql_charset_decode(cs, buf_span(&bytes), scratch);
        if (text.data == bytes.data) {
            scratch->size = 0;
            buf_add_span(scratch, text);
            text = buf_span(scratch);
        }
    }
    buf_free(&bytes);
    return text;
}

bool mysql_charset_may_be_latin1(const struct mysql_charset *cs, struct span text)
{
    struct buf bytes = { 0 };
    bool may_be_latin1 = cs->definition->encoding == MYSQL_ENCODING_UTF8_OR_SINGLE &&
                         add_latin1_bytes(&bytes, text) && !utf8_valid(buf_span(&bytes));
    buf_free(&bytes);
    return may_be_latin1;
}
