/* routes.h: canal's rules for the topic and the partition of a change. Any thread, once made. */
#pragma once

#include "base/error.h"
#include "config/lookup.h"
#include "output/mq/settings.h"
#include "protocol/buf.h"

enum route_spread {
    ROUTE_FIXED,      /* every row goes to `partition` */
    ROUTE_BY_KEY,     /* each row by the hash of its key columns */
    ROUTE_BY_COLUMNS, /* each row by the hash of `columns` */
};

enum {
    ROUTE_TOPIC_MAX = 255
};

/* Where the entries of one table go. */
struct route {
    char topic[ROUTE_TOPIC_MAX + 1];
    int32_t statement_partition; /* of entries without rows */
    enum route_spread spread;
    int32_t partition, partitions;
    uint32_t seed;       /* that the columns' hashes are XORed with */
    const char *columns; /* between carets; lives as long as the routes */
    const struct mq_settings *settings;
};

/* For a queue's validate_instance, once mq->broker is set. Checks the rules, warns of those that
 * can have no effect, and sets mq->routes and s->output_needs. */
MUST_CHECK bool routes_load(const struct lookup *l, struct instance_settings *s,
                            struct mq_settings *mq, struct error *err);
void routes_free(struct routes *r);

/* Either name may be empty. It is a fatal error if the topic's name is not valid. */
MUST_CHECK bool routes_find(const struct routes *r, struct span schema, struct span table,
                            struct route *out, struct error *err);

/* Whether the value of the column with that name, which is a key column or not, is hashed. */
bool route_hashes_column(const struct route *route, struct span name, bool key);
/* Java's String.hashCode of UTF-8 text. */
uint32_t route_hash(struct span text);
int32_t route_partition(uint32_t hash, int32_t partitions);
