/* emit.h: turns the events of a committed transaction into entries for the sink. */
#pragma once

#include "source/mysql/row/decoder.h"
#include "source/mysql/transaction.h"

struct courier;
/* The arguments must outlive it. Make one for each run, once the history is filled. */
struct courier *courier_new(const struct source_context *context, const struct server *server,
                            const struct route *route, struct decoder *decoder);
void courier_free(struct courier *c);

/* Carries out the schema orders that are due before the event at `at`. */
void courier_obey(struct courier *c, const struct log_place *at);
/* Call it for the format event of each log file. */
void courier_enter_file(struct courier *c, const struct log_event *format);
/* Names the entries from now on after commit, which for XA is not the transaction that holds them.
 * gtids is the set with commit in it, or has no data if entries are to carry none. */
void courier_label(struct courier *c, const struct transaction *commit, struct span gtids);
/* Adds its table to err, if the event is a statement that was too large to be kept. */
void courier_name_table(struct courier *c, const struct log_event *event, struct error *err);
/* err is left alone if the sink refuses. */
MUST_CHECK bool courier_deliver(struct courier *c, const struct transaction *t, struct error *err);
/* Applies the transaction's DDL to the history, and delivers nothing. */
MUST_CHECK bool courier_follow(struct courier *c, const struct transaction *t, struct error *err);
