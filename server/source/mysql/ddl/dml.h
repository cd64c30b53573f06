/* dml.h: finds the tables that the text of a statement, or of a trigger's body, changes. */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/ddl/lexer.h"

struct mysql_dml_write {
    struct table_name table;
    enum entry_event event;
    const char *column;    /* that an update sets, or NULL for any */
    bool column_ambiguous; /* column may belong to another table of the statement */
};

struct mysql_dml {
    struct mysql_lexer lexer; /* owns the names */
    struct mysql_dml_write *writes;
    size_t write_count;
    bool opaque; /* the text calls a procedure, or is not understood */
};

/* Fills d from sql. Both sql and schema, the default schema, must outlive d. */
void mysql_dml_read(struct mysql_dml *d, struct span sql, struct mysql_syntax syntax,
                    const char *schema);
void mysql_dml_free(struct mysql_dml *d);

/* Calls visit for each name in sql that could be a table's or a function's, until visit returns
 * false. called is set if a parenthesis follows the name, and qualified if the text gives its
 * schema. */
typedef bool mysql_dml_name_fn(void *arg, struct table_name name, bool called, bool qualified);
void mysql_dml_each_name(struct span sql, struct mysql_syntax syntax, const char *schema,
                         mysql_dml_name_fn *visit, void *arg);
