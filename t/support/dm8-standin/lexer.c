#include "lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool in_word(char c)
{
    return c && (isalnum((unsigned char)c) || (c & 0x80) || strchr("_$#", c));
}

/* Returns NULL if it is not closed. */
static const char *skip_comment(struct session *s, const char *at)
{
    bool nests = setting(s, "NESTED_C_STYLE_COMMENT");
    for (int depth = 0; *at; at++) {
        if (at[0] == '/' && at[1] == '*' && (nests || depth == 0)) {
            depth++;
            at++;
        } else if (at[0] == '*' && at[1] == '/') {
            if (--depth == 0)
                return at + 2;
            at++;
        }
    }
    return NULL;
}

static const char *skip_blanks(struct session *s, const char *at)
{
    for (const char *close;;) {
        at += strspn(at, " \t\r\n");
        if (at[0] == '-' && at[1] == '-')
            at += strcspn(at, "\n");
        else if (at[0] == '/' && at[1] == '*' && (close = skip_comment(s, at)))
            at = close;
        else
            return at;
    }
}

static void scan_quoted(struct session *s, struct token *t, const char *end)
{
    char quote = *t->from;
    /* Under BACKSLASH_ESCAPE, a backslash stands for the letter after it. */
    char escape = quote == '\'' && setting(s, "BACKSLASH_ESCAPE") ? '\\' : quote;
    const char *at = t->from + 1;
    while (at < end && (*at != quote || at[1] == quote))
        at += (*at == quote || *at == escape) && at + 1 < end ? 2 : 1;
    if (at == end)
        fail(s, DM_SYNTAX, "a quote is not closed");
    char *text = pool_alloc(&s->pool, (size_t)(at - t->from));
    for (const char *c = t->from + 1; c < at; c++) {
        c += *c == quote || *c == escape;
        text[t->size++] = *c;
    }
    t->kind = quote == '\'' ? TOKEN_STRING : TOKEN_QUOTED;
    t->text = text;
    t->to = at + 1;
}

static const char *scan_number(const char *at)
{
    at += strspn(at, "0123456789.");
    if (*at != 'e' && *at != 'E')
        return at;
    const char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
    return is_digit(*exponent) ? exponent + strspn(exponent, "0123456789") : at;
}

static void scan_plain(struct session *s, struct token *t)
{
    static const char *const pairs[] = { "<=", ">=", "<>", "!=", "=>", "||" };
    const char *at = t->from;
    if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X')) {
        t->kind = TOKEN_HEX;
        t->to = at + 2 + strspn(at + 2, "0123456789abcdefABCDEF");
    } else if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1]))) {
        t->kind = TOKEN_NUMBER;
        t->to = scan_number(at);
    } else if (in_word(*at)) {
        t->kind = TOKEN_WORD;
        for (t->to = at; in_word(*t->to);)
            t->to++;
    } else {
        t->kind = *at == '?' ? TOKEN_PARAMETER : TOKEN_SYMBOL;
        t->to = at + 1;
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            t->to += strncmp(at, pairs[i], 2) == 0;
    }
    t->size = (size_t)(t->to - at);
    char *text = pool_copy(&s->pool, at, t->size);
    for (char *c = text; *c; c++)
        if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    t->text = text;
}

struct lexer lex(struct session *s, const char *sql, size_t size)
{
    struct lexer l = { .s = s, .sql = pool_copy(&s->pool, sql, size) };
    const char *end = l.sql + size;
    struct token *tokens = NULL;
    size_t count = 0, room = 0;
    for (const char *at = l.sql;; at = tokens[count++].to) {
        if (count == room)
            tokens = resize(tokens, (room = room * 2 + 64) * sizeof *tokens);
        struct token *t = &tokens[count];
        at = failed(s) ? end : skip_blanks(s, at);
        *t = (struct token){ .text = "", .from = at, .to = at };
        if (at == end)
            break;
        if (*at == '"' || *at == '\'' || (*at == '`' && setting(s, "COMPATIBLE_MODE") == 4))
            scan_quoted(s, t, end);
        else
            scan_plain(s, t);
        if (t->kind == TOKEN_PARAMETER)
            t->text = format(s, "%d", (int)++l.parameter_count);
    }
    if (count && tokens[count - 1].kind == TOKEN_SYMBOL && *tokens[count - 1].text == ';')
        tokens[count - 1] = tokens[count];
    l.at = (const void *)pool_copy(&s->pool, tokens, (count + 1) * sizeof *tokens);
    free(tokens);
    return l;
}

const struct token *lex_peek(const struct lexer *l)
{
    static const struct token end = { .text = "" };
    return failed(l->s) ? &end : l->at;
}

bool lex_done(const struct lexer *l)
{
    return lex_peek(l)->kind == TOKEN_END;
}

const struct token *lex_take(struct lexer *l)
{
    return lex_done(l) ? lex_peek(l) : l->at++;
}

bool lex_refuse(struct lexer *l)
{
    return fail(l->s, DM_SYNTAX, "syntax error, or SQL not known to work on DM8, near [%.60s]",
                l->at->from);
}

void lex_end(struct lexer *l)
{
    if (!lex_done(l))
        lex_refuse(l);
}

static bool spells(const struct token *t, const char *word, size_t size)
{
    return (t->kind == TOKEN_WORD || t->kind == TOKEN_SYMBOL) && t->size == size &&
           memcmp(t->text, word, size) == 0;
}

/* The number of tokens in the first phrase that matches, or 0. */
static size_t match(const struct token *at, const char *choice)
{
    size_t count = 0;
    for (;;) {
        size_t size = strcspn(choice, " |");
        if (!spells(&at[count++], choice, size)) {
            count = 0;
            size = strcspn(choice, "|");
            if (!choice[size])
                return 0;
        } else if (choice[size] != ' ') {
            return count;
        }
        choice += size + 1;
    }
}

bool lex_sees(const struct lexer *l, const char *choice)
{
    return match(lex_peek(l), choice) > 0;
}

bool lex_accept(struct lexer *l, const char *choice)
{
    size_t count = match(lex_peek(l), choice);
    l->at += count;
    return count > 0;
}

void lex_expect(struct lexer *l, const char *choice)
{
    if (!lex_accept(l, choice))
        lex_refuse(l);
}

const char *lex_name(struct lexer *l)
{
    if (lex_peek(l)->kind != TOKEN_WORD && lex_peek(l)->kind != TOKEN_QUOTED)
        lex_refuse(l);
    return lex_take(l)->text;
}

const char *lex_qualified(struct lexer *l, const char **schema)
{
    const char *first = lex_name(l);
    bool qualified = lex_accept(l, ".");
    *schema = qualified ? first : l->s->schema;
    return qualified ? lex_name(l) : first;
}

struct value lex_value(struct lexer *l)
{
    if (lex_accept(l, "NULL"))
        return value_text(NULL);
    lex_accept(l, "TIMESTAMP|DATE");
    const char *sign = lex_accept(l, "-") ? "-" : "";
    enum token_kind kind = lex_peek(l)->kind;
    if (kind == TOKEN_PARAMETER && l->parameters)
        return l->parameters[strtol(lex_take(l)->text, NULL, 10) - 1];
    if (kind != TOKEN_STRING && kind != TOKEN_NUMBER)
        lex_refuse(l);
    return value_text(format(l->s, "%s%s", sign, lex_take(l)->text));
}

const char *lex_string(struct lexer *l)
{
    struct value value = lex_value(l);
    if (!value.bytes)
        fail(l->s, DM_BAD_VALUE, "NULL is not allowed here");
    return value.bytes ? value.bytes : "";
}

int64_t lex_integer(struct lexer *l)
{
    const char *text = lex_string(l);
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end)
        fail(l->s, DM_BAD_VALUE, "[%s] is not an integer", text);
    return number;
}

const char *lex_skip(struct lexer *l, const char *stops)
{
    const char *from = l->at->from, *to = from;
    for (int depth = 0; !lex_done(l); to = lex_take(l)->to) {
        if (depth == 0 && (lex_sees(l, ")") || lex_sees(l, stops)))
            break;
        depth += lex_sees(l, "(") - lex_sees(l, ")");
    }
    return pool_copy(&l->s->pool, from, (size_t)(to - from));
}
