#include "config/similar_keys.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "config/keys.h"
#include "protocol/alloc.h"
#include "protocol/attributes.h"

enum {
    LONGEST_NAME = 80
};

bool key_is_typo(const char *name, const char *known)
{
    return strlen(name) <= LONGEST_NAME &&
           text_distance(name, known) <= (strlen(known) < 16 ? 2 : 3);
}

/* Returns name without its canal or canald prefix, which is easily mixed up or left out. */
static const char *stem(const char *name)
{
    static const char *const prefixes[] = { "canal.instance.", "canald.instance.", "canald.",
                                            "canal." };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    }
    return name;
}

/* Whether known ends with a dot and then name, as master.sslMode does with sslMode. */
static bool is_tail(const char *name, const char *known)
{
    size_t size = strlen(name), known_size = strlen(known);
    return size < known_size && known[known_size - size - 1] == '.' &&
           strcasecmp(known + known_size - size, name) == 0;
}

const char *key_nearest(const char *name)
{
    if (strlen(name) > LONGEST_NAME)
        return NULL;
    const char *nearest = NULL;
    /* In halves of a letter, so that the right prefix breaks a tie. */
    size_t best = 2 * (strlen(stem(name)) / 3 + 2);
    for (size_t i = 0; i < keys_count(); i++) {
        const struct config_key *k = keys_at(i);
        size_t whole = 2 * text_distance(name, k->name);
        size_t part = 2 * text_distance(stem(name), stem(k->name)) + 1;
        size_t d = MIN(whole, part);
        if (is_tail(stem(name), k->name))
            d = MIN(d, 5);
        if (d < best && !strchr(k->name, '*')) {
            nearest = k->name;
            best = d;
        }
    }
    return nearest;
}

/* Copies the letters and digits of text to out, up to LONGEST_NAME of them. */
static void drop_separators(const char *text, char out[LONGEST_NAME + 1])
{
    size_t size = 0;
    for (; *text && size < LONGEST_NAME; text++) {
        if (isalnum((uint8_t)*text))
            out[size++] = *text;
    }
    out[size] = '\0';
}

const char *key_find_misspelt(const char *name)
{
    char given[LONGEST_NAME + 1], known[LONGEST_NAME + 1];
    drop_separators(name, given);
    for (size_t i = 0; i < keys_count(); i++) {
        const struct config_key *k = keys_at(i);
        drop_separators(k->name, known);
        if (key_has_field(k) && text_distance(given, known) <= 1)
            return k->name;
    }
    return NULL;
}

/* Whether a word for TLS, a filter or a login starts within the first size bytes of name. */
static bool has_safety_word(const char *name, size_t size)
{
    static const char *const words[] = {
        "ssl",    "tls",   "cert",  "sasl",  "security", /* TLS */
        "filter", "regex", "black", "allow",             /* what goes to whom */
        "pass",   "pwd",   "user",  "login",             /* logins */
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *found = strcasestr(name, words[i]);
        if (found && found < name + size)
            return true;
    }
    return false;
}

bool key_is_for_safety(const char *known)
{
    return has_safety_word(known, strlen(known)) && !strstr(known, ".limit.");
}

bool key_mentions_tls(const char *name)
{
    static const char *const words[] = { "ssl", "sasl", "security", "tls" };
    for (const char *part = name; *part; part += strcspn(part, "."), part += *part == '.') {
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (strncasecmp(part, words[i], strlen(words[i])) == 0)
                return true;
        }
    }
    return false;
}

/* Whether the first part of name resembles that of one of canald's keys. Other programs' keys, such
 * as spring.datasource.password or Java's user.timezone, are not taken for typos. */
static bool starts_like_ours(const char *name)
{
    static const char *const starts[] = { "canal",  "canald",  "instance",
                                          "master", "standby", "zookeeper" };
    char *first = xstrndup(name, MIN(strcspn(name, "._-"), LONGEST_NAME));
    bool ours = has_safety_word(name, strlen(first)) && strncmp(name, "user.", 5) != 0;
    for (size_t i = 0; !ours && i < COUNT_OF(starts); i++)
        ours = key_is_typo(first, starts[i]);
    for (size_t i = 0; !ours && i < keys_count(); i++) {
        if (keys_at(i)->type != KEY_CUSTOM)
            continue;
        char *prefix = xstrndup(keys_at(i)->name, strcspn(keys_at(i)->name, "."));
        ours = key_is_typo(first, prefix);
        free(prefix);
    }
    free(first);
    return ours;
}

bool key_is_near_miss(const char *name)
{
    const char *nearest = key_nearest(name);
    bool typo = nearest && (key_is_typo(stem(name), stem(nearest)) ||
                            is_tail(stem(name), nearest) || text_distance(name, nearest) <= 2);
    if (typo)
        return key_is_for_safety(nearest);
    return starts_like_ours(name) && has_safety_word(name, strlen(name));
}
