/* parser.c: recognises a statement by its first words, and reads the names in it. */
#include "source/mysql/ddl/parser.h"

#include <mysqld_error.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/parse_column.h"
#include "source/mysql/ddl/parse_table.h"
#include "source/mysql/ddl/server_generated.h"

enum {
    ALTER_STARTED = 2, /* in query.mariadb_flags */
    ALTER_ROLLED_BACK = 8,
};

/* What may follow CREATE, ALTER or DROP without being a table, an index or a database. */
static const char other_objects[] =
    "VIEW|ALGORITHM|DEFINER|SQL SECURITY|PROCEDURE|FUNCTION|AGGREGATE|TRIGGER|EVENT|PACKAGE|USER|"
    "ROLE|SERVER|TABLESPACE|UNDO TABLESPACE|LOGFILE GROUP|SPATIAL REFERENCE SYSTEM|RESOURCE GROUP|"
    "INSTANCE|LIBRARY|JSON DUALITY VIEW|JSON RELATIONAL DUALITY VIEW|MASKING POLICY";

static const char other_statements[] =
    "GRANT|REVOKE|FLUSH|ANALYZE|SET|RENAME USER|INSTALL|UNINSTALL|BEGIN|START TRANSACTION|COMMIT|"
    "ROLLBACK|SAVEPOINT|RELEASE SAVEPOINT|XA";

static const char account_statements[] =
    "GRANT|SET PASSWORD|CREATE USER|CREATE OR REPLACE USER|ALTER USER|CREATE SERVER|"
    "CREATE OR REPLACE SERVER|ALTER SERVER";

static void classify(struct mysql_ddl *p, enum mysql_statement_kind kind, enum entry_event event,
                     enum mysql_ddl_verb verb)
{
    p->kind = kind;
    p->event = event;
    p->verb = verb;
}

static void expect_end(struct mysql_lexer *l)
{
    while (mysql_lexer_accept(l, ";"))
        continue;
    if (l->at.kind != MYSQL_TOKEN_END)
        mysql_lexer_fail(l);
}

static void parse_table_list(struct mysql_ddl *p)
{
    do
        mysql_parse_table_name(p);
    while (mysql_lexer_accept(&p->lexer, ","));
    mysql_parse_skip_wait(&p->lexer);
    mysql_lexer_accept(&p->lexer, "RESTRICT|CASCADE|QUICK|EXTENDED|USE_FRM");
}

static void parse_create_table(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_TABLE, EVENT_CREATE, MYSQL_DDL_CREATE);
    p->rebuild = MYSQL_REBUILD_YES;
    p->conditional = mysql_lexer_accept(l, "IF NOT EXISTS");
    mysql_parse_table_name(p);
    if (mysql_lexer_accept(l, "LIKE|( LIKE")) {
        mysql_parse_table_name(p);
        mysql_lexer_accept(l, ")");
    } else {
        mysql_parse_create_table(p);
    }
    expect_end(l);
}

/* MariaDB keeps a sequence as a table of one row, and logs the changes of that row. Four of its
 * columns have the type that follows AS, a digit wider than usual. */
static void add_sequence_columns(struct buf *sql, const char *before,
                                 const struct mysql_ddl_type *type)
{
    static const char *const names[] = { "next_not_cached_value", "minimum_value", "maximum_value",
                                         "start_value" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buf_printf(sql, "%s%s%s %s(%u)%s NOT NULL", i > 0 ? ", " : "", before, names[i], type->name,
                   (unsigned)type->length + 1, type->is_unsigned ? " UNSIGNED" : "");
}

/* Makes the lexer continue in the text sql, and frees sql. */
static void continue_with(struct mysql_lexer *l, struct buf *sql)
{
    l->at.rest = input_over(span_of(mysql_lexer_own(l, xstrdup(buf_text(sql)))));
    buf_free(sql);
    mysql_lexer_next(l);
}

static void parse_create_sequence(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    struct mysql_ddl_type type = { .name = "bigint", .length = 20 };
    classify(p, MYSQL_STATEMENT_SILENT, EVENT_CREATE, MYSQL_DDL_CREATE);
    p->conditional = mysql_lexer_accept(l, "IF NOT EXISTS");
    mysql_parse_table_name(p);
    while (l->at.kind != MYSQL_TOKEN_END) {
        if (mysql_lexer_accept(l, "AS"))
            mysql_ddl_type_parse(l, &type);
        else if (!mysql_parse_charset(l, &p->charset))
            mysql_lexer_next(l);
    }
    struct buf sql = { 0 };
    buf_add_byte(&sql, '(');
    add_sequence_columns(&sql, "", &type);
    buf_add_text(&sql,
                 ", increment BIGINT(21) NOT NULL, cache_size BIGINT(21) UNSIGNED NOT NULL, "
                 "cycle_option TINYINT(1) UNSIGNED NOT NULL, cycle_count BIGINT(21) NOT NULL)");
    continue_with(l, &sql);
    mysql_parse_create_table(p);
}

/* Only the clause AS changes the sequence's table, and it cannot be combined with others. */
static void parse_alter_sequence(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    p->kind = MYSQL_STATEMENT_SILENT;
    p->conditional = mysql_lexer_accept(l, "IF EXISTS");
    mysql_parse_table_name(p);
    if (!mysql_lexer_accept(l, "AS")) {
        p->table_count = 0;
        return;
    }
    classify(p, MYSQL_STATEMENT_SILENT, EVENT_ALTER, MYSQL_DDL_ALTER);
    struct mysql_ddl_type type;
    struct buf sql = { 0 };
    mysql_ddl_type_parse(l, &type);
    add_sequence_columns(&sql, "MODIFY ", &type);
    continue_with(l, &sql);
    mysql_parse_alter_table(p);
}

static void parse_create_index(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_TABLE, EVENT_CINDEX, MYSQL_DDL_ALTER);
    p->rebuild = MYSQL_REBUILD_YES;
    struct mysql_clause index = { .unique = mysql_lexer_sees(l, "UNIQUE") };
    mysql_lexer_accept(l, "UNIQUE|FULLTEXT|SPATIAL|VECTOR");
    mysql_lexer_expect(l, "INDEX");
    index.conditional = mysql_lexer_accept(l, "IF NOT EXISTS");
    index.name = mysql_lexer_name(l);
    if (mysql_lexer_accept(l, "USING|TYPE")) {
        index.hash = mysql_lexer_sees(l, "HASH");
        mysql_lexer_name(l);
    }
    mysql_lexer_expect(l, "ON");
    mysql_parse_table_name(p);
    if (p->replaces)
        mysql_ddl_add_clause(p, (struct mysql_clause){ .kind = MYSQL_CLAUSE_DROP_INDEX,
                                                       .name = index.name,
                                                       .conditional = true });
    mysql_parse_index(p, index);
    expect_end(l);
}

static void parse_drop_index(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_TABLE, EVENT_DINDEX, MYSQL_DDL_ALTER);
    p->rebuild = MYSQL_REBUILD_YES;
    struct mysql_clause index = { .kind = MYSQL_CLAUSE_DROP_INDEX,
                                  .conditional = mysql_lexer_accept(l, "IF EXISTS") };
    index.name = mysql_lexer_name(l);
    mysql_ddl_add_clause(p, index);
    mysql_lexer_expect(l, "ON");
    mysql_parse_table_name(p);
}

static void parse_database_options(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    for (;;) {
        mysql_lexer_accept(l, "DEFAULT");
        if (mysql_lexer_accept(l, "ENCRYPTION|COMMENT|READ ONLY")) {
            mysql_lexer_accept(l, "=");
            mysql_lexer_skip(l);
        } else if (!mysql_parse_charset(l, &p->charset)) {
            break;
        }
    }
    expect_end(l);
}

static void parse_database(struct mysql_ddl *p, enum mysql_ddl_verb verb)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_OTHER, EVENT_QUERY, verb);
    if (verb == MYSQL_DDL_ALTER_DATABASE) {
        /* The name may be left out, and may be a word such as CHARSET. */
        const struct mysql_lexer_state start = l->at;
        p->database = p->default_schema;
        parse_database_options(p);
        if (!l->at.error)
            return;
        l->at = start;
        p->charset = NULL;
    }
    p->conditional = mysql_lexer_accept(l, "IF NOT EXISTS|IF EXISTS");
    p->database = mysql_lexer_name(l);
    parse_database_options(p);
}

static void parse_create(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    p->replaces = mysql_lexer_accept(l, "OR REPLACE");
    p->temporary = mysql_lexer_accept(l, "TEMPORARY");
    if (mysql_lexer_accept(l, "TABLE"))
        parse_create_table(p);
    else if (mysql_lexer_accept(l, "SEQUENCE"))
        parse_create_sequence(p);
    else if (mysql_lexer_sees(l, other_objects))
        p->kind = MYSQL_STATEMENT_SILENT;
    else if (mysql_lexer_sees(l, "INDEX|UNIQUE|FULLTEXT|SPATIAL|VECTOR"))
        parse_create_index(p);
    else if (mysql_lexer_accept(l, "DATABASE|SCHEMA"))
        parse_database(p, MYSQL_DDL_CREATE_DATABASE);
    else
        mysql_lexer_fail(l);
}

static void parse_alter(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    for (; mysql_lexer_sees(l, "ONLINE|IGNORE"); mysql_lexer_next(l))
        p->ignores |= mysql_lexer_sees(l, "IGNORE");
    if (mysql_lexer_accept(l, "TABLE")) {
        classify(p, MYSQL_STATEMENT_TABLE, EVENT_ALTER, MYSQL_DDL_ALTER);
        p->alters_table = true;
        p->conditional = mysql_lexer_accept(l, "IF EXISTS");
        mysql_parse_table_name(p);
        mysql_parse_skip_wait(l);
        if (p->table_count > 0)
            mysql_parse_alter_table(p);
        expect_end(l);
    } else if (mysql_lexer_accept(l, "DATABASE|SCHEMA")) {
        parse_database(p, MYSQL_DDL_ALTER_DATABASE);
    } else if (mysql_lexer_accept(l, "SEQUENCE")) {
        parse_alter_sequence(p);
    } else if (mysql_lexer_sees(l, other_objects)) {
        p->kind = MYSQL_STATEMENT_SILENT;
    } else {
        mysql_lexer_fail(l);
    }
}

static void parse_drop(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    p->temporary = mysql_lexer_accept(l, "TEMPORARY");
    p->drops_sequences = mysql_lexer_sees(l, "SEQUENCE");
    if (mysql_lexer_accept(l, "TABLE|TABLES|SEQUENCE")) {
        classify(p, p->drops_sequences ? MYSQL_STATEMENT_SILENT : MYSQL_STATEMENT_TABLE,
                 EVENT_ERASE, MYSQL_DDL_DROP);
        mysql_lexer_accept(l, "IF EXISTS");
        parse_table_list(p);
        expect_end(l);
    } else if (!l->syntax.mariadb && p->in->query->error_code == 0 &&
               !mysql_lexer_sees(l, "VIEW IF") && mysql_lexer_accept(l, "VIEW")) {
        /* MySQL logs a CREATE TABLE IF NOT EXISTS that met a view, so the history may have it. With
         * IF EXISTS the name may be a real table's. */
        classify(p, MYSQL_STATEMENT_SILENT, EVENT_ERASE, MYSQL_DDL_DROP);
        parse_table_list(p);
    } else if (mysql_lexer_accept(l, "INDEX")) {
        parse_drop_index(p);
    } else if (mysql_lexer_accept(l, "DATABASE|SCHEMA")) {
        parse_database(p, MYSQL_DDL_DROP_DATABASE);
    } else if (mysql_lexer_sees(l, other_objects)) {
        p->kind = MYSQL_STATEMENT_SILENT;
    } else {
        mysql_lexer_fail(l);
    }
}

static void parse_rename(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_TABLE, EVENT_RENAME, MYSQL_DDL_RENAME);
    p->conditional = mysql_lexer_accept(l, "IF EXISTS");
    do {
        mysql_parse_table_name(p);
        mysql_parse_skip_wait(l);
        mysql_lexer_expect(l, "TO");
        mysql_parse_table_name(p);
    } while (mysql_lexer_accept(l, ","));
    expect_end(l);
}

static bool accept_dml(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "WITH")) {
        while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_sees(l, "UPDATE|DELETE|SELECT"))
            mysql_lexer_skip(l);
    }
    mysql_lexer_accept(l, "ANALYZE FORMAT = JSON");
    if (mysql_lexer_sees(l, "ANALYZE UPDATE|ANALYZE DELETE|ANALYZE INSERT|ANALYZE REPLACE"))
        mysql_lexer_next(l);
    bool load = mysql_lexer_sees(l, "LOAD DATA|LOAD XML");
    enum entry_event event;
    if (mysql_lexer_accept(l, "INSERT|REPLACE") || load)
        event = EVENT_INSERT;
    else if (mysql_lexer_accept(l, "UPDATE"))
        event = EVENT_UPDATE;
    else if (mysql_lexer_accept(l, "DELETE"))
        event = EVENT_DELETE;
    else if (mysql_lexer_accept(l, "SELECT|DO|CALL"))
        event = EVENT_QUERY;
    else
        return false;
    classify(p, MYSQL_STATEMENT_CHANGE, event, MYSQL_DDL_NONE);
    while (load && l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_accept(l, "INTO TABLE"))
        mysql_lexer_next(l);
    while (mysql_lexer_accept(
        l, "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|INTO|HISTORY FROM|FROM"))
        continue;
    if (event != EVENT_QUERY && mysql_lexer_sees_table_name(l))
        mysql_parse_table_name(p);
    return true;
}

/* Skips the variables of SET STATEMENT. If they include sql_mode, the event has the mode that the
 * statement ran under, but the server parsed it under the session's. */
static void parse_set_statement(struct mysql_lexer *l)
{
    while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_accept(l, "FOR")) {
        if (mysql_lexer_sees(l, "SQL_MODE")) {
            l->syntax.mode_unsure = true;
            l->syntax.mode = 0;
        }
        mysql_lexer_skip(l);
    }
}

static void parse_statement(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    while (mysql_lexer_accept(l, "SET STATEMENT"))
        parse_set_statement(l);
    if (accept_dml(p))
        return;
    p->on_accounts = mysql_lexer_sees(l, account_statements);
    if (mysql_lexer_accept(l, "CREATE")) {
        parse_create(p);
    } else if (mysql_lexer_accept(l, "ALTER")) {
        parse_alter(p);
    } else if (mysql_lexer_accept(l, "DROP")) {
        parse_drop(p);
    } else if (mysql_lexer_accept(l, "RENAME TABLE|RENAME TABLES")) {
        parse_rename(p);
    } else if (mysql_lexer_accept(l, "TRUNCATE TABLE|TRUNCATE")) {
        classify(p, MYSQL_STATEMENT_TABLE, EVENT_TRUNCATE, MYSQL_DDL_NONE);
        mysql_parse_table_name(p);
    } else if (mysql_lexer_accept(l, "OPTIMIZE|REPAIR")) {
        classify(p, MYSQL_STATEMENT_SILENT, EVENT_QUERY,
                 l->syntax.mariadb ? MYSQL_DDL_OPTIMIZE : MYSQL_DDL_NONE);
        p->rebuild = MYSQL_REBUILD_MAYBE;
        mysql_lexer_accept(l, "TABLE|TABLES|VIEW");
        parse_table_list(p);
    } else if (l->at.kind == MYSQL_TOKEN_END || mysql_lexer_sees(l, other_statements)) {
        p->kind = MYSQL_STATEMENT_SILENT;
    } else {
        mysql_lexer_fail(l);
    }
}

/* Marks p as not understood, and replaces its tables with every name in the text that could be a
 * table's. */
static void set_unparsed(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    classify(p, MYSQL_STATEMENT_OTHER, EVENT_QUERY, MYSQL_DDL_UNPARSED);
    p->table_count = 0;
    p->database = NULL;
    p->temporary = false;
    l->at = (struct mysql_lexer_state){ .rest = input_over(p->in->sql), .error = l->at.error };
    for (mysql_lexer_next(l); l->at.kind != MYSQL_TOKEN_END;) {
        if (mysql_lexer_sees_name(l))
            mysql_parse_table_name(p);
        else
            mysql_lexer_next(l);
    }
}

/* Whether p, despite a parse error, has the names of all that the statement may change. */
static bool has_all_names(const struct mysql_ddl *p)
{
    if (p->database)
        return *p->database;
    if (p->kind == MYSQL_STATEMENT_CHANGE)
        return true;
    return p->table_count > 0 && p->verb != MYSQL_DDL_RENAME && p->verb != MYSQL_DDL_DROP;
}

/* For a statement that failed on the source. The server logs one if it did part of its work. */
static void apply_source_error(struct mysql_ddl *p)
{
    if (p->verb == MYSQL_DDL_CREATE && p->replaces) {
        p->verb = MYSQL_DDL_DROP;
        p->table_count = 1;
    } else if (p->verb != MYSQL_DDL_DROP || p->in->query->error_code != ER_BAD_TABLE_ERROR) {
        mysql_lexer_refuse(&p->lexer, "it failed on the source after doing part of its work");
    }
}

static void open_lexer(struct mysql_ddl *p)
{
    const struct binlog_query *q = p->in->query;
    const struct mysql_server_info *server = p->in->server;
    struct mysql_syntax syntax = { .mariadb = server->mariadb,
                                   .version = q->version ? q->version : server->version,
                                   .mode = q->sql_mode,
                                   .utf8_is_mb4 = server->utf8_is_mb4 };
    enum mysql_create_author author = mysql_create_author_of(q->sql);
    syntax.mode_unsure =
        author == MYSQL_AUTHOR_EITHER && syntax.mode & MYSQL_MODE_NO_BACKSLASH_ESCAPES;
    if (author == MYSQL_AUTHOR_SERVER) {
        syntax.mode &= ~(uint64_t)MYSQL_MODE_NO_BACKSLASH_ESCAPES;
        /* MySQL 8 logs each column's character set with its rows, which checks the database's. */
        p->hides_charset =
            (syntax.mariadb || syntax.version < 80000) && mysql_create_hides_charset(q);
    } else {
        p->literal_charsets.client = mysql_server_charset(server, q->client_collation);
        p->literal_charsets.connection = mysql_server_charset(server, q->connection_collation);
    }
    mysql_lexer_open(&p->lexer, p->in->sql, syntax);
}

void mysql_ddl_parse(struct mysql_ddl *p, const struct mysql_statement_input *in)
{
    const struct binlog_query *q = in->query;
    *p = (struct mysql_ddl){ .in = in, .kind = MYSQL_STATEMENT_OTHER, .event = EVENT_QUERY };
    open_lexer(p);
    const char *schema = q->database.size > 0 ? (const char *)q->database.data : "";
    p->default_schema = mysql_lexer_own(&p->lexer, xstrndup(schema, q->database.size));
    parse_statement(p);
    if (p->lexer.at.error && !has_all_names(p))
        set_unparsed(p);
    if (q->error_code != 0)
        apply_source_error(p);
    /* A two-phase ALTER is logged when it starts, and again when it commits or rolls back. */
    if (q->mariadb_flags & (ALTER_STARTED | ALTER_ROLLED_BACK)) {
        classify(p, MYSQL_STATEMENT_SILENT, EVENT_NONE, MYSQL_DDL_NONE);
        p->table_count = 0;
    }
}

void mysql_ddl_free(struct mysql_ddl *p)
{
    mysql_lexer_close(&p->lexer);
    free(p->tables);
    free(p->clauses);
    free(p->foreign_keys);
    buf_free(&p->dropped_constraints);
    buf_free(&p->temporary_renames);
}
