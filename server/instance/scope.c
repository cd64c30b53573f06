/* A scope is a line of base/kvline.h. A table is in it if it is on each of the white lists, and not
 * on the black list. */
#include "instance/scope.h"

#include <stdlib.h>
#include <strings.h>

#include "base/kvline.h"
#include "base/text.h"
#include "config/module.h"
#include "protocol/alloc.h"
#include "schema/filter.h"

enum {
    MAX_SYSTEM_SCHEMAS = 32
};

static const char *const white_lists[] = { "white", "ceiling", "upstream" };
/* What must be equal. */
static const char *const forms[] = { "source", "options", "values", "timezone", "latin1", "druid" };

static void add_text(struct buf *line, const char *key, const char *value)
{
    if (value && value[0])
        kvline_add(line, key, span_of(value));
}

/* A bit for each kind of entry that is left out. The numbers are stored. */
static uint64_t dropped_kinds(const struct filter_settings *f, bool routing)
{
    const bool dropped[] = { f->query_dcl || f->query_ddl,
                             f->query_dml,
                             f->query_ddl,
                             filter_drops_rows(f, EVENT_INSERT),
                             filter_drops_rows(f, EVENT_UPDATE),
                             filter_drops_rows(f, EVENT_DELETE),
                             f->rows,
                             f->transaction_entry,
                             !routing };
    uint64_t bits = 0;
    for (size_t n = 0; n < COUNT_OF(dropped); n++)
        bits |= (uint64_t)dropped[n] << n;
    return bits;
}

char *scope_new(const struct instance_settings *settings, const char *client_filter, bool routing)
{
    const struct filter_settings *f = &settings->filter;
    const char *configured = f->regex ? f->regex : "";
    bool from_client = text_trim(span_of(client_filter)).size > 0;
    struct buf line = { 0 }, system = { 0 };
    add_text(&line, "source", settings->source->name);
    kvline_add_number(&line, "options", settings->entry_options);
    add_text(&line, "values", settings->sql_values ? "sql" : "canal");
    add_text(&line, "timezone", settings->timezone);
    add_text(&line, "latin1", settings->connection_charset);
    kvline_add_number(&line, "druid", f->druid_ddl);
    kvline_add_number(&line, "dropped", dropped_kinds(f, routing));
    kvline_add(&line, "white", span_of(from_client ? client_filter : configured));
    if (from_client && f->ceiling)
        kvline_add(&line, "ceiling", span_of(configured));
    if (f->upstream_regex)
        kvline_add(&line, "upstream", span_of(f->upstream_regex));
    add_text(&line, "black", f->black_regex);
    add_text(&line, "field", f->field);
    add_text(&line, "black_field", f->black_field);
    for (const char *const *name = f->system_schemas; name && *name; name++)
        buf_printf(&system, "%s,", *name);
    add_text(&line, "system", buf_text(&system));
    add_text(&line, "hidden", f->hidden_prefix);
    buf_free(&system);
    return buf_to_string(&line);
}

/* Applies test to the key's values in the two scopes. A missing one counts as empty. */
static bool compare_values(const char *scope, const char *wanted, const char *key,
                           bool (*test)(const char *value, const char *wanted_value))
{
    char *a = kvline_get(scope, key), *b = kvline_get(wanted, key);
    bool result = test(a ? a : "", b ? b : "");
    free(a);
    free(b);
    return result;
}

static bool are_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static bool excludes_no_more(const char *black, const char *wanted_black)
{
    return filter_list_contains(wanted_black, black);
}

static bool same_name(struct span a, struct span b)
{
    return a.size == b.size && strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0;
}

static bool has_name(struct span columns, struct span name)
{
    for (struct span column; text_next_item(&columns, '/', &column);) {
        if (same_name(column, name))
            return true;
    }
    return false;
}

/* The columns of the last item for the table, or of the last that has `column`, if that has data.
 * The result has no data if there is no such item. */
static struct span find_item(const char *list, struct span table, struct span column)
{
    struct span item, name, columns, found = { 0 };
    for (struct span rest = span_of(list); text_next_item(&rest, ',', &item);) {
        if (filter_split_field(item, &name, &columns) && same_name(name, table) &&
            (!column.data || has_name(columns, column)))
            found = columns;
    }
    return found;
}

static bool hides_no_more(const char *black, const char *wanted_black)
{
    struct span item, table, columns, column;
    for (struct span rest = span_of(black); text_next_item(&rest, ',', &item);) {
        for (bool valid = filter_split_field(item, &table, &columns);
             valid && text_next_item(&columns, '/', &column);) {
            if (!find_item(wanted_black, table, column).data)
                return false;
        }
    }
    return true;
}

/* In a white list only the last item of a table counts. */
static bool shows_no_less(const char *white, const char *wanted_white)
{
    const struct span any = { 0 };
    struct span item, table, columns, column;
    for (struct span rest = span_of(white); text_next_item(&rest, ',', &item);) {
        if (!filter_split_field(item, &table, &columns))
            continue;
        struct span shown = find_item(white, table, any),
                    wanted = find_item(wanted_white, table, any);
        if (!wanted.data)
            return false;
        while (text_next_item(&wanted, '/', &column)) {
            if (!has_name(shown, column))
                return false;
        }
    }
    return true;
}

static bool covers_one_list(const struct filter_settings *f, const char *white, const char *wanted)
{
    bool covers = false;
    for (size_t n = 0; !covers && n < COUNT_OF(white_lists); n++) {
        char *narrow = kvline_get(wanted, white_lists[n]);
        covers = narrow && filter_list_covers(f, white, narrow);
        free(narrow);
    }
    return covers;
}

static bool covers_tables(const char *scope, const char *wanted)
{
    char *system = kvline_get(wanted, "system"), *hidden = kvline_get(wanted, "hidden");
    const char *schemas[MAX_SYSTEM_SCHEMAS + 1] = { 0 };
    char *rest = system;
    for (size_t n = 0; rest && *rest && n < MAX_SYSTEM_SCHEMAS; n++)
        schemas[n] = strsep(&rest, ",");
    struct filter_settings f = { .system_schemas = schemas, .hidden_prefix = hidden };
    bool covers = compare_values(scope, wanted, "black", excludes_no_more);
    for (size_t n = 0; covers && n < COUNT_OF(white_lists); n++) {
        char *white = kvline_get(scope, white_lists[n]);
        covers = !white || covers_one_list(&f, white, wanted);
        free(white);
    }
    free(system);
    free(hidden);
    return covers;
}

bool scope_covers(const char *scope, const char *wanted)
{
    uint64_t dropped, unwanted;
    if (are_equal(scope, wanted))
        return true;
    for (size_t n = 0; n < COUNT_OF(forms); n++) {
        if (!compare_values(scope, wanted, forms[n], are_equal))
            return false;
    }
    return kvline_get_number(scope, "dropped", &dropped) &&
           kvline_get_number(wanted, "dropped", &unwanted) && (dropped & ~unwanted) == 0 &&
           compare_values(scope, wanted, "black_field", hides_no_more) &&
           compare_values(scope, wanted, "field", shows_no_less) && covers_tables(scope, wanted);
}

bool scope_has_same_columns(const char *scope, const char *wanted)
{
    return compare_values(scope, wanted, "field", are_equal) &&
           compare_values(scope, wanted, "black_field", are_equal);
}
