/* catalog.h: tables and privileges.
 *
 * Table N keeps its row versions in the SQLite table tN, with a column cSLOT for each of its own.
 * made_by and gone_by name the open transaction that made or removed a version, or are 0; made_at
 * and gone_at are the sequence numbers of those changes in that transaction. made_lsn and gone_lsn
 * are those of the commits. A version that is kept only for flashback has a made_by of -2. */
#pragma once

#include "types.h"

enum {
    MAX_COLUMNS = 512
};
#define INFO3_LOGIC_LOG (INT64_C(1) << 51)

struct standin_table {
    int64_t id; /* 0 if there is no such table */
    int64_t schema_id, version, info3;
    int64_t partition_slot;
    const char *schema, *name;
    struct standin_column *columns; /* with room for MAX_COLUMNS */
    size_t width;
};

int64_t catalog_schema_id(struct session *s, const char *name);
struct standin_table catalog_by_id(struct session *s, int64_t id);
struct standin_table catalog_find(struct session *s, const char *schema, const char *name);

/* Reads a name; fails unless the table exists and the session has that privilege on it. */
struct standin_table catalog_parse_table(struct lexer *l, const char *privilege);
struct standin_column *catalog_parse_column(struct lexer *l,
                                            const struct standin_table *t);  /* never NULL */
const char *catalog_slots(struct session *s, const struct standin_table *t); /* "c1, c2" */
void catalog_save(struct session *s, const struct standin_table *t);

bool catalog_allows(struct session *s, const char *privilege);
void catalog_require(struct session *s, const char *privilege);
void catalog_require_owner(struct session *s, const char *schema);
