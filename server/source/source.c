#include "source/source.h"

#include <stdlib.h>

#include "config/validate.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "schema/column_filter_validate.h"

static bool refuse_key(const struct lookup *l, const struct source_ops *source, const char *key,
                       const char *what, const char *remedy, struct error *err)
{
    char *cause = xasprintf("canald cannot %s of a %s source", what, source->title);
    config_refuse(l, key, cause, remedy, err);
    free(cause);
    return false;
}

static bool refuse_unsupported(const struct lookup *l, const struct server_settings *server,
                               struct instance_settings *s, void *own, struct error *err)
{
    const struct source_ops *source = source_ops_of(s);
    (void)server;
    (void)own;
    if (!source->update_column_filter && column_filter_is_set(&s->filter)) {
        bool is_white = s->filter.field && *s->filter.field;
        return refuse_key(l, source,
                          is_white ? "canal.instance.filter.field"
                                   : "canal.instance.filter.black.field",
                          "hide columns",
                          "Remove this key, and leave those tables out with "
                          "canal.instance.filter.black.regex.",
                          err);
    }
    if (!source->table_reader && s->snapshot.initial)
        return refuse_key(l, source, "canald.snapshot", "read the tables",
                          "Set it to never, and copy the tables with the database's own tools.",
                          err);
    return true;
}

const struct config_module source_support_config = {
    .kind = CONFIG_INSTANCE,
    .validate_instance = refuse_unsupported,
};

const char *source_missing_member(const struct source_ops *source)
{
    const struct {
        const char *name;
        bool is_missing;
    } members[] = {
        { "title", !source->title },
        { "open", !source->open },
        { "run", !source->run },
        { "close", !source->close },
        { "preflight", !source->preflight },
        { "preflight_first_start", !source->preflight_first_start },
        { "compare", source->locate && !source->compare },
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (members[i].is_missing)
            return members[i].name;
    }
    return NULL;
}

struct catalog_visitor {
    column_filter_visit_fn *visit;
    void *arg;
};

static void visit_table(void *visitor, const struct column_filter_table *table, bool skipped)
{
    const struct catalog_visitor *v = visitor;
    (void)skipped;
    v->visit(v->arg, table);
}

static void visit_tables(const void *context, column_filter_visit_fn *visit, void *arg)
{
    const struct source_context *c = context;
    const struct source_ops *ops = source_ops_of(c->settings);
    if (ops->each_table)
        ops->each_table(c->history, visit_table, &(struct catalog_visitor){ visit, arg });
}

bool source_validate_column_filter(const struct source_context *context, struct history *records,
                                   struct error *err)
{
    return column_filter_validate_all(records, &context->settings->filter, context->filter,
                                      (struct column_filter_catalog){ visit_tables, context }, err);
}

static bool note_if_column_record(void *found, struct span key, struct span before)
{
    (void)before;
    *(bool *)found |= history_key_starts(key, COLUMN_FILTER_PREFIX);
    return true;
}

bool source_commit_column_filter(const struct source_context *context)
{
    bool due = column_filter_is_set(&context->settings->filter);
    history_each_pending(context->history, note_if_column_record, &due);
    return !due || emitter_recommit(context->emitter);
}

char *source_shorten_position(const struct instance_settings *settings, const char *position)
{
    const struct source_ops *source = source_ops_of(settings);
    struct buf text = { 0 };
    if (!source->shorten_position || !source->shorten_position(position, &text))
        buf_add_text(&text, position);
    return buf_to_string(&text);
}
