#include "source/mysql/ddl/label.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "db/mysql_charset.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/charset_names.h"

enum {
    PLANE_SIZE = 0x10000,
    REPLACEMENT = 0xFFFD,
};

/* Converts digits of 4 bits or of 1 bit each to bytes, with leading zeros up to whole bytes. */
static struct span bytes_of_digits(struct mysql_lexer *l, struct span digits, unsigned bits)
{
    size_t size = (digits.size * bits + 7) / 8;
    uint8_t *bytes = mysql_lexer_own(l, xcalloc(size + 1, 1));
    for (size_t i = 0; i < digits.size; i++) {
        int digit = tolower(digits.data[digits.size - 1 - i]);
        unsigned value = (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
        if (!isxdigit(digit) || value >> bits)
            mysql_lexer_refuse(l, "a label has a wrong digit");
        bytes[size - 1 - i * bits / 8] |= (uint8_t)(value << i * bits % 8);
    }
    return (struct span){ bytes, size };
}

static struct mysql_label parse_label(struct mysql_lexer *l)
{
    struct span word = l->at.text;
    if (l->at.kind != MYSQL_TOKEN_WORD)
        return (struct mysql_label){ mysql_lexer_string(l), false };
    if (mysql_lexer_accept(l, "X|B"))
        return (struct mysql_label){
            bytes_of_digits(l, mysql_lexer_string(l), tolower(word.data[0]) == 'x' ? 4 : 1), true
        };
    if (word.size < 3 || word.data[0] != '0' || (word.data[1] != 'x' && word.data[1] != 'b'))
        return (struct mysql_label){ mysql_lexer_string(l), false };
    mysql_lexer_next(l);
    struct span digits = { word.data + 2, word.size - 2 };
    return (struct mysql_label){ bytes_of_digits(l, digits, word.data[1] == 'x' ? 4 : 1), true };
}

const struct mysql_label *mysql_label_parse_list(struct mysql_lexer *l, size_t *count)
{
    struct buf list = { 0 };
    mysql_lexer_expect(l, "(");
    do {
        struct mysql_label label = parse_label(l);
        buf_add(&list, &label, sizeof label);
    } while (mysql_lexer_accept(l, ","));
    mysql_lexer_expect(l, ")");
    *count = list.size / sizeof(struct mysql_label);
    return mysql_lexer_own(l, list.data);
}

/* The characters that a character set can encode. They are found when first needed, by decoding all
 * its byte sequences. */
struct repertoire {
    const char *charset;
    bool *contains; /* a flag for each of PLANE_SIZE code points */
};

static void add_to_repertoire(struct repertoire *r, const struct mysql_charset *cs,
                              struct span bytes, struct buf *scratch)
{
    uint32_t c;
    struct span text = mysql_charset_decode(cs, bytes, scratch);
    if (text.size > 0 && utf8_decode(text, &c) == text.size && c < PLANE_SIZE)
        r->contains[c] = true;
}

static void fill_repertoire(struct repertoire *r)
{
    const struct mysql_charset *cs = mysql_charset_find(r->charset);
    unsigned width = mysql_charset_max_bytes(r->charset);
    struct buf scratch = { 0 };
    r->contains = xcalloc(PLANE_SIZE, sizeof *r->contains);
    for (unsigned lead = 0x80; cs && lead <= 0xFF; lead++) {
        uint8_t bytes[] = { 0x8F, (uint8_t)lead, 0 }; /* 0x8F opens EUC-JP's longer characters */
        add_to_repertoire(r, cs, (struct span){ bytes + 1, 1 }, &scratch);
        for (unsigned trail = 0x40; width > 1 && trail < 0xFF; trail++) {
            bytes[2] = (uint8_t)trail;
            add_to_repertoire(r, cs, (struct span){ bytes + 1, 2 }, &scratch);
            if (width > 2)
                add_to_repertoire(r, cs, (struct span){ bytes, 3 }, &scratch);
        }
    }
    buf_free(&scratch);
}

static bool can_encode(struct repertoire *r, uint32_t c)
{
    if (c < 0x80 || !r->charset || mysql_charset_name_is_binary(r->charset) ||
        mysql_charset_max_bytes(r->charset) == 4)
        return true;
    if (c >= PLANE_SIZE || mysql_charset_name_is_utf8(r->charset) ||
        mysql_charset_name_is_wide(r->charset))
        return c < PLANE_SIZE;
    if (!r->contains)
        fill_repertoire(r);
    return r->contains[c];
}

struct label_formatter {
    const struct mysql_syntax *syntax;
    const char *client;
    struct repertoire connection, column;
    struct buf scratch;
};

static void add_character(struct buf *out, uint32_t c)
{
    const char *escape = c == '\''   ? "''"
                         : c == '\\' ? "\\\\"
                         : c == '\n' ? "\\n"
                         : c == '\r' ? "\\r"
                         : c == 0    ? "\\0"
                                     : NULL;
    if (escape)
        buf_add_text(out, escape);
    else
        utf8_add(out, c);
}

void mysql_label_add_escaped(struct buf *out, struct span text)
{
    uint32_t c;
    for (size_t size; text.size > 0 && (size = utf8_decode(text, &c)) > 0;) {
        add_character(out, c);
        text = span_from(text, size);
    }
}

static bool is_read_as_utf8(const char *charset)
{
    return charset &&
           (mysql_charset_name_is_binary(charset) || mysql_charset_name_is_utf8(charset));
}

/* Whether it can be predicted how the server stores c, a character beyond ASCII. */
static bool is_predictable(const struct label_formatter *s, const struct mysql_label *label,
                           uint32_t c)
{
    if (c == REPLACEMENT)
        return false;
    if (mysql_charset_name_is_binary(s->column.charset))
        return c < PLANE_SIZE && (label->raw || !s->connection.charset ||
                                  mysql_charset_name_is_utf8(s->connection.charset));
    if (label->raw || (!mysql_charset_name_is_binary(s->client) &&
                       !mysql_charset_name_is_binary(s->connection.charset)))
        return true;
    /* The bytes reach the column as they were sent. */
    return is_read_as_utf8(s->client) && is_read_as_utf8(s->connection.charset) &&
           mysql_charset_name_is_utf8(s->column.charset) &&
           (c < PLANE_SIZE || mysql_charset_max_bytes(s->column.charset) == 4);
}

static bool format_label(struct label_formatter *s, const struct mysql_label *label,
                         struct buf *out)
{
    struct span text = label->value;
    bool binary = mysql_charset_name_is_binary(s->column.charset);
    if (label->raw && !binary) {
        const struct mysql_charset *cs = mysql_charset_find(s->column.charset);
        if (!cs)
            return false;
        text = mysql_charset_decode(cs, text, &s->scratch);
    }
    while (!binary && text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    for (struct input rest = input_over(text); rest.left > 0;) {
        uint32_t c;
        size_t size = utf8_decode(input_rest(&rest), &c);
        if (size == 0 || !input_skip(&rest, size) || (c >= 0x80 && !is_predictable(s, label, c)))
            return false;
        if (c == 0 && !s->syntax->mariadb && s->syntax->version < 80000)
            return false; /* 5.7 garbles such a label */
        bool kept = label->raw || (can_encode(&s->connection, c) && can_encode(&s->column, c));
        add_character(out, kept ? c : '?');
    }
    return true;
}

bool mysql_label_format_list(const struct mysql_label *labels, size_t count, const char *charset,
                             struct mysql_literal_charsets charsets, const struct mysql_syntax *d,
                             struct buf *out)
{
    struct label_formatter s = {
        .syntax = d,
        .client = charsets.client,
        .connection.charset = charsets.connection,
        .column.charset = charset,
    };
    bool formatted = true;
    for (size_t i = 0; formatted && i < count; i++) {
        buf_add_text(out, i == 0 ? "('" : "','");
        formatted = format_label(&s, &labels[i], out);
    }
    buf_add_text(out, "')");
    free(s.connection.contains);
    free(s.column.contains);
    buf_free(&s.scratch);
    return formatted;
}
