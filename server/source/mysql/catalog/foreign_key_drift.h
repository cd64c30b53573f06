/* foreign_key_drift.h: finds foreign keys that DDL has added or dropped without being logged, by
 * querying the catalog for each table that has a new id in the binlog. Reader thread only. */
#pragma once

#include "source/mysql/catalog/drift.h"

struct mysql_fk_drift;
/* Give the setup that drift was made with. drift, and what setup points to, must outlive the
 * result. */
struct mysql_fk_drift *mysql_fk_drift_new(const struct mysql_drift_setup *setup,
                                          struct mysql_drift *drift);
void mysql_fk_drift_free(struct mysql_fk_drift *k);
/* Call it where the binlog shows that the server has restarted, and so uses its table ids again. */
void mysql_fk_drift_clear_ids(struct mysql_fk_drift *k);

/* Queues the table for mysql_fk_drift_check if its id is new. Call it with the body of each
 * TABLE_MAP. It does no I/O. */
void mysql_fk_drift_on_table_map(struct mysql_fk_drift *k, struct span body);
/* Corrects the history's foreign keys of the queued tables. Call it before each transaction is
 * emitted. The queries are rate-limited, so some tables may wait for a later call. */
MUST_CHECK bool mysql_fk_drift_check(struct mysql_fk_drift *k, struct error *err);
