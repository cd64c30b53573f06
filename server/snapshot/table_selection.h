/* table_selection.h: turns the names and patterns of canalctl snapshot into a list of tables. */
#pragma once

#include "snapshot/request.h"

/* Adds to request the source's tables that names stand for. With wildcards, a name may be a pattern
 * for fnmatch. If count is 0, it adds all tables that the filter includes. warning gets a cause if
 * the account may be unable to see some of them. */
MUST_CHECK bool table_selection_add(struct snapshot_request *request,
                                    const struct table_reader_ops *ops,
                                    struct table_reader *table_reader, const struct filter *filter,
                                    const struct table_name *names, size_t count, bool wildcards,
                                    struct error *warning, struct error *err);
