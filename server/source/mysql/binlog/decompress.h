/* decompress.h: decompresses MySQL's compressed transactions and MariaDB's compressed statements. A
 * transaction is inflated one event at a time, so its size does not matter. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "source/mysql/binlog/event.h"

struct binlog_decompress;
/* Gives the next piece of a payload that was not received whole, or an empty one at its end. */
typedef bool binlog_decompress_more_fn(void *arg, struct span *piece, struct error *err);
/* settings must outlive the result. */
struct binlog_decompress *binlog_decompress_new(const struct instance_settings *settings,
                                                binlog_decompress_more_fn *more, void *arg);
void binlog_decompress_free(struct binlog_decompress *d);

/* Starts on a TRANSACTION_PAYLOAD event, whose body must stay valid until it is used up. What the
 * body lacks is requested from `more`. */
MUST_CHECK bool binlog_decompress_payload(struct binlog_decompress *d,
                                          const struct binlog_event *payload, struct error *err);
bool binlog_decompress_has_more(const struct binlog_decompress *d);
/* Gives the payload's next event, valid until the next call. Of an event that is too large, only
 * the start is kept: see header.left_out. */
MUST_CHECK bool binlog_decompress_next(struct binlog_decompress *d, struct binlog_event *event,
                                       struct error *err);

/* Turns a compressed Query event into a plain one, valid until the next call. */
MUST_CHECK bool binlog_decompress_query(struct binlog_decompress *d, struct binlog_event *event,
                                        struct error *err);
