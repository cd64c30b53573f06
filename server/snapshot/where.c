#include "snapshot/where.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static const char *const forbidden_symbols[] = { ";", "--", "/*", "#", ":=" };
static const char *const forbidden_words[] = { "INTO", "UPDATE", "SHARE", "GET_LOCK" };

static bool refuse(struct error *err, const char *what)
{
    error_set(err, "the condition is refused: it has %s", what);
    return error_hint(err, "Give one SQL expression, without comments. If a column's name is "
                           "refused, quote it.");
}

/* Returns what follows the closing quote, or NULL. A doubled quote reads as two strings. */
static const char *skip_quoted(const char *at, bool escapes)
{
    for (char quote = *at++; *at; at++) {
        if (*at == quote)
            return at + 1;
        if (*at == '\\' && escapes && quote != '`' && at[1])
            at++;
    }
    return NULL;
}

static size_t word_size(const char *at)
{
    size_t size = 0;
    while (isalpha((unsigned char)at[size]) || at[size] == '_')
        size++;
    return size;
}

/* Returns the forbidden symbol or word that starts at `at`, or NULL. word is word_size(at). */
static const char *find_forbidden(const char *at, size_t word)
{
    for (size_t i = 0; i < COUNT_OF(forbidden_symbols); i++) {
        if (text_starts_with(at, forbidden_symbols[i]))
            return forbidden_symbols[i];
    }
    for (size_t i = 0; i < COUNT_OF(forbidden_words); i++) {
        if (word == strlen(forbidden_words[i]) && strncasecmp(at, forbidden_words[i], word) == 0)
            return forbidden_words[i];
    }
    return NULL;
}

bool where_validate(const char *text, bool escapes, struct error *err)
{
    size_t depth = 0;
    if (!text[strspn(text, " \t\r\n")])
        return refuse(err, "no text");
    for (const char *at = text; *at;) {
        if (strchr("'\"`", *at)) {
            at = skip_quoted(at, escapes);
            if (!at)
                return refuse(err, "a quote that is not closed");
            continue;
        }
        size_t word = word_size(at);
        const char *found = find_forbidden(at, word);
        if (found)
            return refuse(err, found);
        depth += *at == '(';
        if (*at == ')' && depth-- == 0)
            return refuse(err, "a bracket that closes nothing");
        at += word ? word : 1;
    }
    return depth == 0 || refuse(err, "a bracket that is not closed");
}
