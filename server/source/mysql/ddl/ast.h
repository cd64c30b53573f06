/* ast.h: a parsed statement, before it is applied to the tables that it names.
 *
 * CREATE TABLE is a list of clauses, as ALTER TABLE is, applied to a table without columns. */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/binlog/query.h"
#include "source/mysql/ddl/type.h"

/* A statement with all that its meaning depends on. */
struct mysql_statement_input {
    struct span sql; /* from mysql_statement_text */
    const struct binlog_query *query;
    const struct mysql_server_info *server;
    bool by_keyword; /* classify it as canal does with filter.druid.ddl=false */
};

enum mysql_statement_kind {
    MYSQL_STATEMENT_SILENT, /* understood, and of a kind that has no entry */
    MYSQL_STATEMENT_TABLE,  /* DDL on a table or an index: the table filters apply */
    MYSQL_STATEMENT_OTHER,  /* a QUERY entry: database DDL, or text that is not understood */
    MYSQL_STATEMENT_CHANGE, /* INSERT, UPDATE, DELETE and the like, logged without their rows */
};

/* These numbers are stored in the schema history. */
enum mysql_fk_action {
    MYSQL_FK_NONE = 0, /* RESTRICT and the like, which change no row */
    MYSQL_FK_CASCADE = 1,
    MYSQL_FK_SET_NULL = 2,
};

struct mysql_foreign_key {
    const char *name;
    const char *alias; /* another name that the server may have given it, or NULL */
    struct table_name child, parent;
    /* Lists for name_list_next(). An empty parent_columns means the primary key. */
    struct span columns, parent_columns;
    enum mysql_fk_action on_delete, on_update;
    bool conditional; /* in a statement: IF NOT EXISTS */
};

enum mysql_clause_kind {
    MYSQL_CLAUSE_ADD_COLUMN,
    MYSQL_CLAUSE_CHANGE_COLUMN, /* MODIFY too */
    MYSQL_CLAUSE_RENAME_COLUMN,
    MYSQL_CLAUSE_DROP_COLUMN,
    MYSQL_CLAUSE_SET_VISIBILITY,
    MYSQL_CLAUSE_ADD_INDEX, /* the primary key is the index named PRIMARY */
    MYSQL_CLAUSE_RENAME_INDEX,
    MYSQL_CLAUSE_DROP_INDEX,
    MYSQL_CLAUSE_DROP_CONSTRAINT, /* which may be a unique index */
    MYSQL_CLAUSE_ADD_PERIOD,      /* of application time; its parts are its two columns */
};

enum mysql_nullability {
    MYSQL_NULL_UNSPECIFIED,
    MYSQL_NULL_ALLOWED,
    MYSQL_NULL_FORBIDDEN,
};

struct mysql_clause_part {
    const char *column; /* NULL for an expression */
    unsigned prefix;
    bool period; /* column names a period, WITHOUT OVERLAPS */
};

struct mysql_clause {
    enum mysql_clause_kind kind;
    const char *name;     /* of what the clause adds or changes; NULL for an unnamed index */
    const char *new_name; /* of the column or index after the clause */
    bool conditional;     /* IF EXISTS or IF NOT EXISTS */

    struct mysql_ddl_type type;
    enum mysql_nullability nullability;
    enum column_origin origin;
    bool invisible, first;
    const char *after;

    bool unique, hash;
    const struct mysql_clause_part *parts;
    size_t part_count;
};

/* Whether MariaDB rebuilds the table's definition, and so chooses its hash indexes again. */
enum mysql_rebuild {
    MYSQL_REBUILD_NO,
    MYSQL_REBUILD_MAYBE,
    MYSQL_REBUILD_YES,
};

enum mysql_ddl_verb {
    MYSQL_DDL_NONE,            /* it changes no table definition */
    MYSQL_DDL_CREATE,          /* tables[0], like tables[1] if there is one */
    MYSQL_DDL_ALTER,           /* tables[0]; `second` gives the role of tables[1] */
    MYSQL_DDL_RENAME,          /* pairs of tables */
    MYSQL_DDL_DROP,            /* all tables */
    MYSQL_DDL_OPTIMIZE,        /* all tables, on MariaDB */
    MYSQL_DDL_UNPARSED,        /* anything may have happened to all tables */
    MYSQL_DDL_CREATE_DATABASE, /* database */
    MYSQL_DDL_ALTER_DATABASE,
    MYSQL_DDL_DROP_DATABASE,
};

enum mysql_second_table {
    MYSQL_SECOND_TABLE_NONE,
    MYSQL_SECOND_TABLE_NEW_NAME,
    MYSQL_SECOND_TABLE_FROM_PARTITION, /* a partition becomes that table */
    MYSQL_SECOND_TABLE_TO_PARTITION,   /* that table becomes a partition */
    MYSQL_SECOND_TABLE_EXCHANGED,      /* that table and a partition swap their rows */
};

struct mysql_ddl {
    struct mysql_lexer
        lexer; /* owns what the members point to; lexer.at.error is the parse error */
    const struct mysql_statement_input *in;
    const char *default_schema;

    enum mysql_statement_kind kind;
    enum entry_event event;
    bool alters_table; /* it starts with ALTER TABLE */
    bool has_option;   /* a table option, which makes any ALTER TABLE an ALTER entry */

    enum mysql_ddl_verb verb;
    struct table_name *tables;
    size_t table_count;
    enum mysql_second_table second;
    struct buf temporary_renames; /* pairs of struct table_name; see mysql_temporary_resolve */
    const char *database;
    bool conditional, replaces, temporary, drops_sequences;
    bool hides_charset;     /* the table may have a default that the text does not show */
    bool selects;           /* it fills its table from a query */
    bool imports;           /* IMPORT TABLESPACE */
    bool reorganizes_lists; /* REORGANIZE PARTITION with VALUES IN: deletes the rows of unlisted
                               values */
    bool ignores;           /* ALTER IGNORE, which deletes the rows that violate a new key */
    bool on_accounts;       /* it changes the tables of the schema mysql, and may hold a password */
    struct mysql_literal_charsets literal_charsets;

    struct mysql_clause *clauses;
    size_t clause_count;
    /* In these, name and parent.schema are NULL if the statement omits them, and child is not
     * set. */
    struct mysql_foreign_key *foreign_keys;
    size_t foreign_key_count;
    struct buf dropped_constraints; /* a list of names, any of which may be a foreign key's */
    /* NULL if the statement omits them. The character set "default" means the database's. */
    const char *charset, *convert_to, *engine;
    bool adds_versioning, drops_versioning;
    enum mysql_rebuild rebuild;
};
