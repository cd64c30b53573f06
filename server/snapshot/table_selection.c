#include "snapshot/table_selection.h"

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

struct table_candidate {
    struct listed_table table;
    bool chosen;
};

/* The state of table_selection_add. */
struct table_selection {
    struct snapshot_request *request;
    const struct table_reader_ops *ops;
    struct table_reader *table_reader;
    const struct filter *filter;
    struct error *warning;
    struct snapshot_request listed; /* only its tables are used: all that the source lists */
    struct table_candidate *all;
    size_t count;
};

static void add_candidate(void *list, const struct listed_table *table)
{
    struct table_candidate c = { .table = *table };
    c.table.name = (struct table_name){ xstrdup(table->name.schema), xstrdup(table->name.table) };
    buf_add(list, &c, sizeof c);
}

static int compare_candidates(const void *a, const void *b)
{
    struct table_name x = ((const struct table_candidate *)a)->table.name;
    struct table_name y = ((const struct table_candidate *)b)->table.name;
    int by_schema = strcmp(x.schema, y.schema);
    return by_schema ? by_schema : strcmp(x.table, y.table);
}

static void choose(struct table_selection *c, struct table_candidate *candidate)
{
    if (!candidate->chosen)
        snapshot_request_add_table(c->request, &candidate->table);
    candidate->chosen = true;
}

static bool source_hides(void *choice, struct table_name name, bool *hidden, struct error *err)
{
    const struct table_selection *c = choice;
    return c->ops->hides(c->table_reader, name, hidden, err);
}

/* Chooses the included tables that match pattern, and adds their number to *found. */
static bool choose_matching(struct table_selection *c, struct table_name pattern, size_t *found,
                            struct error *err)
{
    for (struct table_candidate *t = c->all; t < c->all + c->count; t++) {
        bool included;
        if (t->table.system || fnmatch(pattern.schema, t->table.name.schema, 0) != 0 ||
            fnmatch(pattern.table, t->table.name.table, 0) != 0)
            continue;
        if (!filter_table(c->filter, t->table.name, &included, err))
            return false;
        if (included)
            choose(c, t);
        *found += included;
    }
    struct hidden_tables hidden = {
        .filter = c->filter,
        .pattern = pattern,
        .listed = buf_span(&c->listed.tables),
        .hides = source_hides,
        .arg = c,
        .request = c->request,
        .warning = c->warning,
        .subject = "the snapshot",
        .command = "send it with canalctl snapshot",
    };
    return !c->ops->hides || hidden_tables_find(&hidden, err);
}

static bool choose_named(struct table_selection *c, struct table_name name, bool wildcards,
                         struct error *err)
{
    struct table_candidate key = { .table.name = name };
    struct table_candidate *t =
        c->count ? bsearch(&key, c->all, c->count, sizeof *t, compare_candidates) : NULL;
    if (!t && wildcards && (strpbrk(name.schema, "*?[") || strpbrk(name.table, "*?["))) {
        size_t found = 0;
        if (!choose_matching(c, name, &found, err))
            return false;
        if (found == 0)
            return error_set(err, "%s.%s matches no table that the instance delivers", name.schema,
                             name.table);
        return true;
    }
    if (!t) {
        error_set(err, "the source shows no table %s.%s", name.schema, name.table);
        return error_hint(err, "Check the name and its case, and that the account may SELECT from "
                               "it. A view has no snapshot.");
    }
    bool included;
    if (!filter_table(c->filter, name, &included, err))
        return false;
    if (!included) {
        error_set(err, "the instance's filter leaves out %s.%s", name.schema, name.table);
        return error_hint(err, "canalctl status shows the filter in force.");
    }
    choose(c, t);
    return true;
}

bool table_selection_add(struct snapshot_request *request, const struct table_reader_ops *ops,
                         struct table_reader *table_reader, const struct filter *filter,
                         const struct table_name *names, size_t count, bool wildcards,
                         struct error *warning, struct error *err)
{
    struct buf list = { 0 };
    bool good = ops->list(table_reader, add_candidate, &list, err);
    struct table_selection c = { request,
                                 ops,
                                 table_reader,
                                 filter,
                                 warning,
                                 .all = (struct table_candidate *)list.data,
                                 .count = list.size / sizeof *c.all };
    *warning = (struct error){ 0 };
    for (size_t i = 0; i < c.count; i++)
        snapshot_request_add_table(&c.listed, &c.all[i].table);
    if (c.count > 0)
        qsort(c.all, c.count, sizeof *c.all, compare_candidates);
    if (good && count == 0)
        good = choose_matching(&c, (struct table_name){ "*", "*" }, &(size_t){ 0 }, err);
    for (size_t i = 0; good && i < count; i++)
        good = choose_named(&c, names[i], wildcards, err);
    for (size_t i = 0; i < c.count; i++) {
        free((void *)c.all[i].table.name.schema);
        free((void *)c.all[i].table.name.table);
    }
    snapshot_request_free(&c.listed);
    buf_free(&list);
    return good;
}
