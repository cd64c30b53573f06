/* dml.h: the tables that a statement, or the body of a trigger, says that it changes. */
#pragma once

#include "protocol/entry.h"
#include "schema/filter.h"
#include "source/mysql/ddl/lexer.h"

struct mysql_dml_write {
    struct table_name table;
    enum entry_event event;
    const char *column; /* that an update sets, or NULL for any */
    bool if_it_has;     /* the column may be that of another table in the statement */
};

struct mysql_dml {
    struct mysql_lexer lexer; /* owns the names */
    struct mysql_dml_write *writes;
    size_t write_count;
    bool opaque; /* it calls a procedure, or is not understood */
};

/* Both sql and schema, which is the default one, must outlive d. */
void mysql_dml_read(struct mysql_dml *d, struct span sql, struct mysql_syntax dialect,
                    const char *schema);
void mysql_dml_free(struct mysql_dml *d);

/* Visits each name in the text that could be a table's or a function's, until visit returns false.
 * `called` tells that a parenthesis follows it, and `qualified` that it came with its schema. */
typedef bool mysql_dml_name_fn(void *arg, struct table_name name, bool called, bool qualified);
void mysql_dml_each_name(struct span sql, struct mysql_syntax dialect, const char *schema,
                         mysql_dml_name_fn *visit, void *arg);
