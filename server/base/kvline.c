#include "base/kvline.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"

static void add_key(struct buf *line, const char *key)
{
    if (line->size > 0)
        buf_add_byte(line, ' ');
    buf_add_text(line, key);
    buf_add_byte(line, '=');
}

void kvline_add(struct buf *line, const char *key, struct span value)
{
    add_key(line, key);
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] <= ' ' || value.data[i] == '%')
            buf_printf(line, "%%%02X", value.data[i]);
        else
            buf_add_byte(line, value.data[i]);
    }
}

void kvline_add_number(struct buf *line, const char *key, uint64_t value)
{
    add_key(line, key);
    buf_add_number(line, value);
}

static char *unescape(const char *value, size_t size)
{
    char *text = xstrndup(value, size), *to = text;
    for (const char *at = text; *at; at++) {
        if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            *to++ = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
            at += 2;
        } else {
            *to++ = *at;
        }
    }
    *to = '\0';
    return text;
}

char *kvline_get(const char *line, const char *key)
{
    size_t key_size = strlen(key);
    while (*line) {
        size_t size = strcspn(line, " ");
        if (strncmp(line, key, key_size) == 0 && line[key_size] == '=')
            return unescape(line + key_size + 1, size - key_size - 1);
        line += size + (line[size] == ' ');
    }
    return NULL;
}

bool kvline_get_number(const char *line, const char *key, uint64_t *out)
{
    char *text = kvline_get(line, key);
    bool found = text && number_parse(span_of(text), out);
    free(text);
    return found;
}

static bool has_one_of(const char *word, const char *const *keys)
{
    for (; *keys; keys++) {
        if (text_starts_with(word, *keys) && word[strlen(*keys)] == '=')
            return true;
    }
    return false;
}

void kvline_add_others(struct buf *line, const char *from, const char *const *keys)
{
    for (const char *word = from; *word; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (!has_one_of(word, keys))
            buf_printf(line, "%s%.*s", line->size > 0 ? " " : "", (int)size, word);
        word += size;
    }
}
