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
    /* The first names the entry. With none, or a NULL member, that name is unset on the wire. */
    struct mysql_ddl_table_ref *targets;
    size_t target_count;
    bool lacks_rows;   /* it wrote rows that the log does not hold, as CREATE ... SELECT may too */
    bool unrecognised; /* not even its first words were understood */
    bool on_accounts;  /* it changes the tables of the schema mysql, and may hold a password */
    char *error;       /* set if a table's structure became unknown: which, and why */
};

/* The statement as valid UTF-8, which is query->sql itself or replaces the contents of scratch. */
struct span mysql_statement_text(const struct binlog_query *query,
                                 const struct mysql_server_info *server, struct buf *scratch);

/* Reads the statement and, unless h is NULL, applies it to the history. It cannot fail: a table
 * that it may have changed in a way that is not understood becomes TABLE_UNKNOWN. */
void mysql_statement_read(const struct mysql_statement_input *in, struct history *h,
                          struct mysql_statement *out);
void mysql_statement_free(struct mysql_statement *s);
/* For a restart of the server. After a crash it logs no DROP for its temporary tables. */
void mysql_statement_end_sessions(struct history *h);

/* Whether it is the DELETE that an older server logs for a MEMORY table, whose rows a restart has
 * lost. If so, and truncate is not NULL, appends the TRUNCATE that newer servers log instead. */
bool mysql_statement_empties_memory_table(const struct mysql_statement_input *in,
                                          const struct history *h, struct buf *truncate);

/* Turns the history after the statement into one from before it, such that mysql_statement_read
 * leads from there to the same structures again. What the statement destroyed becomes
 * TABLE_UNKNOWN with the given reason. Undo statements from the newest to the oldest.
 *
 * What was known after the statement is kept in records under "later/", and mysql_statement_read
 * puts it back when it meets that statement in its turn. So a table is unknown only for as long as
 * the catalog proves nothing about it. mysql_statement_read drops those records as it uses them,
 * and drops them all when it meets DDL out of turn. */
void mysql_statement_undo(const struct mysql_statement_input *in, struct history *h,
                          const char *reason);
