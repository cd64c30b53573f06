#include "output/kafka/jaas.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/buf.h"

static const char marks[] = "={};";

/* canal's sample has a backslash and an n between options, where a line break was meant. */
static const char *skip_blanks(const char *at)
{
    for (;;) {
        const char *end;
        if (isspace((uint8_t)*at))
            at++;
        else if (strncmp(at, "\\n", 2) == 0)
            at += 2;
        else if (strncmp(at, "//", 2) == 0)
            at += strcspn(at, "\n");
        else if (strncmp(at, "/*", 2) == 0 && (end = strstr(at + 2, "*/")))
            at = end + 2;
        else
            return at;
    }
}

/* Takes a word or a quoted text, and returns 'w'; or a mark, and returns it; or 0 at the end. */
static int next_token(const char **text, struct buf *word)
{
    const char *at = skip_blanks(*text);
    int kind = 'w';
    word->size = 0;
    if (strchr(marks, *at)) {
        kind = (uint8_t)*at;
        at += kind != 0;
    } else if (*at == '"' || *at == '\'') {
        const char quote = *at++;
        for (; *at && *at != quote; at++) {
            at += at[0] == '\\' && at[1];
            buf_add_byte(word, (uint8_t)*at);
        }
        at += *at == quote;
    } else {
        for (; !strchr(marks, *at) && !isspace((uint8_t)*at); at++)
            buf_add_byte(word, (uint8_t)*at);
    }
    *text = at;
    return kind;
}

char *kafka_jaas_option(const char *text, const char *name)
{
    struct buf word = { 0 }, last = { 0 };
    char *value = NULL;
    bool counts = true;
    for (int kind; !value && (kind = next_token(&text, &word));) {
        if (kind == '{')
            counts = strcmp(buf_text(&last), "KafkaClient") == 0;
        if (kind == '=' && next_token(&text, &word) == 'w' && counts &&
            strcmp(buf_text(&last), name) == 0)
            value = xstrdup(buf_text(&word));
        last.size = 0;
        buf_add_span(&last, buf_span(&word));
    }
    buf_free(&word);
    buf_free(&last);
    return value;
}
