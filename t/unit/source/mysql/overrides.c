/* When stored orders take effect, and when they do not. */
#include "protocol/alloc.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/table.h"
#include "t/unit/tap.h"

static const struct server server = { .identity = "here" };
static const struct table_name name = { "shop", "a b" };
static struct history *history;

/* Stores an order that gives the table one column. */
static void give(uint64_t serial, const char *identity, struct log_place place, const char *column)
{
    struct history *draft = history_new();
    struct table *t = table_new();
    table_add_column(t, column)->type = xstrdup("int");
    table_store(draft, &server, name, t);
    struct order *order = xmalloc(sizeof *order);
    *order = (struct order){ .serial = serial,
                             .action = xstrdup("define"),
                             .identity = xstrdup(identity),
                             .place = place,
                             .schema = xstrdup(name.schema),
                             .table = xstrdup(name.table) };
    struct buf key = { 0 }, changes = { 0 };
    name_add_table_key(&key, &server, name);
    buf_add_span(&order->structure, history_get(draft, buf_span(&key)));
    order_add_record(&changes, order);
    history_apply(history, buf_span(&changes));
    buf_free(&changes);
    buf_free(&key);
    orders_free(order, 1);
    table_free(t);
    history_free(draft);
}

static long long stored(void)
{
    size_t count;
    struct order *orders = orders_load(history, &count);
    orders_free(orders, count);
    return (long long)count;
}

static void has_column(struct agenda *a, struct log_place at, const char *column, const char *what)
{
    agenda_obey(a, &at);
    struct table *t = table_load(history, &server, name);
    is_text(t && t->column_count == 1 ? t->columns[0].name : NULL, column, what);
    table_free(t);
}

int main(void)
{
    history = history_new();
    give(1, "here", (struct log_place){ "bin.1000000", 4 }, "last");
    give(9, "here", (struct log_place){ "bin.999999", 500 }, "mistaken");
    give(10, "here", (struct log_place){ "bin.999999", 500 }, "corrected");
    give(11, "elsewhere", (struct log_place){ "bin.999999", 4 }, "foreign");
    give(12, "there", (struct log_place){ "bin.999999", 4 }, "foreign");
    history_put(history, span_of("order/13"), span_of("damaged"));

    struct instance_settings settings = { 0 };
    struct source_context context = { .settings = &settings, .history = history };
    struct agenda *a = agenda_new(&context, &server);
    is_number(stored(), 3, "orders given on another server are dropped");
    has_column(a, (struct log_place){ "bin.999999", 499 }, NULL, "none holds before its place");
    has_column(a, (struct log_place){ "bin.999999", 500 }, "corrected",
               "of two orders for one place, the later wins");
    is_number(stored(), 3, "an order stays stored while the reader is at its place");
    has_column(a, (struct log_place){ "bin.999999", 501 }, "corrected", "its effect stays");
    is_number(stored(), 1, "and it goes once the reader is past");
    has_column(a, (struct log_place){ "bin.1000000", 90 }, "last",
               "an order holds when the reader steps over its place");
    is_number(stored(), 0, "then none is left");
    agenda_free(a);
    history_free(history);
    return done_testing();
}
