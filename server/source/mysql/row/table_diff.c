#include "source/mysql/row/table_diff.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/row/row_codec.h"

bool difference_same_type(const struct column *a, const struct column *b)
{
    return strcmp(a->type, b->type) == 0 && span_equal(span_of(a->charset), span_of(b->charset));
}

/* The catalog prints a question mark for a character beyond U+FFFF, and for a byte of a binary
 * label that is not text. */
static bool same_label(struct span a, struct span b, bool binary)
{
    if (!utf8_valid(a) || !utf8_valid(b))
        return binary;
    size_t i = 0, k = 0;
    while (i < a.size && k < b.size) {
        uint32_t first, second;
        i += utf8_decode((struct span){ a.data + i, a.size - i }, &first);
        k += utf8_decode((struct span){ b.data + k, b.size - k }, &second);
        if (binary && (first > 0x7F || second > 0x7F || first == '?' || second == '?'))
            return true;
        if (first != second && !(first == '?' && second > 0xFFFF) &&
            !(second == '?' && first > 0xFFFF))
            return false;
    }
    return i == a.size && k == b.size;
}

static unsigned compare_labels(const struct field *a, const struct field *b)
{
    if (a->labels->count > b->labels->count)
        return DIFFERS_IN_LABELS;
    bool binary = a->charset == charset_find("binary");
    for (size_t i = 0; i < a->labels->count; i++) {
        if (!same_label(labels_get(a->labels, i), labels_get(b->labels, i), binary))
            return DIFFERS_IN_LABELS;
    }
    bool same = a->labels->count == b->labels->count && a->charset == b->charset;
    return same ? 0 : DIFFERS_IN_SPELLING;
}

static bool same_storage(const struct field *a, const struct field *b)
{
    if (a->type->logged_as != b->type->logged_as)
        return false;
    switch (a->type->logged_as) {
    case TYPE_STRING:
    case TYPE_VARCHAR:
        return a->length * charset_width(a->charset) == b->length * charset_width(b->charset);
    case TYPE_BLOB:
        return a->type->size == b->type->size;
    case TYPE_DECIMAL:
    case TYPE_BIT:
    case TYPE_TIMESTAMP ... TYPE_TIME:
        return a->length == b->length && a->decimals == b->decimals;
    default:
        return true;
    }
}

static bool same_format(const struct field *a, const struct field *b)
{
    bool addresses = a->kind >= FIELD_UUID || b->kind >= FIELD_UUID;
    if (a->zerofill != b->zerofill || (addresses && a->kind != b->kind))
        return false;
    if (a->kind == FIELD_YEAR)
        return (a->length == 2) == (b->length == 2);
    if (a->kind == FIELD_REAL && (a->has_decimals != b->has_decimals || a->decimals != b->decimals))
        return false;
    return !a->zerofill || a->kind == FIELD_DECIMAL || a->length == b->length;
}

static unsigned compare_fields(const struct field *a, const struct field *b)
{
    unsigned kinds = same_storage(a, b) ? 0 : DIFFERS_IN_STORAGE;
    if (a->labels && b->labels)
        return kinds | compare_labels(a, b);
    if (b->labels)
        return kinds | DIFFERS_IN_LABELS;
    if (b->kind == FIELD_INTEGER && a->is_unsigned != b->is_unsigned)
        kinds |= DIFFERS_IN_SIGN;
    if (a->charset != b->charset)
        kinds |= DIFFERS_IN_CHARSET;
    return kinds | (same_format(a, b) ? DIFFERS_IN_SPELLING : DIFFERS_IN_FORMAT);
}

static unsigned compare_types(const struct column *a, const struct column *b)
{
    if (difference_same_type(a, b))
        return 0;
    struct field first = { 0 }, second = { 0 };
    struct error ignored;
    bool parsed = field_parse(&first, a, &ignored) && field_parse(&second, b, &ignored);
    unsigned kinds = parsed ? compare_fields(&first, &second) : DIFFERS_IN_FORMAT;
    field_free(&first);
    field_free(&second);
    return kinds;
}

/* Whether the text is to tell of these kinds, which it is if they are the gravest so far. */
static bool note_kinds(struct difference *d, unsigned kinds)
{
    bool gravest = kinds > d->kinds;
    d->kinds |= kinds;
    if (!(kinds & DIFFERS_IN_STORAGE))
        d->same_storage |= kinds;
    return gravest;
}

static void compare_columns(const struct column *a, const struct column *b, bool with_type,
                            struct difference *d)
{
    if (note_kinds(d, with_type ? compare_types(a, b) : 0))
        snprintf(d->text, sizeof d->text,
                 "column `%s` is known as %.100s%s%s, and is now %.100s%s%s", a->name, a->type,
                 a->charset ? " in " : "", a->charset ? a->charset : "", b->type,
                 b->charset ? " in " : "", b->charset ? b->charset : "");
    bool nullability = with_type && a->nullable != b->nullable && !a->nullable_unsure;
    if (note_kinds(d, nullability ? DIFFERS_IN_STORAGE : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is now %s", a->name,
                 b->nullable ? "nullable" : "NOT NULL");
    if (note_kinds(d, a->key != b->key ? DIFFERS_IN_KEY : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is %s in the primary key", a->name,
                 b->key ? "now" : "no longer");
    bool respelt = strcmp(a->name, b->name) != 0 || a->origin != b->origin;
    if (note_kinds(d, respelt ? DIFFERS_IN_SPELLING : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is now declared otherwise", a->name);
}

/* Most often it is at the same index. */
static const struct column *find_named(const struct table *t, size_t index, const char *name)
{
    bool there = index < t->column_count && name_equal(t->columns[index].name, name);
    const struct column *found = there ? &t->columns[index] : table_column(t, name);
    return found && !found->hidden ? found : NULL;
}

/* The first delivered column of a that b lacks, or NULL. */
static const struct column *find_lacking(const struct table *a, const struct table *b)
{
    for (size_t i = 0; i < a->column_count; i++) {
        if (!a->columns[i].hidden && !find_named(b, i, a->columns[i].name))
            return &a->columns[i];
    }
    return NULL;
}

static void compare_names(const struct table *expected, const struct table *catalog,
                          struct difference *d)
{
    const struct column *gone = find_lacking(expected, catalog);
    const struct column *added = find_lacking(catalog, expected);
    if (gone && added && note_kinds(d, DIFFERS_IN_NAMES))
        snprintf(d->text, sizeof d->text, "column `%s` is gone, and `%s` is new", gone->name,
                 added->name);
    if (gone && note_kinds(d, DIFFERS_BY_REMOVAL))
        snprintf(d->text, sizeof d->text, "column `%s` is gone", gone->name);
    if (added && note_kinds(d, DIFFERS_BY_ADDITION))
        snprintf(d->text, sizeof d->text, "column `%s` is new", added->name);
    if (note_kinds(d, expected->versioned != catalog->versioned ? DIFFERS_IN_STORAGE : 0))
        snprintf(d->text, sizeof d->text, "it is %s system-versioned",
                 catalog->versioned ? "now" : "no longer");
}

void difference_find(const struct table *expected, const bool *redefined,
                     const struct table *catalog, struct difference *d)
{
    d->kinds = d->same_storage = 0;
    compare_names(expected, catalog, d);
    const struct column *previous = NULL;
    for (size_t i = 0; i < expected->column_count; i++) {
        const struct column *column = &expected->columns[i];
        const struct column *now = column->hidden ? NULL : find_named(catalog, i, column->name);
        if (!now)
            continue;
        if (previous && now < previous && note_kinds(d, DIFFERS_IN_NAMES))
            snprintf(d->text, sizeof d->text, "column `%s` now comes before `%s`", now->name,
                     previous->name);
        previous = now;
        compare_columns(column, now, !redefined || !redefined[i], d);
    }
}

static bool has_logged_key(const struct table *t, const struct logged_table *logged)
{
    for (size_t i = 0; logged->columns[0].name.data && i < t->column_count; i++) {
        const struct column *column = &t->columns[i];
        if (column->key && (i >= logged->count || !logged->columns[i].key))
            return false;
    }
    return true;
}

bool difference_fits(const struct table *t, struct span description, const struct server *server)
{
    struct logged_table logged;
    bool fits = logged_read(description, server, &logged) && has_logged_key(t, &logged) &&
                row_plan_fits(t, &logged, server);
    free(logged.columns);
    return fits;
}

unsigned difference_shown(struct span description, const struct server *server)
{
    struct logged_table logged;
    unsigned shown = SHOWN_BY_NO_LOG;
    bool read = logged_read(description, server, &logged);
    for (size_t i = 0; read && i < logged.count; i++) {
        const struct logged_column *column = &logged.columns[i];
        if (column->name.data)
            shown |= SHOWN_BY_FULL;
        if (column->is_signed || column->is_unsigned || column->collation)
            shown |= SHOWN_BY_MINIMAL;
    }
    free(logged.columns);
    return shown;
}
