#include "source/partition_key.h"

#include <strings.h>

#include "source/emitter.h"
#include "source/missing_rows.h"

bool partition_key_in_use(const struct source_context *context)
{
    return context->settings->output_needs.hashes_column && !context->observer;
}

/* Whether each value has the same text, and so the same hash, once its column has the new type. */
static bool keeps_text(const struct type *old_type, const struct type *new_type)
{
    if (type_is_text(old_type))
        return type_is_text(new_type);
    switch (old_type->kind) {
    case TYPE_INTEGER:
        return new_type->kind == TYPE_INTEGER || type_is_text(new_type);
    case TYPE_VARBINARY:
    case TYPE_BLOB:
        return new_type->kind == TYPE_VARBINARY || new_type->kind == TYPE_BLOB;
    case TYPE_DECIMAL:
        return new_type->kind == TYPE_DECIMAL && new_type->has_scale == old_type->has_scale &&
               new_type->scale == old_type->scale &&
               new_type->is_unsigned == old_type->is_unsigned &&
               new_type->zerofill == old_type->zerofill;
    case TYPE_ENUM:
    case TYPE_SET: /* labels may be appended */
        return strncmp(old_type->text, new_type->text, strlen(old_type->text) - 1) == 0;
    default:
        return strcasecmp(old_type->text, new_type->text) == 0;
    }
}

static bool is_hashed(const struct instance_settings *s, struct table_name table,
                      const struct column *column)
{
    return !column->hidden &&
           s->output_needs.hashes_column(s, table.schema, table.table, column->name, column->key);
}

/* Whether new_column of c->after is old_column of c->before, with the same text for each value. */
static bool is_successor(const struct partition_key_change *c, const struct column *new_column,
                         const struct column *old_column)
{
    const char *former_name = c->former_names[new_column - c->after->columns];
    return former_name && strcasecmp(former_name, old_column->name) == 0 &&
           keeps_text(&old_column->type, &new_column->type);
}

/* Returns the first hashed column of c->after, or without `after` of c->before, that has no hashed
 * counterpart in the other definition. NULL if there is none. */
static const char *find_unpaired(const struct instance_settings *s,
                                 const struct partition_key_change *c, bool after)
{
    const struct table *table = after ? c->after : c->before;
    const struct table *other_table = after ? c->before : c->after;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *own = &table->columns[i];
        bool paired = !is_hashed(s, c->name, own);
        for (size_t n = 0; !paired && n < other_table->column_count; n++) {
            const struct column *other = &other_table->columns[n];
            paired = (after ? is_successor(c, own, other) : is_successor(c, other, own)) &&
                     is_hashed(s, c->name, other);
        }
        if (!paired)
            return own->name;
    }
    return NULL;
}

bool partition_key_compare(const struct source_context *context,
                           const struct partition_key_change *change, struct missing_rows *m,
                           struct error *err)
{
    struct table_name name = change->name;
    if (emitter_is_empty(context->emitter, name.schema, name.table))
        return true;
    const char *column = find_unpaired(context->settings, change, false);
    if (!column)
        column = find_unpaired(context->settings, change, true);
    if (!column)
        return true;
    return missing_rows_add(m, context->filter, name, err,
                            "DDL moves the rows of %s.%s to other partitions, "
                            "since it changes how canal.mq.partitionHash hashes `%s`",
                            name.schema, name.table, column);
}

bool partition_key_enforce(const struct source_context *context, struct missing_rows *m,
                           struct span id, const char *position, struct error *err)
{
    if (!missing_rows_any(m) || missing_rows_enforce(m, context, id, position, err))
        return true;
    return error_hint(err,
                      "Let the consumers catch up. If they merge the partitions, run canalctl "
                      "resume %s --skip. If each keeps its own partition's rows, delete the "
                      "table's rows there and use --resend.",
                      context->settings->name);
}
