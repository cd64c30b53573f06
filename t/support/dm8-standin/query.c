#include "query.h"

#include <sqlext.h>
#include <stdlib.h>
#include <string.h>

#include "mining.h"
#include "transaction.h"

#define CLAUSES "SELECT|WHERE|GROUP BY|HAVING|ORDER BY"
#define JOINS "JOIN|INNER|LEFT|OUTER|ON"
#define KEYWORDS                                                                                   \
    CLAUSES "|" JOINS "|FROM|AND|OR|NOT|IN|IS|NULL|LIKE|BETWEEN|EXISTS|DISTINCT|AS|ASC|DESC"
#define SYMBOLS "(|)|,|.|*|+|-|/|=|<|>|<=|>=|<>|!="
#define FUNCTIONS                                                                                  \
    "MIN (|MAX (|COUNT (|SF_CHECK_SYSTEM_PACKAGE (|SF_GET_UNICODE_FLAG (|"                         \
    "SF_GET_CASE_SENSITIVE_FLAG ("
#define WRITER_FUNCTIONS "REPEAT (|MOD (|LENGTH (|VALUES"
/* SQLite would take these, or take them for names. */
#define REFUSED "LIMIT|UNION|EXCEPT|INTERSECT|CASE|AS OF|TOP|WITH|FOR|NULLS"

enum {
    MAX_DEPTH = 32
};

struct rewrite {
    struct lexer *l;
    sqlite3_str *out;
    bool writer;
    bool mines, ordered, tests_xid;
    bool after_operand;
    int depth;
    bool in_from[MAX_DEPTH];
};

/* SQLite ignores the case of names and DM8 does not, so a lower-case letter gets a caret. */
const char *query_name(struct session *s, const char *name)
{
    char *quoted = pool_alloc(&s->pool, 2 * strlen(name) + 2), *at = quoted;
    for (*at++ = '`'; *name; *at++ = *name++)
        if ((*name >= 'a' && *name <= 'z') || *name == '^' || *name == '`')
            *at++ = *name == '`' ? '`' : '^';
    *at = '`';
    return quoted;
}

static const char *plain_name(struct pool *pool, const char *name)
{
    char *plain = pool_alloc(pool, strlen(name));
    for (char *at = plain; *name; *at++ = *name++)
        name += name[0] == '^' && name[1];
    return plain;
}

static void put_virtual(struct session *s, sqlite3_str *sql, const struct standin_table *t,
                        const struct standin_column *c)
{
    sqlite3_str_appendf(sql, "(SELECT %s FROM (SELECT 0", query_text(s, c->default_sql));
    for (size_t i = 0; i < t->width; i++)
        sqlite3_str_appendf(sql, ", c%lld AS %s", t->columns[i].slot,
                            query_name(s, t->columns[i].name));
    sqlite3_str_appendall(sql, "))");
}

static const char *versions_of(struct session *s, const struct standin_table *t, bool with_version,
                               const char *condition)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, with_version ? "(SELECT rowid AS version, " : "(SELECT ");
    for (const struct standin_column *c = t->columns; c < t->columns + t->width; c++) {
        if (c->is_virtual)
            put_virtual(s, sql, t, c);
        else if (c->kind == KIND_CHAR)
            sqlite3_str_appendf(sql,
                                "CAST(c%lld || repeat(' ', %lld - length(CAST(c%lld AS %s)))"
                                " AS TEXT) COLLATE %s",
                                c->slot, c->length, c->slot, c->scale ? "TEXT" : "BLOB",
                                s->exact_chars ? "BINARY" : "RTRIM");
        else
            sqlite3_str_appendf(sql, "c%lld", c->slot);
        sqlite3_str_appendf(sql, " AS %s%s", query_name(s, c->name),
                            c + 1 < t->columns + t->width ? ", " : "");
    }
    sqlite3_str_appendf(sql, " FROM t%lld WHERE %s)", t->id, condition);
    return pool_take(&s->pool, sql);
}

const char *query_table(struct session *s, const struct standin_table *t, bool with_version)
{
    int64_t xid = s->transaction->xid ? s->transaction->xid : -1;
    return versions_of(s, t, with_version,
                       format(s, "+made_by IN (0, %lld) AND +gone_by <> %lld", xid, xid));
}

/* Old rows come under today's names, and what TRUNCATE removed does not come back. */
static const char *table_as_of(struct session *s, const struct standin_table *t, int64_t lsn)
{
    if (!setting(s, "ENABLE_FLASHBACK"))
        fail(s, DM_NO_FLASHBACK, "flashback is off");
    if (lsn > setting(s, "LSN"))
        fail(s, DM_OTHER, "that LSN lies in the future");
    if (lsn < setting(s, "UNDO_FROM"))
        fail(s, DM_UNDO_TOO_OLD, "the undo records are too old");
    return versions_of(s, t, false,
                       format(s,
                              "+made_by <= 0 AND ifnull(made_lsn, 0) <= %lld"
                              " AND (gone_lsn ISNULL OR gone_lsn > %lld)",
                              lsn, lsn));
}

static void put(struct rewrite *r, const char *text)
{
    sqlite3_str_appendf(r->out, " %s", text);
}

static const char *system_view(struct rewrite *r, const char *name)
{
    struct session *s = r->l->s;
    bool mines = strcmp(name, "V$LOGMNR_CONTENTS") == 0;
    if (!mines && !db_number(s,
                             "SELECT 1 FROM sqlite_master WHERE type = 'view' AND name = %Q"
                             " AND name = upper(name)",
                             name))
        return NULL;
    /* No role but DBA opens a DBA_ view, and a single grant does not open a system table. */
    bool dynamic = strncmp(name, "V$", 2) == 0;
    const char *grant = format(s, "SELECT ON SYS.%s", name);
    if (strncmp(name, "DBA_", 4) == 0)
        catalog_require(s, grant);
    else if (!dynamic || !catalog_allows(s, grant))
        catalog_require(s, dynamic ? "VTI" : "SOI");
    r->mines |= mines;
    return !mines ? query_name(s, name) : setting(s, "SEQ") ? "mined_with_seq" : "mined";
}

/* A table is a subquery, which has no ROWID. So the condition on that goes inside it. */
static const char *table_at_row_id(struct lexer *l, const struct standin_table *t)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    bool bracket = lex_accept(l, "WHERE (");
    lex_expect(l, bracket ? "ROWID =" : "WHERE ROWID =");
    uint64_t row_id = 0;
    for (const char *at = lex_string(l); *at; at++)
        row_id = row_id * 64 + (uint64_t)(strchrnul(digits, *at) - digits);
    if (bracket)
        lex_expect(l, ")");
    return versions_of(l->s, t, false,
                       format(l->s, "+made_by = 0 AND row_id = %lld", (int64_t)row_id));
}

static void rewrite_table(struct rewrite *r)
{
    struct lexer *l = r->l, ahead = *l;
    const char *schema, *name = lex_qualified(&ahead, &schema), *source = NULL;
    if (schema == l->s->schema || strcmp(schema, "SYS") == 0)
        source = system_view(r, name);
    if (source) {
        *l = ahead;
    } else {
        struct standin_table t = catalog_parse_table(l, "SELECT");
        source = lex_sees(l, "WHERE ROWID|WHERE ( ROWID") ? table_at_row_id(l, &t)
                 : lex_accept(l, "AS OF SCN")             ? table_as_of(l->s, &t, lex_integer(l))
                                                          : query_table(l->s, &t, false);
    }
    put(r, source);
    enum token_kind next = lex_peek(l)->kind;
    if ((next != TOKEN_WORD && next != TOKEN_QUOTED) || lex_sees(l, CLAUSES "|" JOINS "|FETCH"))
        put(r, query_name(l->s, name));
}

static void rewrite_keyword(struct rewrite *r)
{
    struct lexer *l = r->l;
    bool *in_from = &r->in_from[r->depth];
    bool table_next = lex_sees(l, "FROM|JOIN") || (*in_from && lex_sees(l, ","));
    *in_from = table_next || (*in_from && !lex_sees(l, CLAUSES));
    r->ordered |= r->depth == 0 && lex_sees(l, "ORDER BY");
    r->after_operand = lex_sees(l, ")|NULL");
    r->depth += lex_sees(l, "(") - lex_sees(l, ")");
    if (r->depth == MAX_DEPTH) {
        lex_refuse(l);
        return;
    }
    if (lex_sees(l, "("))
        r->in_from[r->depth] = false;
    if (lex_sees(l, "GROUP BY|ORDER BY"))
        put(r, lex_take(l)->text);
    put(r, lex_take(l)->text);
    if (table_next && !lex_sees(l, "("))
        rewrite_table(r);
}

/* A number that SQLite might round travels as text. */
static void rewrite_number(struct rewrite *r)
{
    const char *sign = lex_accept(r->l, "-") ? "-" : "";
    const struct token *t = lex_take(r->l);
    bool exact = t->size < 19 && !strpbrk(t->text, ".E");
    sqlite3_str_appendf(r->out, exact ? " %s%s" : " '%s%s'", sign, t->text);
}

static void rewrite_interval(struct rewrite *r)
{
    lex_accept(r->l, "+");
    sqlite3_str_appendf(r->out, " %Q", lex_string(r->l));
    type_parse_interval(r->l, &(struct standin_column){ 0 });
}

static void rewrite_string(struct rewrite *r, const struct token *t)
{
    sqlite3_str_appendall(r->out, " (''||x'");
    for (size_t i = 0; i < t->size; i++)
        sqlite3_str_appendf(r->out, "%02x", (unsigned char)t->text[i]);
    sqlite3_str_appendall(r->out, "')");
}

static void rewrite_operand(struct rewrite *r)
{
    struct lexer *l = r->l;
    const struct token *t = lex_peek(l);
    r->after_operand = true;
    if (lex_accept(l, "INTERVAL")) {
        rewrite_interval(r);
    } else if (lex_sees(l, "DATE|TIME|TIMESTAMP") && t[1].kind == TOKEN_STRING) {
        lex_take(l);
        sqlite3_str_appendf(r->out, " %Q", lex_take(l)->text);
    } else if (t->kind == TOKEN_NUMBER || lex_sees(l, "-")) {
        rewrite_number(r);
    } else if (t->kind == TOKEN_STRING) {
        rewrite_string(r, lex_take(l));
    } else if (t->kind == TOKEN_HEX) {
        sqlite3_str_appendf(r->out, " x'%s'", lex_take(l)->text + 2);
    } else if (t->kind == TOKEN_PARAMETER) {
        sqlite3_str_appendf(r->out, " ?%s", lex_take(l)->text);
    } else {
        put(r, query_name(l->s, lex_name(l)));
        if (lex_sees(l, "("))
            fail(l->s, DM_SYNTAX, "the function [%s] is not known to work on DM8", t->text);
    }
}

static void rewrite(struct rewrite *r, const char *stops)
{
    struct lexer *l = r->l;
    while (!lex_done(l) && (r->depth || !(lex_sees(l, stops) || lex_sees(l, ")")))) {
        bool negative = !r->after_operand && lex_sees(l, "-") && l->at[1].kind == TOKEN_NUMBER;
        bool for_writers = lex_sees(l, WRITER_FUNCTIONS) ||
                           (l->at->kind == TOKEN_SYMBOL && strcmp(l->at->text, "||") == 0);
        r->tests_xid |= lex_sees(l, "XID IN|XID =");
        if (lex_sees(l, REFUSED))
            lex_refuse(l);
        else if (!negative &&
                 (lex_sees(l, SYMBOLS "|" KEYWORDS "|" FUNCTIONS) || (r->writer && for_writers)))
            rewrite_keyword(r);
        else
            rewrite_operand(r);
    }
}

const char *query_expression(struct lexer *l, const char *stops)
{
    struct rewrite r = { .l = l, .out = sqlite3_str_new(NULL), .writer = true };
    rewrite(&r, stops);
    return pool_take(&l->s->pool, r.out);
}

const char *query_text(struct session *s, const char *expression)
{
    struct lexer l = lex(s, expression, strlen(expression));
    return query_expression(&l, "");
}

static sqlite3_stmt *prepare(struct lexer *l, sqlite3 *db, const char *sql)
{
    sqlite3_stmt *query = db_prepare(l->s, db, sql);
    for (size_t i = 0; query && l->parameters && i < l->parameter_count; i++)
        value_bind(query, (int)i + 1, &l->parameters[i]);
    return query;
}

struct rows query_rows(struct lexer *l, const char *sql)
{
    sqlite3_stmt *query = prepare(l, l->s->db, sql);
    struct rows rows = db_collect(l->s, query, &l->s->pool);
    sqlite3_finalize(query);
    return rows;
}

static void describe(sqlite3_stmt *query, struct result *result)
{
    result->width = (size_t)sqlite3_column_count(query);
    result->columns = pool_alloc(&result->pool, result->width * sizeof *result->columns);
    for (int i = 0; i < (int)result->width; i++) {
        struct result_column *c = &result->columns[i];
        const char *declared = sqlite3_column_decltype(query, i);
        char *numbers = declared ? strchr(declared, '(') : NULL;
        bool integer = result->rows.count && result->rows.cells[i].type == SQLITE_INTEGER;
        c->name = plain_name(&result->pool, sqlite3_column_name(query, i));
        c->odbc_type = integer ? SQL_BIGINT : SQL_VARCHAR;
        c->size = integer ? 19 : 8188;
        if (numbers) {
            c->odbc_type = (int)strtol(numbers + 1, &numbers, 10);
            c->size = strtoul(numbers + 1, NULL, 10);
        }
    }
}

static void collect(struct session *s, sqlite3_stmt *query, struct result *result)
{
    result->rows = db_collect(s, query, &result->pool);
    describe(query, result);
    sqlite3_finalize(query);
}

void query_sqlite(struct session *s, const char *sql, struct result *result)
{
    collect(s, db_prepare(s, s->db, sql), result);
}

void query_select(struct lexer *l, struct result *result)
{
    struct session *s = l->s;
    struct rewrite r = { .l = l, .out = sqlite3_str_new(NULL) };
    rewrite(&r, "FETCH FIRST");
    if (!r.mines) /* that view scrambles its own rows, without sorting them all */
        put(&r, r.ordered ? ", random()" : "ORDER BY random()");
    int64_t limit = -1;
    if (lex_accept(l, "FETCH FIRST")) {
        limit = lex_integer(l);
        lex_expect(l, "ROWS ONLY|ROW ONLY");
    }
    const char *on_xid = r.mines && r.tests_xid ? setting_text(s, "XID_CONDITION") : "";
    if (strcmp(on_xid, "REFUSED") == 0)
        fail(s, DM_BAD_VALUE, "a condition on XID is not known to work on DM8");
    sqlite3_str_appendf(r.out, " LIMIT %lld", strcmp(on_xid, "NOTHING") == 0 ? 0 : limit);
    lex_end(l);
    sqlite3_stmt *query = prepare(l, r.mines ? s->mining_db : s->db, pool_take(&s->pool, r.out));
    if (!r.mines) {
        collect(s, query, result);
        return;
    }
    if (!mining_started(s))
        fail(s, DM_NOT_STARTED, "START_LOGMNR has not been called");
    result->stream = query;
    describe(query, result);
}

void result_clear(struct result *result)
{
    sqlite3_finalize(result->stream);
    pool_clear(&result->pool);
    *result = (struct result){ 0 };
}

static void give_setting(sqlite3_context *context, const char *name, bool wanted)
{
    sqlite3_result_int64(context, wanted ? setting(sqlite3_user_data(context), name) : 0);
}

static void unicode_flag(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    give_setting(context, "UNICODE_FLAG", true);
}

static void case_sensitive_flag(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    sqlite3_result_int(context, 1);
}

static void check_package(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count;
    const char *name = (const char *)sqlite3_value_text(args[0]);
    give_setting(context, "PACKAGE", name && strcmp(name, "DBMS_LOGMNR") == 0);
}

static void session_user(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count, (void)args;
    const struct session *s = sqlite3_user_data(context);
    sqlite3_result_text(context, s->user, -1, SQLITE_TRANSIENT);
}

static void repeat(sqlite3_context *context, int count, sqlite3_value **args)
{
    (void)count;
    const char *piece = (const char *)sqlite3_value_text(args[0]);
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int times = sqlite3_value_int(args[1]); piece && times > 0; times--)
        sqlite3_str_append(text, piece, sqlite3_value_bytes(args[0]));
    int size = sqlite3_str_length(text);
    sqlite3_result_text(context, size ? sqlite3_str_value(text) : "", size, SQLITE_TRANSIENT);
    sqlite3_free(sqlite3_str_finish(text));
}

static long double number_of(const void *text, int size)
{
    char copy[128];
    return strtold(sqlite3_snprintf(sizeof copy, copy, "%.*s", size, text), NULL);
}

/* Decimals too long for a long double to tell apart are told apart by their digits. */
static int compare_numbers(void *unused, int a_size, const void *a, int b_size, const void *b)
{
    (void)unused;
    long double x = number_of(a, a_size), y = number_of(b, b_size);
    if (x != y || (a_size < 19 && b_size < 19))
        return (x > y) - (x < y);
    int order = memcmp(a, b, (size_t)(a_size < b_size ? a_size : b_size));
    order = order ? order : a_size - b_size;
    return x < 0 ? -order : order;
}

void query_register(struct session *s, sqlite3 *db)
{
    static const struct {
        const char *name;
        int arguments;
        void (*call)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {
        { "SF_GET_UNICODE_FLAG", 0, unicode_flag },
        { "SF_GET_CASE_SENSITIVE_FLAG", 0, case_sensitive_flag },
        { "SF_CHECK_SYSTEM_PACKAGE", 1, check_package },
        { "session_user", 0, session_user },
        { "REPEAT", 2, repeat },
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        sqlite3_create_function(db, functions[i].name, functions[i].arguments,
                                SQLITE_UTF8 | SQLITE_DETERMINISTIC, s, functions[i].call, NULL,
                                NULL);
    sqlite3_create_collation(db, "number", SQLITE_UTF8, NULL, compare_numbers);
}
