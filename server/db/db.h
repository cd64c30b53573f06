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
#include "schema/filter.h"

enum db_dialect {
    DIALECT_MYSQL,
    DIALECT_POSTGRESQL,
    DIALECT_SQLITE,
    DIALECT_DM8,
    DIALECT_OTHER,
};

/* A value as a database gives or takes it. */
enum db_value_form {
    DB_VALUE_NULL,
    DB_VALUE_TEXT,
    DB_VALUE_NUMBER,
    DB_VALUE_BYTES,
    /* These two are never read from a database. They are only compared with a column. */
    DB_VALUE_ACTUAL_TEXT, /* a text that the column stores in its db_actual_charset */
    DB_VALUE_CHAR,        /* a text that is compared without its trailing blanks */
};

struct db_value {
    enum db_value_form form;
    struct span data;
};

/* A tuple is several values in one buffer, each as:  form (1) | size (4, big-endian) | data
 * Tuples that are sorted as bytes have their whole numbers in order. */
void tuple_add(struct buf *tuple, struct db_value value);
/* Add a value in place: what is appended to tuple between the two calls is its data. Pass the
 * result of tuple_begin as data_start. */
size_t tuple_begin(struct buf *tuple);
void tuple_end(struct buf *tuple, size_t data_start, enum db_value_form form);
/* Takes the first value off a tuple that is not empty. */
struct db_value tuple_take(struct span *tuple);

/* A table's current definition on the server. Start with db_table_named. */
struct db_table {
    struct table def;  /* def.schema may be NULL */
    struct db_key key; /* only a connection to a source chooses one */
    uint64_t estimate; /* of the number of rows; 0 if there is none */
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

/* Visitors return false, with err set, to end the query. Their arguments are valid only during
 * the call, and they must not use the connection. */
typedef bool db_visit_row(void *arg, const struct db_value *row, struct error *err);
typedef bool db_visit_name(void *arg, struct table_name name, struct error *err);

struct db_conn {
    const struct db_ops *ops;
    enum db_dialect dialect;
    char quote;        /* around a name */
    bool ignores_case; /* in the names of tables and schemas, even if they are quoted */
    char *schema;      /* the one that the connection's address names, or NULL */
    bool type_error;   /* the last query failed because a value does not fit its column's type */
    /* The character set that the bytes of MySQL's latin1 columns are really in, or NULL. The
     * caller may set it before ops->describe. */
    const struct mysql_charset *latin1;
};

struct db_ops {
    /* visit may be NULL for a statement without a result. */
    bool (*query)(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
                  struct error *err);
    /* Fills in a table from db_table_named. On a source, the name must be one that list gave. */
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
/* The character set that the bytes of c are really in: conn->latin1 if c is a latin1 column.
 * NULL if that is the declared one. */
const struct mysql_charset *db_actual_charset(const struct db_conn *conn, const struct column *c);
/* Converts a text that was read from c to what its bytes mean in db_actual_charset. Returns
 * `read` itself if c has no such character set. The result may be in scratch. */
struct span db_actual_text(const struct db_conn *conn, const struct column *c, struct span read,
                           struct buf *scratch);
