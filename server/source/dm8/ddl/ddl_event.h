/* ddl_event.h: a mined DDL statement, and its effect on the tables. */
#pragma once

#include "source/dm8/ddl/parser.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"

struct dm8_ddl_event {
    struct dm8_ddl ddl;
    struct buf sql; /* valid UTF-8 */
    uint64_t scn;
    uint64_t object; /* DATA_OBJ#, or 0 */
    char *owner;     /* SEG_OWNER, if that is a name */
};

/* Parses change->text into event, with encryption keys masked. It never fails. */
void dm8_ddl_event_read(struct dm8_ddl_event *event, const struct dm8_change *change,
                        struct dm8_syntax syntax);
void dm8_ddl_event_free(struct dm8_ddl_event *event);
/* Whether the statement may change the columns, the key or the name of an existing table. */
bool dm8_ddl_event_alters(const struct dm8_ddl_event *event);
/* Completes the schema and table names in event->ddl from `tables`, which is the schema before
 * the statement. A schema stays NULL if tables of several schemas have the name. */
void dm8_ddl_event_qualify(struct dm8_ddl_event *event, const struct dm8_schema *tables);
/* Appends to ids, as uint64_t, the tables that an unparsed statement may have changed. */
void dm8_ddl_event_affected(const struct dm8_ddl_event *event, const struct dm8_schema *tables,
                            struct buf *ids);

void dm8_ddl_event_apply(const struct dm8_ddl_event *event, struct dm8_schema *tables);
/* Undoes the statement in `tables`. A table whose earlier definition is not certain becomes
 * unknown. */
void dm8_ddl_event_undo(const struct dm8_ddl_event *event, struct dm8_schema *tables);
