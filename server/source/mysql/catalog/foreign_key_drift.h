/* foreign_key_drift.h: finds foreign keys that DDL has added or dropped without being logged, by
 * asking the catalog about each table that has a new id in the log. Reader thread only. */
#pragma once

#include "source/mysql/catalog/drift.h"

struct mysql_fk_drift;
/* setup is that of drift. The arguments, and what setup points to, must outlive it. */
struct mysql_fk_drift *mysql_fk_drift_new(const struct mysql_drift_setup *setup,
                                          struct mysql_drift *drift);
void mysql_fk_drift_free(struct mysql_fk_drift *k);
/* For the log of a server that has restarted, and gives the same ids again. */
void mysql_fk_drift_forget_ids(struct mysql_fk_drift *k);

/* Call it for the body of each TABLE_MAP. It does no I/O. */
void mysql_fk_drift_note_map(struct mysql_fk_drift *k, struct span body);
/* Call it before each transaction is delivered. Corrects the history's keys of the tables that have
 * been noted. If there are more than it may ask about by now, the rest wait for a later call. */
MUST_CHECK bool mysql_fk_drift_check(struct mysql_fk_drift *k, struct error *err);
