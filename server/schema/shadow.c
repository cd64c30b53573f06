#include "schema/shadow.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/attributes.h"

enum {
    LONGEST_NAME = 64,
    SHORTEST_REPLACED_NAME = 62,
};

/* What OnlineSchemaChange puts after its prefix in place of a name that is too long. */
static const char placeholder[] = "online_schema_change_temp_tbl";

/* In the prefix and the suffix, # stands for a digit. */
static const struct shadow_name_form {
    const char *prefix, *suffix;
    enum shadow_role role;
    bool keeps_suffix;     /* a name that is too long is cut before its suffix, not at its end */
    bool adds_underscores; /* before the name, until no table has it */
} forms[] = {
    /* gh-ost */
    { "_", "_gho", SHADOW_SUCCESSOR, .keeps_suffix = true },
    { "_", "_del", SHADOW_RETIRED, .keeps_suffix = true },
    { "_", "_##############_del", SHADOW_RETIRED, .keeps_suffix = true },
    { "_", "_ghc", SHADOW_CHANGES, .keeps_suffix = true },
    { "_", "_ghk", SHADOW_CHECKPOINT, .keeps_suffix = true },
    /* pt-online-schema-change */
    { "_", "_new", SHADOW_SUCCESSOR, .adds_underscores = true },
    { "_", "_old", SHADOW_RETIRED, .adds_underscores = true },
    /* LHM */
    { "lhmn_", "", .role = SHADOW_SUCCESSOR },
    { "lhma_####_##_##_##_##_##_###_", "", .role = SHADOW_RETIRED },
    { "lhma_####_##_##_##_##_##_###_", "_failed", .role = SHADOW_RETIRED },
    /* Facebook's OnlineSchemaChange, which has short prefixes for long names */
    { "__osc_new_", "", .role = SHADOW_SUCCESSOR },
    { "__osc_old_", "", .role = SHADOW_RETIRED },
    { "__osc_chg_", "", .role = SHADOW_CHANGES },
    { "n!", "", .role = SHADOW_SUCCESSOR },
    { "o!", "", .role = SHADOW_RETIRED },
    { "c!", "", .role = SHADOW_CHANGES },
};

/* How many bytes from the start of the text match the pattern. */
static size_t matched_size(const char *text, const char *pattern)
{
    size_t i = 0;
    while (pattern[i] &&
           (pattern[i] == '#' ? isdigit((unsigned char)text[i]) : text[i] == pattern[i]))
        i++;
    return i;
}

/* Some tools count bytes, and some count characters. */
static bool may_be_cut(const char *table)
{
    size_t characters = 0;
    for (const char *at = table; *at; at++)
        characters += ((unsigned char)*at & 0xC0) != 0x80;
    return characters == LONGEST_NAME || strlen(table) == LONGEST_NAME;
}

/* rest is a name without its prefix. */
static void add_originals(struct buf *list, const struct shadow_name_form *form, const char *rest,
                          bool cut)
{
    size_t size = strlen(rest), whole = strlen(form->suffix);
    if (strcmp(rest, placeholder) == 0) {
        struct shadow_original any = { { (const uint8_t *)rest, 0 }, true, form->role };
        buf_add(list, &any, sizeof any);
    }
    for (size_t kept = cut && !form->keeps_suffix ? 0 : whole; kept <= whole && kept < size;
         kept++) {
        struct shadow_original original = { { (const uint8_t *)rest, size - kept },
                                            cut && (form->keeps_suffix || kept == 0),
                                            form->role };
        if (matched_size(rest + size - kept, form->suffix) == kept)
            buf_add(list, &original, sizeof original);
    }
}

size_t shadow_originals(const char *table, struct shadow_original **out)
{
    struct buf list = { 0 };
    bool cut = may_be_cut(table);
    for (const struct shadow_name_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        size_t start = matched_size(table, form->prefix);
        if (form->prefix[start])
            continue;
        do
            add_originals(&list, form, table + start, cut);
        while (form->adds_underscores && table[start++] == '_');
    }
    *out = (struct shadow_original *)list.data;
    return list.size / sizeof **out;
}

enum shadow_role shadow_role_of(const char *table, const char *original)
{
    struct shadow_original *list;
    enum shadow_role role = SHADOW_NONE;
    size_t count = shadow_originals(table, &list);
    for (size_t i = 0; i < count && role == SHADOW_NONE; i++) {
        struct span name = list[i].name;
        if (strncmp(original, (const char *)name.data, name.size) == 0 &&
            (list[i].cut || !original[name.size]) &&
            (name.size > 0 || strlen(original) >= SHORTEST_REPLACED_NAME))
            role = list[i].role;
    }
    free(list);
    return role;
}
