/* ddl_event.h: a mined DDL statement, and its effect on the tables. */
#pragma once

#include "source/dm8/ddl/parser.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"

struct dm8_ddl_event {
    struct dm8_ddl ddl;
    struct buf sql; /* valid UTF-8 */
    uint64_t scn, object;
    char *owner; /* SEG_OWNER, if that is a name */
};

void dm8_ddl_event_read(struct dm8_ddl_event *s, const struct dm8_change *change,
                        struct dm8_syntax syntax);
void dm8_ddl_event_free(struct dm8_ddl_event *s);
/* Whether it may change the columns, the key or the name of a table that exists. */
bool dm8_ddl_event_alters(const struct dm8_ddl_event *s);
/* Completes each schema and table of ddl from the tables as they are before it, as far as can be.
 * A schema stays NULL if the name may mean tables of several. */
void dm8_ddl_event_qualify(struct dm8_ddl_event *s, const struct dm8_schema *ts);
/* Appends to ids, as uint64_t, the tables that an unread statement may have changed. */
void dm8_ddl_event_affected(const struct dm8_ddl_event *s, const struct dm8_schema *ts,
                            struct buf *ids);

void dm8_ddl_event_apply(const struct dm8_ddl_event *s, struct dm8_schema *ts);
/* Takes ts from after the statement to before it. What that cannot tell is left in doubt. */
void dm8_ddl_event_undo(const struct dm8_ddl_event *s, struct dm8_schema *ts);
