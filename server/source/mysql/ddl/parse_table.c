#include "source/mysql/ddl/parse_table.h"

#include "protocol/alloc.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/parse_column.h"

/* The table options that do not affect rows, and may be written without an equals sign. */
static const char ignored_options[] =
    "AUTO_INCREMENT|COMMENT|ROW_FORMAT|KEY_BLOCK_SIZE|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|CHECKSUM|"
    "TABLE_CHECKSUM|PAGE_CHECKSUM|PACK_KEYS|DELAY_KEY_WRITE|STATS_AUTO_RECALC|STATS_PERSISTENT|"
    "STATS_SAMPLE_PAGES|COMPRESSION|ENCRYPTION|CONNECTION|PASSWORD|DATA DIRECTORY|INDEX DIRECTORY|"
    "INSERT_METHOD|UNION|TABLESPACE|STORAGE|TRANSACTIONAL|SEQUENCE|AUTOEXTEND_SIZE|"
    "ENGINE_ATTRIBUTE|SECONDARY_ENGINE|SECONDARY_ENGINE_ATTRIBUTE";

/* Each of these is the last clause of its statement. */
static const char partition_commands[] =
    "ADD PARTITION|DROP PARTITION|TRUNCATE PARTITION|COALESCE PARTITION|"
    "DISCARD PARTITION|ANALYZE PARTITION|CHECK PARTITION|"
    "OPTIMIZE PARTITION|REBUILD PARTITION|REPAIR PARTITION|UPGRADE PARTITIONING|"
    "DISCARD TABLESPACE|SECONDARY_LOAD|SECONDARY_UNLOAD";

void mysql_parse_table_name(struct mysql_ddl *p)
{
    struct table_name name = mysql_lexer_table_name(&p->lexer, p->default_schema);
    if (!*name.table)
        return;
    p->tables = xrealloc(p->tables, p->table_count + 1, sizeof *p->tables);
    p->tables[p->table_count++] = name;
}

void mysql_parse_skip_wait(struct mysql_lexer *l)
{
    if (mysql_lexer_accept(l, "WAIT"))
        mysql_lexer_next(l);
    else
        mysql_lexer_accept(l, "NOWAIT");
}

static bool accept_charset_option(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_sees(l, "DEFAULT CHARACTER|DEFAULT CHAR|DEFAULT CHARSET|DEFAULT COLLATE"))
        mysql_lexer_next(l);
    return mysql_parse_charset(l, &p->charset);
}

static bool accept_option(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "ENGINE =|ENGINE|STORAGE ENGINE =|STORAGE ENGINE")) {
        const char *engine = mysql_lexer_setting(l);
        p->engine = strcmp(engine, "heap") == 0       ? "memory"
                    : strcmp(engine, "innobase") == 0 ? "innodb"
                                                      : engine;
    } else if (mysql_lexer_accept(l, "WITH SYSTEM VERSIONING")) {
        p->adds_versioning = true;
    } else if (mysql_lexer_accept(l, ignored_options)) {
        mysql_lexer_accept(l, "=");
        mysql_lexer_skip(l);
    } else if (!accept_charset_option(p) &&
               (mysql_lexer_sees(l, "ALGORITHM|LOCK") || !mysql_parse_assignment(l))) {
        return false;
    }
    p->has_option = true;
    return true;
}

static bool sees_query(struct mysql_lexer *l)
{
    const struct mysql_lexer_state start = l->at;
    while (mysql_lexer_accept(l, "("))
        continue;
    bool seen = mysql_lexer_sees(l, "SELECT|WITH|VALUES|TABLE|AS") &&
                !mysql_lexer_sees(l, "WITH SYSTEM VERSIONING");
    l->at = start;
    return seen || mysql_lexer_sees(l, "IGNORE|REPLACE");
}

static void parse_elements(struct mysql_ddl *p, bool conditional)
{
    do
        mysql_parse_element(p, conditional);
    while (mysql_lexer_accept(&p->lexer, ","));
    mysql_lexer_expect(&p->lexer, ")");
}

void mysql_parse_create_table(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (!sees_query(l) && mysql_lexer_accept(l, "("))
        parse_elements(p, false);
    while (accept_option(p) || mysql_lexer_accept(l, ",|START TRANSACTION"))
        continue;
    if (mysql_lexer_accept(l, "PARTITION BY")) {
        /* The partitioning expression may start like a query: REPLACE(...). */
        while (l->at.kind != MYSQL_TOKEN_END &&
               (!sees_query(l) || mysql_lexer_sees(l, "( REPLACE (")))
            mysql_lexer_skip(l);
    }
    p->selects = sees_query(l);
    if (p->selects)
        mysql_lexer_refuse(l, "it takes columns from a query, and was logged as a statement");
    else if (p->clause_count == 0)
        mysql_lexer_refuse(l, "it defines no column");
}

static void skip_rest(struct mysql_lexer *l)
{
    while (l->at.kind != MYSQL_TOKEN_END)
        mysql_lexer_skip(l);
}

static enum entry_event parse_add(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "SYSTEM VERSIONING")) {
        p->adds_versioning = true;
        return EVENT_ALTER;
    }
    mysql_lexer_accept(l, "COLUMN");
    bool conditional = mysql_lexer_accept(l, "IF NOT EXISTS");
    if (!mysql_lexer_accept(l, "("))
        return mysql_parse_element(p, conditional);
    parse_elements(p, conditional);
    return EVENT_ALTER;
}

/* Reads [IF EXISTS] name. */
static struct mysql_clause parse_clause_name(struct mysql_lexer *l, enum mysql_clause_kind kind)
{
    struct mysql_clause clause = { .kind = kind,
                                   .conditional = mysql_lexer_accept(l, "IF EXISTS") };
    clause.name = mysql_lexer_member_name(l);
    return clause;
}

static enum entry_event parse_drop(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "PRIMARY KEY")) {
        mysql_ddl_add_clause(
            p, (struct mysql_clause){ .kind = MYSQL_CLAUSE_DROP_INDEX, .name = "PRIMARY" });
    } else if (mysql_lexer_accept(l, "INDEX|KEY")) {
        mysql_ddl_add_clause(p, parse_clause_name(l, MYSQL_CLAUSE_DROP_INDEX));
        return EVENT_DINDEX;
    } else if (mysql_lexer_accept(l, "CONSTRAINT")) {
        struct mysql_clause constraint = parse_clause_name(l, MYSQL_CLAUSE_DROP_CONSTRAINT);
        mysql_ddl_add_clause(p, constraint);
        name_list_add(&p->dropped_constraints, constraint.name);
        return EVENT_DINDEX;
    } else if (mysql_lexer_accept(l, "FOREIGN KEY")) {
        name_list_add(&p->dropped_constraints,
                      parse_clause_name(l, MYSQL_CLAUSE_DROP_CONSTRAINT).name);
        return EVENT_DINDEX;
    } else if (mysql_lexer_accept(l, "CHECK|PERIOD FOR|PERIOD IF EXISTS FOR")) {
        mysql_lexer_member_name(l);
    } else if (mysql_lexer_accept(l, "SYSTEM VERSIONING")) {
        p->drops_versioning = true;
    } else {
        mysql_lexer_accept(l, "COLUMN");
        mysql_ddl_add_clause(p, parse_clause_name(l, MYSQL_CLAUSE_DROP_COLUMN));
        mysql_lexer_accept(l, "RESTRICT|CASCADE");
    }
    return EVENT_ALTER;
}

static void parse_change(struct mysql_ddl *p, bool renames)
{
    struct mysql_clause column = parse_clause_name(&p->lexer, MYSQL_CLAUSE_CHANGE_COLUMN);
    column.new_name = renames ? mysql_lexer_member_name(&p->lexer) : column.name;
    mysql_parse_column(p, column);
}

static void parse_rename_clause(struct mysql_ddl *p, enum mysql_clause_kind kind)
{
    struct mysql_clause clause = parse_clause_name(&p->lexer, kind);
    mysql_lexer_expect(&p->lexer, "TO");
    clause.new_name = mysql_lexer_member_name(&p->lexer);
    mysql_ddl_add_clause(p, clause);
}

static void parse_alter_column(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    struct mysql_clause column = parse_clause_name(l, MYSQL_CLAUSE_SET_VISIBILITY);
    column.invisible = mysql_lexer_sees(l, "SET INVISIBLE");
    if (mysql_lexer_accept(l, "SET INVISIBLE|SET VISIBLE"))
        mysql_ddl_add_clause(p, column);
    else if (mysql_lexer_accept(l, "SET DEFAULT|DROP DEFAULT"))
        mysql_parse_skip_element(l);
    else
        mysql_lexer_fail(l);
}

static void parse_convert(struct mysql_ddl *p)
{
    while (mysql_parse_charset(&p->lexer, &p->convert_to))
        continue;
    if (!p->convert_to)
        mysql_lexer_fail(&p->lexer);
}

/* Reads a clause that makes the server rebuild the table's definition. */
static enum entry_event parse_rebuilding_clause(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "ADD"))
        return parse_add(p);
    if (mysql_lexer_accept(l, "DROP"))
        return parse_drop(p);
    if (mysql_lexer_accept(l, "MODIFY COLUMN|MODIFY")) {
        parse_change(p, false);
    } else if (mysql_lexer_accept(l, "CHANGE COLUMN|CHANGE")) {
        parse_change(p, true);
    } else if (mysql_lexer_accept(l, "RENAME COLUMN")) {
        parse_rename_clause(p, MYSQL_CLAUSE_RENAME_COLUMN);
    } else if (mysql_lexer_accept(l, "RENAME INDEX|RENAME KEY")) {
        parse_rename_clause(p, MYSQL_CLAUSE_RENAME_INDEX);
    } else if (mysql_lexer_accept(l, "ALTER INDEX|ALTER KEY|ALTER CHECK|ALTER CONSTRAINT")) {
        mysql_parse_skip_element(l);
    } else if (mysql_lexer_accept(l, "ALTER COLUMN|ALTER")) {
        parse_alter_column(p);
    } else if (mysql_lexer_accept(l, "CONVERT TO")) {
        parse_convert(p);
    } else if (mysql_lexer_accept(l, "ORDER BY|PARTITION BY|REMOVE PARTITIONING")) {
        skip_rest(l);
    } else if (accept_option(p)) {
        while (accept_option(p))
            continue;
    } else {
        mysql_lexer_expect(l, "FORCE");
    }
    return EVENT_ALTER;
}

static void parse_second_table(struct mysql_ddl *p, enum mysql_second_table role)
{
    p->table_count = 1; /* of several new names, the last one applies */
    mysql_parse_table_name(p);
    p->second = p->table_count > 1 ? role : MYSQL_SECOND_TABLE_NONE;
}

static bool accept_partition_command(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (mysql_lexer_accept(l, "CONVERT PARTITION")) {
        mysql_lexer_name(l);
        mysql_lexer_expect(l, "TO TABLE");
        parse_second_table(p, MYSQL_SECOND_TABLE_FROM_PARTITION);
    } else if (mysql_lexer_accept(l, "CONVERT TABLE")) {
        parse_second_table(p, MYSQL_SECOND_TABLE_TO_PARTITION);
    } else if (mysql_lexer_accept(l, "EXCHANGE PARTITION")) {
        mysql_lexer_name(l);
        mysql_lexer_expect(l, "WITH TABLE");
        parse_second_table(p, MYSQL_SECOND_TABLE_EXCHANGED);
    } else if (mysql_lexer_accept(l, "IMPORT TABLESPACE|IMPORT PARTITION")) {
        p->imports = true;
    } else if (mysql_lexer_accept(l, "REORGANIZE PARTITION")) {
        for (; l->at.kind != MYSQL_TOKEN_END; mysql_lexer_next(l))
            p->reorganizes_lists |= mysql_lexer_sees(l, "VALUES IN");
    } else if (!mysql_lexer_accept(l, partition_commands)) {
        return false;
    }
    skip_rest(l);
    return true;
}

static enum entry_event parse_clause(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    if (!mysql_lexer_sees(l, "RENAME COLUMN|RENAME INDEX|RENAME KEY") &&
        mysql_lexer_accept(l, "RENAME TO|RENAME AS|RENAME =|RENAME")) {
        parse_second_table(p, MYSQL_SECOND_TABLE_NEW_NAME);
        return p->second == MYSQL_SECOND_TABLE_NEW_NAME ? EVENT_RENAME : EVENT_ALTER;
    }
    if (mysql_lexer_accept(l, "ENABLE KEYS|DISABLE KEYS"))
        return EVENT_ALTER;
    if (mysql_lexer_accept(l, "ALGORITHM =|ALGORITHM|LOCK =|LOCK"))
        mysql_lexer_name(l);
    else if (!mysql_lexer_accept(l, "WITH VALIDATION|WITHOUT VALIDATION") &&
             !accept_partition_command(p)) {
        p->rebuild = MYSQL_REBUILD_YES;
        return parse_rebuilding_clause(p);
    }
    if (p->rebuild == MYSQL_REBUILD_NO)
        p->rebuild = MYSQL_REBUILD_MAYBE;
    return EVENT_ALTER;
}

void mysql_parse_alter_table(struct mysql_ddl *p)
{
    struct mysql_lexer *l = &p->lexer;
    enum entry_event first = EVENT_NONE;
    while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_sees(l, ";")) {
        enum entry_event event = parse_clause(p);
        if (first == EVENT_NONE)
            first = event;
        if (l->at.kind == MYSQL_TOKEN_END || mysql_lexer_accept(l, ",") ||
            mysql_lexer_sees(l, ";|PARTITION BY|REMOVE PARTITIONING"))
            continue;
        /* Read on from the next clause, which may give the table another name. */
        mysql_lexer_fail(l);
        while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_accept(l, ","))
            mysql_lexer_skip(l);
    }
    p->event = first == EVENT_NONE || p->has_option ? EVENT_ALTER : first;
}
