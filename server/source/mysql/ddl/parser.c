/* parser.c: recognises a statement by its first words, and reads the names in it. */
#include "source/mysql/ddl/parser.h"

#include <mysqld_error.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/parse_table.h"
#include "source/mysql/ddl/parse_column.h"
#include "source/mysql/ddl/charset_names.h"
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

static void describe(struct parsed *p, enum statement_kind kind, enum entry_event event,
                     enum verb verb)
{
    p->kind = kind;
    p->event = event;
    p->verb = verb;
}

static void expect_end(struct lexer *l)
{
    while (lexer_take(l, ";"))
        continue;
    if (l->at.kind != TOKEN_END)
        lexer_fail(l);
}

static void parse_table_list(struct parsed *p)
{
    do
        clause_add_table(p);
    while (lexer_take(&p->lexer, ","));
    clause_skip_wait(&p->lexer);
    lexer_take(&p->lexer, "RESTRICT|CASCADE|QUICK|EXTENDED|USE_FRM");
}

static void parse_create_table(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_TABLE, EVENT_CREATE, VERB_CREATE);
    p->rebuild = REBUILD_YES;
    p->conditional = lexer_take(l, "IF NOT EXISTS");
    clause_add_table(p);
    if (lexer_take(l, "LIKE|( LIKE")) {
        clause_add_table(p);
        lexer_take(l, ")");
    } else {
        clause_parse_create(p);
    }
    expect_end(l);
}

/* MariaDB keeps a sequence as a table of one row, and logs the changes of that row. Four of its
 * columns have the type that follows AS, a digit wider than usual. */
static void add_sequence_columns(struct buf *sql, const char *before, const struct type *type)
{
    static const char *const names[] = { "next_not_cached_value", "minimum_value", "maximum_value",
                                         "start_value" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buf_printf(sql, "%s%s%s %s(%u)%s NOT NULL", i > 0 ? ", " : "", before, names[i], type->name,
                   (unsigned)type->length + 1, type->is_unsigned ? " UNSIGNED" : "");
}

/* Has the lexer go on in that text, which is freed. */
static void continue_with(struct lexer *l, struct buf *sql)
{
    l->at.rest = cursor_over(span_of(lexer_own(l, xstrdup(buf_text(sql)))));
    buf_free(sql);
    lexer_next(l);
}

static void parse_create_sequence(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    struct type type = { .name = "bigint", .length = 20 };
    describe(p, STATEMENT_SILENT, EVENT_CREATE, VERB_CREATE);
    p->conditional = lexer_take(l, "IF NOT EXISTS");
    clause_add_table(p);
    while (l->at.kind != TOKEN_END) {
        if (lexer_take(l, "AS"))
            type_parse(l, &type);
        else if (!encoding_take(l, &p->charset))
            lexer_next(l);
    }
    struct buf sql = { 0 };
    buf_add_byte(&sql, '(');
    add_sequence_columns(&sql, "", &type);
    buf_add_text(&sql,
                 ", increment BIGINT(21) NOT NULL, cache_size BIGINT(21) UNSIGNED NOT NULL, "
                 "cycle_option TINYINT(1) UNSIGNED NOT NULL, cycle_count BIGINT(21) NOT NULL)");
    continue_with(l, &sql);
    clause_parse_create(p);
}

/* Only AS changes the table, and it stands alone. */
static void parse_alter_sequence(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    p->kind = STATEMENT_SILENT;
    p->conditional = lexer_take(l, "IF EXISTS");
    clause_add_table(p);
    if (!lexer_take(l, "AS")) {
        p->table_count = 0;
        return;
    }
    describe(p, STATEMENT_SILENT, EVENT_ALTER, VERB_ALTER);
    struct type type;
    struct buf sql = { 0 };
    type_parse(l, &type);
    add_sequence_columns(&sql, "MODIFY ", &type);
    continue_with(l, &sql);
    clause_parse_alter(p);
}

static void parse_create_index(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_TABLE, EVENT_CINDEX, VERB_ALTER);
    p->rebuild = REBUILD_YES;
    struct clause index = { .unique = lexer_sees(l, "UNIQUE") };
    lexer_take(l, "UNIQUE|FULLTEXT|SPATIAL|VECTOR");
    lexer_expect(l, "INDEX");
    index.conditional = lexer_take(l, "IF NOT EXISTS");
    index.name = lexer_name(l);
    if (lexer_take(l, "USING|TYPE")) {
        index.hash = lexer_sees(l, "HASH");
        lexer_name(l);
    }
    lexer_expect(l, "ON");
    clause_add_table(p);
    if (p->replaces)
        definition_add(p, (struct clause){
                              .kind = CLAUSE_DROP_INDEX, .name = index.name, .conditional = true });
    definition_parse_index(p, index);
    expect_end(l);
}

static void parse_drop_index(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_TABLE, EVENT_DINDEX, VERB_ALTER);
    p->rebuild = REBUILD_YES;
    struct clause index = { .kind = CLAUSE_DROP_INDEX, .conditional = lexer_take(l, "IF EXISTS") };
    index.name = lexer_name(l);
    definition_add(p, index);
    lexer_expect(l, "ON");
    clause_add_table(p);
}

static void parse_database_options(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    for (;;) {
        lexer_take(l, "DEFAULT");
        if (lexer_take(l, "ENCRYPTION|COMMENT|READ ONLY")) {
            lexer_take(l, "=");
            lexer_skip(l);
        } else if (!encoding_take(l, &p->charset)) {
            break;
        }
    }
    expect_end(l);
}

static void parse_database(struct parsed *p, enum verb verb)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_OTHER, EVENT_QUERY, verb);
    if (verb == VERB_ALTER_DATABASE) {
        /* The name may be left out, and may be a word such as CHARSET. */
        const struct lexer_place start = l->at;
        p->database = p->default_schema;
        parse_database_options(p);
        if (!l->at.trouble)
            return;
        l->at = start;
        p->charset = NULL;
    }
    p->conditional = lexer_take(l, "IF NOT EXISTS|IF EXISTS");
    p->database = lexer_name(l);
    parse_database_options(p);
}

static void parse_create(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    p->replaces = lexer_take(l, "OR REPLACE");
    p->temporary = lexer_take(l, "TEMPORARY");
    if (lexer_take(l, "TABLE"))
        parse_create_table(p);
    else if (lexer_take(l, "SEQUENCE"))
        parse_create_sequence(p);
    else if (lexer_sees(l, other_objects))
        p->kind = STATEMENT_SILENT;
    else if (lexer_sees(l, "INDEX|UNIQUE|FULLTEXT|SPATIAL|VECTOR"))
        parse_create_index(p);
    else if (lexer_take(l, "DATABASE|SCHEMA"))
        parse_database(p, VERB_CREATE_DATABASE);
    else
        lexer_fail(l);
}

static void parse_alter(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    for (; lexer_sees(l, "ONLINE|IGNORE"); lexer_next(l))
        p->ignores |= lexer_sees(l, "IGNORE");
    if (lexer_take(l, "TABLE")) {
        describe(p, STATEMENT_TABLE, EVENT_ALTER, VERB_ALTER);
        p->alters_table = true;
        p->conditional = lexer_take(l, "IF EXISTS");
        clause_add_table(p);
        clause_skip_wait(l);
        if (p->table_count > 0)
            clause_parse_alter(p);
        expect_end(l);
    } else if (lexer_take(l, "DATABASE|SCHEMA")) {
        parse_database(p, VERB_ALTER_DATABASE);
    } else if (lexer_take(l, "SEQUENCE")) {
        parse_alter_sequence(p);
    } else if (lexer_sees(l, other_objects)) {
        p->kind = STATEMENT_SILENT;
    } else {
        lexer_fail(l);
    }
}

static void parse_drop(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    p->temporary = lexer_take(l, "TEMPORARY");
    p->drops_sequences = lexer_sees(l, "SEQUENCE");
    if (lexer_take(l, "TABLE|TABLES|SEQUENCE")) {
        describe(p, p->drops_sequences ? STATEMENT_SILENT : STATEMENT_TABLE, EVENT_ERASE,
                 VERB_DROP);
        lexer_take(l, "IF EXISTS");
        parse_table_list(p);
        expect_end(l);
    } else if (!l->dialect.mariadb && p->in->query->error_code == 0 && !lexer_sees(l, "VIEW IF") &&
               lexer_take(l, "VIEW")) {
        /* MySQL logs a CREATE TABLE IF NOT EXISTS that met a view, so the history may have it. With
         * IF EXISTS the name may be a real table's. */
        describe(p, STATEMENT_SILENT, EVENT_ERASE, VERB_DROP);
        parse_table_list(p);
    } else if (lexer_take(l, "INDEX")) {
        parse_drop_index(p);
    } else if (lexer_take(l, "DATABASE|SCHEMA")) {
        parse_database(p, VERB_DROP_DATABASE);
    } else if (lexer_sees(l, other_objects)) {
        p->kind = STATEMENT_SILENT;
    } else {
        lexer_fail(l);
    }
}

static void parse_rename(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_TABLE, EVENT_RENAME, VERB_RENAME);
    p->conditional = lexer_take(l, "IF EXISTS");
    do {
        clause_add_table(p);
        clause_skip_wait(l);
        lexer_expect(l, "TO");
        clause_add_table(p);
    } while (lexer_take(l, ","));
    expect_end(l);
}

static bool take_change(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "WITH")) {
        while (l->at.kind != TOKEN_END && !lexer_sees(l, "UPDATE|DELETE|SELECT"))
            lexer_skip(l);
    }
    lexer_take(l, "ANALYZE FORMAT = JSON");
    if (lexer_sees(l, "ANALYZE UPDATE|ANALYZE DELETE|ANALYZE INSERT|ANALYZE REPLACE"))
        lexer_next(l);
    bool load = lexer_sees(l, "LOAD DATA|LOAD XML");
    enum entry_event event = lexer_take(l, "INSERT|REPLACE") || load ? EVENT_INSERT
                             : lexer_take(l, "UPDATE")               ? EVENT_UPDATE
                             : lexer_take(l, "DELETE")               ? EVENT_DELETE
                             : lexer_take(l, "SELECT|DO|CALL")       ? EVENT_QUERY
                                                                     : EVENT_NONE;
    if (event == EVENT_NONE)
        return false;
    describe(p, STATEMENT_CHANGE, event, VERB_NONE);
    while (load && l->at.kind != TOKEN_END && !lexer_take(l, "INTO TABLE"))
        lexer_next(l);
    while (lexer_take(l, "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|INTO|HISTORY FROM|FROM"))
        continue;
    if (event != EVENT_QUERY && lexer_sees_table_name(l))
        clause_add_table(p);
    return true;
}

/* The event has the sql_mode that the statement ran under, but it was parsed under the session's.
 */
static void parse_set_statement(struct lexer *l)
{
    while (l->at.kind != TOKEN_END && !lexer_take(l, "FOR")) {
        if (lexer_sees(l, "SQL_MODE")) {
            l->dialect.mode_unsure = true;
            l->dialect.mode = 0;
        }
        lexer_skip(l);
    }
}

static void parse_statement(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    while (lexer_take(l, "SET STATEMENT"))
        parse_set_statement(l);
    if (take_change(p))
        return;
    p->on_accounts = lexer_sees(l, account_statements);
    if (lexer_take(l, "CREATE")) {
        parse_create(p);
    } else if (lexer_take(l, "ALTER")) {
        parse_alter(p);
    } else if (lexer_take(l, "DROP")) {
        parse_drop(p);
    } else if (lexer_take(l, "RENAME TABLE|RENAME TABLES")) {
        parse_rename(p);
    } else if (lexer_take(l, "TRUNCATE TABLE|TRUNCATE")) {
        describe(p, STATEMENT_TABLE, EVENT_TRUNCATE, VERB_NONE);
        clause_add_table(p);
    } else if (lexer_take(l, "OPTIMIZE|REPAIR")) {
        describe(p, STATEMENT_SILENT, EVENT_QUERY, l->dialect.mariadb ? VERB_OPTIMIZE : VERB_NONE);
        p->rebuild = REBUILD_MAYBE;
        lexer_take(l, "TABLE|TABLES|VIEW");
        parse_table_list(p);
    } else if (l->at.kind == TOKEN_END || lexer_sees(l, other_statements)) {
        p->kind = STATEMENT_SILENT;
    } else {
        lexer_fail(l);
    }
}

/* Replaces the statement's tables with all in the text that could name one. */
static void obscure(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    describe(p, STATEMENT_OTHER, EVENT_QUERY, VERB_OBSCURE);
    p->table_count = 0;
    p->database = NULL;
    p->temporary = false;
    l->at = (struct lexer_place){ .rest = cursor_over(p->in->sql), .trouble = l->at.trouble };
    for (lexer_next(l); l->at.kind != TOKEN_END;) {
        if (lexer_sees_name(l))
            clause_add_table(p);
        else
            lexer_next(l);
    }
}

/* Whether, despite some trouble, the statement has all the names that the statement may touch. */
static bool has_its_names(const struct parsed *p)
{
    if (p->database)
        return *p->database;
    if (p->kind == STATEMENT_CHANGE)
        return true;
    return p->table_count > 0 && p->verb != VERB_RENAME && p->verb != VERB_DROP;
}

/* A statement that failed is logged if it did part of its work. */
static void heed_failure(struct parsed *p)
{
    if (p->verb == VERB_CREATE && p->replaces) {
        p->verb = VERB_DROP;
        p->table_count = 1;
    } else if (p->verb != VERB_DROP || p->in->query->error_code != ER_BAD_TABLE_ERROR) {
        lexer_refuse(&p->lexer, "it failed on the source after doing part of its work");
    }
}

static void open_text(struct parsed *p)
{
    const struct query *q = p->in->query;
    const struct server *server = p->in->server;
    struct dialect dialect = { .mariadb = server->mariadb,
                               .version = q->version ? q->version : server->version,
                               .mode = q->sql_mode,
                               .utf8_is_mb4 = server->utf8_is_mb4 };
    enum wording wording = wording_of(q->sql);
    dialect.mode_unsure = wording == WORDING_EITHER && dialect.mode & MODE_NO_BACKSLASH_ESCAPES;
    if (wording == WORDING_SERVER) {
        dialect.mode &= ~(uint64_t)MODE_NO_BACKSLASH_ESCAPES;
        /* MySQL 8 logs each column's character set with its rows, which checks the database's. */
        p->hides_charset = (dialect.mariadb || dialect.version < 80000) && wording_hides_charset(q);
    } else {
        p->route = (struct label_route){ server_charset(server, q->client_collation),
                                         server_charset(server, q->connection_collation) };
    }
    lexer_open(&p->lexer, p->in->sql, dialect);
}

void parsed_read(struct parsed *p, const struct statement_input *in)
{
    const struct query *q = in->query;
    *p = (struct parsed){ .in = in, .kind = STATEMENT_OTHER, .event = EVENT_QUERY };
    open_text(p);
    const char *schema = q->database.size > 0 ? (const char *)q->database.data : "";
    p->default_schema = lexer_own(&p->lexer, xstrndup(schema, q->database.size));
    parse_statement(p);
    if (p->lexer.at.trouble && !has_its_names(p))
        obscure(p);
    if (q->error_code != 0)
        heed_failure(p);
    /* A two-phase ALTER is logged when it starts, and again when it commits or rolls back. */
    if (q->mariadb_flags & (ALTER_STARTED | ALTER_ROLLED_BACK)) {
        describe(p, STATEMENT_SILENT, EVENT_NONE, VERB_NONE);
        p->table_count = 0;
    }
}

void parsed_free(struct parsed *p)
{
    lexer_close(&p->lexer);
    free(p->tables);
    free(p->clauses);
    free(p->foreign_keys);
    buf_free(&p->dropped_constraints);
    buf_free(&p->temporary_renames);
}
