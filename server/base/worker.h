/* worker.h: runs one function on a thread of its own, so that the reader can go on meanwhile. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"

struct worker;
/* Calls run(arg, stop). stop is requested when parent is, and by worker_end. */
struct worker *worker_start(void (*run)(void *arg, struct cancel *cancel), void *arg,
                            struct cancel *parent, struct error *err);
/* Valid until worker_end. */
struct cancel *worker_stop(const struct worker *w);
/* Whether run has returned within ms. */
bool worker_wait(struct worker *w, int64_t ms);
/* Requests the stop, waits for run to return, and frees w. */
void worker_end(struct worker *w);
