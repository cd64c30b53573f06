#include "source/partition_key.h"

#include <strings.h>

#include "source/emitter.h"
#include "source/missing_rows.h"
#include "source/note.h"

/* A NOTE_KEY_CHANGE, and one of its columns. */
struct key_note {
    struct table_name name;
    struct span before, after;
};

struct key_column {
    bool key;
    const char *name, *former_name;
};

static bool hashes_columns(const struct source_context *context)
{
    return context->settings->output_needs.hashes_column && !context->observer && !context->shared;
}

/* Only a change log with routing fields can feed an output that partitions rows. */
static struct buf *key_notes(const struct source_context *context)
{
    struct buf *notes = emitter_notes(context->emitter);
    return notes && emitter_needs_routing(context->emitter) ? notes : NULL;
}

bool partition_key_in_use(const struct source_context *context)
{
    return hashes_columns(context) || key_notes(context);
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

/* Returns the name that column i of c->after had before, if its values have kept their text. */
static const char *find_predecessor(const struct partition_key_change *c, size_t i)
{
    for (size_t n = 0; c->former_names[i] && n < c->before->column_count; n++) {
        const struct column *old = &c->before->columns[n];
        if (strcasecmp(c->former_names[i], old->name) == 0 &&
            keeps_text(&old->type, &c->after->columns[i].type))
            return old->name;
    }
    return NULL;
}

static void add_columns(struct buf *b, const struct partition_key_change *c, bool after)
{
    const struct table *table = after ? c->after : c->before;
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].hidden)
            continue;
        buf_add_byte(b, table->columns[i].key);
        name_list_add(b, table->columns[i].name);
        name_list_add_optional(b, after ? find_predecessor(c, i) : NULL);
    }
}

static bool next_column(struct input *columns, struct key_column *c)
{
    uint64_t key;
    if (!input_le(columns, 1, &key))
        return false;
    c->key = key;
    return name_list_next(columns, &c->name) && name_list_next_optional(columns, &c->former_name);
}

static bool are_columns(struct span columns)
{
    struct key_column c;
    for (struct input in = input_over(columns); in.left > 0;) {
        if (!next_column(&in, &c))
            return false;
    }
    return true;
}

static bool read_note(struct span body, struct key_note *note)
{
    struct input in = input_over(body);
    if (!name_list_next_table(&in, &note->name) || !input_counted(&in, 4, &note->before))
        return false;
    note->after = input_rest(&in);
    return true;
}

bool partition_key_is_note(struct span body)
{
    struct key_note note;
    return read_note(body, &note) && are_columns(note.before) && are_columns(note.after);
}

static bool is_hashed(const struct instance_settings *s, struct table_name table,
                      const struct key_column *column)
{
    return s->output_needs.hashes_column(s, table.schema, table.table, column->name, column->key);
}

static bool is_successor(const struct key_column *new_column, const struct key_column *old_column)
{
    return new_column->former_name && strcmp(new_column->former_name, old_column->name) == 0;
}

/* Returns the first hashed column of note->after, or without `after` of note->before, that has no
 * hashed counterpart in the other definition. NULL if there is none. */
static const char *find_unpaired(const struct instance_settings *s, const struct key_note *note,
                                 bool after)
{
    struct key_column own, other;
    for (struct input in = input_over(after ? note->after : note->before);
         next_column(&in, &own);) {
        bool paired = !is_hashed(s, note->name, &own);
        struct input others = input_over(after ? note->before : note->after);
        while (!paired && next_column(&others, &other))
            paired = (after ? is_successor(&own, &other) : is_successor(&other, &own)) &&
                     is_hashed(s, note->name, &other);
        if (!paired)
            return own.name;
    }
    return NULL;
}

bool partition_key_compare_note(const struct source_context *context, struct span body,
                                struct missing_rows *m, struct error *err)
{
    struct key_note note;
    if (!hashes_columns(context) || !read_note(body, &note) ||
        emitter_is_empty(context->emitter, note.name.schema, note.name.table))
        return true;
    const char *column = find_unpaired(context->settings, &note, false);
    if (!column)
        column = find_unpaired(context->settings, &note, true);
    if (!column)
        return true;
    return missing_rows_add(m, context,
                            (struct missing_change){ note.name, .despite_switches = true }, err,
                            "DDL moves the rows of %s.%s to other partitions, "
                            "since it changes how canal.mq.partitionHash hashes `%s`",
                            note.name.schema, note.name.table, column);
}

bool partition_key_compare(const struct source_context *context,
                           const struct partition_key_change *change, struct missing_rows *m,
                           struct error *err)
{
    struct buf body = { 0 }, before = { 0 };
    add_columns(&before, change, false);
    name_list_add_table(&body, change->name);
    buf_add_counted(&body, 4, buf_span(&before));
    add_columns(&body, change, true);
    note_add(key_notes(context), NOTE_KEY_CHANGE, buf_span(&body));
    bool good = partition_key_compare_note(context, buf_span(&body), m, err);
    buf_free(&body);
    buf_free(&before);
    return good;
}

bool partition_key_enforce(const struct source_context *context, struct missing_rows *m,
                           struct span id, const char *position, struct error *err)
{
    note_add_enforce(key_notes(context), NOTE_KEY_ENFORCE,
                     &(struct note_enforce){ .id = id, .position = position });
    buf_free(&m->changes); /* they are this output's, and no other destination's */
    if (missing_rows_enforce(m, context, id, position, err))
        return true;
    return error_hint(err,
                      "Let the consumers catch up. If they merge the partitions, run canalctl "
                      "resume %s --skip. If each keeps its own partition's rows, delete the "
                      "table's rows there and use --resend.",
                      context->settings->name);
}
