#include "source/partition_key.h"

#include <strings.h>

#include "source/emitter.h"
#include "source/missing_rows.h"

bool partition_key_in_use(const struct source_context *context)
{
    return context->settings->output_needs.hashes_column && !context->observer;
}

/* names has a blank on both sides of each. */
static bool is_one_of(const char *type, const char *names)
{
    size_t size = strcspn(type, "( ");
    for (const char *at = names; at[1]; at = strchr(at + 1, ' ')) {
        if (strncasecmp(at + 1, type, size) == 0 && at[size + 1] == ' ')
            return true;
    }
    return false;
}

static const char *scale_of(const char *type)
{
    return strchr(type, ',') ? strchr(type, ',') : "";
}

/* Whether each value has the same text, and so the same hash, once its column has the new type. */
static bool keeps_text(const char *old, const char *new)
{
    static const char integers[] = " tinyint smallint mediumint int integer bigint ",
                      texts[] = " char varchar varchar2 tinytext text mediumtext longtext ",
                      bytes[] = " varbinary tinyblob blob mediumblob longblob ",
                      decimals[] = " decimal dec numeric number ";
    if (is_one_of(old, integers))
        return is_one_of(new, integers) || is_one_of(new, texts);
    if (is_one_of(old, texts))
        return is_one_of(new, texts);
    if (is_one_of(old, bytes))
        return is_one_of(new, bytes);
    if (is_one_of(old, decimals))
        return is_one_of(new, decimals) && strcasecmp(scale_of(old), scale_of(new)) == 0;
    if (is_one_of(old, " enum set ")) /* members may be appended */
        return strncmp(old, new, strlen(old) - 1) == 0;
    return strcasecmp(old, new) == 0;
}

static bool is_hashed(const struct instance_settings *s, struct table_name table,
                      const struct partition_column *column)
{
    return s->output_needs.hashes_column(s, table.schema, table.table, column->name, column->key);
}

static bool is_successor(const struct partition_column *new, const struct partition_column *old)
{
    return new->former_name &&strcasecmp(new->former_name, old->name) == 0 &&
           keeps_text(old->type, new->type);
}

/* The first of one side's hashed columns that has no hashed counterpart on the other, or NULL. */
static const char *find_unpaired(const struct instance_settings *s,
                                 const struct partition_key_change *c, bool after)
{
    for (size_t i = 0; i < (after ? c->after_count : c->before_count); i++) {
        const struct partition_column *own = after ? &c->after[i] : &c->before[i];
        bool paired = !is_hashed(s, c->name, own);
        for (size_t n = 0; !paired && n < (after ? c->before_count : c->after_count); n++) {
            const struct partition_column *other = after ? &c->before[n] : &c->after[n];
            paired = (after ? is_successor(own, other) : is_successor(other, own)) &&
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
