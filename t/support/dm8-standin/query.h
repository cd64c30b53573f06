/* query.h: DM8's SELECT and expressions, rewritten for SQLite. What is not listed is refused. */
#pragma once

#include "catalog.h"

struct result_column {
    const char *name;
    int odbc_type;
    size_t size;
};

struct result {
    size_t width; /* 0 if the statement gives no rows */
    struct result_column *columns;
    struct rows rows;
    sqlite3_stmt *stream; /* in place of rows, for the mining view */
    int64_t changed;
    struct pool pool;
};

void query_select(struct lexer *l, struct result *result);
void query_sqlite(struct session *s, const char *sql, struct result *result);
void result_clear(struct result *result);

/* For writers, who may use more functions. Reads as far as lex_skip would. */
const char *query_expression(struct lexer *l, const char *stops);
const char *query_text(struct session *s, const char *expression);
struct rows query_rows(struct lexer *l, const char *sql); /* with l's parameters */

/* The rows that the session sees under their own names, with SQLite's rowid as "version". */
const char *query_table(struct session *s, const struct standin_table *t, bool with_version);
const char *query_name(struct session *s, const char *name);

/* Registers the functions and the collation that the rewritten SQL uses. */
void query_register(struct session *s, sqlite3 *db);
