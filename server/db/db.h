/* db.h: a read-only SQL connection to any database. One thread at a time.
 *
 * db/mysql.h and db/odbc.h open one, and a source opens one to its own server through
 * table_reader_ops.connect. db/dialect.h writes the SQL that differs between databases.
 *
 * After a transient error the connection is of no more use. Any other error concerns one table. */
#pragma once

#include "base/error.h"
#include "db/key.h"
#include "db/mysql_charset.h"
#include "db/tuple.h"
#include "schema/filter.h"

enum db_dialect {
    DIALECT_MYSQL,
    DIALECT_POSTGRESQL,
    DIALECT_SQLITE,
    DIALECT_DM8,
    DIALECT_OTHER,
};

/* A table as the server has it now. Start with a zeroed one. */
struct db_table {
    struct table def;  /* its schema may be NULL */
    struct db_key key; /* only a connection to a source chooses one */
    uint64_t estimate; /* of the rows; 0 if there is none */
    /* MySQL: a virtual column depends on the time zone, so the table is not read in UTC. */
    bool in_server_zone;
};

struct db_query {
    struct buf sql;
    struct buf parameters;               /* a tuple, with a value for each ? in sql */
    const struct column *const *columns; /* of the result; only their types count */
    size_t column_count;
    uint64_t max_rows;   /* if not 0, the result ends after this many, although sql has no limit */
    bool in_server_zone; /* see struct db_table */
};

/* row is valid during the call, which must not use the connection. */
typedef bool db_visit_row(void *arg, const struct db_value *row, struct error *err);
typedef bool db_visit_name(void *arg, struct table_name name, struct error *err);

struct db_conn {
    const struct db_ops *ops;
    enum db_dialect dialect;
    char quote;        /* around a name */
    bool ignores_case; /* in the names of tables and schemas, even if they are quoted */
    char *schema;      /* the one that the connection's address names, or NULL */
    bool type_error;   /* the last query failed because a value does not fit its column's type */
    /* The user may set this before ops->describe: what MySQL's latin1 columns really hold. */
    const struct mysql_charset *latin1;
};

struct db_ops {
    /* visit may be NULL for a statement without a result. */
    bool (*query)(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
                  struct error *err);
    /* Fills a table that has only its schema and name. On a source, list has given that name. */
    bool (*describe)(struct db_conn *conn, struct db_table *table, struct error *err);
    /* Visits the tables, without views and the server's own. May be NULL, except for a source. */
    bool (*list)(struct db_conn *conn, db_visit_name *visit, void *arg, struct error *err);
    /* As table_reader_ops.hides. May be NULL. */
    bool (*hides)(struct db_conn *conn, struct table_name name, bool *hidden, struct error *err);
    void (*close)(struct db_conn *conn);
};

/* conn may be NULL. */
void db_close(struct db_conn *conn);
/* Runs query, and then frees its sql and its parameters. */
MUST_CHECK bool db_run(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
                       struct error *err);

/* Copies the names. schema may be NULL. */
struct db_table db_table_named(const char *schema, const char *name);
void db_table_clear(struct db_table *t);
/* The column of that name, else the first whose name differs only in case, else NULL. */
const struct column *db_table_column(const struct db_table *t, const char *name);

/* The form in which a query gives the values of a type. */
enum db_value_form db_value_form(const struct type *type);
/* Whether c is a text that MySQL compares by a collation, which c->type names. */
bool db_is_collated(const struct column *c);
/* conn->latin1 if c is a latin1 column, else NULL. */
const struct mysql_charset *db_held_charset(const struct db_conn *conn, const struct column *c);
/* What a text that was read from c stands for: see db_held_charset. The result may be in scratch.
 */
struct span db_held_text(const struct db_conn *conn, const struct column *c, struct span read,
                         struct buf *scratch);
