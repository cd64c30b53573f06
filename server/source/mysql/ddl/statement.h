/* statement.h: reads a logged statement: what it is, what it names, and how it changes tables. */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/binlog/query.h"

enum statement_kind {
    STATEMENT_SILENT, /* understood, and of a kind that has no entry */
    STATEMENT_TABLE,  /* DDL on a table or an index: the table filters apply */
    STATEMENT_OTHER,  /* a QUERY entry: database DDL, or text that is not understood */
    STATEMENT_CHANGE, /* INSERT, UPDATE, DELETE and the like, logged without their rows */
};

struct statement_target {
    char *schema, *table;
    char *old_schema, *old_table; /* the former name in a rename, else NULL */
};

struct statement {
    enum statement_kind kind;
    enum entry_event event;
    /* The first names the entry. With none, or a NULL member, that name is unset on the wire. */
    struct statement_target *targets;
    size_t target_count;
    bool lacks_rows;   /* it wrote rows that the log does not hold, as CREATE ... SELECT may too */
    bool unrecognised; /* not even its first words were understood */
    bool on_accounts;  /* it changes the tables of the schema mysql, and may hold a password */
    char *trouble;     /* set if a table's structure became unknown: which, and why */
};

/* The statement as valid UTF-8, which is query->sql itself or replaces the contents of scratch. */
struct span statement_text(const struct query *query, const struct server *server,
                           struct buf *scratch);

/* A statement with all that its meaning depends on. */
struct statement_input {
    struct span sql; /* from statement_text */
    const struct query *query;
    const struct server *server;
    bool by_keyword; /* name it as canal does with filter.druid.ddl=false */
};

/* Reads the statement and, unless h is NULL, applies it to the history. It cannot fail: a table
 * that it may have changed in a way that is not understood becomes TABLE_UNKNOWN. */
void statement_read(const struct statement_input *in, struct history *h, struct statement *out);
void statement_free(struct statement *s);
/* For a restart of the server. After a crash it logs no DROP for its temporary tables. */
void statement_end_sessions(struct history *h);

/* Whether it is the DELETE that an older server logs for a MEMORY table, whose rows a restart has
 * lost. If so, and truncate is not NULL, appends the TRUNCATE that newer servers log instead. */
bool statement_empties_memory_table(const struct statement_input *in, const struct history *h,
                                    struct buf *truncate);

/* Turns the history after the statement into one from before it, such that statement_read leads
 * from there to the same structures again. What the statement destroyed becomes TABLE_UNKNOWN
 * with the given reason. Undo statements from the newest to the oldest.
 *
 * What was known after the statement is kept in records under "later/", and statement_read puts
 * it back when it meets that statement in its turn. So a table is unknown only for as long as the
 * catalog proves nothing about it. statement_read drops those records as it uses them, and drops
 * them all when it meets DDL out of turn. */
void statement_undo(const struct statement_input *in, struct history *h, const char *reason);
