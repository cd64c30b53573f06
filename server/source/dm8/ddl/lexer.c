#include "source/dm8/ddl/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

static bool starts_with(const struct dm8_lexer *lex, const char *text)
{
    size_t size = strlen(text);
    return lex->rest.left >= size && strncasecmp((const char *)lex->rest.at, text, size) == 0;
}

/* Moves on by size bytes, or to the end. */
static void advance(struct dm8_lexer *lex, size_t size)
{
    if (!input_skip(&lex->rest, size))
        lex->rest.left = 0;
}

/* Moves past the next occurrence of end. Returns false, at the end of the text, if there is none.
 */
static bool skip_past(struct dm8_lexer *lex, const char *end)
{
    const uint8_t *found = memmem(lex->rest.at, lex->rest.left, end, strlen(end));
    advance(lex, found ? (size_t)(found - lex->rest.at) + strlen(end) : lex->rest.left);
    return found;
}

/* A hint is a comment too. But MySQL would execute a comment that starts with "!", so such a
 * comment sets lex->broken. */
static void skip_block_comment(struct dm8_lexer *lex)
{
    size_t depth = 0;
    lex->broken |= starts_with(lex, "/*!");
    do {
        bool opens = starts_with(lex, "/*") && (depth == 0 || lex->nesting != DM8_NESTING_OFF),
             closes = starts_with(lex, "*/");
        depth = depth + opens - closes;
        lex->broken |= depth > 1 && lex->nesting == DM8_NESTING_UNKNOWN;
        advance(lex, opens || closes ? 2 : 1);
    } while (depth > 0 && lex->rest.left > 0);
    lex->broken |= depth > 0;
}

/* It is not known whether a carriage return alone ends the comment, so text after one sets
 * lex->broken. */
static void skip_line_comment(struct dm8_lexer *lex)
{
    for (bool after_cr = false; lex->rest.left > 0 && *lex->rest.at != '\n'; advance(lex, 1)) {
        after_cr |= *lex->rest.at == '\r';
        lex->broken |= after_cr && *lex->rest.at > ' ';
    }
}

static void skip_blanks(struct dm8_lexer *lex)
{
    while (lex->rest.left > 0) {
        if (*lex->rest.at <= ' ')
            advance(lex, 1);
        else if (starts_with(lex, "--") || starts_with(lex, "//") || starts_with(lex, "# "))
            skip_line_comment(lex);
        else if (starts_with(lex, "/*"))
            skip_block_comment(lex);
        else
            return;
    }
}

static void skip_quoted(struct dm8_lexer *lex, bool backslash_escapes)
{
    uint8_t quote = *lex->rest.at;
    for (advance(lex, 1); lex->rest.left > 0;) {
        uint8_t c = *lex->rest.at;
        bool doubled = c == quote && lex->rest.left > 1 && lex->rest.at[1] == quote;
        advance(lex, doubled || (c == '\\' && backslash_escapes) ? 2 : 1);
        if (c == quote && !doubled)
            return;
    }
    lex->broken = true;
}

/* Skips a string of the form Q'[...]', with any delimiter. */
static void skip_delimited(struct dm8_lexer *lex)
{
    static const char opening[] = "([{<", closing[] = ")]}>";
    char end[] = { (char)lex->rest.at[2], '\'', '\0' };
    const char *bracket = memchr(opening, end[0], strlen(opening));
    if (bracket)
        end[0] = closing[bracket - opening];
    advance(lex, 3);
    lex->broken |= !skip_past(lex, end);
}

static bool is_word_byte(uint8_t c)
{
    return c >= 0x80 || isalnum(c) || c == '_' || c == '$' || c == '#';
}

/* The size of the DM8_TOKEN_FULL_WIDTH that comes next, or 0 if there is none. */
static size_t full_width_size(const struct dm8_lexer *lex)
{
    static const char *const separators[] = { "\u00A0", "\u3000", "（", "）", "，", "．", "；" };
    for (size_t i = 0; *lex->rest.at >= 0x80 && i < COUNT_OF(separators); i++) {
        if (starts_with(lex, separators[i]))
            return strlen(separators[i]);
    }
    return 0;
}

static enum dm8_token_kind read_token(struct dm8_lexer *lex)
{
    if (lex->rest.left == 0)
        return DM8_TOKEN_END;
    uint8_t c = *lex->rest.at;
    if (c == ';') {
        for (; starts_with(lex, ";"); skip_blanks(lex))
            advance(lex, 1);
        return lex->rest.left > 0 ? DM8_TOKEN_PUNCT : DM8_TOKEN_END;
    }
    if (c == '"' || c == '`' || c == '\'') {
        skip_quoted(lex, c == '\'' && lex->syntax.backslash_escapes);
        return c == '\'' ? DM8_TOKEN_STRING : DM8_TOKEN_QUOTED;
    }
    if (starts_with(lex, "Q'") && lex->rest.left > 2) {
        skip_delimited(lex);
        return DM8_TOKEN_STRING;
    }
    size_t wide = full_width_size(lex);
    if (wide > 0) {
        advance(lex, wide);
        return DM8_TOKEN_FULL_WIDTH;
    }
    do
        advance(lex, 1);
    while (is_word_byte(c) && lex->rest.left > 0 && is_word_byte(*lex->rest.at) &&
           full_width_size(lex) == 0);
    return is_word_byte(c) ? DM8_TOKEN_WORD : DM8_TOKEN_PUNCT;
}

void dm8_lexer_next(struct dm8_lexer *lex)
{
    skip_blanks(lex);
    const uint8_t *start = lex->rest.at;
    lex->kind = read_token(lex);
    lex->text = (struct span){ start, (size_t)(lex->rest.at - start) };
    if (lex->broken)
        lex->kind = DM8_TOKEN_END;
}

/* Whether, with that nesting, every quote and comment is closed and no comment ends that has not
 * begun. */
static bool is_balanced(struct dm8_lexer lex, enum dm8_nesting nesting)
{
    lex.nesting = nesting;
    for (dm8_lexer_next(&lex); lex.kind != DM8_TOKEN_END; dm8_lexer_next(&lex)) {
        if (lex.text.data[0] == '*' && starts_with(&lex, "/") && !starts_with(&lex, "/*"))
            return false;
    }
    return !lex.broken;
}

/* The server has accepted the text, so if only one kind of nesting can read it, that is the
 * server's. */
static enum dm8_nesting detect_nesting(struct dm8_lexer lex)
{
    if (!memmem(lex.rest.at, lex.rest.left, "/*", 2))
        return DM8_NESTING_UNKNOWN;
    bool on = is_balanced(lex, DM8_NESTING_ON), off = is_balanced(lex, DM8_NESTING_OFF);
    if (on == off)
        return DM8_NESTING_UNKNOWN;
    return on ? DM8_NESTING_ON : DM8_NESTING_OFF;
}

struct dm8_lexer dm8_lexer_init(struct span sql, struct dm8_syntax syntax)
{
    struct dm8_lexer lex = { .rest = input_over(sql.data ? sql : span_of("")), .syntax = syntax };
    lex.nesting = detect_nesting(lex);
    dm8_lexer_next(&lex);
    return lex;
}

static bool matches(const struct dm8_lexer *lex, const char *word, size_t size)
{
    switch (*word) {
    case '@':
        return lex->kind == DM8_TOKEN_WORD || lex->kind == DM8_TOKEN_QUOTED;
    case '0':
        return lex->kind == DM8_TOKEN_WORD && isdigit(lex->text.data[0]);
    case '\'': /* in MySQL's syntax, a string may be in double quotes */
        return lex->kind == DM8_TOKEN_STRING ||
               (lex->kind == DM8_TOKEN_QUOTED && *lex->text.data == '"');
    case '(':
    case ';':
        return lex->kind == DM8_TOKEN_PUNCT && lex->text.data[0] == (uint8_t)*word;
    default:
        return (lex->kind == DM8_TOKEN_WORD || lex->kind == DM8_TOKEN_PUNCT) &&
               (word[size - 1] == '_' ? lex->text.size >= size : lex->text.size == size) &&
               strncasecmp((const char *)lex->text.data, word, size) == 0;
    }
}

static bool accept_phrase(struct dm8_lexer *lex, const char *phrase)
{
    for (;;) {
        size_t size = strcspn(phrase, " |");
        if (!matches(lex, phrase, size))
            return false;
        if (strncmp(phrase, "()", 2) == 0)
            dm8_lexer_skip(lex);
        else
            dm8_lexer_next(lex);
        if (phrase[size] != ' ')
            return true;
        phrase += size + 1;
    }
}

bool dm8_lexer_accept(struct dm8_lexer *lex, const char *phrases)
{
    for (;;) {
        struct dm8_lexer ahead = *lex;
        if (accept_phrase(&ahead, phrases)) {
            *lex = ahead;
            return true;
        }
        phrases = strchr(phrases, '|');
        if (!phrases)
            return false;
        phrases++;
    }
}

void dm8_lexer_accept_all(struct dm8_lexer *lex, const char *phrases)
{
    while (dm8_lexer_accept(lex, phrases))
        continue;
}

bool dm8_lexer_at(const struct dm8_lexer *lex, const char *phrases)
{
    struct dm8_lexer ahead = *lex;
    return dm8_lexer_accept(&ahead, phrases);
}

char *dm8_lexer_name(struct dm8_lexer *lex)
{
    bool quoted = lex->kind == DM8_TOKEN_QUOTED;
    if (!quoted && lex->kind != DM8_TOKEN_WORD)
        return NULL;
    char *name = xcalloc(lex->text.size + 1, 1), *to = name;
    for (size_t i = quoted; i < lex->text.size - quoted; i++) {
        uint8_t c = lex->text.data[i];
        bool folded = !quoted && !lex->syntax.ignores_case && c < 0x80;
        *to++ = (char)(folded ? toupper(c) : c);
        i += quoted && c == lex->text.data[0];
    }
    dm8_lexer_next(lex);
    return name;
}

char *dm8_lexer_qualified(struct dm8_lexer *lex, char **schema)
{
    char *name = dm8_lexer_name(lex);
    if (!name || !dm8_lexer_accept(lex, "."))
        return name;
    free(*schema);
    *schema = name;
    return dm8_lexer_name(lex);
}

void dm8_lexer_skip(struct dm8_lexer *lex)
{
    size_t depth = 0;
    do {
        if (lex->kind == DM8_TOKEN_PUNCT && lex->text.data[0] == '(')
            depth++;
        else if (lex->kind == DM8_TOKEN_PUNCT && lex->text.data[0] == ')' && depth > 0)
            depth--;
        dm8_lexer_next(lex);
    } while (depth > 0 && lex->kind != DM8_TOKEN_END);
    lex->broken |= depth > 0;
}
