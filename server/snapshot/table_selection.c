#include "snapshot/table_selection.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "snapshot/hidden_tables.h"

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
