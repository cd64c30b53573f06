/* Compares and joins lists of patterns by their text. The functions are declared in filter.h. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/filter.h"
#include "schema/patterns.h"

#define EVERY_TABLE ".*\\..*"

/* The caller clears the result. Its values mean nothing. */
static struct map items_of(const char *list)
{
    static char present;
    struct map items = { 0 };
    for (struct span item; patterns_next_item(&list, &item);)
        map_put(&items, item, &present);
    return items;
}

/* The white list, with a pattern in place of an empty one. */
static const char *explicit_list(const char *list)
{
    struct span item;
    const char *rest = list;
    return patterns_next_item(&rest, &item) ? list : EVERY_TABLE;
}

bool filter_list_contains(const char *list, const char *items)
{
    struct map listed = items_of(list);
    bool contains = true;
    for (struct span item; contains && patterns_next_item(&items, &item);)
        contains = map_get(&listed, item) != NULL;
    map_clear(&listed, NULL);
    return contains;
}

char *filter_list_join(const char *list, const char *items)
{
    if (filter_list_contains(list, items))
        return xstrdup(list);
    struct map listed = items_of(list);
    struct buf joined = { 0 };
    buf_add_span(&joined, span_of(list));
    for (struct span item; patterns_next_item(&items, &item);) {
        if (map_put(&listed, item, &listed))
            continue;
        buf_add_text(&joined, joined.size > 0 ? "," : "");
        buf_add_span(&joined, item);
    }
    map_clear(&listed, NULL);
    return buf_to_string(&joined);
}

/* Whether the literal start of the pattern rules the schema out. */
static bool starts_otherwise(const char *pattern, const char *schema)
{
    struct buf prefix = { 0 };
    char *start = xasprintf("%s.", schema);
    patterns_add_prefix(&prefix, pattern);
    bool otherwise = strncasecmp(buf_text(&prefix), start, MIN(prefix.size, strlen(start))) != 0;
    buf_free(&prefix);
    free(start);
    return otherwise;
}

/* Whether the pattern can tell a letter from the next one without having that letter. */
static bool has_letter_class(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '\\')) && at[1]; at += 2) {
        if (isalnum((uint8_t)at[1]) && !strchr("dw", at[1]))
            return true;
    }
    return strchr(pattern, '[') != NULL;
}

static bool lacks_letter_of(const char *pattern, const char *schema)
{
    for (const char *at = schema; *at; at++) {
        int c = (uint8_t)*at;
        if (isalpha(c) && !strchr(pattern, tolower(c)) && !strchr(pattern, toupper(c)))
            return true;
    }
    return false;
}

/* False only if the pattern is certain not to name the schema literally, in the sense of
 * filter_is_system_schema. It need not have the name in one piece to do so: my(sql|db)\..* */
static bool may_name_schema(const char *pattern, const char *schema)
{
    static const char any_schema[] = ".*\\.";
    if (!patterns_is_simple(pattern))
        return true;
    if (text_starts_with(pattern, any_schema) && !strchr("?*{", pattern[strlen(any_schema)]))
        return false;
    if (starts_otherwise(pattern, schema))
        return false;
    return has_letter_class(pattern) || !lacks_letter_of(pattern, schema);
}

/* Whether item may include a table that a pattern for every table does not. */
static bool may_exceed_every_table(const struct filter_settings *s, struct span item)
{
    char *pattern = text_copy(item);
    bool may = s->hidden_prefix && strcasestr(pattern, s->hidden_prefix);
    for (const char *const *schema = s->system_schemas; !may && schema && *schema; schema++)
        may = may_name_schema(pattern, *schema);
    free(pattern);
    return may;
}

bool filter_list_covers(const struct filter_settings *s, const char *wide, const char *narrow)
{
    struct map listed = items_of(explicit_list(wide));
    bool every_table = map_get(&listed, span_of(EVERY_TABLE)) || map_get(&listed, span_of(".*"));
    bool covers = true;
    narrow = explicit_list(narrow);
    for (struct span item; covers && patterns_next_item(&narrow, &item);)
        covers = map_get(&listed, item) || (every_table && !may_exceed_every_table(s, item));
    map_clear(&listed, NULL);
    return covers;
}

char *filter_list_union(const struct filter_settings *s, const char *a, const char *b)
{
    if (filter_list_covers(s, a, b))
        return xstrdup(a ? a : "");
    if (filter_list_covers(s, b, a))
        return xstrdup(b ? b : "");
    return filter_list_join(explicit_list(a), explicit_list(b));
}
