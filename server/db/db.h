/* db.h: a connection that only reads, to the source or to the target. One thread.
 * A transient error means that the connection is of no more use. Any other concerns one table. */
#pragma once

#include "base/error.h"
#include "schema/filter.h"
#include "db/verify_table.h"

enum dialect {
    DIALECT_MYSQL,
    DIALECT_POSTGRESQL,
    DIALECT_SQLITE,
    DIALECT_DM8,
    DIALECT_OTHER,
};

struct side_query {
    struct buf sql;
    struct buf parameters;                     /* a tuple */
    const struct shape_column *const *columns; /* of the result */
    size_t count;
    uint64_t limit;      /* the most rows that are wanted, or 0 */
    bool in_server_zone; /* as in its table's shape */
};

/* The cells are valid during the call, which must not use the side. */
typedef bool side_visit(void *arg, const struct cell *cells, struct error *err);
typedef bool side_visit_name(void *arg, struct table_name name, struct error *err);

struct side {
    const struct side_ops *ops;
    enum dialect dialect;
    char quote;        /* around a name */
    bool ignores_case; /* in the names of tables and schemas, even if they are quoted */
    char *schema;      /* where a target has its tables; NULL: see mapping.h */
    bool misfit; /* the last query failed because a value in it does not fit its column's type */
};

struct side_ops {
    bool (*query)(struct side *s, struct side_query *q, side_visit *visit, void *arg,
                  struct error *err);
    /* Fills a shape that has only its schema and name. A source has listed that table. */
    bool (*describe)(struct side *s, struct shape *shape, struct error *err);
    /* A source's tables, without views and system schemas. */
    bool (*list)(struct side *s, side_visit_name *visit, void *arg, struct error *err);
    void (*close)(struct side *s);
    /* As in source/table_reader.h; may be NULL. */
    bool (*hides)(struct side *s, struct table_name name, bool *hidden, struct error *err);
};

/* settings and endpoint must outlive the side. */
struct side *side_open_mysql(const struct instance_settings *settings,
                             const struct endpoint *endpoint, int64_t timeout_seconds,
                             struct error *err);
struct side *side_open_dm8(const struct instance_settings *settings, const struct filter *filter,
                           int64_t timeout_seconds, struct error *err);
/* No error shows the password. A driver's call cannot be interrupted, so one that outlasts the
 * timeout raises SIGALRM. */
struct side *side_open_odbc(const char *login, const char *password, int64_t timeout_seconds,
                            struct error *err);
/* The name of a data source's driver, which the caller frees, or NULL. */
char *side_odbc_driver(const char *dsn);

static inline void side_close(struct side *s)
{
    if (s)
        s->ops->close(s);
}
