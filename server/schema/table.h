/* table.h: the definition of a table, in the one form that sources, snapshots and verify share.
 *
 * A source keeps its definitions in a struct table, which it embeds in a struct of its own if its
 * DDL needs more. Codecs, select plans and entry layouts are derived from it. A table owns all that
 * it points to, and every string in it is UTF-8.
 *
 * A column's id stays the same when the column is renamed, moved or given another type, and is
 * never given to another column of the table. So two definitions of one table tell a renamed
 * column from one that was dropped and another that was added. Ids count from 1. Where a source has
 * not seen the DDL, it goes by the columns' names: see table_inherit_ids(). */
#pragma once

#include "schema/table_name.h"
#include "schema/type.h"

/* The values of these two enums are stored. */
enum table_state {
    TABLE_KNOWN = 0,
    TABLE_UNKNOWN = 1, /* it has no columns, and a row that the filter includes is a fatal error */
    TABLE_SKIPPED = 2, /* unknown, and its rows are dropped because of canalctl schema --skip */
};

enum __attribute__((packed)) column_origin {
    COLUMN_PLAIN = 0,
    COLUMN_GENERATED = 1, /* the server computes it from an expression */
    COLUMN_ROW_START = 2, /* of system versioning: when this version of the row was made */
    COLUMN_ROW_END = 3,
};

struct column {
    char *name;
    struct type type;
    uint32_t id; /* 0 for a hidden column */
    enum column_origin origin;
    bool nullable : 1;
    bool nullable_unsure : 1; /* the source cannot tell, so nullable must not be relied on */
    bool key : 1;             /* in the primary key */
    bool hidden : 1;          /* the server's own: it is in logged rows, and is not delivered */
    bool invisible : 1;       /* left out of SELECT *, but delivered */
};

struct index_part {
    char *column;    /* its name, or NULL for an expression */
    unsigned prefix; /* how much of the column is indexed, or 0 for all of it */
    bool descending;
};

struct index {
    char *name; /* may be NULL */
    bool primary;
    bool unique;
    bool hash; /* it cannot give rows in order */
    struct index_part *parts;
    size_t part_count;
    uint64_t cardinality; /* the server's estimate of its different keys; 0 unless it was asked */
};

/* Start with a zeroed one, which is a known table without columns. */
struct table {
    char *schema, *name; /* NULL where the table is stored under its name, and has no need of it */
    enum table_state state;
    char *unknown_reason;   /* unless state is TABLE_KNOWN: why not, as a clause for a message */
    struct column *columns; /* in the order of a logged row */
    size_t column_count;
    uint32_t last_column_id; /* the highest that was ever given, also to a column since dropped */
    /* A schema history keeps only the indexes that it needs to follow DDL, and has the primary key
     * in column.key alone. To choose a key for reading, ask the server for the indexes. */
    struct index *indexes;
    size_t index_count;
};

static inline struct table_name table_name_of(const struct table *t)
{
    return (struct table_name){ t->schema, t->name };
}

/* A database's rule for whether two names are those of one column or index. */
typedef bool name_equal_fn(const char *a, const char *b);

/* Frees what t points to, and zeroes it. */
void table_clear(struct table *t);
struct table table_copy(const struct table *t);

/* These three append an element with a copy of the name, and otherwise zeroed but for a column's
 * new id. The result is valid until another element of its kind is added or removed. */
struct column *table_add_column(struct table *t, const char *name);
struct index *table_add_index(struct table *t, const char *name);
struct index_part *index_add_part(struct index *index, const char *column);
/* As table_add_column(), for a column that has an id already. last_column_id does not change. */
struct column *table_add_column_with_id(struct table *t, const char *name, uint32_t id);
/* As table_add_column(), for a hidden column, which takes no id. */
struct column *table_add_hidden_column(struct table *t, const char *name);

void table_remove_column(struct table *t, struct column *column);
void table_remove_columns(struct table *t);
void table_remove_index(struct table *t, struct index *index);
void table_remove_indexes(struct table *t);

/* These return the first match, or NULL. If equal is NULL, names must be the same byte for byte. */
struct column *table_find_column(const struct table *t, const char *name, name_equal_fn *equal);
struct index *table_find_index(const struct table *t, const char *name, name_equal_fn *equal);

bool table_has_primary_key(const struct table *t);

/* Whether the ids are those that adding the columns to an empty table gives, so that a stored
 * record need not hold them. */
bool table_ids_are_positions(const struct table *t);
/* For a definition t that replaces former without DDL, such as one from the server's catalog. A
 * column gets the id that its name has in former, or else one that former has never given. So after
 * an unknown former all ids are new, since no column can be proved to be an old one. */
void table_inherit_ids(struct table *t, const struct table *former, name_equal_fn *equal);
/* For undoing DDL, after count columns that it had added have been removed. Takes back as many of
 * the highest ids, unless a column has them, so that the same DDL gives the same ids again. */
void table_release_ids(struct table *t, size_t count);
