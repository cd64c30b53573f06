/* foreign_key_drift.h: finds foreign keys that DDL has added or dropped without being logged, by asking the
 * catalog about each table that has a new id in the log. Reader thread only. */
#pragma once

#include "source/mysql/catalog/drift.h"

struct key_drift;
/* setup is that of drift. The arguments, and what setup points to, must outlive it. */
struct key_drift *key_drift_new(const struct drift_setup *setup, struct drift *drift);
void key_drift_free(struct key_drift *k);
/* For the log of a server that has restarted, and gives the same ids again. */
void key_drift_forget_ids(struct key_drift *k);

/* Call it for the body of each TABLE_MAP. It does no I/O. */
void key_drift_note_map(struct key_drift *k, struct span body);
/* Call it before each transaction is delivered. Corrects the history's keys of the tables that have
 * been noted. If there are more than it may ask about by now, the rest wait for a later call. */
MUST_CHECK bool key_drift_check(struct key_drift *k, struct error *err);
