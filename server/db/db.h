/* db.h: a connection that only reads, to the source or to the target. One thread.
 * A transient error means that the connection is of no more use. Any other concerns one table. */
#pragma once

#include "base/error.h"
#include "db/verify_table.h"
#include "schema/filter.h"

enum db_dialect {
    DIALECT_MYSQL,
    DIALECT_POSTGRESQL,
    DIALECT_SQLITE,
    DIALECT_DM8,
    DIALECT_OTHER,
};

struct db_query {
    struct buf sql;
    struct buf parameters;                      /* a tuple */
    const struct verify_column *const *columns; /* of the result */
    size_t count;
    uint64_t limit;      /* the most rows that are wanted, or 0 */
    bool in_server_zone; /* as in its table's shape */
};

/* The cells are valid during the call, which must not use the side. */
typedef bool db_visit(void *arg, const struct db_value *cells, struct error *err);
typedef bool db_visit_name(void *arg, struct table_name name, struct error *err);

struct db_conn {
    const struct db_ops *ops;
    enum db_dialect dialect;
    char quote;        /* around a name */
    bool ignores_case; /* in the names of tables and schemas, even if they are quoted */
    char *schema;      /* where a target has its tables; NULL: see mapping.h */
    bool
        type_error; /* the last query failed because a value in it does not fit its column's type */
};

struct db_ops {
    bool (*query)(struct db_conn *s, struct db_query *q, db_visit *visit, void *arg,
                  struct error *err);
    /* Fills a shape that has only its schema and name. A source has listed that table. */
    bool (*describe)(struct db_conn *s, struct verify_table *shape, struct error *err);
    /* A source's tables, without views and system schemas. */
    bool (*list)(struct db_conn *s, db_visit_name *visit, void *arg, struct error *err);
    void (*close)(struct db_conn *s);
    /* As in source/table_reader.h; may be NULL. */
    bool (*hides)(struct db_conn *s, struct table_name name, bool *hidden, struct error *err);
};

/* settings and endpoint must outlive the side. */
struct db_conn *db_open_mysql(const struct instance_settings *settings,
                              const struct endpoint *endpoint, int64_t timeout_seconds,
                              struct error *err);
struct db_conn *db_open_dm8(const struct instance_settings *settings, const struct filter *filter,
                            int64_t timeout_seconds, struct error *err);
/* No error shows the password. A driver's call cannot be interrupted, so one that outlasts the
 * timeout raises SIGALRM. */
struct db_conn *db_open_odbc(const char *login, const char *password, int64_t timeout_seconds,
                             struct error *err);
/* The name of a data source's driver, which the caller frees, or NULL. */
char *db_odbc_driver(const char *dsn);

static inline void db_close(struct db_conn *s)
{
    if (s)
        s->ops->close(s);
}
