#include "source/dm8/ddl/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

static bool starts(const struct dm8_lexer *t, const char *text)
{
    size_t size = strlen(text);
    return t->rest.left >= size && strncasecmp((const char *)t->rest.at, text, size) == 0;
}

/* Moves on by size bytes, or to the end. */
static void advance(struct dm8_lexer *t, size_t size)
{
    if (!input_skip(&t->rest, size))
        t->rest.left = 0;
}

/* Moves past the next occurrence of end. Returns false, at the end of the text, if there is none.
 */
static bool pass(struct dm8_lexer *t, const char *end)
{
    const uint8_t *found = memmem(t->rest.at, t->rest.left, end, strlen(end));
    advance(t, found ? (size_t)(found - t->rest.at) + strlen(end) : t->rest.left);
    return found;
}

/* A hint is a comment too, but MySQL would execute one that starts with "!". */
static void pass_block_comment(struct dm8_lexer *t)
{
    size_t depth = 0;
    t->broken |= starts(t, "/*!");
    do {
        bool opens = starts(t, "/*") && (depth == 0 || t->nesting != DM8_NESTING_OFF),
             closes = starts(t, "*/");
        depth = depth + opens - closes;
        t->broken |= depth > 1 && t->nesting == DM8_NESTING_UNKNOWN;
        advance(t, opens || closes ? 2 : 1);
    } while (depth > 0 && t->rest.left > 0);
    t->broken |= depth > 0;
}

/* Whether a carriage return alone ends the line is not known. */
static void pass_line_comment(struct dm8_lexer *t)
{
    for (bool returned = false; t->rest.left > 0 && *t->rest.at != '\n'; advance(t, 1)) {
        returned |= *t->rest.at == '\r';
        t->broken |= returned && *t->rest.at > ' ';
    }
}

static void pass_blanks(struct dm8_lexer *t)
{
    while (t->rest.left > 0) {
        if (*t->rest.at <= ' ')
            advance(t, 1);
        else if (starts(t, "--") || starts(t, "//") || starts(t, "# "))
            pass_line_comment(t);
        else if (starts(t, "/*"))
            pass_block_comment(t);
        else
            return;
    }
}

static void pass_quoted(struct dm8_lexer *t, bool backslash_escapes)
{
    uint8_t quote = *t->rest.at;
    for (advance(t, 1); t->rest.left > 0;) {
        uint8_t c = *t->rest.at;
        bool doubled = c == quote && t->rest.left > 1 && t->rest.at[1] == quote;
        advance(t, doubled || (c == '\\' && backslash_escapes) ? 2 : 1);
        if (c == quote && !doubled)
            return;
    }
    t->broken = true;
}

/* Q'[...]', with any delimiter. */
static void pass_delimited(struct dm8_lexer *t)
{
    static const char opening[] = "([{<", closing[] = ")]}>";
    char end[] = { (char)t->rest.at[2], '\'', '\0' };
    const char *bracket = memchr(opening, end[0], strlen(opening));
    if (bracket)
        end[0] = closing[bracket - opening];
    advance(t, 3);
    t->broken |= !pass(t, end);
}

static bool in_word(uint8_t c)
{
    return c >= 0x80 || isalnum(c) || c == '_' || c == '$' || c == '#';
}

/* The size of the DM8_TOKEN_FULL_WIDTH that comes next, or 0 if there is none. */
static size_t full_width_size(const struct dm8_lexer *t)
{
    static const char *const separators[] = { "\u00A0", "\u3000", "（", "）", "，", "．", "；" };
    for (size_t i = 0; *t->rest.at >= 0x80 && i < COUNT_OF(separators); i++) {
        if (starts(t, separators[i]))
            return strlen(separators[i]);
    }
    return 0;
}

static enum dm8_token_kind scan(struct dm8_lexer *t)
{
    if (t->rest.left == 0)
        return DM8_TOKEN_END;
    uint8_t c = *t->rest.at;
    if (c == ';') {
        for (; starts(t, ";"); pass_blanks(t))
            advance(t, 1);
        return t->rest.left > 0 ? DM8_TOKEN_PUNCT : DM8_TOKEN_END;
    }
    if (c == '"' || c == '`' || c == '\'') {
        pass_quoted(t, c == '\'' && t->syntax.backslash_escapes);
        return c == '\'' ? DM8_TOKEN_STRING : DM8_TOKEN_QUOTED;
    }
    if (starts(t, "Q'") && t->rest.left > 2) {
        pass_delimited(t);
        return DM8_TOKEN_STRING;
    }
    size_t wide = full_width_size(t);
    if (wide > 0) {
        advance(t, wide);
        return DM8_TOKEN_FULL_WIDTH;
    }
    do
        advance(t, 1);
    while (in_word(c) && t->rest.left > 0 && in_word(*t->rest.at) && full_width_size(t) == 0);
    return in_word(c) ? DM8_TOKEN_WORD : DM8_TOKEN_PUNCT;
}

void dm8_lexer_next(struct dm8_lexer *t)
{
    pass_blanks(t);
    const uint8_t *start = t->rest.at;
    t->kind = scan(t);
    t->text = (struct span){ start, (size_t)(t->rest.at - start) };
    if (t->broken)
        t->kind = DM8_TOKEN_END;
}

/* Whether all that is opened is closed, and no comment ends that has not begun. */
static bool is_balanced(struct dm8_lexer t, enum dm8_nesting nesting)
{
    t.nesting = nesting;
    for (dm8_lexer_next(&t); t.kind != DM8_TOKEN_END; dm8_lexer_next(&t)) {
        if (t.text.data[0] == '*' && starts(&t, "/") && !starts(&t, "/*"))
            return false;
    }
    return !t.broken;
}

/* The server has accepted the text, so a way of reading it that fails was not the server's. */
static enum dm8_nesting find_nesting(struct dm8_lexer t)
{
    if (!memmem(t.rest.at, t.rest.left, "/*", 2))
        return DM8_NESTING_UNKNOWN;
    bool on = is_balanced(t, DM8_NESTING_ON), off = is_balanced(t, DM8_NESTING_OFF);
    return on == off ? DM8_NESTING_UNKNOWN : on ? DM8_NESTING_ON : DM8_NESTING_OFF;
}

struct dm8_lexer dm8_lexer_init(struct span sql, struct dm8_syntax syntax)
{
    struct dm8_lexer t = { .rest = input_over(sql.data ? sql : span_of("")), .syntax = syntax };
    t.nesting = find_nesting(t);
    dm8_lexer_next(&t);
    return t;
}

static bool matches(const struct dm8_lexer *t, const char *word, size_t size)
{
    switch (*word) {
    case '@':
        return t->kind == DM8_TOKEN_WORD || t->kind == DM8_TOKEN_QUOTED;
    case '0':
        return t->kind == DM8_TOKEN_WORD && isdigit(t->text.data[0]);
    case '\'': /* MySQL's may be in double quotes */
        return t->kind == DM8_TOKEN_STRING || (t->kind == DM8_TOKEN_QUOTED && *t->text.data == '"');
    case '(':
    case ';':
        return t->kind == DM8_TOKEN_PUNCT && t->text.data[0] == (uint8_t)*word;
    default:
        return (t->kind == DM8_TOKEN_WORD || t->kind == DM8_TOKEN_PUNCT) &&
               (word[size - 1] == '_' ? t->text.size >= size : t->text.size == size) &&
               strncasecmp((const char *)t->text.data, word, size) == 0;
    }
}

static bool take_phrase(struct dm8_lexer *t, const char *phrase)
{
    for (;;) {
        size_t size = strcspn(phrase, " |");
        if (!matches(t, phrase, size))
            return false;
        if (strncmp(phrase, "()", 2) == 0)
            dm8_lexer_skip(t);
        else
            dm8_lexer_next(t);
        if (phrase[size] != ' ')
            return true;
        phrase += size + 1;
    }
}

bool dm8_lexer_take(struct dm8_lexer *t, const char *phrases)
{
    for (;;) {
        struct dm8_lexer ahead = *t;
        if (take_phrase(&ahead, phrases)) {
            *t = ahead;
            return true;
        }
        phrases = strchr(phrases, '|');
        if (!phrases)
            return false;
        phrases++;
    }
}

void dm8_lexer_take_all(struct dm8_lexer *t, const char *phrases)
{
    while (dm8_lexer_take(t, phrases))
        continue;
}

bool dm8_lexer_at(const struct dm8_lexer *t, const char *phrases)
{
    struct dm8_lexer ahead = *t;
    return dm8_lexer_take(&ahead, phrases);
}

char *dm8_lexer_name(struct dm8_lexer *t)
{
    bool quoted = t->kind == DM8_TOKEN_QUOTED;
    if (!quoted && t->kind != DM8_TOKEN_WORD)
        return NULL;
    char *name = xcalloc(t->text.size + 1, 1), *to = name;
    for (size_t i = quoted; i < t->text.size - quoted; i++) {
        uint8_t c = t->text.data[i];
        bool folded = !quoted && !t->syntax.ignores_case && c < 0x80;
        *to++ = (char)(folded ? toupper(c) : c);
        i += quoted && c == t->text.data[0];
    }
    dm8_lexer_next(t);
    return name;
}

char *dm8_lexer_qualified(struct dm8_lexer *t, char **schema)
{
    char *name = dm8_lexer_name(t);
    if (!name || !dm8_lexer_take(t, "."))
        return name;
    free(*schema);
    *schema = name;
    return dm8_lexer_name(t);
}

void dm8_lexer_skip(struct dm8_lexer *t)
{
    size_t depth = 0;
    do {
        if (t->kind == DM8_TOKEN_PUNCT && t->text.data[0] == '(')
            depth++;
        else if (t->kind == DM8_TOKEN_PUNCT && t->text.data[0] == ')' && depth > 0)
            depth--;
        dm8_lexer_next(t);
    } while (depth > 0 && t->kind != DM8_TOKEN_END);
    t->broken |= depth > 0;
}
