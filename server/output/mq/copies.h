/* copies.h: plans where the copies go of a statement that removes rows, such as TRUNCATE: to each
 * partition that may have those rows, and to the one where canal sends the statement. */
#pragma once

#include "output/mq/routes.h"
#include "protocol/entry.h"

/* The copies in one topic that name one table. Those of a dropped database name none. */
struct mq_copies {
    struct span schema, table; /* within the entry */
    char topic[ROUTE_TOPIC_MAX + 1];
    int32_t *partitions; /* in ascending order */
    size_t count;
    size_t number; /* its place in the list, from 1 */
    struct mq_copies *next;
};

/* e is from view_entry. */
bool mq_removes_rows(const struct entry *e);
/* own is the route for the names in e's header. The list starts with the copies for those. */
struct mq_copies *mq_plan_copies(const struct entry *e, const struct route *own,
                                 const struct routes *routes);
void mq_free_copies(struct mq_copies *list);
