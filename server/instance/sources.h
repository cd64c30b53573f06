/* sources.h: the list of sources. source_ops_of finds an instance's own. */
#pragma once

#include "source/source.h"

/* Ends with NULL. The order is that of the choices in messages, and of the keys in --check. */
extern const struct source_ops *const sources[];

/* For snapshots and verify: fails if the instance's source has no table_reader. */
static inline MUST_CHECK bool source_require_table_reader(const struct instance_settings *settings,
                                                          struct error *err)
{
    const struct source_ops *source = source_ops_of(settings);
    if (source->table_reader)
        return true;
    error_set(err, "canald cannot read the tables of a %s source", source->title);
    return error_hint(err, "Copy or compare them with the database's own tools.");
}
