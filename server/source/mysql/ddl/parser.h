/* parser.h: what a statement says, before it meets the tables that it names.
 *
 *     text --> lexer.c --> parsed.c, clause.c --> apply.c, alter.c --> the history after it
 *                                            `--> undo.c           --> the history before it
 *
 * CREATE TABLE is a list of clauses, as ALTER TABLE is, applied to a table without columns. */
#pragma once

#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/ddl/type.h"

enum clause_kind {
    CLAUSE_ADD_COLUMN,
    CLAUSE_CHANGE_COLUMN, /* MODIFY too */
    CLAUSE_RENAME_COLUMN,
    CLAUSE_DROP_COLUMN,
    CLAUSE_SET_VISIBILITY,
    CLAUSE_ADD_INDEX, /* the primary key is the index named PRIMARY */
    CLAUSE_RENAME_INDEX,
    CLAUSE_DROP_INDEX,
    CLAUSE_DROP_CONSTRAINT, /* which may be a unique index */
    CLAUSE_ADD_PERIOD,      /* of application time; its parts are its two columns */
};

enum nullability {
    NULL_UNSAID,
    NULL_ALLOWED,
    NULL_FORBIDDEN,
};

struct part {
    const char *column; /* NULL for an expression */
    unsigned prefix;
    bool period; /* column names a period, WITHOUT OVERLAPS */
};

struct clause {
    enum clause_kind kind;
    const char *name;     /* what the clause adds, or finds; NULL for an unnamed index */
    const char *new_name; /* of a column or index that it changes */
    bool conditional;     /* IF EXISTS or IF NOT EXISTS */

    struct type type;
    enum nullability nullability;
    enum column_origin origin;
    bool invisible, first;
    const char *after;

    bool unique, hash;
    const struct part *parts;
    size_t part_count;
};

/* Whether MariaDB builds the table's definition anew, and so chooses its hash indexes again. */
enum rebuild {
    REBUILD_NO,
    REBUILD_MAYBE,
    REBUILD_YES,
};

enum verb {
    VERB_NONE,            /* it changes no structure */
    VERB_CREATE,          /* tables[0], like tables[1] if there is one */
    VERB_ALTER,           /* tables[0], and as `second` says tables[1] */
    VERB_RENAME,          /* pairs of tables */
    VERB_DROP,            /* all tables */
    VERB_OPTIMIZE,        /* all tables, on MariaDB */
    VERB_OBSCURE,         /* anything may have happened to all tables */
    VERB_CREATE_DATABASE, /* database */
    VERB_ALTER_DATABASE,
    VERB_DROP_DATABASE,
};

enum second_table {
    SECOND_NONE,
    SECOND_NEW_NAME,
    SECOND_FROM_PARTITION, /* a partition becomes that table */
    SECOND_TO_PARTITION,   /* that table becomes a partition */
    SECOND_EXCHANGED,      /* that table and a partition swap their rows */
};

struct parsed {
    struct lexer lexer; /* owns what the members point to, and holds the trouble */
    const struct statement_input *in;
    const char *default_schema;

    enum statement_kind kind;
    enum entry_event event;
    bool alters_table; /* it starts with ALTER TABLE */
    bool has_option;   /* a table option, which makes any ALTER TABLE an ALTER entry */

    enum verb verb;
    struct table_name *tables;
    size_t table_count;
    enum second_table second;
    struct buf temporary_renames; /* pairs of struct table_name; see temporary_resolve */
    const char *database;
    bool conditional, replaces, temporary, drops_sequences;
    bool hides_charset; /* the table may have a default that the text does not show */
    bool selects;       /* it fills its table from a query */
    bool imports;       /* IMPORT TABLESPACE */
    bool relists; /* REORGANIZE PARTITION by lists, which deletes the rows that they leave out */
    bool ignores; /* ALTER IGNORE, which deletes the rows that a new key refuses */
    bool on_accounts; /* it changes the tables of the schema mysql, and may hold a password */
    struct label_route route;

    struct clause *clauses;
    size_t clause_count;
    /* In these, a name or a parent's schema is NULL if unsaid, and the child is not set. */
    struct foreign_key *foreign_keys;
    size_t foreign_key_count;
    struct buf dropped_constraints; /* a list of names, any of which may be a foreign key's */
    /* NULL if unsaid. A character set may be "default", which is the database's. */
    const char *charset, *convert_to, *engine;
    bool adds_versioning, drops_versioning;
    enum rebuild rebuild;
};

/* in must outlive p. */
void parsed_read(struct parsed *p, const struct statement_input *in);
void parsed_free(struct parsed *p);
