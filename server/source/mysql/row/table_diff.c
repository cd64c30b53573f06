#include "source/mysql/row/table_diff.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/row/row_codec.h"

bool mysql_table_diff_same_type(const struct column *a, const struct column *b)
{
    return strcmp(a->type.text, b->type.text) == 0 &&
           span_equal(span_of(a->type.charset), span_of(b->type.charset));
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
        i += utf8_decode(span_from(a, i), &first);
        k += utf8_decode(span_from(b, k), &second);
        if (binary && (first > 0x7F || second > 0x7F || first == '?' || second == '?'))
            return true;
        if (first != second && !(first == '?' && second > 0xFFFF) &&
            !(second == '?' && first > 0xFFFF))
            return false;
    }
    return i == a.size && k == b.size;
}

static unsigned compare_labels(const struct mysql_column_codec *a,
                               const struct mysql_column_codec *b)
{
    if (a->labels->count > b->labels->count)
        return MYSQL_DIFFERS_IN_LABELS;
    bool binary = a->charset == mysql_charset_find("binary");
    for (size_t i = 0; i < a->labels->count; i++) {
        if (!same_label(labels_get(a->labels, i), labels_get(b->labels, i), binary))
            return MYSQL_DIFFERS_IN_LABELS;
    }
    bool same = a->labels->count == b->labels->count && a->charset == b->charset;
    return same ? 0 : MYSQL_DIFFERS_IN_TYPE_TEXT;
}

static bool same_storage(const struct mysql_column_codec *a, const struct mysql_column_codec *b)
{
    if (a->type->logged_as != b->type->logged_as)
        return false;
    switch (a->type->logged_as) {
    case BINLOG_TYPE_STRING:
    case BINLOG_TYPE_VARCHAR:
        return a->length * mysql_charset_width(a->charset) ==
               b->length * mysql_charset_width(b->charset);
    case BINLOG_TYPE_BLOB:
        return a->type->size == b->type->size;
    case BINLOG_TYPE_DECIMAL:
    case BINLOG_TYPE_BIT:
    case BINLOG_TYPE_TIMESTAMP ... BINLOG_TYPE_TIME:
        return a->length == b->length && a->decimals == b->decimals;
    default:
        return true;
    }
}

static bool same_format(const struct mysql_column_codec *a, const struct mysql_column_codec *b)
{
    bool addresses = a->kind >= MYSQL_CODEC_UUID || b->kind >= MYSQL_CODEC_UUID;
    if (a->zerofill != b->zerofill || (addresses && a->kind != b->kind))
        return false;
    if (a->kind == MYSQL_CODEC_YEAR)
        return (a->length == 2) == (b->length == 2);
    if (a->kind == MYSQL_CODEC_REAL &&
        (a->has_decimals != b->has_decimals || a->decimals != b->decimals))
        return false;
    return !a->zerofill || a->kind == MYSQL_CODEC_DECIMAL || a->length == b->length;
}

static unsigned compare_codecs(const struct mysql_column_codec *a,
                               const struct mysql_column_codec *b)
{
    unsigned kinds = same_storage(a, b) ? 0 : MYSQL_DIFFERS_IN_STORAGE;
    if (a->labels && b->labels)
        return kinds | compare_labels(a, b);
    if (b->labels)
        return kinds | MYSQL_DIFFERS_IN_LABELS;
    if (b->kind == MYSQL_CODEC_INTEGER && a->is_unsigned != b->is_unsigned)
        kinds |= MYSQL_DIFFERS_IN_SIGN;
    if (a->charset != b->charset)
        kinds |= MYSQL_DIFFERS_IN_CHARSET;
    return kinds | (same_format(a, b) ? MYSQL_DIFFERS_IN_TYPE_TEXT : MYSQL_DIFFERS_IN_FORMAT);
}

static unsigned compare_types(const struct column *a, const struct column *b)
{
    if (mysql_table_diff_same_type(a, b))
        return 0;
    struct mysql_column_codec first = { 0 }, second = { 0 };
    struct error ignored;
    bool parsed = mysql_column_codec_init(&first, a, &ignored) &&
                  mysql_column_codec_init(&second, b, &ignored);
    unsigned kinds = parsed ? compare_codecs(&first, &second) : MYSQL_DIFFERS_IN_FORMAT;
    mysql_column_codec_free(&first);
    mysql_column_codec_free(&second);
    return kinds;
}

/* Adds kinds to d. Returns true if they are the most severe so far, so that the caller must
 * describe them in d->text. */
static bool add_kinds(struct mysql_table_diff *d, unsigned kinds)
{
    bool most_severe = kinds > d->kinds;
    d->kinds |= kinds;
    if (!(kinds & MYSQL_DIFFERS_IN_STORAGE))
        d->same_storage |= kinds;
    return most_severe;
}

static void compare_columns(const struct column *a, const struct column *b, bool with_type,
                            struct mysql_table_diff *d)
{
    if (add_kinds(d, with_type ? compare_types(a, b) : 0))
        snprintf(d->text, sizeof d->text,
                 "column `%s` is known as %.100s%s%s, and is now %.100s%s%s", a->name, a->type.text,
                 a->type.charset ? " in " : "", a->type.charset ? a->type.charset : "",
                 b->type.text, b->type.charset ? " in " : "",
                 b->type.charset ? b->type.charset : "");
    bool nullability = with_type && a->nullable != b->nullable && !a->nullable_unsure;
    if (add_kinds(d, nullability ? MYSQL_DIFFERS_IN_STORAGE : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is now %s", a->name,
                 b->nullable ? "nullable" : "NOT NULL");
    if (add_kinds(d, a->key != b->key ? MYSQL_DIFFERS_IN_KEY : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is %s in the primary key", a->name,
                 b->key ? "now" : "no longer");
    bool redeclared = strcmp(a->name, b->name) != 0 || a->origin != b->origin;
    if (add_kinds(d, redeclared ? MYSQL_DIFFERS_IN_TYPE_TEXT : 0))
        snprintf(d->text, sizeof d->text, "column `%s` is now declared otherwise", a->name);
}

/* Returns the visible column of t called name, or NULL. Tries index first. */
static const struct column *find_column(const struct mysql_table *t, size_t index, const char *name)
{
    bool same_index =
        index < t->def.column_count && mysql_name_equal(t->def.columns[index].name, name);
    const struct column *found = same_index ? &t->def.columns[index] : mysql_table_column(t, name);
    return found && !found->hidden ? found : NULL;
}

/* Returns the first visible column of a that b lacks, or NULL. */
static const struct column *find_missing(const struct mysql_table *a, const struct mysql_table *b)
{
    for (size_t i = 0; i < a->def.column_count; i++) {
        if (!a->def.columns[i].hidden && !find_column(b, i, a->def.columns[i].name))
            return &a->def.columns[i];
    }
    return NULL;
}

static void compare_names(const struct mysql_table *expected, const struct mysql_table *catalog,
                          struct mysql_table_diff *d)
{
    const struct column *removed = find_missing(expected, catalog);
    const struct column *added = find_missing(catalog, expected);
    if (removed && added && add_kinds(d, MYSQL_DIFFERS_IN_NAMES))
        snprintf(d->text, sizeof d->text, "column `%s` is gone, and `%s` is new", removed->name,
                 added->name);
    if (removed && add_kinds(d, MYSQL_DIFFERS_BY_REMOVAL))
        snprintf(d->text, sizeof d->text, "column `%s` is gone", removed->name);
    if (added && add_kinds(d, MYSQL_DIFFERS_BY_ADDITION))
        snprintf(d->text, sizeof d->text, "column `%s` is new", added->name);
    if (add_kinds(d, expected->versioned != catalog->versioned ? MYSQL_DIFFERS_IN_STORAGE : 0))
        snprintf(d->text, sizeof d->text, "it is %s system-versioned",
                 catalog->versioned ? "now" : "no longer");
}

void mysql_table_diff_find(const struct mysql_table *expected, const bool *redefined,
                           const struct mysql_table *catalog, struct mysql_table_diff *d)
{
    d->kinds = d->same_storage = 0;
    compare_names(expected, catalog, d);
    const struct column *previous = NULL;
    for (size_t i = 0; i < expected->def.column_count; i++) {
        const struct column *column = &expected->def.columns[i];
        const struct column *now = column->hidden ? NULL : find_column(catalog, i, column->name);
        if (!now)
            continue;
        if (previous && now < previous && add_kinds(d, MYSQL_DIFFERS_IN_NAMES))
            snprintf(d->text, sizeof d->text, "column `%s` now comes before `%s`", now->name,
                     previous->name);
        previous = now;
        compare_columns(column, now, !redefined || !redefined[i], d);
    }
}

static bool has_logged_key(const struct mysql_table *t, const struct binlog_table *logged)
{
    for (size_t i = 0; logged->columns[0].name.data && i < t->def.column_count; i++) {
        const struct column *column = &t->def.columns[i];
        if (column->key && (i >= logged->count || !logged->columns[i].key))
            return false;
    }
    return true;
}

bool mysql_table_diff_fits(const struct mysql_table *t, struct span description,
                           const struct mysql_server_info *server)
{
    struct binlog_table logged;
    bool fits = binlog_table_read(description, server, &logged) && has_logged_key(t, &logged) &&
                mysql_row_codec_fits(t, &logged, server);
    free(logged.columns);
    return fits;
}

unsigned mysql_table_diff_shown(struct span description, const struct mysql_server_info *server)
{
    struct binlog_table logged;
    unsigned shown = MYSQL_SHOWN_BY_NO_LOG;
    bool read = binlog_table_read(description, server, &logged);
    for (size_t i = 0; read && i < logged.count; i++) {
        const struct binlog_column *column = &logged.columns[i];
        if (column->name.data)
            shown |= MYSQL_SHOWN_BY_FULL;
        if (column->is_signed || column->is_unsigned || column->collation)
            shown |= MYSQL_SHOWN_BY_MINIMAL;
    }
    free(logged.columns);
    return shown;
}
