/* Values are compared as they are stored, and none is decoded. Rows that cannot be split, such as
 * those of a table whose definition is not known, count as changing every column. */
#include "source/mysql/missing/parent_rows.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/inflate.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/row/rows_event.h"
#include "source/mysql/row/table_map.h"
#include "source/mysql/row/table_map_check.h"

enum {
    NO_FOREIGN_KEY_CHECKS = 0x02, /* in the flags of a rows event */
    ACTIONS_ARE_LOGGED = 0x10,    /* from MySQL 9.6 on, unless innodb_native_foreign_keys is set */
    MAX_TABLES = 16384,
};

/* What one kind of change to a parent leads to, worked out once for each TABLE_MAP. */
struct cascade {
    bool any; /* it changes some table that the filter includes */
    /* Set if it cannot stop this reader: missing_rows.ignored and missing_rows.changes. */
    char *ignored;
    struct buf changes;
    uint64_t pass; /* the last pass in which it was added to the effects */
};

struct parent_column {
    uint8_t size; /* size and counted are those of struct mysql_column_codec */
    bool counted;
    struct cascade on_delete, on_update; /* when the column loses a value in that way */
    struct span before;                  /* in the current row; no data if NULL or absent */
    bool was_null;
};

/* What one TABLE_MAP describes. */
struct parent {
    struct buf name_buf;
    struct table_name name;
    struct cascade on[EVENT_DELETE + 1]; /* for any of its columns */
    struct mysql_table *table;           /* NULL if its rows cannot or need not be split */
    bool omits_generated; /* an after image may lack generated columns that changed */
    size_t count, json_count;
    struct parent_column *columns;
};

struct parent_id_binding {
    uint64_t id;
    struct parent *parent;
};

struct mysql_parent_rows {
    struct map parents;       /* by their TABLE_MAP, from its names on */
    uint64_t history_version; /* for which parents is valid */
    uint64_t pass;            /* counts the calls of mysql_parent_rows_begin */
    struct buf bindings;      /* an array of struct parent_id_binding, for the current statement */
    struct buf inflated;
};

struct mysql_parent_rows *mysql_parent_rows_new(void)
{
    return xcalloc(1, sizeof(struct mysql_parent_rows));
}

static void free_cascade(struct cascade *cascade)
{
    free(cascade->ignored);
    buf_free(&cascade->changes);
}

static void free_parent(void *arg)
{
    struct parent *parent = arg;
    buf_free(&parent->name_buf);
    mysql_table_free(parent->table);
    for (size_t i = 0; i < COUNT_OF(parent->on); i++)
        free_cascade(&parent->on[i]);
    for (size_t i = 0; i < parent->count; i++) {
        free_cascade(&parent->columns[i].on_delete);
        free_cascade(&parent->columns[i].on_update);
    }
    free(parent->columns);
    free(parent);
}

void mysql_parent_rows_free(struct mysql_parent_rows *p)
{
    map_clear(&p->parents, free_parent);
    buf_free(&p->bindings);
    buf_free(&p->inflated);
    free(p);
}

void mysql_parent_rows_begin(struct mysql_parent_rows *p)
{
    p->pass++;
    p->bindings.size = 0;
}

static bool find_cascade(const struct mysql_effects *e, struct table_name name,
                         enum entry_event event, const char *column, struct cascade *cascade,
                         struct error *err)
{
    struct mysql_effects trial = { .context = e->context, .server = e->server };
    bool good = mysql_effects_of_row(&trial, name, event, column, err);
    cascade->any = missing_rows_any(&trial.missing);
    if (cascade->any && (!trial.missing.cause[0] || e->context->shared)) {
        cascade->ignored = xstrdup(trial.missing.ignored);
        buf_add_span(&cascade->changes, buf_span(&trial.missing.changes));
    }
    mysql_effects_clear(&trial);
    return good;
}

/* Adds a cascade to e. The keys are followed at most once in a pass, and not at all where that
 * would change nothing. */
static bool add_cascade(const struct mysql_parent_rows *p, const struct parent *parent,
                        enum entry_event event, const char *column, struct cascade *cascade,
                        struct mysql_effects *e, struct error *err)
{
    if (!cascade->any || cascade->pass == p->pass)
        return true;
    cascade->pass = p->pass;
    if (!cascade->ignored)
        return mysql_effects_of_row(e, parent->name, event, column, err);
    snprintf(e->missing.ignored, sizeof e->missing.ignored, "%s", cascade->ignored);
    missing_rows_copy_changes(&e->missing, buf_span(&cascade->changes));
    return true;
}

/* Finds how column i is stored, and returns whether the TABLE_MAP agrees with t about it. Columns
 * beyond t's are the server's own keys and hashes. */
static bool measure_column(const struct mysql_table *t, size_t i,
                           const struct binlog_column *logged,
                           const struct mysql_server_info *server, struct parent_column *out)
{
    struct mysql_column_codec f = { .size = 8 };
    struct error why;
    bool fits = i < t->def.column_count
                    ? mysql_column_codec_init(&f, &t->def.columns[i], &why) &&
                          mysql_column_codec_match(&f, &t->def.columns[i], logged, server, &why)
                    : logged->type == BINLOG_TYPE_LONGLONG;
    *out = (struct parent_column){ .size = f.size, .counted = f.counted };
    mysql_column_codec_free(&f);
    return fits;
}

/* Sets parent->columns, and parent->table if the history's definition fits the TABLE_MAP. */
static void measure_columns(struct parent *parent, const struct mysql_effects *e,
                            struct span description)
{
    struct mysql_table *t = mysql_table_load(e->context->history, e->server, parent->name);
    struct binlog_table logged;
    bool fits = binlog_table_read(description, e->server, &logged) && t &&
                t->def.state == TABLE_KNOWN && logged.count >= t->def.column_count;
    parent->count = logged.count;
    parent->columns = xcalloc(logged.count + 1, sizeof *parent->columns);
    for (size_t i = 0; fits && i < logged.count; i++) {
        fits = measure_column(t, i, &logged.columns[i], e->server, &parent->columns[i]);
        parent->json_count += logged.columns[i].type == BINLOG_TYPE_JSON;
    }
    free(logged.columns);
    if (fits)
        parent->table = t;
    else
        mysql_table_free(t);
}

static bool init_parent(struct parent *parent, const struct binlog_table_map *map,
                        const struct mysql_effects *e, struct error *err)
{
    struct table_name name = parent->name =
        mysql_name_fold(&parent->name_buf, e->server, map->name);
    for (enum entry_event event = EVENT_INSERT; event <= EVENT_DELETE; event++) {
        if (!find_cascade(e, name, event, NULL, &parent->on[event], err))
            return false;
    }
    if (parent->on[EVENT_DELETE].any || parent->on[EVENT_UPDATE].any)
        measure_columns(parent, e, map->description);
    parent->omits_generated = e->server->mariadb && e->server->version >= 110000;
    for (size_t i = 0; parent->table && i < parent->table->def.column_count; i++) {
        const char *column = parent->table->def.columns[i].name;
        if (!find_cascade(e, name, EVENT_DELETE, column, &parent->columns[i].on_delete, err) ||
            !find_cascade(e, name, EVENT_UPDATE, column, &parent->columns[i].on_update, err))
            return false;
    }
    return true;
}

/* A damaged event is left for the decoder to report. */
static bool on_table_map(struct mysql_parent_rows *p, struct span body,
                         const struct mysql_effects *e, struct error *err)
{
    struct binlog_table_map map;
    if (!binlog_table_map_read(body, &map))
        return true;
    uint64_t version = history_version(e->context->history);
    if (p->history_version != version || (p->bindings.size == 0 && p->parents.count > MAX_TABLES)) {
        map_clear(&p->parents, free_parent);
        p->bindings.size = 0;
        p->history_version = version;
    }
    struct parent_id_binding binding = { map.id, map_get(&p->parents, map.from_names) };
    if (!binding.parent) {
        binding.parent = xcalloc(1, sizeof *binding.parent);
        if (!init_parent(binding.parent, &map, e, err)) {
            free_parent(binding.parent);
            return false;
        }
        map_put(&p->parents, map.from_names, binding.parent);
    }
    buf_add(&p->bindings, &binding, sizeof binding);
    return true;
}

static bool bit_at(struct span bits, size_t index)
{
    return bits.data[index / 8] >> index % 8 & 1;
}

struct parent_image {
    struct input *rows;
    struct span present, nulls;
    size_t index; /* of the next present column, among the present ones */
};

static bool open_image(struct parent_image *image, struct input *rows, struct span present,
                       size_t count)
{
    size_t present_count = 0;
    for (size_t i = 0; i < count; i++)
        present_count += bit_at(present, i);
    *image = (struct parent_image){ .rows = rows, .present = present };
    return input_span(rows, (present_count + 7) / 8, &image->nulls);
}

/* Reads the value of the next present column. A NULL has no data. Returns false if the row is cut
 * off. */
static bool read_value(struct parent_image *image, const struct parent_column *column,
                       struct span *value)
{
    *value = (struct span){ 0 };
    if (bit_at(image->nulls, image->index++))
        return true;
    return column->counted ? input_counted(image->rows, column->size, value)
                           : input_span(image->rows, column->size, value);
}

static bool read_before(struct parent *parent, const struct binlog_rows_event *event,
                        struct input *rows)
{
    struct parent_image image;
    if (!open_image(&image, rows, event->present, parent->count))
        return false;
    for (size_t i = 0; i < parent->count; i++) {
        struct parent_column *column = &parent->columns[i];
        column->before = (struct span){ 0 };
        if (bit_at(event->present, i) && !read_value(&image, column, &column->before))
            return false;
        column->was_null = bit_at(event->present, i) && !column->before.data;
    }
    return true;
}

enum {
    LOST_BY_DELETE = 1,
    LOST_BY_UPDATE = 2,
};

/* Whether the current row is a past version in a system-versioned table. Such a version ends before
 * the last second that a TIMESTAMP can hold. */
static bool is_past_version(const struct parent *parent)
{
    for (size_t i = 0; parent->table->versioned && i < parent->table->def.column_count; i++) {
        struct input end = input_over(parent->columns[i].before);
        uint64_t seconds;
        if (parent->table->def.columns[i].origin == COLUMN_ROW_END &&
            strncmp(parent->table->def.columns[i].type.text, "timestamp", 9) == 0 &&
            input_be(&end, 4, &seconds))
            return seconds != INT32_MAX && seconds != UINT32_MAX;
    }
    return false;
}

static void set_deleted(const struct parent *parent, uint8_t *lost)
{
    for (size_t i = 0, count = is_past_version(parent) ? 0 : parent->count; i < count; i++)
        lost[i] |= parent->columns[i].was_null ? 0 : LOST_BY_DELETE;
}

/* Reads an after image, and sets in `lost` the columns whose value it replaces. A row of a
 * system-versioned table is deleted by an update of its row end. */
static bool read_after(const struct parent *parent, const struct binlog_rows_event *event,
                       struct input *rows, uint8_t *lost)
{
    struct parent_image image;
    uint64_t options = 0;
    if (event->partial_json && !input_packed(rows, &options))
        return false;
    if (!input_skip(rows, options ? (parent->json_count + 7) / 8 : 0) ||
        !open_image(&image, rows, event->present_after, parent->count))
        return false;
    for (size_t i = 0; i < parent->count; i++) {
        const struct parent_column *column = &parent->columns[i];
        struct span after;
        enum column_origin origin = i < parent->table->def.column_count
                                        ? parent->table->def.columns[i].origin
                                        : COLUMN_PLAIN;
        if (!bit_at(event->present_after, i)) {
            lost[i] |= origin == COLUMN_GENERATED && parent->omits_generated ? LOST_BY_UPDATE : 0;
            continue;
        }
        if (!read_value(&image, column, &after))
            return false;
        if (column->was_null ||
            (column->before.data && after.data && span_equal(column->before, after)))
            continue;
        lost[i] |= LOST_BY_UPDATE;
        if (origin == COLUMN_ROW_END)
            set_deleted(parent, lost);
    }
    return true;
}

/* Sets in `lost`, for each column, how some row of the event lost a value of it. Returns false if
 * the rows cannot be split. */
static bool find_lost_values(struct mysql_parent_rows *p, struct parent *parent,
                             struct binlog_rows_event *event, const struct mysql_effects *e,
                             uint8_t *lost)
{
    struct error why;
    if (!parent->table || event->column_count != parent->count)
        return false;
    if (event->compressed &&
        !binlog_inflate_packed(event->images, (uint64_t)e->context->settings->max_inflated_bytes,
                               &p->inflated, &event->images, &why))
        return false;
    for (struct input rows = input_over(event->images); rows.left > 0;) {
        size_t left = rows.left;
        if (!read_before(parent, event, &rows))
            return false;
        if (event->change == EVENT_UPDATE && !read_after(parent, event, &rows, lost))
            return false;
        if (rows.left == left)
            return false;
        if (event->change == EVENT_DELETE)
            set_deleted(parent, lost);
    }
    return true;
}

/* complete is false if a part of the event was left out when it was read. */
static bool on_rows(struct mysql_parent_rows *p, struct parent *parent,
                    struct binlog_rows_event *event, bool complete, struct mysql_effects *e,
                    struct error *err)
{
    bool versioned = parent->table && parent->table->versioned;
    struct cascade *any_column = &parent->on[event->change];
    if (event->change == EVENT_INSERT)
        return add_cascade(p, parent, EVENT_INSERT, NULL, any_column, e, err);
    if (!any_column->any && !(versioned && parent->on[EVENT_DELETE].any))
        return true;
    uint8_t *lost = xcalloc(parent->count + 1, 1);
    bool read = complete && find_lost_values(p, parent, event, e, lost);
    bool good = read || add_cascade(p, parent, event->change, NULL, any_column, e, err);
    if (good && !read && versioned)
        good = add_cascade(p, parent, EVENT_DELETE, NULL, &parent->on[EVENT_DELETE], e, err);
    for (size_t i = 0; read && good && i < parent->table->def.column_count; i++) {
        const char *name = parent->table->def.columns[i].name;
        struct parent_column *column = &parent->columns[i];
        if (lost[i] & LOST_BY_DELETE)
            good = add_cascade(p, parent, EVENT_DELETE, name, &column->on_delete, e, err);
        if (good && lost[i] & LOST_BY_UPDATE)
            good = add_cascade(p, parent, EVENT_UPDATE, name, &column->on_update, e, err);
    }
    buf_clear(&p->inflated);
    free(lost);
    return good;
}

bool mysql_parent_rows_on_event(struct mysql_parent_rows *p, const struct binlog_event *event,
                                struct mysql_effects *e, struct error *err)
{
    struct binlog_rows_event rows;
    if (event->header.type == BINLOG_TABLE_MAP)
        return on_table_map(p, event->body, e, err);
    if (!binlog_rows_event_parse(event->header.type, event->body, &rows))
        return true;
    bool keys_act = !(rows.flags & NO_FOREIGN_KEY_CHECKS) &&
                    (e->server->mariadb || !(rows.flags & ACTIONS_ARE_LOGGED));
    const struct parent_id_binding *bindings = (const void *)p->bindings.data;
    size_t i = p->bindings.size / sizeof *bindings;
    while (i > 0 && bindings[i - 1].id != rows.table_id)
        i--;
    if (rows.flags & BINLOG_ROWS_END_STATEMENT)
        p->bindings.size = 0;
    struct parent *parent = i > 0 ? bindings[i - 1].parent : NULL;
    bool merges = parent && parent->table && mysql_engine_is_merge(parent->table->engine);
    if (!parent || !(keys_act || merges))
        return true;
    return on_rows(p, parent, &rows, event->header.left_out == 0, e, err);
}
