/* State files keep these records for good.
 *
 *     key     "order/" SERIAL
 *     value   words (base/kvline.h) | a zero byte | the table's record
 *
 * A note from mysql_override_note_taken has such a value under "taken/" and the table's key. */
#include "source/mysql/catalog/override.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/kvline.h"
#include "base/number.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/mysql/ddl/table.h"

static const char prefix[] = "order/", taken_prefix[] = "taken/";

struct loader {
    struct mysql_override *orders;
    size_t count;
};

static void add_key(struct buf *key, const struct mysql_override *order)
{
    buf_add_text(key, prefix);
    buf_add_number(key, order->serial);
}

static void add_value(struct buf *value, const struct mysql_override *order)
{
    kvline_add(value, "action", span_of(order->action));
    kvline_add(value, "server", span_of(order->identity));
    kvline_add(value, "file", span_of(order->pos.file));
    kvline_add_number(value, "offset", order->pos.offset);
    kvline_add(value, "end_file", span_of(order->end.file));
    kvline_add_number(value, "end_offset", order->end.offset);
    kvline_add(value, "schema", span_of(order->schema));
    kvline_add(value, "table", span_of(order->table));
    kvline_add_number(value, "unborn", order->unborn);
    buf_add_byte(value, 0);
    buf_add_span(value, buf_span(&order->structure));
}

void mysql_override_add_record(struct buf *changes, const struct mysql_override *order)
{
    struct buf key = { 0 }, value = { 0 };
    add_key(&key, order);
    add_value(&value, order);
    write_batch_add(changes, buf_span(&key), buf_span(&value));
    buf_free(&key);
    buf_free(&value);
}

void mysql_override_put_definition(struct history *h, const struct mysql_server_info *server,
                                   const struct mysql_override *order)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, server, (struct table_name){ order->schema, order->table });
    mysql_table_replace_record(h, buf_span(&key), buf_span(&order->structure));
    mysql_redo_stack_note_new_ids(h);
    buf_free(&key);
}

void mysql_override_drop(struct history *h, const struct mysql_override *order)
{
    struct buf key = { 0 };
    add_key(&key, order);
    history_drop(h, buf_span(&key));
    buf_free(&key);
}

static void free_members(struct mysql_override *order)
{
    free(order->action);
    free(order->identity);
    free(order->schema);
    free(order->table);
    buf_free(&order->structure);
}

static bool parse(struct span value, struct mysql_override *order)
{
    const char *line = (const char *)value.data;
    if (!memchr(line, 0, value.size))
        return false;
    buf_add(&order->structure, line + strlen(line) + 1, value.size - strlen(line) - 1);
    order->action = kvline_get(line, "action");
    order->identity = kvline_get(line, "server");
    order->schema = kvline_get(line, "schema");
    order->table = kvline_get(line, "table");
    uint64_t unborn;
    order->unborn = kvline_get_number(line, "unborn", &unborn) && unborn;
    char *file = kvline_get(line, "file");
    snprintf(order->pos.file, sizeof order->pos.file, "%s", file ? file : "");
    free(file);
    file = kvline_get(line, "end_file");
    if (file && kvline_get_number(line, "end_offset", &order->end.offset))
        snprintf(order->end.file, sizeof order->end.file, "%s", file);
    free(file);
    return order->action && order->identity && order->schema && order->table && *order->pos.file &&
           kvline_get_number(line, "offset", &order->pos.offset);
}

/* A damaged order is passed over: the instance then stops where it did before it was given. */
static bool load(void *loader, struct span key, struct span value)
{
    struct loader *l = loader;
    struct mysql_override order = { 0 };
    struct span serial = { key.data + strlen(prefix), key.size - strlen(prefix) };
    if (number_parse(serial, &order.serial) && parse(value, &order)) {
        l->orders = xrealloc(l->orders, l->count + 1, sizeof order);
        l->orders[l->count++] = order;
    } else {
        free_members(&order);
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
    struct loader l = { 0 };
    history_each(h, span_of(prefix), load, &l);
    if (l.count > 0)
        qsort(l.orders, l.count, sizeof *l.orders, by_due);
    *count = l.count;
    return l.orders;
}

void mysql_override_list_free(struct mysql_override *orders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free_members(&orders[i]);
    free(orders);
}

void mysql_override_note_taken(struct history *h, const struct mysql_server_info *server,
                               struct table_name name, const struct binlog_pos *pos)
{
    struct mysql_override order = { .action = xstrdup(MYSQL_OVERRIDE_REPEAT),
                                    .identity = xstrdup(server->identity),
                                    .pos = *pos,
                                    .schema = xstrdup(name.schema),
                                    .table = xstrdup(name.table),
                                    .unborn = true };
    struct buf key = { 0 }, value = { 0 };
    mysql_name_add_table_key(&key, server, name);
    buf_add_span(&order.structure, history_get(h, buf_span(&key)));
    add_value(&value, &order);
    key.size = 0;
    buf_add_text(&key, taken_prefix);
    mysql_name_add_table_key(&key, server, name);
    history_put(h, buf_span(&key), buf_span(&value));
    free_members(&order);
    buf_free(&key);
    buf_free(&value);
}

void mysql_override_forget_taken(struct history *h)
{
    history_drop_all(h, span_of(taken_prefix));
}

/* The serials stay far below those of operators' orders, which come from the clock. */
void mysql_override_repeat_taken(struct history *orders, struct span key, struct span value,
                                 const char *identity, const struct binlog_pos *from)
{
    if (!history_key_starts(key, taken_prefix))
        return;
    struct mysql_override order = { .serial = history_version(orders) };
    struct buf record = { 0 };
    if (parse(value, &order) && strcmp(order.identity, identity) == 0 &&
        binlog_pos_compare(&order.pos, from) >= 0)
        mysql_override_add_record(&record, &order);
    history_apply(orders, buf_span(&record));
    buf_free(&record);
    free_members(&order);
}
