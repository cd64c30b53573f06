/* A statement is harmless only if it is of a kind that is listed here. Any other is unread, and so
 * is one with a clause, a quote or a comment that cannot be read to its end. clauses.c has the
 * inside of CREATE TABLE and ALTER TABLE. */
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

/* Goes to the end of the statement. */
static bool pass_rest(struct dm8_lexer *t)
{
    while (t->kind != DM8_TOKEN_END && !dm8_lexer_at(t, ";"))
        dm8_lexer_next(t);
    return true;
}

/* MySQL's DEFINER has an account of several tokens. */
static void pass_modifiers(struct dm8_lexer *t)
{
    dm8_lexer_take_all(t, MODIFIERS);
    if (!dm8_lexer_take(t, "DEFINER ="))
        return;
    while (t->kind != DM8_TOKEN_END && !dm8_lexer_at(t, "VIEW|;|" PROGRAMS))
        dm8_lexer_next(t);
}

static bool pass_program(struct dm8_lexer *t)
{
    *t = dm8_lexer_init(span_of(""), t->syntax);
    return true;
}

static bool on_table(struct dm8_ddl *d, struct dm8_lexer *t, enum dm8_ddl_kind kind,
                     enum entry_event event)
{
    d->kind = kind;
    d->event = event;
    d->optional = dm8_lexer_take(t, "IF NOT EXISTS|IF EXISTS");
    d->table = dm8_lexer_qualified(t, &d->schema);
    return d->table;
}

/* Reads tables between commas, each by `read`. */
static bool on_tables(struct dm8_ddl *d, struct dm8_lexer *t,
                      bool (*read)(struct dm8_ddl *d, struct dm8_lexer *t))
{
    for (size_t count = 0; count < MAX_TABLES && read(d, t); count++) {
        if (!dm8_lexer_take(t, ","))
            return true;
        d->next = xmalloc(sizeof *d->next);
        *d->next = (struct dm8_ddl){ .syntax = d->syntax };
        d = d->next;
    }
    return false;
}

static bool create_table(struct dm8_ddl *d, struct dm8_lexer *t)
{
    if (!on_table(d, t, DM8_DDL_CREATE, EVENT_CREATE))
        return false;
    struct dm8_lexer body = *t;
    for (; t->kind != DM8_TOKEN_END && !dm8_lexer_at(t, ";"); dm8_lexer_skip(t))
        d->from_query |= !dm8_lexer_take(t, "STORE AS") && dm8_lexer_at(t, "AS|SELECT|( SELECT");
    if (dm8_lexer_take(&body, "LIKE|( LIKE"))
        d->like = dm8_lexer_qualified(&body, &d->like_schema);
    d->unparsed = t->broken || d->from_query || d->like || !dm8_parse_create(d, &body);
    t->broken = false; /* it can have changed no other table */
    return true;
}

static bool create_index(struct dm8_ddl *d, struct dm8_lexer *t)
{
    dm8_lexer_take(t, "IF NOT EXISTS");
    return dm8_lexer_take(t, "ON|@ ON|@ . @ ON|@ USING @ ON") &&
           on_table(d, t, DM8_DDL_OTHER, EVENT_CINDEX) && pass_rest(t);
}

/* It may go on with other statements, in which a bare name means a table of the new schema. One
 * that they create is asked for by its id. */
static bool create_schema(struct dm8_ddl *d, struct dm8_lexer *t)
{
    dm8_lexer_take_all(t, "IF NOT EXISTS|AUTHORIZATION");
    d->schema = dm8_lexer_name(t);
    while (t->kind != DM8_TOKEN_END && !dm8_lexer_at(t, "ALTER TABLE @ .|;"))
        dm8_lexer_next(t);
    return d->schema;
}

static bool other_object(struct dm8_lexer *t)
{
    pass_modifiers(t);
    return dm8_lexer_take(t, PROGRAMS "|" OBJECTS) && pass_rest(t);
}

/* Its query may define functions. */
static bool create_view(struct dm8_lexer *t)
{
    while (t->kind != DM8_TOKEN_END && !dm8_lexer_at(t, "WITH FUNCTION|;"))
        dm8_lexer_next(t);
    return !dm8_lexer_at(t, "WITH") || pass_program(t);
}

static bool create(struct dm8_ddl *d, struct dm8_lexer *t)
{
    pass_modifiers(t);
    if (dm8_lexer_take(t, PROGRAMS))
        return pass_program(t);
    if (dm8_lexer_take(t, "VIEW"))
        return create_view(t);
    if (dm8_lexer_take(t, "TABLE"))
        return create_table(d, t);
    if (dm8_lexer_take(t, "INDEX|CONTEXT INDEX"))
        return create_index(d, t);
    if (dm8_lexer_take(t, "SCHEMA"))
        return create_schema(d, t);
    return other_object(t);
}

static bool drop_table(struct dm8_ddl *d, struct dm8_lexer *t)
{
    d->removes_rows = true;
    return on_table(d, t, DM8_DDL_DROP, EVENT_ERASE);
}

static bool drop_tables(struct dm8_ddl *d, struct dm8_lexer *t)
{
    bool good = on_tables(d, t, drop_table),
         cascades = dm8_lexer_take(t, "CASCADE CONSTRAINTS|CASCADE");
    dm8_lexer_take_all(t, "RESTRICT|PURGE");
    for (struct dm8_ddl *part = d; part; part = part->next) {
        part->optional = d->optional;
        part->cascades = cascades;
    }
    return good;
}

static bool drop_index(struct dm8_ddl *d, struct dm8_lexer *t)
{
    d->event = EVENT_DINDEX;
    dm8_lexer_take(t, "IF EXISTS");
    char *name = dm8_lexer_qualified(t, &d->schema);
    bool good = name && (!dm8_lexer_take(t, "ON") || on_table(d, t, DM8_DDL_OTHER, EVENT_DINDEX));
    d->unparsed = good && d->table && strcasecmp(name, "PRIMARY") == 0; /* MySQL's for the key */
    free(name);
    return good && pass_rest(t);
}

static bool drop(struct dm8_ddl *d, struct dm8_lexer *t)
{
    if (dm8_lexer_take(t, "TABLE|TEMPORARY TABLE"))
        return drop_tables(d, t);
    if (dm8_lexer_take(t, "INDEX|CONTEXT INDEX"))
        return drop_index(d, t);
    if (dm8_lexer_at(t, "DATABASE LINK @") || !dm8_lexer_take(t, "SCHEMA|USER|DATABASE"))
        return other_object(t);
    d->kind = DM8_DDL_DROP_SCHEMA;
    d->removes_rows = true;
    dm8_lexer_take(t, "IF EXISTS");
    d->schema = dm8_lexer_name(t);
    dm8_lexer_take(t, "CASCADE|RESTRICT");
    return d->schema;
}

static bool rename_table(struct dm8_ddl *d, struct dm8_lexer *t)
{
    return on_table(d, t, DM8_DDL_ALTER, EVENT_RENAME) && dm8_lexer_take(t, "TO") &&
           dm8_parse_new_name(d, t);
}

static bool truncate_table(struct dm8_ddl *d, struct dm8_lexer *t)
{
    bool good = on_table(d, t, DM8_DDL_OTHER, EVENT_TRUNCATE);
    if (dm8_lexer_take(t, "PARTITION|SUBPARTITION")) {
        d->event = EVENT_ALTER; /* consumers empty the whole table on a TRUNCATE */
        good &= dm8_lexer_take(t, "FOR ()|()|@");
    }
    dm8_parse_removal(d, t);
    return good;
}

static bool flashback_table(struct dm8_ddl *d, struct dm8_lexer *t)
{
    d->unlogged = "FLASHBACK TABLE";
    return on_table(d, t, DM8_DDL_OTHER, EVENT_QUERY);
}

static bool flashback(struct dm8_ddl *d, struct dm8_lexer *t)
{
    if (!on_tables(d, t, flashback_table))
        return false;
    if (dm8_lexer_take(t, "TO SCN|TO LSN|TO TIMESTAMP"))
        return pass_rest(t);
    if (d->next || !dm8_lexer_take(t, "TO BEFORE DROP"))
        return false;
    d->kind = DM8_DDL_CREATE;
    d->unparsed = true;
    if (!dm8_lexer_take(t, "RENAME TO"))
        return true;
    d->like_schema = xstrdup(d->schema);
    d->like = d->table;
    d->table = dm8_lexer_qualified(t, &d->schema);
    return d->table;
}

/* The table's name may be left to the backup. With STRUCT, its definition is restored. */
static bool restore(struct dm8_ddl *d, struct dm8_lexer *t)
{
    d->unlogged = "RESTORE TABLE";
    if (!dm8_lexer_at(t, "STRUCT|KEEP TRXID|WITH|WITHOUT|FROM") &&
        !on_table(d, t, DM8_DDL_OTHER, EVENT_QUERY))
        return false;
    d->unparsed = dm8_lexer_at(t, "STRUCT");
    return pass_rest(t);
}

/* Takes what comes before a procedure's name. */
static void pass_call(struct dm8_lexer *t)
{
    dm8_lexer_take(t, "CALL|EXEC");
    dm8_lexer_take(t, "SYS .");
}

/* One call, or a block of them. */
static bool harmless_calls(struct dm8_lexer *t)
{
    bool block = dm8_lexer_take(t, "BEGIN");
    do {
        pass_call(t);
        if (!dm8_lexer_take(t, HARMLESS_CALLS))
            return false;
        pass_rest(t);
    } while (block && dm8_lexer_take(t, ";") && !dm8_lexer_take(t, "END"));
    return true;
}

/* Returns false, or leaves some of t, if the statement is not understood. */
static bool statement(struct dm8_ddl *d, struct dm8_lexer *t)
{
    if (dm8_lexer_take(t, "GRANT|REVOKE|CREATE USER|ALTER USER|CREATE ROLE|ALTER ROLE|DROP ROLE")) {
        d->kind = DM8_DDL_PRIVILEGE;
        return pass_rest(t);
    }
    if (dm8_lexer_take(t, "ALTER TABLE"))
        return on_table(d, t, DM8_DDL_ALTER, EVENT_ALTER) && dm8_parse_alter(d, t);
    if (dm8_lexer_take(t, "ALTER"))
        return other_object(t);
    if (dm8_lexer_take(t, "CREATE"))
        return create(d, t);
    if (dm8_lexer_take(t, "DROP"))
        return drop(d, t);
    if (dm8_lexer_take(t, "RENAME TABLE|RENAME"))
        return on_tables(d, t, rename_table);
    if (dm8_lexer_take(t, "TRUNCATE TABLE|TRUNCATE"))
        return truncate_table(d, t);
    if (dm8_lexer_take(t, "FLASHBACK TABLE"))
        return flashback(d, t);
    if (dm8_lexer_take(t, "RESTORE TABLE"))
        return restore(d, t);
    if (dm8_lexer_take(t, "COMMENT ON TABLE"))
        return on_table(d, t, DM8_DDL_OTHER, EVENT_QUERY) && pass_rest(t);
    if (dm8_lexer_take(t, HARMLESS))
        return pass_rest(t);
    if (dm8_lexer_take(t, "JAVA"))
        return pass_program(t);
    return harmless_calls(t);
}

static struct buf mention_key(struct dm8_syntax syntax, const char *schema, const char *name)
{
    struct buf key = { 0 };
    buf_add(&key, schema, strlen(schema) + 1);
    buf_add_text(&key, name);
    for (size_t i = 0; syntax.ignores_case && i < key.size; i++)
        key.data[i] = key.data[i] < 0x80 ? (uint8_t)toupper(key.data[i]) : key.data[i];
    return key;
}

bool dm8_ddl_mentions(const struct dm8_ddl *d, const char *schema, const char *name)
{
    struct buf key = mention_key(d->syntax, schema, name);
    bool found = map_get(&d->mentioned, buf_span(&key));
    buf_free(&key);
    return found;
}

/* Returns false if the text is broken. */
static bool note_names(struct dm8_ddl *d, struct span text)
{
    static char present;
    struct dm8_lexer t = dm8_lexer_init(text, d->syntax);
    while (t.kind != DM8_TOKEN_END) {
        char *schema = NULL, *name = dm8_lexer_qualified(&t, &schema);
        if (name) {
            struct buf key = mention_key(d->syntax, schema ? schema : "", name);
            map_put(&d->mentioned, buf_span(&key), &present);
            buf_free(&key);
        } else {
            dm8_lexer_next(&t);
        }
        free(schema);
        free(name);
    }
    return !t.broken;
}

/* Broken text is read again without its comment signs and strings, and then without any quote. So
 * is a statement of an unknown kind, whose strings may hold SQL or a table's name. */
static void note_mentions(struct dm8_ddl *d, struct span text)
{
    static const char *const signs[] = { "/*-'", "\"`" };
    struct buf copy = { 0 };
    buf_add_span(&copy, text);
    for (size_t n = 0; (!note_names(d, buf_span(&copy)) || !d->table) && n < COUNT_OF(signs); n++) {
        for (size_t i = 0; i < copy.size; i++)
            copy.data[i] = strchr(signs[n], copy.data[i]) ? ' ' : copy.data[i];
    }
    buf_free(&copy);
}

static bool is_word_at(struct span text, size_t at, const char *word)
{
    size_t size = strlen(word);
    return at + size <= text.size && strncasecmp((const char *)text.data + at, word, size) == 0;
}

/* Also in a string or a comment. The next letters must be those of `next`. */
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

static bool may_hold_secret(const struct dm8_ddl *d, struct span sql, struct dm8_lexer t)
{
    if (d->unread)
        return has_words(sql, "IDENTIFIED", "") || has_words(sql, "PASSWORD", "") ||
               has_words(sql, "ENCRYPT", "");
    if (dm8_lexer_at(&t, "COMMENT ON"))
        return false;
    while (t.kind != DM8_TOKEN_END &&
           !dm8_lexer_at(&t, "IDENTIFIED|ENCRYPT WITH @ @|ENCRYPT WITH @ '"))
        dm8_lexer_next(&t);
    return t.kind != DM8_TOKEN_END || has_words(sql, "IDENTIFIED", "BY");
}

void dm8_ddl_mask_keys(struct buf *sql, struct dm8_syntax syntax)
{
    for (struct dm8_lexer t = dm8_lexer_init(buf_span(sql), syntax); t.kind != DM8_TOKEN_END;) {
        if (!dm8_lexer_take(&t, "ENCRYPT WITH @|ENCRYPT")) {
            dm8_lexer_next(&t);
            continue;
        }
        dm8_lexer_take(&t, "AUTO|MANUAL");
        if (!dm8_lexer_take(&t, "BY WRAPPED|BY") || t.kind == DM8_TOKEN_END)
            continue;
        uint8_t *key = sql->data + (t.text.data - sql->data), quote = key[t.text.size - 1];
        memset(key, 'X', t.text.size);
        if (t.kind == DM8_TOKEN_QUOTED || t.kind == DM8_TOKEN_STRING)
            key[0] = key[t.text.size - 1] = quote;
    }
}

/* A CREATE leaves other tables alone, and the server's procedures are given a table's name. */
static bool names_its_tables(struct dm8_lexer t)
{
    dm8_lexer_take(&t, "BEGIN");
    pass_call(&t);
    return dm8_lexer_at(&t, "CREATE|SP_|DBMS_");
}

/* Only an ALTER TABLE keeps what was understood of it. t is where the reading ended. */
static void leave_unread(struct dm8_ddl *d, struct span sql, const struct dm8_lexer *t)
{
    struct dm8_syntax syntax = d->syntax;
    if (d->kind != DM8_DDL_ALTER || !d->table || d->next || has_words(sql, "IDENTIFIED", "")) {
        dm8_ddl_free(d);
        *d = (struct dm8_ddl){ .event = EVENT_QUERY, .syntax = syntax };
    } else if (!t->broken) {
        sql = (struct span){ t->text.data, (size_t)(sql.data + sql.size - t->text.data) };
    }
    d->unread = d->unparsed = true;
    d->removes_rows = d->moves_rows = false;
    note_mentions(d, sql);
}

void dm8_ddl_parse(struct dm8_ddl *d, struct span sql, struct dm8_syntax syntax)
{
    *d = (struct dm8_ddl){ .event = EVENT_QUERY, .syntax = syntax };
    struct dm8_lexer start = dm8_lexer_init(sql, syntax), t = start;
    if (!statement(d, &t) || t.kind != DM8_TOKEN_END || t.broken)
        leave_unread(d, sql, &t);
    d->unnamed = d->unread && !d->table && !names_its_tables(start);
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
