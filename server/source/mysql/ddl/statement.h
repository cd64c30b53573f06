/* statement.h: reads a logged statement: what it is, what it names, and how it changes tables. */
#pragma once

#include "source/mysql/ddl/ast.h"

struct mysql_ddl_table_ref {
    char *schema, *table;
    char *old_schema, *old_table; /* the former name in a rename, else NULL */
};

struct mysql_statement {
    enum mysql_statement_kind kind;
    enum entry_event event;
    /* The first gives the entry's schema and table. Those are unset on the wire if it has NULL for
     * them, or if there is none. */
    struct mysql_ddl_table_ref *tables;
    size_t table_count;
    bool lacks_rows;   /* it wrote rows that the binlog lacks, as CREATE ... SELECT may too */
    bool unrecognised; /* not even its first words were understood */
    bool on_accounts;  /* it changes the tables of the schema mysql, and may hold a password */
    char *error;       /* if a table's definition became unknown: which, and why; else NULL */
};

/* Returns the statement as valid UTF-8: query->sql itself, or a text stored in scratch. */
struct span mysql_statement_text(const struct binlog_query *query,
                                 const struct mysql_server_info *server, struct buf *scratch);

/* The input for query, with the text that mysql_statement_text() gives. */
struct mysql_statement_input mysql_statement_input_of(const struct binlog_query *query,
                                                      const struct mysql_server_info *server,
                                                      struct buf *scratch);

/* Reads the statement and, unless h is NULL, applies it to the history. It cannot fail: a table
 * that it may have changed in a way that is not understood becomes TABLE_UNKNOWN. */
void mysql_statement_read(const struct mysql_statement_input *in, struct history *h,
                          struct mysql_statement *out);
void mysql_statement_free(struct mysql_statement *s);
/* Drops all temporary tables from h, at a restart of the server. After a crash, the server logs no
 * DROP for them. */
void mysql_statement_end_sessions(struct history *h);

/* Whether in is the DELETE that an older server logs for a MEMORY table whose rows were lost in a
 * restart. If so, appends the TRUNCATE that newer servers log instead to truncate, unless that is
 * NULL. */
bool mysql_statement_empties_memory_table(const struct mysql_statement_input *in,
                                          const struct history *h, struct buf *truncate);

/* Finds the tables that lose rows through the statement, such as TRUNCATE or DROP DATABASE. Calls
 * entry_add_emptied(routing, ...) for each that filter includes, with the name that its rows have.
 * h is the history before the statement. */
void mysql_statement_list_emptied(const struct mysql_statement_input *in, struct history *h,
                                  const struct filter *filter, struct buf *routing);

/* Turns the history after the statement into one from before it, such that mysql_statement_read()
 * leads from there to the same definitions again. What the statement destroyed becomes
 * TABLE_UNKNOWN with reason. Undo statements from the newest to the oldest.
 *
 * What was known after the statement is saved on the redo stack (redo_stack.h), and
 * mysql_statement_read() restores it when it reaches that statement. So a table is unknown only for
 * as long as the catalog proves nothing about it. If mysql_statement_read() meets DDL in another
 * order, it drops the whole stack. */
void mysql_statement_undo(const struct mysql_statement_input *in, struct history *h,
                          const char *reason);
