/* A statement counts as changing no table only if its kind is listed here. Any other is unparsed
 * (see struct dm8_ddl), and so is one with a clause, a quote or a comment that cannot be read to
 * its end. Each parse_ function returns false if it does not understand the text. parse_table.c
 * has the bodies of CREATE TABLE and ALTER TABLE. */
#include "source/dm8/ddl/parser.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/ddl/parse_table.h"

enum {
    MAX_TABLES = 4096 /* of one statement */
};

/* What CREATE, ALTER and DROP can apply to without changing any table. A program's text has
 * semicolons, and need not be SQL. */
#define PROGRAMS "PROCEDURE|FUNCTION|TRIGGER|PACKAGE|TYPE|CLASS|JAVA|OPERATOR|EVENT"
#define OBJECTS                                                                                    \
    "VIEW|MATERIALIZED VIEW|SEQUENCE|SYNONYM|DOMAIN|CONTEXT|DIRECTORY|LINK|DATABASE LINK|PROFILE|" \
    "TABLESPACE|PARTITION GROUP|INDEX|LIBRARY|DATABASE|SYSTEM|SESSION"
#define MODIFIERS                                                                                  \
    "OR REPLACE|GLOBAL|TEMPORARY|HUGE|EXTERNAL|UNIQUE|BITMAP|SPATIAL|VECTOR|FULLTEXT|CLUSTER|"     \
    "NOT PARTIAL|ARRAY|PUBLIC|FORCE|NOFORCE|NO FORCE|EDITIONABLE|NONEDITIONABLE|LOCAL|PRIVATE|"    \
    "TEMP|VERTICAL|CLUSTERED|NONCLUSTERED|BIGFILE|ABSTRACT|FINAL|AGGREGATE|AND COMPILE|"           \
    "AND RESOLVE|ALGORITHM = @|SQL SECURITY @"
/* The other statements that change no table. The last is what a capture leaves of a secret. */
#define HARMLESS                                                                                   \
    "COMMENT ON|STAT|ANALYZE|AUDIT|NOAUDIT|LOCK TABLE|BACKUP|CHECKPOINT|PURGE|"                    \
    "REFRESH MATERIALIZED VIEW|SET SCHEMA|SET TIME ZONE|SET IDENTITY_INSERT|SET ROLE|"             \
    "SET TRANSACTION|IDENTIFIED"
/* The procedures that change no table and take no secret. */
#define HARMLESS_CALLS                                                                             \
    "DBMS_STATS .|SP_DB_STAT_|SP_TAB_STAT_|SP_TAB_MSTAT_|SP_COL_STAT_|SP_TAB_COL_STAT_|"           \
    "SP_INDEX_STAT_|SP_TAB_INDEX_STAT_|SP_SQL_STAT_|SP_STAT_ON_|SP_REBUILD_INDEX|"                 \
    "SP_REORGANIZE_INDEX|SP_SET_PARA_|SP_CREATE_SYSTEM_|SP_INIT_JOB_SYS|SP_AUDIT_STMT|"            \
    "SP_AUDIT_OBJECT|SP_NOAUDIT_"

/* Skips to the end of the statement. Always returns true, so that it can end a rule. */
static bool skip_rest(struct dm8_lexer *lex)
{
    while (lex->kind != DM8_TOKEN_END && !dm8_lexer_at(lex, ";"))
        dm8_lexer_next(lex);
    return true;
}

/* MySQL's DEFINER has an account of several tokens. */
static void skip_modifiers(struct dm8_lexer *lex)
{
    dm8_lexer_accept_all(lex, MODIFIERS);
    if (!dm8_lexer_accept(lex, "DEFINER ="))
        return;
    while (lex->kind != DM8_TOKEN_END && !dm8_lexer_at(lex, "VIEW|;|" PROGRAMS))
        dm8_lexer_next(lex);
}

/* Skips all the remaining text, semicolons included. Always returns true. */
static bool skip_program(struct dm8_lexer *lex)
{
    *lex = dm8_lexer_init(span_of(""), lex->syntax);
    return true;
}

static bool parse_table_name(struct dm8_ddl *d, struct dm8_lexer *lex, enum dm8_ddl_kind kind,
                             enum entry_event event)
{
    d->kind = kind;
    d->event = event;
    d->optional = dm8_lexer_accept(lex, "IF NOT EXISTS|IF EXISTS");
    d->table = dm8_lexer_qualified(lex, &d->schema);
    return d->table;
}

/* Parses a comma-separated list of tables with parse_one, each into a further part of d. */
static bool parse_table_list(struct dm8_ddl *d, struct dm8_lexer *lex,
                             bool (*parse_one)(struct dm8_ddl *d, struct dm8_lexer *lex))
{
    for (size_t count = 0; count < MAX_TABLES && parse_one(d, lex); count++) {
        if (!dm8_lexer_accept(lex, ","))
            return true;
        d->next = xmalloc(sizeof *d->next);
        *d->next = (struct dm8_ddl){ .syntax = d->syntax };
        d = d->next;
    }
    return false;
}

static bool parse_create_table(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    if (!parse_table_name(d, lex, DM8_DDL_CREATE, EVENT_CREATE))
        return false;
    struct dm8_lexer body = *lex;
    for (; lex->kind != DM8_TOKEN_END && !dm8_lexer_at(lex, ";"); dm8_lexer_skip(lex)) {
        if (!dm8_lexer_accept(lex, "STORE AS") && dm8_lexer_at(lex, "AS|SELECT|( SELECT"))
            d->from_query = true;
    }
    if (dm8_lexer_accept(&body, "LIKE|( LIKE"))
        d->like = dm8_lexer_qualified(&body, &d->like_schema);
    d->incomplete = lex->broken || d->from_query || d->like || !dm8_parse_create(d, &body);
    lex->broken = false; /* a CREATE TABLE cannot have changed another table */
    return true;
}

static bool parse_create_index(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    dm8_lexer_accept(lex, "IF NOT EXISTS");
    return dm8_lexer_accept(lex, "ON|@ ON|@ . @ ON|@ USING @ ON") &&
           parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_CINDEX) && skip_rest(lex);
}

/* CREATE SCHEMA may go on with other statements, in which a bare name means a table of the new
 * schema. A table that they create is read from the catalog, by its id, when a row of it comes. */
static bool parse_create_schema(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    dm8_lexer_accept_all(lex, "IF NOT EXISTS|AUTHORIZATION");
    d->schema = dm8_lexer_name(lex);
    while (lex->kind != DM8_TOKEN_END && !dm8_lexer_at(lex, "ALTER TABLE @ .|;"))
        dm8_lexer_next(lex);
    return d->schema;
}

static bool parse_other_object(struct dm8_lexer *lex)
{
    skip_modifiers(lex);
    return dm8_lexer_accept(lex, PROGRAMS "|" OBJECTS) && skip_rest(lex);
}

/* A view's query may define functions. */
static bool parse_create_view(struct dm8_lexer *lex)
{
    while (lex->kind != DM8_TOKEN_END && !dm8_lexer_at(lex, "WITH FUNCTION|;"))
        dm8_lexer_next(lex);
    return !dm8_lexer_at(lex, "WITH") || skip_program(lex);
}

static bool parse_create(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    skip_modifiers(lex);
    if (dm8_lexer_accept(lex, PROGRAMS))
        return skip_program(lex);
    if (dm8_lexer_accept(lex, "VIEW"))
        return parse_create_view(lex);
    if (dm8_lexer_accept(lex, "TABLE"))
        return parse_create_table(d, lex);
    if (dm8_lexer_accept(lex, "INDEX|CONTEXT INDEX"))
        return parse_create_index(d, lex);
    if (dm8_lexer_accept(lex, "SCHEMA"))
        return parse_create_schema(d, lex);
    return parse_other_object(lex);
}

static bool parse_drop_table(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    d->removes_rows = true;
    return parse_table_name(d, lex, DM8_DDL_DROP, EVENT_ERASE);
}

static bool parse_drop_tables(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    bool good = parse_table_list(d, lex, parse_drop_table),
         cascades = dm8_lexer_accept(lex, "CASCADE CONSTRAINTS|CASCADE");
    dm8_lexer_accept_all(lex, "RESTRICT|PURGE");
    for (struct dm8_ddl *part = d; part; part = part->next) {
        part->optional = d->optional;
        part->cascades = cascades;
    }
    return good;
}

static bool parse_drop_index(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    d->event = EVENT_DINDEX;
    dm8_lexer_accept(lex, "IF EXISTS");
    char *name = dm8_lexer_qualified(lex, &d->schema);
    bool good = name && (!dm8_lexer_accept(lex, "ON") ||
                         parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_DINDEX));
    /* MySQL's name for the primary key */
    d->incomplete = good && d->table && strcasecmp(name, "PRIMARY") == 0;
    free(name);
    return good && skip_rest(lex);
}

static bool parse_drop(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    if (dm8_lexer_accept(lex, "TABLE|TEMPORARY TABLE"))
        return parse_drop_tables(d, lex);
    if (dm8_lexer_accept(lex, "INDEX|CONTEXT INDEX"))
        return parse_drop_index(d, lex);
    if (dm8_lexer_at(lex, "DATABASE LINK @") || !dm8_lexer_accept(lex, "SCHEMA|USER|DATABASE"))
        return parse_other_object(lex);
    d->kind = DM8_DDL_DROP_SCHEMA;
    d->removes_rows = true;
    dm8_lexer_accept(lex, "IF EXISTS");
    d->schema = dm8_lexer_name(lex);
    dm8_lexer_accept(lex, "CASCADE|RESTRICT");
    return d->schema;
}

static bool parse_rename_table(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    return parse_table_name(d, lex, DM8_DDL_ALTER, EVENT_RENAME) && dm8_lexer_accept(lex, "TO") &&
           dm8_parse_new_name(d, lex);
}

static bool parse_truncate(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    bool good = parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_TRUNCATE);
    if (dm8_lexer_accept(lex, "PARTITION|SUBPARTITION")) {
        d->event = EVENT_ALTER; /* consumers empty the whole table on a TRUNCATE */
        good &= dm8_lexer_accept(lex, "FOR ()|()|@");
    }
    dm8_parse_removal(d, lex);
    return good;
}

static bool parse_flashback_table(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    d->unlogged = "FLASHBACK TABLE";
    return parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_QUERY);
}

static bool parse_flashback(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    if (!parse_table_list(d, lex, parse_flashback_table))
        return false;
    if (dm8_lexer_accept(lex, "TO SCN|TO LSN|TO TIMESTAMP"))
        return skip_rest(lex);
    if (d->next || !dm8_lexer_accept(lex, "TO BEFORE DROP"))
        return false;
    d->kind = DM8_DDL_CREATE;
    d->incomplete = true;
    if (!dm8_lexer_accept(lex, "RENAME TO"))
        return true;
    d->like_schema = xstrdup(d->schema);
    d->like = d->table;
    d->table = dm8_lexer_qualified(lex, &d->schema);
    return d->table;
}

/* The table's name may be left to the backup. With STRUCT, its definition is restored. */
static bool parse_restore(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    d->unlogged = "RESTORE TABLE";
    if (!dm8_lexer_at(lex, "STRUCT|KEEP TRXID|WITH|WITHOUT|FROM") &&
        !parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_QUERY))
        return false;
    d->incomplete = dm8_lexer_at(lex, "STRUCT");
    return skip_rest(lex);
}

/* Skips what comes before a procedure's name. */
static void skip_call_prefix(struct dm8_lexer *lex)
{
    dm8_lexer_accept(lex, "CALL|EXEC");
    dm8_lexer_accept(lex, "SYS .");
}

/* Parses one call from HARMLESS_CALLS, or a block of them. */
static bool parse_harmless_calls(struct dm8_lexer *lex)
{
    bool block = dm8_lexer_accept(lex, "BEGIN");
    do {
        skip_call_prefix(lex);
        if (!dm8_lexer_accept(lex, HARMLESS_CALLS))
            return false;
        skip_rest(lex);
    } while (block && dm8_lexer_accept(lex, ";") && !dm8_lexer_accept(lex, "END"));
    return true;
}

/* Returns false, or leaves tokens in lex, if the statement is not understood. */
static bool parse_statement(struct dm8_ddl *d, struct dm8_lexer *lex)
{
    if (dm8_lexer_accept(lex,
                         "GRANT|REVOKE|CREATE USER|ALTER USER|CREATE ROLE|ALTER ROLE|DROP ROLE")) {
        d->kind = DM8_DDL_PRIVILEGE;
        return skip_rest(lex);
    }
    if (dm8_lexer_accept(lex, "ALTER TABLE"))
        return parse_table_name(d, lex, DM8_DDL_ALTER, EVENT_ALTER) && dm8_parse_alter(d, lex);
    if (dm8_lexer_accept(lex, "ALTER"))
        return parse_other_object(lex);
    if (dm8_lexer_accept(lex, "CREATE"))
        return parse_create(d, lex);
    if (dm8_lexer_accept(lex, "DROP"))
        return parse_drop(d, lex);
    if (dm8_lexer_accept(lex, "RENAME TABLE|RENAME"))
        return parse_table_list(d, lex, parse_rename_table);
    if (dm8_lexer_accept(lex, "TRUNCATE TABLE|TRUNCATE"))
        return parse_truncate(d, lex);
    if (dm8_lexer_accept(lex, "FLASHBACK TABLE"))
        return parse_flashback(d, lex);
    if (dm8_lexer_accept(lex, "RESTORE TABLE"))
        return parse_restore(d, lex);
    if (dm8_lexer_accept(lex, "COMMENT ON TABLE"))
        return parse_table_name(d, lex, DM8_DDL_OTHER, EVENT_QUERY) && skip_rest(lex);
    if (dm8_lexer_accept(lex, HARMLESS))
        return skip_rest(lex);
    if (dm8_lexer_accept(lex, "JAVA"))
        return skip_program(lex);
    return parse_harmless_calls(lex);
}

bool dm8_ddl_mentions(const struct dm8_ddl *d, const char *schema, const char *name)
{
    struct buf key = dm8_name_key(d->syntax, schema, name);
    bool found = map_get(&d->mentioned, buf_span(&key));
    buf_free(&key);
    return found;
}

/* Adds every name in text to d->mentioned. Returns false if the lexer cannot read all of text. */
static bool collect_names(struct dm8_ddl *d, struct span text)
{
    static char present;
    struct dm8_lexer lex = dm8_lexer_init(text, d->syntax);
    while (lex.kind != DM8_TOKEN_END) {
        char *schema = NULL, *name = dm8_lexer_qualified(&lex, &schema);
        if (name) {
            struct buf key = dm8_name_key(d->syntax, schema ? schema : "", name);
            map_put(&d->mentioned, buf_span(&key), &present);
            buf_free(&key);
        } else {
            dm8_lexer_next(&lex);
        }
        free(schema);
        free(name);
    }
    return !lex.broken;
}

/* Fills d->mentioned. Text that the lexer cannot finish is read again with comment delimiters
 * and single quotes blanked out, and then with all quotes blanked out. So is a statement of an
 * unknown kind, whose strings may hold SQL or a table's name. */
static void collect_mentions(struct dm8_ddl *d, struct span text)
{
    static const char *const delimiters[] = { "/*-'", "\"`" };
    struct buf copy = { 0 };
    buf_add_span(&copy, text);
    for (size_t n = 0;
         (!collect_names(d, buf_span(&copy)) || !d->table) && n < COUNT_OF(delimiters); n++) {
        for (size_t i = 0; i < copy.size; i++)
            copy.data[i] = strchr(delimiters[n], copy.data[i]) ? ' ' : copy.data[i];
    }
    buf_free(&copy);
}

static bool is_word_at(struct span text, size_t at, const char *word)
{
    size_t size = strlen(word);
    return at + size <= text.size && strncasecmp((const char *)text.data + at, word, size) == 0;
}

/* Whether text has `word`, and the next letters after it are `next`. Strings and comments count
 * too. */
static bool has_words(struct span text, const char *word, const char *next)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!is_word_at(text, i, word) || (i > 0 && isalpha(text.data[i - 1])))
            continue;
        size_t at = i + strlen(word);
        while (at < text.size && !isalpha(text.data[at]))
            at++;
        if (is_word_at(text, at, next))
            return true;
    }
    return false;
}

static bool may_hold_secret(const struct dm8_ddl *d, struct span sql, struct dm8_lexer lex)
{
    if (d->unparsed)
        return has_words(sql, "IDENTIFIED", "") || has_words(sql, "PASSWORD", "") ||
               has_words(sql, "ENCRYPT", "");
    if (dm8_lexer_at(&lex, "COMMENT ON"))
        return false;
    while (lex.kind != DM8_TOKEN_END &&
           !dm8_lexer_at(&lex, "IDENTIFIED|ENCRYPT WITH @ @|ENCRYPT WITH @ '"))
        dm8_lexer_next(&lex);
    return lex.kind != DM8_TOKEN_END || has_words(sql, "IDENTIFIED", "BY");
}

void dm8_ddl_mask_keys(struct buf *sql, struct dm8_syntax syntax)
{
    for (struct dm8_lexer lex = dm8_lexer_init(buf_span(sql), syntax); lex.kind != DM8_TOKEN_END;) {
        if (!dm8_lexer_accept(&lex, "ENCRYPT WITH @|ENCRYPT")) {
            dm8_lexer_next(&lex);
            continue;
        }
        dm8_lexer_accept(&lex, "AUTO|MANUAL");
        if (!dm8_lexer_accept(&lex, "BY WRAPPED|BY") || lex.kind == DM8_TOKEN_END)
            continue;
        uint8_t *key = sql->data + (lex.text.data - sql->data), quote = key[lex.text.size - 1];
        memset(key, 'X', lex.text.size);
        if (lex.kind == DM8_TOKEN_QUOTED || lex.kind == DM8_TOKEN_STRING)
            key[0] = key[lex.text.size - 1] = quote;
    }
}

/* Whether an unparsed statement can only change tables that it names. A CREATE leaves other
 * tables alone, and the server's own procedures are given a table's name. */
static bool names_its_tables(struct dm8_lexer lex)
{
    dm8_lexer_accept(&lex, "BEGIN");
    skip_call_prefix(&lex);
    return dm8_lexer_at(&lex, "CREATE|SP_|DBMS_");
}

/* Sets d->unparsed. Only an ALTER TABLE keeps the steps that were understood. lex is where
 * parsing stopped. */
static void set_unparsed(struct dm8_ddl *d, struct span sql, const struct dm8_lexer *lex)
{
    struct dm8_syntax syntax = d->syntax;
    if (d->kind != DM8_DDL_ALTER || !d->table || d->next || has_words(sql, "IDENTIFIED", "")) {
        dm8_ddl_free(d);
        *d = (struct dm8_ddl){ .event = EVENT_QUERY, .syntax = syntax };
    } else if (!lex->broken) {
        sql = (struct span){ lex->text.data, (size_t)(sql.data + sql.size - lex->text.data) };
    }
    d->unparsed = d->incomplete = true;
    d->removes_rows = d->moves_rows = false;
    collect_mentions(d, sql);
}

void dm8_ddl_parse(struct dm8_ddl *d, struct span sql, struct dm8_syntax syntax)
{
    *d = (struct dm8_ddl){ .event = EVENT_QUERY, .syntax = syntax };
    struct dm8_lexer start = dm8_lexer_init(sql, syntax), lex = start;
    if (!parse_statement(d, &lex) || lex.kind != DM8_TOKEN_END || lex.broken)
        set_unparsed(d, sql, &lex);
    d->any_table = d->unparsed && !d->table && !names_its_tables(start);
    if (d->event == EVENT_QUERY && (d->kind == DM8_DDL_OTHER || d->kind == DM8_DDL_PRIVILEGE) &&
        may_hold_secret(d, sql, start))
        d->kind = DM8_DDL_SECRET;
}

static void free_part(struct dm8_ddl *d)
{
    for (size_t i = 0; i < d->count; i++) {
        free(d->steps[i].name);
        free(d->steps[i].text);
    }
    free(d->steps);
    free(d->schema);
    free(d->table);
    free(d->new_schema);
    free(d->new_name);
    free(d->like_schema);
    free(d->like);
    map_clear(&d->mentioned, NULL);
}

void dm8_ddl_free(struct dm8_ddl *d)
{
    free_part(d);
    for (struct dm8_ddl *part = d->next, *next; part; part = next) {
        next = part->next;
        free_part(part);
        free(part);
    }
}
