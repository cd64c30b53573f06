#include "output/mq/copies.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "protocol/fields.h"
#include "protocol/view.h"

struct copy_plan {
    struct map by_topic; /* for a dropped database */
    struct mq_copies *first, *last;
};

bool mq_removes_rows(const struct entry *e)
{
    return e->sql.data && e->routing.data;
}

static void add_partition(struct mq_copies *copies, int32_t partition)
{
    size_t at = copies->count;
    while (at > 0 && copies->partitions[at - 1] > partition)
        at--;
    if (at > 0 && copies->partitions[at - 1] == partition)
        return;
    copies->partitions = xrealloc(copies->partitions, ++copies->count, sizeof partition);
    memmove(copies->partitions + at + 1, copies->partitions + at,
            (copies->count - 1 - at) * sizeof partition);
    copies->partitions[at] = partition;
}

static struct mq_copies *append(struct copy_plan *plan, struct span schema, struct span table,
                                const struct route *route)
{
    struct mq_copies *copies = xmalloc(sizeof *copies);
    *copies = (struct mq_copies){ .schema = schema,
                                  .table = table,
                                  .number = plan->last ? plan->last->number + 1 : 1 };
    memcpy(copies->topic, route->topic, sizeof copies->topic);
    add_partition(copies, route->statement_partition);
    *(plan->last ? &plan->last->next : &plan->first) = copies;
    map_put(&plan->by_topic, span_of(route->topic), copies);
    return plan->last = copies;
}

static struct mq_copies *copies_for(struct copy_plan *plan, struct span schema, struct span table,
                                    const struct route *route)
{
    struct mq_copies *own = plan->first;
    if (own->table.size == 0) {
        struct mq_copies *known = map_get(&plan->by_topic, span_of(route->topic));
        return known ? known : append(plan, own->schema, own->table, route);
    }
    if (span_equal(own->schema, schema) && span_equal(own->table, table))
        return own;
    return append(plan, schema, table, route);
}

struct mq_copies *mq_plan_copies(const struct entry *e, const struct route *own,
                                 const struct routes *routes)
{
    struct copy_plan plan = { 0 };
    append(&plan, e->schema, e->table, own);
    struct view_list emptied = view_list(e->routing, ROUTING_EMPTIED);
    for (struct span pair; view_next(&emptied, &pair);) {
        struct span schema = { 0 }, table = { 0 };
        struct route route;
        struct error unused; /* no row can have been published of a table without a route */
        if (!view_bytes(pair, PAIR_KEY, &schema) || !view_bytes(pair, PAIR_VALUE, &table) ||
            !routes_find(routes, schema, table, &route, &unused))
            continue;
        struct mq_copies *copies = copies_for(&plan, schema, table, &route);
        if (route.spread == ROUTE_FIXED)
            add_partition(copies, route.partition);
        for (int32_t n = 0; route.spread != ROUTE_FIXED && n < route.partitions; n++)
            add_partition(copies, n);
    }
    map_clear(&plan.by_topic, NULL);
    return plan.first;
}

void mq_free_copies(struct mq_copies *list)
{
    for (struct mq_copies *next; list; list = next) {
        next = list->next;
        free(list->partitions);
        free(list);
    }
}
