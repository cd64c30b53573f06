#include "source/mysql/ddl/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/utf8.h"

enum {
    MAX_QUOTED_IN_ERROR = 32 /* bytes */
};

/* Returns the byte at the offset ahead, or 0 beyond the end. */
static uint8_t peek(const struct input *c, size_t ahead)
{
    return ahead < c->left ? c->at[ahead] : 0;
}

static void advance(struct input *c, size_t size)
{
    if (!input_skip(c, size))
        *c = (struct input){ c->at + c->left, 0 };
}

static bool skip_text(struct input *c, const char *text)
{
    size_t size = strlen(text);
    return size <= c->left && memcmp(c->at, text, size) == 0 && input_skip(c, size);
}

static size_t digits_at(const struct input *c, size_t from)
{
    size_t count = 0;
    while (isdigit(peek(c, from + count)))
        count++;
    return count;
}

static bool is_word_byte(uint8_t byte)
{
    return byte >= 0x80 || isalnum(byte) || byte == '_' || byte == '$';
}

/* Skips the rest of a comment. A version comment may contain one other: see may_nest. */
static void skip_comment(struct mysql_lexer *l, bool may_nest)
{
    struct input *c = &l->at.rest;
    for (bool nested = false; c->left > 0;) {
        if (skip_text(c, "*/")) {
            if (!nested)
                return;
            nested = false;
        } else if (may_nest && !nested && skip_text(c, "/*")) {
            nested = true;
        } else {
            advance(c, 1);
        }
    }
    mysql_lexer_refuse(l, "a comment has no end");
}

static void enter_version_comment(struct mysql_lexer *l, bool for_mariadb)
{
    struct input *c = &l->at.rest;
    const struct mysql_syntax *d = &l->syntax;
    size_t digits = digits_at(c, 0);
    bool six = digits >= 6 && (d->mariadb || (d->version >= 80034 && isspace(peek(c, 6))));
    size_t size = six ? 6 : digits >= 5 ? 5 : 0;
    uint64_t version;
    if (!number_parse((struct span){ c->at, size }, &version))
        version = 0;
    advance(c, size);
    /* MariaDB treats the versions from 5.7 on as MySQL's, whose syntax it may lack, and skips
     * them. */
    bool foreign = d->mariadb && !for_mariadb && version >= 50700 && version <= 99999;
    if (foreign || version > d->version)
        skip_comment(l, true);
    else
        l->at.in_version_comment = true;
}

static void skip_blanks(struct mysql_lexer *l)
{
    for (struct input *c = &l->at.rest; c->left > 0;) {
        uint8_t byte = peek(c, 0);
        if (isspace(byte) || byte == 0) {
            advance(c, 1);
        } else if (byte == '#' || (byte == '-' && peek(c, 1) == '-' && peek(c, 2) <= ' ')) {
            while (c->left > 0 && peek(c, 0) != '\n')
                advance(c, 1);
        } else if (l->at.in_version_comment && skip_text(c, "*/")) {
            l->at.in_version_comment = false;
        } else if (skip_text(c, "/*!")) {
            enter_version_comment(l, false);
        } else if (l->syntax.mariadb && skip_text(c, "/*M!")) {
            enter_version_comment(l, true);
        } else if (skip_text(c, "/*")) {
            skip_comment(l, false);
        } else {
            return;
        }
    }
}

static uint8_t closing_quote(uint8_t opening)
{
    return opening == '[' ? ']' : opening;
}

static bool has_escapes(const struct mysql_lexer *l)
{
    return l->at.kind == MYSQL_TOKEN_STRING && !(l->syntax.mode & MYSQL_MODE_NO_BACKSLASH_ESCAPES);
}

static size_t quoted_size(struct mysql_lexer *l)
{
    const struct input *c = &l->at.rest;
    uint8_t quote = closing_quote(peek(c, 0));
    for (size_t i = 1; i < c->left; i++) {
        uint8_t byte = peek(c, i);
        if (byte == '\\' && l->syntax.mode_unsure)
            mysql_lexer_refuse(
                l, "the binlog does not show under which sql_mode a backslash was read");
        if ((byte == '\\' && has_escapes(l)) || (byte == quote && peek(c, i + 1) == quote))
            i++;
        else if (byte == quote)
            return i + 1;
    }
    mysql_lexer_refuse(l, "a quotation has no end");
    l->at.kind = MYSQL_TOKEN_END;
    return c->left;
}

/* Returns 0 if no number is next. A name may start with digits too. */
static size_t number_size(const struct input *c)
{
    size_t whole = digits_at(c, 0), size = whole;
    if (peek(c, size) == '.' && (whole > 0 || isdigit(peek(c, 1))))
        size += 1 + digits_at(c, size + 1);
    if (size > 0 && tolower(peek(c, size)) == 'e') {
        size_t from = size + 1 + (peek(c, size + 1) == '+' || peek(c, size + 1) == '-');
        if (isdigit(peek(c, from)))
            size = from + digits_at(c, from);
    }
    return size == whole && is_word_byte(peek(c, size)) ? 0 : size;
}

static enum mysql_token_kind kind_of_quote(const struct mysql_syntax *d, uint8_t byte)
{
    if (byte == '`' || (byte == '"' && d->mode & MYSQL_MODE_ANSI_QUOTES) ||
        (byte == '[' && d->mariadb && d->mode & MYSQL_MODE_MSSQL))
        return MYSQL_TOKEN_NAME;
    return byte == '\'' || byte == '"' ? MYSQL_TOKEN_STRING : MYSQL_TOKEN_PUNCT;
}

/* Sets the kind of the token that is next, and returns its size. */
static size_t measure_token(struct mysql_lexer *l, bool may_be_number)
{
    const struct input *c = &l->at.rest;
    l->at.kind = c->left == 0 ? MYSQL_TOKEN_END : kind_of_quote(&l->syntax, peek(c, 0));
    if (l->at.kind != MYSQL_TOKEN_PUNCT)
        return l->at.kind == MYSQL_TOKEN_END ? 0 : quoted_size(l);
    size_t size = may_be_number ? number_size(c) : 0;
    if (size > 0) {
        l->at.kind = MYSQL_TOKEN_NUMBER;
        return size;
    }
    while (is_word_byte(peek(c, size)))
        size++;
    if (size > 0)
        l->at.kind = MYSQL_TOKEN_WORD;
    return size > 0 ? size : 1;
}

void mysql_lexer_next(struct mysql_lexer *l)
{
    const uint8_t *last_end = l->at.rest.at;
    bool after_dot = l->at.kind == MYSQL_TOKEN_PUNCT && l->at.text.data[0] == '.';
    bool after_name = l->at.kind == MYSQL_TOKEN_WORD || l->at.kind == MYSQL_TOKEN_NAME;
    skip_blanks(l);
    /* In db.1e2 neither the dot nor what follows it is a number. */
    bool qualified =
        l->at.rest.at == last_end && (after_dot || (after_name && peek(&l->at.rest, 0) == '.'));
    size_t size = measure_token(l, !qualified);
    l->at.text = (struct span){ l->at.rest.at, size };
    advance(&l->at.rest, size);
}

void mysql_lexer_open(struct mysql_lexer *l, struct span sql, struct mysql_syntax syntax)
{
    *l = (struct mysql_lexer){ .at.rest = input_over(sql.data ? sql : span_of("")),
                               .syntax = syntax };
    mysql_lexer_next(l);
}

void *mysql_lexer_own(struct mysql_lexer *l, void *memory)
{
    buf_add(&l->owned, &memory, sizeof memory);
    return memory;
}

void mysql_lexer_close(struct mysql_lexer *l)
{
    void **owned = (void **)l->owned.data;
    for (size_t i = 0; i < l->owned.size / sizeof *owned; i++)
        free(owned[i]);
    buf_free(&l->owned);
}

static bool token_is(const struct mysql_lexer *l, const char *word, size_t size)
{
    return (l->at.kind == MYSQL_TOKEN_WORD || l->at.kind == MYSQL_TOKEN_PUNCT) &&
           l->at.text.size == size && strncasecmp((const char *)l->at.text.data, word, size) == 0;
}

void mysql_lexer_skip(struct mysql_lexer *l)
{
    size_t depth = 0;
    do {
        if (l->at.kind == MYSQL_TOKEN_END) {
            mysql_lexer_fail(l);
            return;
        }
        if (token_is(l, "(", 1))
            depth++;
        else if (depth > 0 && token_is(l, ")", 1))
            depth--;
        mysql_lexer_next(l);
    } while (depth > 0);
}

/* A word is no keyword if a dot and a name follow it without a blank, as in key.a. */
static bool is_qualifier(const struct mysql_lexer *l)
{
    return l->at.kind == MYSQL_TOKEN_WORD && peek(&l->at.rest, 0) == '.' &&
           is_word_byte(peek(&l->at.rest, 1));
}

bool mysql_lexer_accept(struct mysql_lexer *l, const char *pattern)
{
    const struct mysql_lexer_state start = l->at;
    for (const char *word = pattern; *word; word += *word != 0) {
        size_t size = strcspn(word, " |");
        if (token_is(l, word, size) && (!is_qualifier(l) || strncmp(word + size, " .", 2) == 0)) {
            mysql_lexer_next(l);
            word += size;
            if (*word != ' ')
                return true;
        } else {
            l->at = start;
            word += strcspn(word, "|");
        }
    }
    return false;
}

bool mysql_lexer_sees(struct mysql_lexer *l, const char *pattern)
{
    const struct mysql_lexer_state start = l->at;
    bool seen = mysql_lexer_accept(l, pattern);
    l->at = start;
    return seen;
}

void mysql_lexer_expect(struct mysql_lexer *l, const char *pattern)
{
    if (!mysql_lexer_accept(l, pattern))
        mysql_lexer_fail(l);
}

static void add_escaped(struct buf *b, uint8_t byte)
{
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\032";
    const char *letter = byte ? strchr(letters, byte) : NULL;
    if (byte == '%' || byte == '_')
        buf_add_byte(b, '\\');
    buf_add_byte(b, letter ? (uint8_t)meanings[letter - letters] : byte);
}

/* Consumes the token and returns its value, which is followed by a zero byte and owned by l. */
static struct buf read_value(struct mysql_lexer *l)
{
    struct span text = l->at.text;
    struct buf value = { 0 };
    if (l->at.kind == MYSQL_TOKEN_WORD)
        buf_add_span(&value, text);
    for (size_t i = 1; l->at.kind != MYSQL_TOKEN_WORD && i + 1 < text.size; i++) {
        if (text.data[i] == '\\' && has_escapes(l)) {
            add_escaped(&value, text.data[++i]);
        } else {
            buf_add_byte(&value, text.data[i]);
            i += text.data[i] == closing_quote(text.data[0]);
        }
    }
    buf_text(&value);
    mysql_lexer_own(l, value.data);
    mysql_lexer_next(l);
    return value;
}

/* Whether the token is in double quotes while ANSI_QUOTES is not known. It then counts as whichever
 * of a name and a string the parser expects. */
static bool is_name_or_string(const struct mysql_lexer *l)
{
    return l->syntax.mode_unsure && l->at.kind != MYSQL_TOKEN_END && l->at.text.data[0] == '"';
}

bool mysql_lexer_sees_name(const struct mysql_lexer *l)
{
    struct span text = l->at.text;
    if (l->at.kind == MYSQL_TOKEN_NAME || is_name_or_string(l))
        return text.size > 2 && !memchr(text.data, 0, text.size);
    return l->at.kind == MYSQL_TOKEN_WORD;
}

const char *mysql_lexer_name(struct mysql_lexer *l)
{
    if (mysql_lexer_sees_name(l))
        return (const char *)read_value(l).data;
    mysql_lexer_fail(l);
    return "";
}

bool mysql_lexer_sees_table_name(struct mysql_lexer *l)
{
    return mysql_lexer_sees_name(l) || mysql_lexer_sees(l, ".");
}

struct table_name mysql_lexer_table_name(struct mysql_lexer *l, const char *default_schema)
{
    mysql_lexer_accept(l, ".");
    const char *first = mysql_lexer_name(l);
    if (mysql_lexer_accept(l, "."))
        return (struct table_name){ first, mysql_lexer_name(l) };
    return (struct table_name){ default_schema, first };
}

const char *mysql_lexer_member_name(struct mysql_lexer *l)
{
    int dots_left = mysql_lexer_accept(l, ".") ? 0 : 2;
    const char *name = mysql_lexer_name(l);
    while (dots_left-- > 0 && mysql_lexer_accept(l, "."))
        name = mysql_lexer_name(l);
    return name;
}

struct span mysql_lexer_string(struct mysql_lexer *l)
{
    if (l->at.kind != MYSQL_TOKEN_STRING && !is_name_or_string(l)) {
        mysql_lexer_fail(l);
        return span_of("");
    }
    struct buf value = read_value(l);
    return buf_span(&value);
}

const char *mysql_lexer_setting(struct mysql_lexer *l)
{
    if (l->at.kind != MYSQL_TOKEN_STRING && !mysql_lexer_sees_name(l))
        return mysql_lexer_name(l);
    struct buf value = read_value(l);
    for (size_t i = 0; i < value.size; i++)
        value.data[i] = (uint8_t)tolower(value.data[i]);
    return (const char *)value.data;
}

uint64_t mysql_lexer_number(struct mysql_lexer *l)
{
    struct input text = input_over(l->at.text);
    uint64_t value;
    if (l->at.kind != MYSQL_TOKEN_NUMBER ||
        !number_parse((struct span){ text.at, digits_at(&text, 0) }, &value) ||
        value > UINT32_MAX) {
        mysql_lexer_fail(l);
        return 0;
    }
    mysql_lexer_next(l);
    return value;
}

void mysql_lexer_refuse(struct mysql_lexer *l, const char *error)
{
    if (!l->at.error)
        l->at.error = error;
}

void mysql_lexer_fail(struct mysql_lexer *l)
{
    if (l->at.kind == MYSQL_TOKEN_END)
        mysql_lexer_refuse(l, "its text ends too soon");
    if (l->at.error)
        return;
    /* Quote one token and never a string, since a table's options may contain a password. */
    struct span near = l->at.kind == MYSQL_TOKEN_STRING ? span_of("'...'") : l->at.text;
    if (near.size > MAX_QUOTED_IN_ERROR)
        near.size = MAX_QUOTED_IN_ERROR;
    struct buf text = { 0 };
    buf_add_text(&text, "its text is not understood at \"");
    utf8_add_printable(&text, near);
    buf_add_byte(&text, '"');
    l->at.error = buf_text(&text);
    mysql_lexer_own(l, text.data);
}
