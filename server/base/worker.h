/* worker.h: runs one function on a thread of its own. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"

struct worker;
/* Calls run(arg, cancel). cancel is requested by worker_end, and whenever parent is. parent may be
 * NULL. */
struct worker *worker_start(void (*run)(void *arg, struct cancel *cancel), void *arg,
                            struct cancel *parent, struct error *err);
/* The token that run was given. Valid until worker_end. */
struct cancel *worker_cancel_token(const struct worker *w);
/* Waits up to ms, and returns whether run has returned. */
bool worker_wait(struct worker *w, int64_t ms);
/* Cancels run, waits for run to return, and frees w. */
void worker_end(struct worker *w);
