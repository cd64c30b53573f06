/* override.h: an operator's order about one table, as it waits in the history for the reader. */
#pragma once

#include "schema/filter.h"
#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* No operator's: it puts in again what was taken from the catalog before a seek backwards. */
#define MYSQL_OVERRIDE_REPEAT "repeat"

struct mysql_override {
    uint64_t serial;       /* a later order has a higher one */
    char *action;          /* "reread", "define", "skip" or MYSQL_OVERRIDE_REPEAT */
    char *identity;        /* of the server in whose log place lies */
    struct binlog_pos pos; /* it holds from here on */
    struct binlog_pos end; /* of the log when it was given; has no file if that is not known */
    char *schema, *table;
    bool unborn;          /* the history had no such table at place */
    struct buf structure; /* the table's record from then on */
};

/* Returns the stored orders, in the order in which they fall due. */
struct mysql_override *mysql_override_list_load(struct history *h, size_t *count);
void mysql_override_list_free(struct mysql_override *orders, size_t count);

/* Appends to changes (base/write_batch.h) what stores the order. */
void mysql_override_add_record(struct buf *changes, const struct mysql_override *order);
void mysql_override_drop(struct history *h, const struct mysql_override *order);
/* Gives the table the order's structure. */
void mysql_override_put_definition(struct history *h, const struct mysql_server_info *server,
                                   const struct mysql_override *order);

/* Notes that the table's record has been taken from the catalog for the transaction at place. Such
 * notes are of use in the undo log only, so mysql_override_forget_taken may drop them at any later
 * commit.
 */
void mysql_override_note_taken(struct history *h, const struct mysql_server_info *server,
                               struct table_name name, const struct binlog_pos *pos);
void mysql_override_forget_taken(struct history *h);
/* If a record is such a note, of that server and from `from` on, adds an MYSQL_OVERRIDE_REPEAT to
 * orders. */
void mysql_override_repeat_taken(struct history *orders, struct span key, struct span value,
                                 const char *identity, const struct binlog_pos *from);
