/* An override is stored at once, beside a cursor that may be older than its position, and is
 * dropped by the transaction that follows that position. So a restart from any cursor finds either
 * the override or its effect.
 *
 * A position means nothing in another server's binlog, and an override that is applied too early or
 * too late would put values under the wrong names. So after a failover it is discarded. The
 * instance then stops on the same row as before, and the operator repeats the command.
 *
 * The records are a stored format, whose words must not change:
 *
 *     key     "order/" SERIAL
 *     value   a line of base/kvline.h | a zero byte | the table's record
 *
 * mysql_override_record_reread stores such a value under "taken/" and the table's key. */
#include "source/mysql/catalog/override.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/kvline.h"
#include "base/log.h"
#include "base/number.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/position.h"

static const char prefix[] = HISTORY_OVERRIDES "/", reread_prefix[] = "taken/";

struct override_list {
    struct mysql_override *overrides;
    size_t count;
};

static void add_key(struct buf *key, const struct mysql_override *override)
{
    buf_add_text(key, prefix);
    buf_add_number(key, override->serial);
}

static void add_value(struct buf *value, const struct mysql_override *override)
{
    kvline_add(value, "action", span_of(override->action));
    kvline_add(value, "server", span_of(override->identity));
    kvline_add(value, "file", span_of(override->pos.file));
    kvline_add_number(value, "offset", override->pos.offset);
    kvline_add(value, "end_file", span_of(override->end.file));
    kvline_add_number(value, "end_offset", override->end.offset);
    kvline_add(value, "schema", span_of(override->schema));
    kvline_add(value, "table", span_of(override->table));
    kvline_add_number(value, "unborn", override->table_absent);
    buf_add_byte(value, 0);
    buf_add_span(value, buf_span(&override->definition));
}

void mysql_override_add_record(struct buf *changes, const struct mysql_override *override)
{
    struct buf key = { 0 }, value = { 0 };
    add_key(&key, override);
    add_value(&value, override);
    write_batch_add(changes, buf_span(&key), buf_span(&value));
    buf_free(&key);
    buf_free(&value);
}

void mysql_override_put_definition(struct history *h, const struct mysql_server_info *server,
                                   const struct mysql_override *override)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, server,
                             (struct table_name){ override->schema, override->table });
    mysql_table_replace_record(h, buf_span(&key), buf_span(&override->definition));
    mysql_redo_stack_invalidate_ids(h);
    buf_free(&key);
}

static void drop_override(struct history *h, const struct mysql_override *override)
{
    struct buf key = { 0 };
    add_key(&key, override);
    history_drop(h, buf_span(&key));
    buf_free(&key);
}

static void free_members(struct mysql_override *override)
{
    free(override->action);
    free(override->identity);
    free(override->schema);
    free(override->table);
    buf_free(&override->definition);
}

static bool parse_value(struct span value, struct mysql_override *override)
{
    const char *line = (const char *)value.data;
    if (!memchr(line, 0, value.size))
        return false;
    buf_add(&override->definition, line + strlen(line) + 1, value.size - strlen(line) - 1);
    override->action = kvline_get(line, "action");
    override->identity = kvline_get(line, "server");
    override->schema = kvline_get(line, "schema");
    override->table = kvline_get(line, "table");
    uint64_t table_absent;
    override->table_absent = kvline_get_number(line, "unborn", &table_absent) && table_absent;
    char *file = kvline_get(line, "file");
    snprintf(override->pos.file, sizeof override->pos.file, "%s", file ? file : "");
    free(file);
    file = kvline_get(line, "end_file");
    if (file && kvline_get_number(line, "end_offset", &override->end.offset))
        snprintf(override->end.file, sizeof override->end.file, "%s", file);
    free(file);
    return override->action && override->identity && override->schema && override->table &&
           *override->pos.file && kvline_get_number(line, "offset", &override->pos.offset);
}

/* A damaged override is skipped: the instance then stops where it did before that was made. */
static bool load_record(void *override_list, struct span key, struct span value)
{
    struct override_list *l = override_list;
    struct mysql_override override = { 0 };
    struct span serial = { key.data + strlen(prefix), key.size - strlen(prefix) };
    if (number_parse(serial, &override.serial) && parse_value(value, &override)) {
        l->overrides = xrealloc(l->overrides, l->count + 1, sizeof override);
        l->overrides[l->count++] = override;
    } else {
        free_members(&override);
    }
    return true;
}

static int by_due(const void *a, const void *b)
{
    const struct mysql_override *first = a, *second = b;
    int sign = strcmp(first->identity, second->identity);
    if (sign == 0)
        sign = binlog_pos_compare(&first->pos, &second->pos);
    return sign != 0 ? sign : (first->serial > second->serial) - (first->serial < second->serial);
}

struct mysql_override *mysql_override_list_load(struct history *h, size_t *count)
{
    struct override_list l = { 0 };
    history_each(h, span_of(prefix), load_record, &l);
    if (l.count > 0)
        qsort(l.overrides, l.count, sizeof *l.overrides, by_due);
    *count = l.count;
    return l.overrides;
}

void mysql_override_list_free(struct mysql_override *overrides, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free_members(&overrides[i]);
    free(overrides);
}

void mysql_override_record_reread(struct history *h, const struct mysql_server_info *server,
                                  struct table_name name, const struct binlog_pos *pos)
{
    struct mysql_override override = { .action = xstrdup(MYSQL_OVERRIDE_REPEAT),
                                       .identity = xstrdup(server->identity),
                                       .pos = *pos,
                                       .schema = xstrdup(name.schema),
                                       .table = xstrdup(name.table),
                                       .table_absent = true };
    struct buf key = { 0 }, value = { 0 };
    mysql_name_add_table_key(&key, server, name);
    buf_add_span(&override.definition, history_get(h, buf_span(&key)));
    add_value(&value, &override);
    key.size = 0;
    buf_add_text(&key, reread_prefix);
    mysql_name_add_table_key(&key, server, name);
    history_put(h, buf_span(&key), buf_span(&value));
    free_members(&override);
    buf_free(&key);
    buf_free(&value);
}

void mysql_override_drop_rereads(struct history *h)
{
    history_drop_all(h, span_of(reread_prefix));
}

/* The serials stay far below those of operators' overrides, which come from the clock. */
void mysql_override_repeat_reread(struct history *overrides, struct span key, struct span value,
                                  const char *identity, const struct binlog_pos *from)
{
    if (!history_key_starts(key, reread_prefix))
        return;
    struct mysql_override override = { .serial = history_version(overrides) };
    struct buf record = { 0 };
    if (parse_value(value, &override) && strcmp(override.identity, identity) == 0 &&
        binlog_pos_compare(&override.pos, from) >= 0)
        mysql_override_add_record(&record, &override);
    history_apply(overrides, buf_span(&record));
    buf_free(&record);
    free_members(&override);
}

struct mysql_overrides {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct mysql_override *overrides;
    size_t count;
    /* Indexes into overrides: [retired, end) are this server's that are still stored, and [next,
     * end) are not yet applied. */
    size_t retired, next, end;
};

struct mysql_overrides *mysql_overrides_new(const struct source_context *context,
                                            const struct mysql_server_info *server)
{
    struct mysql_overrides *o = xmalloc(sizeof *o);
    *o = (struct mysql_overrides){ .context = context, .server = server };
    o->overrides = mysql_override_list_load(context->history, &o->count);
    for (size_t i = 0; i < o->count; i++) {
        const struct mysql_override *override = &o->overrides[i];
        if (strcmp(override->identity, server->identity) == 0) {
            if (o->end == 0)
                o->retired = o->next = i;
            o->end = i + 1;
            continue;
        }
        if (strcmp(override->action, MYSQL_OVERRIDE_REPEAT) != 0)
            log_warning(context->settings->name,
                        "the override to %s %s.%s is discarded, since it was made on the server %s "
                        "and this is %s. Run canalctl schema again if the instance stops on that "
                        "table.",
                        override->action, override->schema, override->table, override->identity,
                        server->identity);
        drop_override(context->history, override);
    }
    return o;
}

void mysql_overrides_free(struct mysql_overrides *o)
{
    if (!o)
        return;
    mysql_override_list_free(o->overrides, o->count);
    free(o);
}

/* A seek backwards is the remedy for a wrong --define or --skip, so it does not repeat those. */
static void apply_override(const struct mysql_overrides *o, const struct mysql_override *override)
{
    struct history *h = o->context->history;
    bool repeats = strcmp(override->action, MYSQL_OVERRIDE_REPEAT) == 0;
    mysql_override_put_definition(h, o->server, override);
    if (repeats || strcmp(override->action, "reread") == 0)
        mysql_override_record_reread(
            h, o->server, (struct table_name){ override->schema, override->table }, &override->pos);
    if (!repeats)
        log_warning(o->context->settings->name,
                    "applying an operator's override to %s %s.%s from %s:%llu on", override->action,
                    override->schema, override->table, override->pos.file,
                    (unsigned long long) override->pos.offset);
}

static bool is_unknown(const struct mysql_overrides *o, const struct mysql_override *override)
{
    struct mysql_table *t = mysql_table_load(
        o->context->history, o->server, (struct table_name){ override->schema, override->table });
    bool unknown = t && t->def.state == TABLE_UNKNOWN;
    mysql_table_free(t);
    return unknown;
}

/* Drops an override that the reader has passed. CREATE TABLE ... SELECT logs the statement and the
 * rows in one transaction. If the statement left the table unknown, it has just undone the very
 * override that was made for those rows, which is therefore applied once more. */
static void retire_override(const struct mysql_overrides *o, const struct mysql_override *override)
{
    if (override->table_absent && is_unknown(o, override))
        mysql_override_put_definition(o->context->history, o->server, override);
    drop_override(o->context->history, override);
}

void mysql_overrides_apply_due(struct mysql_overrides *o, const struct binlog_pos *at)
{
    while (o->next < o->end && binlog_pos_compare(&o->overrides[o->next].pos, at) <= 0)
        apply_override(o, &o->overrides[o->next++]);

    /* Newest first, so that of two overrides for one table the later wins. */
    size_t passed = o->retired;
    while (passed < o->next && binlog_pos_compare(&o->overrides[passed].pos, at) < 0)
        passed++;
    for (size_t i = passed; i-- > o->retired;)
        retire_override(o, &o->overrides[i]);
    o->retired = passed;
}

/* An override has its table's name folded, so nothing but the server's identity is needed. */
void mysql_overrides_apply_at(const struct source_context *context, const char *position)
{
    struct mysql_position at = { 0 };
    if (mysql_position_parse(&at, position, &(struct error){ 0 }) && at.pos.file[0]) {
        struct mysql_server_info server = { 0 };
        snprintf(server.identity, sizeof server.identity, "%s", at.server);
        struct mysql_overrides *o = mysql_overrides_new(context, &server);
        mysql_overrides_apply_due(o, &at.pos);
        mysql_overrides_free(o);
    }
    mysql_position_clear(&at);
}
