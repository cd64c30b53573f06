#include "schema/filter_merge.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"
#include "config/validate.h"
#include "protocol/alloc.h"
#include "schema/filter.h"

#define BLACK_KEY "canal.instance.filter.black.regex"
#define WHITE_KEY "canal.instance.filter.regex"

/* An item of a field filter. */
struct field_item {
    struct span table, columns;
};

static bool next_field_item(struct span *rest, struct field_item *out)
{
    struct span item;
    return text_next_item(rest, ',', &item) && filter_split_field(item, &out->table, &out->columns);
}

static bool same_name(struct span a, struct span b)
{
    struct buf first = { 0 }, second = { 0 };
    utf8_add_folded(&first, a);
    utf8_add_folded(&second, b);
    bool same = span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return same;
}

static bool has_column(struct span columns, struct span column)
{
    for (struct span listed; text_next_item(&columns, '/', &listed);) {
        if (same_name(listed, column))
            return true;
    }
    return false;
}

static void add_separated(struct buf *out, char separator, struct span text)
{
    if (out->size > 0)
        buf_add_byte(out, (uint8_t)separator);
    buf_add_span(out, text);
}

static void add_field_item(struct buf *list, struct span table, struct span columns)
{
    add_separated(list, ',', table);
    add_separated(list, ':', columns);
}

static void free_columns(void *columns)
{
    buf_free(columns);
    free(columns);
}

/* The columns that index has for the table. An entry is added if need be. */
static struct buf *columns_of(struct map *index, struct span table)
{
    struct buf folded = { 0 };
    utf8_add_folded(&folded, table);
    struct buf *columns = map_get(index, buf_span(&folded));
    if (!columns) {
        columns = xcalloc(1, sizeof *columns);
        map_put(index, buf_span(&folded), columns);
    }
    buf_free(&folded);
    return columns;
}

/* A map from folded table names to a struct buf of COLUMN/COLUMN. As in column_filter.c, a white
 * item replaces an earlier one of its table, and black items add up. */
static struct map index_fields(const char *list, bool white)
{
    struct map index = { 0 };
    struct field_item item;
    for (struct span rest = span_of(list); next_field_item(&rest, &item);) {
        struct buf *columns = columns_of(&index, item.table);
        if (white)
            columns->size = 0;
        add_separated(columns, '/', item.columns);
    }
    return index;
}

/* Appends those of `columns` that are in `others` or, without `shared`, those that are not. Returns
 * whether it has appended them all. */
static bool select_columns(struct buf *out, struct span columns, struct span others, bool shared)
{
    bool all = true;
    for (struct span column; text_next_item(&columns, '/', &column);) {
        if (has_column(others, column) == shared)
            add_separated(out, '/', column);
        else
            all = false;
    }
    return all;
}

static void set_text(char **text, char *new_text)
{
    free(*text);
    *text = new_text;
}

/* Sets *own to the upstream's list, followed by the items in `added`. Frees `added`. */
static void append_to_upstreams(char **own, const char *upstream, struct buf *added)
{
    if (added->size == 0)
        text_replace(own, upstream);
    else
        set_text(own, xasprintf("%s%s%s", upstream ? upstream : "", upstream ? "," : "",
                                buf_text(added)));
    buf_free(added);
}

static void merge_black_fields(char **own, const char *upstream)
{
    struct map hidden = index_fields(upstream, false);
    struct buf added = { 0 }, columns = { 0 };
    struct field_item item;
    for (struct span rest = span_of(*own); next_field_item(&rest, &item); columns.size = 0) {
        select_columns(&columns, item.columns, buf_span(columns_of(&hidden, item.table)), false);
        if (columns.size > 0)
            add_field_item(&added, item.table, buf_span(&columns));
    }
    append_to_upstreams(own, upstream, &added);
    buf_free(&columns);
    map_clear(&hidden, free_columns);
}

/* Adds an item with the columns that both lists have for the table, unless those are all of the
 * upstream's. `upstream` is empty if its list lacks the table. */
static bool add_shared_columns(struct buf *added, struct span table, struct span own,
                               struct span upstream, struct error *err)
{
    if (upstream.size == 0) {
        add_field_item(added, table, own);
        return true;
    }
    struct buf shared = { 0 };
    bool all = select_columns(&shared, upstream, own, true), any = shared.size > 0;
    if (any && !all)
        add_field_item(added, table, buf_span(&shared));
    buf_free(&shared);
    if (any)
        return true;
    error_set(err, "the upstream delivers none of these columns of %.*s", (int)MIN(table.size, 200),
              (const char *)table.data);
    return error_hint(err, "Choose among %.*s, or widen the upstream's list.",
                      (int)MIN(upstream.size, 300), (const char *)upstream.data);
}

/* An item that narrows one of the upstream's comes after it, and so replaces it. */
static bool merge_white_fields(char **own, const char *upstream, struct error *err)
{
    struct map wanted = index_fields(*own, true), delivered = index_fields(upstream, true);
    struct buf added = { 0 };
    struct field_item item;
    bool good = true;
    for (struct span rest = span_of(*own); good && next_field_item(&rest, &item);) {
        struct buf *columns = columns_of(&wanted, item.table);
        if (columns->size > 0)
            good = add_shared_columns(&added, item.table, buf_span(columns),
                                      buf_span(columns_of(&delivered, item.table)), err);
        columns->size = 0; /* the table is done */
    }
    append_to_upstreams(own, upstream, &added);
    map_clear(&wanted, free_columns);
    map_clear(&delivered, free_columns);
    return good;
}

static void merge_switches(struct filter_settings *s, const struct filter_settings *upstream)
{
    s->query_dcl |= upstream->query_dcl;
    s->query_dml |= upstream->query_dml;
    s->query_ddl |= upstream->query_ddl;
    s->rows |= upstream->rows;
    s->dml_insert |= upstream->dml_insert;
    s->dml_update |= upstream->dml_update;
    s->dml_delete |= upstream->dml_delete;
    s->transaction_entry |= upstream->transaction_entry;
    s->table_error |= upstream->table_error;
}

static void merge_table_lists(const struct lookup *l, struct filter_settings *s,
                              const struct filter_settings *upstream)
{
    s->upstream_regex = xstrdup(upstream->regex);
    if (!config_has_value(l, WHITE_KEY) || filter_list_covers(s, s->regex, upstream->regex))
        text_replace(&s->regex, upstream->regex);
    set_text(&s->black_regex, filter_list_join(upstream->black_regex, s->black_regex));
    set_text(&s->missing_rows_ignore,
             filter_list_join(upstream->missing_rows_ignore, s->missing_rows_ignore));
    s->max_length = MAX(s->max_length, upstream->max_length);
    s->max_steps = MAX(s->max_steps, upstream->max_steps);
}

static bool merge_filters(const struct lookup *l, struct instance_settings *follower,
                          const struct instance_settings *upstream, struct error *err)
{
    struct filter_settings *s = &follower->filter;
    merge_switches(s, &upstream->filter);
    merge_table_lists(l, s, &upstream->filter);
    merge_black_fields(&s->black_field, upstream->filter.black_field);
    if (!merge_white_fields(&s->field, upstream->filter.field, err))
        return lookup_add_location(l, "canal.instance.filter.field", err);
    struct filter *f = filter_new(s, NULL, err);
    bool good = f && filter_validate_overlap(f, err);
    filter_free(f);
    bool by_black =
        !properties_get(&l->instance, WHITE_KEY) && properties_get(&l->instance, BLACK_KEY);
    return good || lookup_add_location(l, by_black ? BLACK_KEY : WHITE_KEY, err);
}

const struct config_module filter_merge_config = {
    .kind = CONFIG_INSTANCE,
    .merge_upstream = merge_filters,
};
