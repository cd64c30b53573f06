/* mapping.h: the rules of --map and --key, which say where the target has each table and column.
 *
 *     DATABASE.TABLE=[SCHEMA.]TABLE     DATABASE.TABLE.COLUMN=COLUMN
 *
 * On the left a * stands for any text. On the right it stands for the source's whole name, and
 * an empty right side leaves the table or the column out. The first rule that matches applies. A
 * name in double quotes or backticks may contain any character. */
#pragma once

#include "base/error.h"
#include "schema/filter.h"

/* A zeroed one has no rules. */
struct mapping {
    struct mapping_rule *rules;
    size_t count;
};

MUST_CHECK bool mapping_add(struct mapping *m, const char *rule, struct error *err);
/* DATABASE.TABLE=COLUMN,... names the columns that tell a table's rows apart. */
MUST_CHECK bool mapping_add_key(struct mapping *m, const char *rule, struct error *err);
/* DATABASE.TABLE chooses a table. */
MUST_CHECK bool mapping_add_choice(struct mapping *m, const char *name, struct error *err);
void mapping_clear(struct mapping *m);

bool mapping_has_choices(const struct mapping *m);
bool mapping_chooses(const struct mapping *m, struct table_name source);
/* Whether a rule says where the table has its copy. */
bool mapping_has_rule(const struct mapping *m, struct table_name source);
/* Returns false if the table is left out. The caller frees the names; *schema is NULL unless a rule
 * gives one. */
bool mapping_table(const struct mapping *m, struct table_name source, char **schema, char **table);
/* The caller frees the result, which is NULL if the column is left out. */
char *mapping_column(struct mapping *m, struct table_name source, const char *column);
/* Sets *columns to the names that --key gives, which belong to m. Returns their number, or 0 if
 * no key was given. */
size_t mapping_key(const struct mapping *m, struct table_name source, char ***columns);

/* The two checks fail for a rule that has matched nothing, and so looks mistyped. Call
 * mapping_check_tables after mapping_record_table for every table of the source, and
 * mapping_check_columns after mapping_column for every column of a table. */
void mapping_record_table(struct mapping *m, struct table_name source);
MUST_CHECK bool mapping_check_tables(const struct mapping *m, struct error *err);
MUST_CHECK bool mapping_check_columns(const struct mapping *m, struct table_name source,
                                      struct error *err);
