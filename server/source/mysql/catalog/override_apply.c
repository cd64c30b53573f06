/* An order is stored at once, beside a cursor that may be older than its place, and is dropped by
 * the transaction that follows that place. So a restart from any cursor finds either the order or
 * its effect.
 *
 * A place means nothing in another server's log, and to obey too early or too late would put rows
 * under the wrong names. Such an order is dropped. The instance then stops on the same row as
 * before, and the operator gives the order again. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/ddl/table.h"

struct mysql_overrides {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct mysql_override *orders;
    size_t count;
    size_t retired, next, end; /* from retired on they are stored, and from next on not obeyed */
};

struct mysql_overrides *mysql_overrides_new(const struct source_context *context,
                                            const struct mysql_server_info *server)
{
    struct mysql_overrides *a = xmalloc(sizeof *a);
    *a = (struct mysql_overrides){ .context = context, .server = server };
    a->orders = mysql_override_list_load(context->history, &a->count);
    for (size_t i = 0; i < a->count; i++) {
        const struct mysql_override *order = &a->orders[i];
        if (strcmp(order->identity, server->identity) == 0) {
            if (a->end == 0)
                a->retired = a->next = i;
            a->end = i + 1;
            continue;
        }
        if (strcmp(order->action, MYSQL_OVERRIDE_REPEAT) != 0)
            log_warning(
                context->settings->name,
                "the order to %s %s.%s is void, since it was given on the server %s and this "
                "is %s. Give it again if the instance stops on that table.",
                order->action, order->schema, order->table, order->identity, server->identity);
        mysql_override_drop(context->history, order);
    }
    return a;
}

void mysql_overrides_free(struct mysql_overrides *a)
{
    if (!a)
        return;
    mysql_override_list_free(a->orders, a->count);
    free(a);
}

/* A seek backwards is the remedy for a wrong --define or --skip, so it does not repeat those. */
static void obey(const struct mysql_overrides *a, const struct mysql_override *order)
{
    struct history *h = a->context->history;
    bool repeats = strcmp(order->action, MYSQL_OVERRIDE_REPEAT) == 0;
    mysql_override_put_definition(h, a->server, order);
    if (repeats || strcmp(order->action, "reread") == 0)
        mysql_override_note_taken(h, a->server, (struct table_name){ order->schema, order->table },
                                  &order->pos);
    if (!repeats)
        log_warning(a->context->settings->name,
                    "obeying an operator's order to %s %s.%s from %s:%llu on", order->action,
                    order->schema, order->table, order->pos.file,
                    (unsigned long long)order->pos.offset);
}

static bool is_unknown(const struct mysql_overrides *a, const struct mysql_override *order)
{
    struct mysql_table *t = mysql_table_load(a->context->history, a->server,
                                             (struct table_name){ order->schema, order->table });
    bool unknown = t && t->def.state == TABLE_UNKNOWN;
    mysql_table_free(t);
    return unknown;
}

/* CREATE TABLE ... SELECT logs the statement and the rows in one transaction. If the statement left
 * the table unknown, it has just undone the very order that was given for those rows. */
static void retire(const struct mysql_overrides *a, const struct mysql_override *order)
{
    if (order->unborn && is_unknown(a, order))
        mysql_override_put_definition(a->context->history, a->server, order);
    mysql_override_drop(a->context->history, order);
}

void mysql_overrides_apply_due(struct mysql_overrides *a, const struct binlog_pos *at)
{
    while (a->next < a->end && binlog_pos_compare(&a->orders[a->next].pos, at) <= 0)
        obey(a, &a->orders[a->next++]);

    /* Newest first, so that of two orders for one table the later wins. */
    size_t passed = a->retired;
    while (passed < a->next && binlog_pos_compare(&a->orders[passed].pos, at) < 0)
        passed++;
    for (size_t i = passed; i-- > a->retired;)
        retire(a, &a->orders[i]);
    a->retired = passed;
}
