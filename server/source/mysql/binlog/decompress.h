/* decompress.h: opens MySQL's compressed transactions and MariaDB's compressed statements.
 * A transaction is inflated one event at a time, so its size does not matter. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "source/mysql/binlog/event.h"

struct unpack;
/* Gives the next piece of a payload that was not received whole, or an empty one at its end. */
typedef bool unpack_more_fn(void *arg, struct span *piece, struct error *err);
/* The settings must outlive it. */
struct unpack *unpack_new(const struct instance_settings *settings, unpack_more_fn *more,
                          void *arg);
void unpack_free(struct unpack *u);

/* Starts on a TRANSACTION_PAYLOAD event, whose body must stay valid until it is used up. What the
 * body lacks is taken from `more`. */
MUST_CHECK bool unpack_payload(struct unpack *u, const struct log_event *payload,
                               struct error *err);
bool unpack_has_more(const struct unpack *u);
/* The event is valid until the next call. Of one that is too large, only the start is kept. */
MUST_CHECK bool unpack_next(struct unpack *u, struct log_event *event, struct error *err);

/* Turns a compressed Query event into a plain one, valid until the next call. */
MUST_CHECK bool unpack_query(struct unpack *u, struct log_event *event, struct error *err);
