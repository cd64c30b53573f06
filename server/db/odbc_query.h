/* odbc_query.h: an ODBC statement with its parameters, and the values of its result. */
#pragma once

#include "protocol/buf.h"

/* How a column of a result is read. The columns of one result all come from the same group. */
enum odbc_column {
    ODBC_END, /* ends a list of columns */

    /* Up to 20 of these are fetched in arrays, many rows to a call. */
    ODBC_INT64,
    ODBC_WORD,    /* text of up to 63 bytes */
    ODBC_NAME,    /* a name or a path */
    ODBC_VARCHAR, /* up to 4000 characters */
    ODBC_RAW,     /* up to 8 bytes */

    /* Any number of these are read one value at a time, and may have any size. */
    ODBC_TEXT,
    ODBC_BYTES,
    ODBC_DOUBLE, /* the value's text holds the bytes of a double */
    ODBC_CLOB,   /* as ODBC_TEXT, but only up to the query's lob_limit */
    ODBC_BLOB,   /* as ODBC_BYTES, but only up to the query's lob_limit */

    /* This stands alone. In place of the result's rows there is a row for each of its columns, with
     * the values of enum odbc_description. */
    ODBC_DESCRIBE,
};

#define ODBC_COLUMNS(...) ((const enum odbc_column[]){ __VA_ARGS__, ODBC_END })

enum odbc_description {
    ODBC_DESCRIBED_NAME, /* text */
    ODBC_DESCRIBED_TYPE, /* a number, such as SQL_VARCHAR */
    ODBC_DESCRIBED_SIZE, /* a number */
    ODBC_DESCRIBED_VALUES
};

enum odbc_param_type {
    ODBC_AS_VARCHAR,
    ODBC_AS_BYTES,
    ODBC_AS_CHAR, /* on DM8 with BLANK_PAD_MODE=1, a padded CHAR equals no shorter VARCHAR */
};

struct odbc_param {
    struct span value;
    enum odbc_param_type type;
};

struct odbc_query {
    const char *sql;
    const enum odbc_column *columns; /* see ODBC_COLUMNS; NULL if there is no result */
    const struct odbc_param *parameters;
    size_t parameter_count;
    size_t lob_limit;
    /* If not 0, the result ends after this many rows. It is for a database whose SQL for that is
     * not known, and for columns that are read one value at a time. */
    uint64_t max_rows;
};

struct odbc_value {
    bool null;
    bool too_long;    /* for the query's lob_limit */
    int64_t number;   /* of an ODBC_INT64; 0 for a NULL */
    struct span text; /* empty if null or too_long. A zero byte follows all but an ODBC_RAW */
};

static inline const char *odbc_value_text(const struct odbc_value *value)
{
    return (const char *)value->text.data;
}

/* What SQLGetInfo says of a connection. Each text may be empty. */
struct odbc_info {
    char product[64]; /* such as "PostgreSQL" */
    char driver_version[64], server_version[64];
    char name_quote[4];
};
