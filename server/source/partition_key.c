#include "source/partition_key.h"

#include <strings.h>

#include "source/emitter.h"
#include "source/missing_rows.h"

bool partition_key_in_use(const struct source_context *context)
{
    return context->settings->output_needs.hashes_column && !context->observer;
}

/* Whether each value has the same text, and so the same hash, once its column has the new type. */
static bool keeps_text(const struct type *old, const struct type *new)
{
    if (type_is_text(old))
        return type_is_text(new);
    switch (old->kind) {
    case TYPE_INTEGER:
        return new->kind == TYPE_INTEGER || type_is_text(new);
    case TYPE_VARBINARY:
    case TYPE_BLOB:
        return new->kind == TYPE_VARBINARY || new->kind == TYPE_BLOB;
    case TYPE_DECIMAL:
        return new->kind == TYPE_DECIMAL &&new->has_scale == old->has_scale &&new->scale ==
               old->scale &&new->is_unsigned == old->is_unsigned &&new->zerofill == old->zerofill;
    case TYPE_ENUM:
    case TYPE_SET: /* labels may be appended */
        return strncmp(old->text, new->text, strlen(old->text) - 1) == 0;
    default:
        return strcasecmp(old->text, new->text) == 0;
    }
}

static bool is_hashed(const struct instance_settings *s, struct table_name table,
                      const struct column *column)
{
    return !column->hidden &&
           s->output_needs.hashes_column(s, table.schema, table.table, column->name, column->key);
}

/* Whether the column `new` of c->after is `old` of c->before, with the same text for each value. */
static bool is_successor(const struct partition_key_change *c, const struct column *new,
                         const struct column *old)
{
    const char *former_name = c->former_names[new - c->after->columns];
    return former_name && strcasecmp(former_name, old->name) == 0 &&
           keeps_text(&old->type, &new->type);
}

/* The first of one side's hashed columns that has no hashed counterpart on the other, or NULL. */
static const char *find_unpaired(const struct instance_settings *s,
                                 const struct partition_key_change *c, bool after)
{
    const struct table *side = after ? c->after : c->before;
    const struct table *other_side = after ? c->before : c->after;
    for (size_t i = 0; i < side->column_count; i++) {
        const struct column *own = &side->columns[i];
        bool paired = !is_hashed(s, c->name, own);
        for (size_t n = 0; !paired && n < other_side->column_count; n++) {
            const struct column *other = &other_side->columns[n];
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
    return !column || missing_rows_add(m, context->filter, name, err,
                                       "DDL moves the rows of %s.%s to other partitions, "
                                       "since it changes how canal.mq.partitionHash hashes `%s`",
                                       name.schema, name.table, column);
}

bool partition_key_enforce(const struct source_context *context, struct missing_rows *m,
                           struct span id, const char *place, struct error *err)
{
    if (!missing_rows_any(m) || missing_rows_enforce(m, context, id, place, err))
        return true;
    return error_hint(err,
                      "Let the consumers catch up. If they merge the partitions, run canalctl "
                      "resume %s --skip. If each keeps its own partition's rows, delete the "
                      "table's rows there and use --resend.",
                      context->settings->name);
}
