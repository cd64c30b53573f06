#include "snapshot/request.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "snapshot/hidden_tables.h"

void snapshot_request_free(struct snapshot_request *request)
{
    buf_free(&request->where);
    buf_free(&request->tables);
    buf_free(&request->columns);
    buf_free(&request->values);
}

bool snapshot_request_can_send_rows(const struct filter_settings *filter, struct error *err)
{
    if (!filter->rows && !filter->dml_insert)
        return true;
    error_set(err, "the instance delivers no inserted rows");
    return error_hint(err,
                      "Turn off canal.instance.filter.rows and canal.instance.filter.dml.insert.");
}

void snapshot_request_write(const struct snapshot_request *request, struct buf *record)
{
    buf_add_byte(record, (uint8_t)request->kind);
    buf_add_byte(record, request->create);
    buf_add_le(record, 8, request->rate);
    counted_part_add(record, buf_span(&request->where));
    counted_part_add(record, buf_span(&request->tables));
    counted_part_add(record, buf_span(&request->columns));
    counted_part_add(record, buf_span(&request->values));
}

bool snapshot_request_read(struct snapshot_request *request, struct span record)
{
    struct input c = input_over(record);
    uint64_t kind, create;
    if (!input_le(&c, 1, &kind) || kind > SNAPSHOT_KIND_REPAIR || !input_le(&c, 1, &create))
        return false;
    request->kind = (enum snapshot_kind)kind;
    request->create = create;
    return input_le(&c, 8, &request->rate) && counted_part_copy(&c, &request->where) &&
           counted_part_copy(&c, &request->tables) && counted_part_copy(&c, &request->columns) &&
           counted_part_copy(&c, &request->values);
}

bool counted_part_text(struct input *parts, char *text, size_t size)
{
    struct span part;
    if (!counted_part_next(parts, &part))
        return false;
    snprintf(text, size, "%.*s", (int)part.size, (const char *)part.data);
    return true;
}

void packed_name_add(struct buf *packed, struct table_name name)
{
    buf_add(packed, name.schema, strlen(name.schema) + 1);
    buf_add(packed, name.table, strlen(name.table) + 1);
}

static bool next_text(struct input *c, const char **text)
{
    *text = (const char *)c->at;
    return c->left > 0 && input_skip(c, strnlen(*text, c->left) + 1);
}

bool packed_name_next(struct input *packed, struct table_name *name)
{
    return next_text(packed, &name->schema) && next_text(packed, &name->table);
}

void snapshot_request_add_table(struct snapshot_request *request, const struct listed_table *table)
{
    packed_name_add(&request->tables, table->name);
    buf_add_le(&request->tables, 8, table->estimate);
}

bool snapshot_request_next_table(struct input *tables, struct listed_table *table)
{
    return packed_name_next(tables, &table->name) && input_le(tables, 8, &table->estimate);
}

struct request_candidate {
    struct listed_table table;
    bool chosen;
};

/* The state of snapshot_request_choose. */
struct request_choice {
    struct snapshot_request *request;
    const struct table_reader_ops *ops;
    struct table_reader *table_reader;
    const struct filter *filter;
    struct error *warning;
    struct snapshot_request listed; /* only its tables are used: all that the source lists */
    struct request_candidate *all;
    size_t count;
};

static void add_candidate(void *list, const struct listed_table *table)
{
    struct request_candidate c = { .table = *table };
    c.table.name = (struct table_name){ xstrdup(table->name.schema), xstrdup(table->name.table) };
    buf_add(list, &c, sizeof c);
}

static int compare_candidates(const void *a, const void *b)
{
    struct table_name x = ((const struct request_candidate *)a)->table.name;
    struct table_name y = ((const struct request_candidate *)b)->table.name;
    int by_schema = strcmp(x.schema, y.schema);
    return by_schema ? by_schema : strcmp(x.table, y.table);
}

static void choose(struct request_choice *c, struct request_candidate *candidate)
{
    if (!candidate->chosen)
        snapshot_request_add_table(c->request, &candidate->table);
    candidate->chosen = true;
}

static bool source_hides(void *choice, struct table_name name, bool *hidden, struct error *err)
{
    const struct request_choice *c = choice;
    return c->ops->hides(c->table_reader, name, hidden, err);
}

/* Chooses the included tables that match pattern, and adds their number to *found. */
static bool choose_matching(struct request_choice *c, struct table_name pattern, size_t *found,
                            struct error *err)
{
    for (struct request_candidate *t = c->all; t < c->all + c->count; t++) {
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

static bool choose_named(struct request_choice *c, struct table_name name, bool wildcards,
                         struct error *err)
{
    struct request_candidate key = { .table.name = name };
    struct request_candidate *t =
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

bool snapshot_request_choose(struct snapshot_request *request, const struct table_reader_ops *ops,
                             struct table_reader *table_reader, const struct filter *filter,
                             const struct table_name *names, size_t count, bool wildcards,
                             struct error *warning, struct error *err)
{
    struct buf list = { 0 };
    bool good = ops->list(table_reader, add_candidate, &list, err);
    struct request_choice c = { request,
                                ops,
                                table_reader,
                                filter,
                                warning,
                                .all = (struct request_candidate *)list.data,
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
