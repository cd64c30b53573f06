/* table_reader.h: what a source does so that its tables' rows can be sent in its stream.
 *
 * The source only reads rows and compares positions. For each chunk, snapshot/window.c calls
 *
 *     prepare
 *     set_low_watermark, and then low_visible until it is true
 *     read
 *     set_high_watermark, and then high_reached until it is true
 *
 * and lets the stream go on between those calls. It applies the changes that pass between the two
 * watermarks to the chunk, and then sends the chunk. So a read may show each row as of any commit
 * between the watermarks. For a table without a key, begin_consistent_read comes before read, and
 * visibility is asked for each change to the table from then until the high watermark.
 *
 * read runs on a thread of its own. Meanwhile the reader thread may go on, but calls only
 * visibility.
 *
 * No failure here touches the live stream. A transient one is tried again later. Any other ends the
 * table's snapshot, unless DDL on the table comes before the high watermark: so a source need not
 * care whether the history is behind the server's catalog. After a failure of either kind the table
 * reader must be fit for further calls, and connects again if it has to.
 *
 * db/key.h chooses a table's key, and db/keyset.h writes the SQL for its ranges. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "db/key.h"
#include "protocol/entry.h"
#include "schema/filter.h"

struct chunk;
struct db_conn;
struct table_reader; /* never defined: each source casts it to a struct of its own */
struct source_context;

/* Takes a row, in which every `updated` is set. Returns false if it did not: the read then ends. */
MUST_CHECK bool chunk_add(struct chunk *c, const struct entry_layout *layout,
                          const struct entry_value *values);
/* Forgets the rows so far, for a source that starts its read again. Not for a whole read. */
void chunk_clear(struct chunk *c);

struct listed_table {
    struct table_name name; /* as entries have it */
    uint64_t estimate;      /* of its rows */
    bool system;            /* the server's own, which no pattern includes */
};

/* What it points to is the table reader's, until the next prepare. */
struct table_reader_info {
    bool missing; /* the history has no such table, and the rest is not set */
    /* Among the columns of the source's struct table. All are delivered. There may be none. */
    struct db_key key;
    const struct entry_column *key_columns; /* the same columns, as entries describe them */
    size_t column_count;                    /* in a whole image, as it is delivered */
    /* A byte for each column index, set if no before image need have it. Empty if there is none. */
    struct span unlogged;
    /* Differs whenever DDL has made an earlier `next` meaningless. */
    struct span order;
    uint64_t table_id;
};

/* A key is the text that entries have for each part of table_reader_info.key, in that order, each
 * after its size in four bytes: see buf_add_counted. */
struct table_reader_request {
    /* If set, the read may take any time, and when it is cancelled it frees the server at once. */
    struct cancel *cancel;
    bool whole; /* all the rows, in any order. The members below do not count */

    /* If there are any, the rows with these keys, which lie side by side. The other members do not
     * count then. The server's collation may let a key find a row that has it in another form. */
    struct span keys;
    size_t key_count;

    /* An earlier `next`, or empty for the table's start. The first read that has one notes the
     * table's highest key, and the reads end there: a higher one comes with a change in the stream.
     */
    struct span after;
    uint64_t limit; /* of rows to look at, whether or not they meet the condition */
};

/* Comes zeroed, but for the memory of next. */
struct table_reader_result {
    bool finished;     /* no row is left, and chunk_add refused none */
    struct buf next;   /* otherwise, where to go on. It is stored, and only the source reads it. */
    uint64_t examined; /* rows, if that is more than the read added */
};

/* Whether a whole read shows a transaction's changes. */
enum read_visibility {
    READ_SEEN,
    READ_UNSURE,
    READ_UNSEEN,
};

struct table_reader_ops {
    /* Opens a connection (db/db.h) that lists, describes and reads the tables as they are now, for
     * canalctl verify. context has only settings, filter and stats; the settings must outlive
     * the connection. timeout_seconds bounds each wait for the server. */
    struct db_conn *(*connect)(const struct source_context *context, int64_t timeout_seconds,
                               struct error *err);

    /* For an operator's request, on any thread: context has only settings, filter, cancel and
     * progress, and nothing but list, hides, validate and close is called. A running source makes
     * its own table reader, which knows the reader's position, and hands that to snapshot_step. */
    struct table_reader *(*open)(const struct source_context *context);
    void (*close)(struct table_reader *s);
    /* Visits the tables that the server has now. Views are not tables. */
    bool (*list)(struct table_reader *s, void (*visit)(void *arg, const struct listed_table *table),
                 void *arg, struct error *err);
    /* Whether list would leave out the table if it existed, or with name.table NULL some table of
     * the schema. NULL if list shows all. */
    bool (*hides)(struct table_reader *s, struct table_name name, bool *hidden, struct error *err);
    /* Whether the account may read the table, and the server takes the condition or NULL. */
    bool (*validate)(struct table_reader *s, struct table_name name, const char *where,
                     struct error *err);

    /* Notes the reader's position. */
    void (*set_low_watermark)(struct table_reader *s);
    /* Whether a read would see all that was committed up to that position. Does not wait. */
    bool (*low_visible)(struct table_reader *s, bool *visible, struct error *err);
    /* Notes a position that lies after everything that the last read can have seen. */
    bool (*set_high_watermark)(struct table_reader *s, struct error *err);
    /* Whether the reader has passed it. Asked after each transaction, so it does no I/O. */
    bool (*high_reached)(struct table_reader *s);

    /* Chooses the table and the condition for the calls below. It is called again only for another
     * table, after a failure, and after DDL on this one. The condition may be NULL. It is one
     * expression with balanced quotes and brackets, and has no comment. */
    bool (*prepare)(struct table_reader *s, struct table_name name, const char *where,
                    struct table_reader_info *info, struct error *err);
    /* Adds rows that meet the condition, with the values that the stream would give. It ends a
     * consistent read.
     */
    bool (*read)(struct table_reader *s, const struct table_reader_request *request,
                 struct chunk *chunk, struct table_reader_result *result, struct error *err);
    /* Appends the text that entries have for a value of part `column` of the key, which is given as
     * SELECT prints it in UTC, or in hex if it is binary. Fails if the column cannot hold such a
     * value. */
    bool (*parse_key)(struct table_reader *s, size_t column, struct span given, struct buf *text,
                      struct error *err);
    /* Fixes the point in time that the next read shows, as far as the server can. It takes no lock.
     */
    bool (*begin_consistent_read)(struct table_reader *s, struct error *err);
    /* For the transaction that the reader is delivering. Does no I/O. */
    enum read_visibility (*visibility)(struct table_reader *s);
    /* Ends a consistent read, if there is one. With `idle` nothing is left to do, so the connection
     * may go. */
    void (*release)(struct table_reader *s, bool idle);
    /* Appends the table's CREATE statement, as UTF-8. */
    bool (*create_statement)(struct table_reader *s, struct buf *sql, struct error *err);
    /* Sets file, offset, server_id and gtid for entries at the reader's position. */
    void (*origin)(struct table_reader *s, struct entry_origin *origin);
};
