/* connect.h: a struct db_conn to a DM8 source, for canalctl verify. It reads table definitions as
 * the reader does, with dm8_catalog_read. */
#pragma once

#include "db/db.h"
#include "source/source.h"

/* See table_reader_ops.connect. */
struct db_conn *dm8_connect_db(const struct source_context *context, int64_t timeout_seconds,
                               struct error *err);
