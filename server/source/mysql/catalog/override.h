/* override.h: an operator's order about one table, as it waits in the history for the reader. */
#pragma once

#include "schema/filter.h"
#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* No operator's: it puts in again what was taken from the catalog before a seek backwards. */
#define ORDER_REPEAT "repeat"

struct order {
    uint64_t serial;        /* a later order has a higher one */
    char *action;           /* "reread", "define", "skip" or ORDER_REPEAT */
    char *identity;         /* of the server in whose log place lies */
    struct log_place place; /* it holds from here on */
    struct log_place end;   /* of the log when it was given; has no file if that is not known */
    char *schema, *table;
    bool unborn;          /* the history had no such table at place */
    struct buf structure; /* the table's record from then on */
};

/* Returns the stored orders, in the order in which they fall due. */
struct order *orders_load(struct history *h, size_t *count);
void orders_free(struct order *orders, size_t count);

/* Appends to changes (base/write_batch.h) what stores the order. */
void order_add_record(struct buf *changes, const struct order *order);
void order_drop(struct history *h, const struct order *order);
/* Gives the table the order's structure. */
void order_put_structure(struct history *h, const struct server *server, const struct order *order);

/* Notes that the table's record has been taken from the catalog for the transaction at place. Such
 * notes are of use in the undo log only, so orders_forget_taken may drop them at any later commit.
 */
void order_note_taken(struct history *h, const struct server *server, struct table_name name,
                      const struct log_place *place);
void orders_forget_taken(struct history *h);
/* If a record is such a note, of that server and from `from` on, adds an ORDER_REPEAT to orders. */
void order_repeat_taken(struct history *orders, struct span key, struct span value,
                        const char *identity, const struct log_place *from);
