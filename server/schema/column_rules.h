/* column_rules.h: the history's records of which field filter applies to which table and column.
 * For the other files of this folder.
 *
 * An item of a field filter, such as shop.users:card/ssn, gives its table one rule for each name
 * that it lists. DDL copies those rules to other tables, and adds a rule for each other name that
 * a listed column takes. All names are folded to lower case.
 *
 *     "names/table/SCHEMA.TABLE"   state (1) | { flags (1) | item 0 | listed 0 | column 0 }...
 *     "names/active"               empty; says that there is a record of the kind above
 *     "names/missing"              { SCHEMA.TABLE 0 }... of records whose tables are missing
 *     "names/cursor/TIME"          see column_filter_add_cursor */
#pragma once

#include "schema/filter.h"
#include "schema/history.h"
#include "schema/shadow.h"

#define COLUMN_RULES_TABLE "names/table/"
#define COLUMN_RULES_ACTIVE "names/active"

/* The numbers are stored. */
enum column_rules_flag {
    RULE_WHITE = 1,     /* of filter.field, and not of filter.black.field */
    RULE_TRANSIENT = 2, /* the rule leaves this table name at the table's next rename */
    /* The other flags matter in a literal rule: one whose column is the listed name itself. In
     * another rule, RULE_DROPPED says that a hidden column had the name when it was dropped, which
     * keeps the rule for good. */
    RULE_SEEN = 4,         /* the table has had the column */
    RULE_DROPPED = 8,      /* DDL accounts for the column's absence */
    RULE_NAME_REUSED = 16, /* a column that the item did not list has been renamed to the name */
    RULE_NEW = 32,         /* the name was added to the setting since the reader last started */
    /* RULE_NAME_REUSED was set for an earlier column or table of the name. */
    RULE_ONCE_NAME_REUSED = 64,
    RULE_ONCE_RENAMED = 128, /* in an earlier table of the name, the column had another name */
};

struct column_filter_rule {
    unsigned flags;
    char *item;   /* SCHEMA.TABLE of the item */
    char *listed; /* a column's name in the item */
    char *column; /* that name, or one that the column has instead */
};

/* What DDL has done to a table name since the catalog was last checked. The numbers are stored. */
enum column_rules_name_state {
    NAME_UNTOUCHED = 0,
    NAME_VACATED = 1, /* there need be no such table */
    NAME_TAKEN = 2,   /* another table has got the name */
};

/* The rules of one table name. A zeroed one has none. */
struct column_rules {
    char *table; /* SCHEMA.TABLE */
    enum column_rules_name_state state;
    enum shadow_role role; /* if it is a shadow table, and its original has rules */
    struct column_filter_rule *rules;
    size_t count;
};

/* Return name, or SCHEMA.TABLE, in lower case. The caller frees the result. */
char *column_rules_fold(const char *name);
char *column_rules_fold_table(struct table_name name);

/* Reads the record of a folded SCHEMA.TABLE. */
void column_rules_read(struct column_rules *r, const struct history *h, const char *table);
/* The same, and a shadow table also gets the items of its original that its record lacks. */
void column_rules_load(struct column_rules *r, struct history *h, struct table_name name);
/* Adds to r a copy of each rule of the original, if r's table is a shadow table. */
void column_rules_load_original(struct column_rules *r, struct history *h, struct table_name name);
/* Returns the role of the table `name` if it is a shadow table of r's table, or else
 * SHADOW_NONE. */
enum shadow_role column_rules_shadow_role(const struct column_rules *r, struct table_name name);
void column_rules_store(const struct column_rules *r, struct history *h);
void column_rules_free(struct column_rules *r);
/* Calls change for each record of the schema, or of all if that is NULL, and stores the result. */
void column_rules_update(struct history *h, const char *schema,
                         void (*change)(void *arg, struct column_rules *r), void *arg);

/* Returns the rule with the three names of like, or NULL. */
struct column_filter_rule *column_rules_find(const struct column_rules *r,
                                             const struct column_filter_rule *like);
/* Adds a copy of rule, or its flags to an equal one. */
void column_rules_add(struct column_rules *r, struct column_filter_rule rule);
void column_rules_remove(struct column_rules *r, struct column_filter_rule *rule);
/* Returns any rule of the item, or NULL. */
const struct column_filter_rule *column_rules_of_item(const struct column_rules *r,
                                                      const char *item);
/* Whether the source has had the table, as far as its listed columns show. */
bool column_rules_table_seen(const struct column_rules *r);
/* Whether the item of like lists the column, under that name or another. */
bool column_rules_item_lists(const struct column_rules *r, const struct column_filter_rule *like,
                             const char *column);
/* Whether the table's rows have the column, whose name need not be folded. */
bool column_rules_deliver_column(const struct column_rules *r, const char *column);
/* Whether one of the columns is the one that a literal rule lists, under that name or another. */
bool column_rules_has_listed(const struct column_rules *r, const struct column_filter_rule *literal,
                             const char *const *columns, size_t count);
/* Sets RULE_SEEN and clears RULE_DROPPED for those of the listed columns that are present. */
void column_rules_note_columns(struct column_rules *r, const char *const *columns, size_t count);

static inline bool column_rules_is_literal(const struct column_filter_rule *rule)
{
    return strcmp(rule->listed, rule->column) == 0;
}
