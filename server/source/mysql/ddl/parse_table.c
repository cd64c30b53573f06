#include "source/mysql/ddl/parse_table.h"

#include "protocol/alloc.h"
#include "source/mysql/ddl/parse_column.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/name.h"

/* Those that may be written without an equals sign. */
static const char idle_options[] =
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

void clause_add_table(struct parsed *p)
{
    struct table_name name = lexer_table_name(&p->lexer, p->default_schema);
    if (!*name.table)
        return;
    p->tables = xrealloc(p->tables, p->table_count + 1, sizeof *p->tables);
    p->tables[p->table_count++] = name;
}

void clause_skip_wait(struct lexer *l)
{
    if (lexer_take(l, "WAIT"))
        lexer_next(l);
    else
        lexer_take(l, "NOWAIT");
}

static bool take_charset_option(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_sees(l, "DEFAULT CHARACTER|DEFAULT CHAR|DEFAULT CHARSET|DEFAULT COLLATE"))
        lexer_next(l);
    return encoding_take(l, &p->charset);
}

static bool take_option(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "ENGINE =|ENGINE|STORAGE ENGINE =|STORAGE ENGINE")) {
        const char *engine = lexer_setting(l);
        p->engine = strcmp(engine, "heap") == 0       ? "memory"
                    : strcmp(engine, "innobase") == 0 ? "innodb"
                                                      : engine;
    } else if (lexer_take(l, "WITH SYSTEM VERSIONING")) {
        p->adds_versioning = true;
    } else if (lexer_take(l, idle_options)) {
        lexer_take(l, "=");
        lexer_skip(l);
    } else if (!take_charset_option(p) &&
               (lexer_sees(l, "ALGORITHM|LOCK") || !definition_take_assignment(l))) {
        return false;
    }
    p->has_option = true;
    return true;
}

static bool sees_query(struct lexer *l)
{
    const struct lexer_place start = l->at;
    while (lexer_take(l, "("))
        continue;
    bool seen =
        lexer_sees(l, "SELECT|WITH|VALUES|TABLE|AS") && !lexer_sees(l, "WITH SYSTEM VERSIONING");
    l->at = start;
    return seen || lexer_sees(l, "IGNORE|REPLACE");
}

static void parse_elements(struct parsed *p, bool conditional)
{
    do
        definition_parse(p, conditional);
    while (lexer_take(&p->lexer, ","));
    lexer_expect(&p->lexer, ")");
}

void clause_parse_create(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (!sees_query(l) && lexer_take(l, "("))
        parse_elements(p, false);
    while (take_option(p) || lexer_take(l, ",|START TRANSACTION"))
        continue;
    if (lexer_take(l, "PARTITION BY")) {
        /* What the partitions are made by may start like a query: REPLACE(...). */
        while (l->at.kind != TOKEN_END && (!sees_query(l) || lexer_sees(l, "( REPLACE (")))
            lexer_skip(l);
    }
    p->selects = sees_query(l);
    if (p->selects)
        lexer_refuse(l, "it takes columns from a query, and was logged as a statement");
    else if (p->clause_count == 0)
        lexer_refuse(l, "it defines no column");
}

static void skip_rest(struct lexer *l)
{
    while (l->at.kind != TOKEN_END)
        lexer_skip(l);
}

static enum entry_event parse_add(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "SYSTEM VERSIONING")) {
        p->adds_versioning = true;
        return EVENT_ALTER;
    }
    lexer_take(l, "COLUMN");
    bool conditional = lexer_take(l, "IF NOT EXISTS");
    if (!lexer_take(l, "("))
        return definition_parse(p, conditional);
    parse_elements(p, conditional);
    return EVENT_ALTER;
}

/* Reads [IF EXISTS] name. */
static struct clause parse_subject(struct lexer *l, enum clause_kind kind)
{
    struct clause clause = { .kind = kind, .conditional = lexer_take(l, "IF EXISTS") };
    clause.name = lexer_member_name(l);
    return clause;
}

static enum entry_event parse_drop(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "PRIMARY KEY")) {
        definition_add(p, (struct clause){ .kind = CLAUSE_DROP_INDEX, .name = "PRIMARY" });
    } else if (lexer_take(l, "INDEX|KEY")) {
        definition_add(p, parse_subject(l, CLAUSE_DROP_INDEX));
        return EVENT_DINDEX;
    } else if (lexer_take(l, "CONSTRAINT")) {
        struct clause constraint = parse_subject(l, CLAUSE_DROP_CONSTRAINT);
        definition_add(p, constraint);
        name_list_add(&p->dropped_constraints, constraint.name);
        return EVENT_DINDEX;
    } else if (lexer_take(l, "FOREIGN KEY")) {
        name_list_add(&p->dropped_constraints, parse_subject(l, CLAUSE_DROP_CONSTRAINT).name);
        return EVENT_DINDEX;
    } else if (lexer_take(l, "CHECK|PERIOD FOR|PERIOD IF EXISTS FOR")) {
        lexer_member_name(l);
    } else if (lexer_take(l, "SYSTEM VERSIONING")) {
        p->drops_versioning = true;
    } else {
        lexer_take(l, "COLUMN");
        definition_add(p, parse_subject(l, CLAUSE_DROP_COLUMN));
        lexer_take(l, "RESTRICT|CASCADE");
    }
    return EVENT_ALTER;
}

static void parse_change(struct parsed *p, bool renames)
{
    struct clause column = parse_subject(&p->lexer, CLAUSE_CHANGE_COLUMN);
    column.new_name = renames ? lexer_member_name(&p->lexer) : column.name;
    definition_parse_column(p, column);
}

static void parse_renaming(struct parsed *p, enum clause_kind kind)
{
    struct clause clause = parse_subject(&p->lexer, kind);
    lexer_expect(&p->lexer, "TO");
    clause.new_name = lexer_member_name(&p->lexer);
    definition_add(p, clause);
}

static void parse_alter_column(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    struct clause column = parse_subject(l, CLAUSE_SET_VISIBILITY);
    column.invisible = lexer_sees(l, "SET INVISIBLE");
    if (lexer_take(l, "SET INVISIBLE|SET VISIBLE"))
        definition_add(p, column);
    else if (lexer_take(l, "SET DEFAULT|DROP DEFAULT"))
        definition_skip(l);
    else
        lexer_fail(l);
}

static void parse_convert(struct parsed *p)
{
    while (encoding_take(&p->lexer, &p->convert_to))
        continue;
    if (!p->convert_to)
        lexer_fail(&p->lexer);
}

/* A clause that has the server build the table's definition anew. */
static enum entry_event parse_reshaping(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "ADD"))
        return parse_add(p);
    if (lexer_take(l, "DROP"))
        return parse_drop(p);
    if (lexer_take(l, "MODIFY COLUMN|MODIFY")) {
        parse_change(p, false);
    } else if (lexer_take(l, "CHANGE COLUMN|CHANGE")) {
        parse_change(p, true);
    } else if (lexer_take(l, "RENAME COLUMN")) {
        parse_renaming(p, CLAUSE_RENAME_COLUMN);
    } else if (lexer_take(l, "RENAME INDEX|RENAME KEY")) {
        parse_renaming(p, CLAUSE_RENAME_INDEX);
    } else if (lexer_take(l, "ALTER INDEX|ALTER KEY|ALTER CHECK|ALTER CONSTRAINT")) {
        definition_skip(l);
    } else if (lexer_take(l, "ALTER COLUMN|ALTER")) {
        parse_alter_column(p);
    } else if (lexer_take(l, "CONVERT TO")) {
        parse_convert(p);
    } else if (lexer_take(l, "ORDER BY|PARTITION BY|REMOVE PARTITIONING")) {
        skip_rest(l);
    } else if (take_option(p)) {
        while (take_option(p))
            continue;
    } else {
        lexer_expect(l, "FORCE");
    }
    return EVENT_ALTER;
}

static void parse_second_table(struct parsed *p, enum second_table role)
{
    p->table_count = 1; /* of several new names the last one holds */
    clause_add_table(p);
    p->second = p->table_count > 1 ? role : SECOND_NONE;
}

static bool take_partition_command(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (lexer_take(l, "CONVERT PARTITION")) {
        lexer_name(l);
        lexer_expect(l, "TO TABLE");
        parse_second_table(p, SECOND_FROM_PARTITION);
    } else if (lexer_take(l, "CONVERT TABLE")) {
        parse_second_table(p, SECOND_TO_PARTITION);
    } else if (lexer_take(l, "EXCHANGE PARTITION")) {
        lexer_name(l);
        lexer_expect(l, "WITH TABLE");
        parse_second_table(p, SECOND_EXCHANGED);
    } else if (lexer_take(l, "IMPORT TABLESPACE|IMPORT PARTITION")) {
        p->imports = true;
    } else if (lexer_take(l, "REORGANIZE PARTITION")) {
        for (; l->at.kind != TOKEN_END; lexer_next(l))
            p->relists |= lexer_sees(l, "VALUES IN");
    } else if (!lexer_take(l, partition_commands)) {
        return false;
    }
    skip_rest(l);
    return true;
}

static enum entry_event parse_clause(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    if (!lexer_sees(l, "RENAME COLUMN|RENAME INDEX|RENAME KEY") &&
        lexer_take(l, "RENAME TO|RENAME AS|RENAME =|RENAME")) {
        parse_second_table(p, SECOND_NEW_NAME);
        return p->second == SECOND_NEW_NAME ? EVENT_RENAME : EVENT_ALTER;
    }
    if (lexer_take(l, "ENABLE KEYS|DISABLE KEYS"))
        return EVENT_ALTER;
    if (lexer_take(l, "ALGORITHM =|ALGORITHM|LOCK =|LOCK"))
        lexer_name(l);
    else if (!lexer_take(l, "WITH VALIDATION|WITHOUT VALIDATION") && !take_partition_command(p)) {
        p->rebuild = REBUILD_YES;
        return parse_reshaping(p);
    }
    if (p->rebuild == REBUILD_NO)
        p->rebuild = REBUILD_MAYBE;
    return EVENT_ALTER;
}

void clause_parse_alter(struct parsed *p)
{
    struct lexer *l = &p->lexer;
    enum entry_event first = EVENT_NONE;
    while (l->at.kind != TOKEN_END && !lexer_sees(l, ";")) {
        enum entry_event event = parse_clause(p);
        if (first == EVENT_NONE)
            first = event;
        if (l->at.kind == TOKEN_END || lexer_take(l, ",") ||
            lexer_sees(l, ";|PARTITION BY|REMOVE PARTITIONING"))
            continue;
        /* Read on from the next clause, which may give the table another name. */
        lexer_fail(l);
        while (l->at.kind != TOKEN_END && !lexer_take(l, ","))
            lexer_skip(l);
    }
    p->event = first == EVENT_NONE || p->has_option ? EVENT_ALTER : first;
}
