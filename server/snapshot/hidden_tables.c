#include "snapshot/hidden_tables.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

/* Whether a pattern of the filter is just SCHEMA\.TABLE or SCHEMA.TABLE. If so, *name points into
 * item, which is cut up. */
static bool split_plain_name(char *item, struct table_name *name)
{
    static const char special[] = "\\.*+?|()[]{}^$ ";
    item += strspn(item, " ^");
    char *end = item + strcspn(item, special), *dot = end + (*end == '\\');
    if (end == item || *dot != '.')
        return false;
    char *table = dot + 1, *rest = table + strcspn(table, special);
    if (rest == table || rest[strspn(rest, "$ ")] != '\0')
        return false;
    *end = *rest = '\0';
    *name = (struct table_name){ item, table };
    return true;
}

/* Ignores case, as filters do. */
static bool is_among(struct span tables, struct table_name name)
{
    struct listed_table table;
    for (struct input c = input_over(tables); snapshot_request_next_table(&c, &table);) {
        if (strcasecmp(table.name.table, name.table) == 0 &&
            strcasecmp(table.name.schema, name.schema) == 0)
            return true;
    }
    return false;
}

static bool add_if_hidden(const struct hidden_tables *s, struct table_name name, struct error *err)
{
    bool included, hidden = false;
    if (fnmatch(s->pattern.schema, name.schema, 0) != 0 ||
        fnmatch(s->pattern.table, name.table, 0) != 0 || is_among(s->listed, name) ||
        is_among(buf_span(&s->request->tables), name))
        return true;
    if (!filter_table(s->filter, name, &included, err) ||
        (included && !s->hides(s->arg, name, &hidden, err)))
        return false;
    if (hidden)
        snapshot_request_add_table(s->request, &(struct listed_table){ .name = name });
    return true;
}

static bool warn_if_hidden(const struct hidden_tables *s, const char *schema, struct error *err)
{
    bool included, hidden = false;
    if (s->warning->cause[0] || fnmatch(s->pattern.schema, schema, 0) != 0)
        return true;
    if (!filter_may_match_schema(s->filter, schema, &included, err) ||
        (included && !s->hides(s->arg, (struct table_name){ schema, NULL }, &hidden, err)))
        return false;
    if (!hidden)
        return true;
    bool any = strcmp(schema, "*") == 0;
    error_set(s->warning, "%s may lack tables, since the account cannot see all %s%s", s->subject,
              any ? "schemas" : "tables of ", any ? "" : schema);
    error_hint(s->warning, "To include them, grant the account SELECT on %s.*, and %s.", schema,
               s->command);
    return true;
}

static bool warn_of_schemas(const struct hidden_tables *s, struct error *err)
{
    struct map schemas = { 0 };
    struct listed_table table;
    for (struct input c = input_over(s->listed); snapshot_request_next_table(&c, &table);)
        map_put(&schemas, span_of(table.name.schema), &schemas);
    bool good = filter_list_schemas(s->filter, &schemas, err);
    for (struct map_walk w = { 0 }; good && map_next(&schemas, &w);)
        good = warn_if_hidden(s, (const char *)w.key.data, err);
    map_clear(&schemas, NULL);
    /* The schema "*" stands for those that neither the source's list nor the filter names. */
    return good && warn_if_hidden(s, "*", err);
}

bool hidden_tables_find(const struct hidden_tables *s, struct error *err)
{
    bool hides_any, has_patterns = false;
    if (!s->hides(s->arg, (struct table_name){ "*", NULL }, &hides_any, err))
        return false;
    if (!hides_any)
        return true;
    bool good = true;
    char *items = xstrdup(filter_text(s->filter)), *rest = items;
    for (char *item; good && (item = strsep(&rest, ","));) {
        struct table_name name;
        if (split_plain_name(item, &name))
            good = add_if_hidden(s, name, err);
        else
            has_patterns = true;
    }
    free(items);
    return good && (!has_patterns || warn_of_schemas(s, err));
}
