#include "store.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

struct pool_block {
    struct pool_block *next;
    max_align_t bytes[];
};

void *resize(void *array, size_t size)
{
    array = realloc(array, size ? size : 1);
    if (!array)
        abort();
    return array;
}

void *pool_alloc(struct pool *pool, size_t size)
{
    struct pool_block *block = calloc(1, sizeof *block + size + 1);
    if (!block)
        abort();
    block->next = pool->blocks;
    pool->blocks = block;
    return block->bytes;
}

char *pool_copy(struct pool *pool, const void *bytes, size_t size)
{
    char *copy = pool_alloc(pool, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *pool_take(struct pool *pool, sqlite3_str *text)
{
    char *copy = pool_copy(pool, sqlite3_str_value(text), (size_t)sqlite3_str_length(text));
    sqlite3_free(sqlite3_str_finish(text));
    return copy;
}

void pool_clear(struct pool *pool)
{
    while (pool->blocks) {
        struct pool_block *block = pool->blocks;
        pool->blocks = block->next;
        free(block);
    }
}

struct value value_text(const char *text)
{
    if (!text)
        return (struct value){ .type = SQLITE_NULL };
    return (struct value){ .type = SQLITE_TEXT, .bytes = text, .size = strlen(text) };
}

struct value value_of_column(sqlite3_stmt *query, int column)
{
    sqlite3_value *cell = sqlite3_column_value(query, column);
    struct value value = { .type = sqlite3_value_type(cell) };
    if (value.type == SQLITE_INTEGER) {
        value.number = sqlite3_value_int64(cell);
    } else if (value.type != SQLITE_NULL) {
        const char *bytes = sqlite3_value_blob(cell);
        value.bytes = bytes ? bytes : "";
        value.size = (size_t)sqlite3_value_bytes(cell);
        if (value.type == SQLITE_FLOAT)
            value.type = SQLITE_TEXT;
    }
    return value;
}

void value_bind(sqlite3_stmt *query, int position, const struct value *value)
{
    if (value->type == SQLITE_NULL)
        sqlite3_bind_null(query, position);
    else if (value->type == SQLITE_INTEGER)
        sqlite3_bind_int64(query, position, value->number);
    else if (value->type == SQLITE_BLOB)
        sqlite3_bind_blob(query, position, value->bytes, (int)value->size, SQLITE_TRANSIENT);
    else
        sqlite3_bind_text(query, position, value->bytes, (int)value->size, SQLITE_TRANSIENT);
}

struct value *row_at(struct rows rows, size_t index)
{
    return rows.cells + index * rows.width;
}

static const char *state_of(int code)
{
    switch (code) {
    case DM_SYNTAX:
        return "42000";
    case DM_NO_TABLE:
        return "42S02";
    case DM_NO_COLUMN:
        return "42S22";
    case DM_CURSOR_OPEN:
        return "24000";
    case DM_LOGIN:
        return "28000";
    case DM_LOST:
        return "08S01";
    case DM_UNREACHABLE:
        return "08001";
    default:
        return "HY000";
    }
}

bool fail(struct session *s, int code, const char *format, ...)
{
    if (failed(s))
        return false;
    struct diagnostic *d = &s->diagnostic;
    d->code = code;
    snprintf(d->state, sizeof d->state, "%s", state_of(code));
    size_t at = (size_t)snprintf(d->text, sizeof d->text, "[DM8 stand-in] ");
    va_list args;
    va_start(args, format);
    vsnprintf(d->text + at, sizeof d->text - at, format, args);
    va_end(args);
    return false;
}

bool failed(const struct session *s)
{
    return s->diagnostic.code != 0;
}

static char *vformat(struct session *s, const char *format, va_list args)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_vappendf(text, format, args);
    return pool_take(&s->pool, text);
}

char *format(struct session *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = vformat(s, format, args);
    va_end(args);
    return text;
}

sqlite3_stmt *db_prepare(struct session *s, sqlite3 *db, const char *sql)
{
    sqlite3_stmt *query = NULL;
    if (!failed(s) && sqlite3_prepare_v2(db, sql, -1, &query, NULL) != SQLITE_OK) {
        const char *why = sqlite3_errmsg(db);
        fail(s, strstr(why, "no such column") ? DM_NO_COLUMN : DM_SYNTAX, "%s", why);
    }
    return query;
}

bool db_step(struct session *s, sqlite3_stmt *query)
{
    if (failed(s))
        return false;
    int status = sqlite3_step(query);
    if (status == SQLITE_ROW)
        return true;
    if (status != SQLITE_DONE)
        fail(s, DM_OTHER, "%s", sqlite3_errmsg(sqlite3_db_handle(query)));
    sqlite3_reset(query);
    return false;
}

static struct value keep_column(sqlite3_stmt *query, int column, struct pool *pool)
{
    struct value value = value_of_column(query, column);
    if (value.type == SQLITE_INTEGER) {
        value.bytes = (const char *)sqlite3_column_text(query, column);
        value.size = strlen(value.bytes);
    }
    if (value.bytes)
        value.bytes = pool_copy(pool, value.bytes, value.size);
    return value;
}

struct rows db_collect(struct session *s, sqlite3_stmt *query, struct pool *pool)
{
    struct rows rows = { .width = (size_t)sqlite3_column_count(query) };
    size_t room = 0, row_size = rows.width * sizeof *rows.cells;
    for (; db_step(s, query); rows.count++) {
        if (rows.count == room) {
            room = room ? room * 4 : 4;
            struct value *cells = pool_alloc(pool, room * row_size);
            rows.cells = rows.count ? memcpy(cells, rows.cells, rows.count * row_size) : cells;
        }
        for (size_t i = 0; i < rows.width; i++)
            row_at(rows, rows.count)[i] = keep_column(query, (int)i, pool);
    }
    return rows;
}

/* A query leaves s->prepared while it runs, since an SQL function that it calls may run others. */
static struct rows collect_sql(struct session *s, const char *sql, struct pool *pool)
{
    size_t hash = 0;
    for (const char *c = sql; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    sqlite3_stmt **cached = &s->prepared[hash % PREPARED_COUNT], *query = *cached;
    if (query && strcmp(sqlite3_sql(query), sql) == 0)
        *cached = NULL;
    else
        query = db_prepare(s, s->db, sql);
    struct rows rows = db_collect(s, query, pool);
    sqlite3_reset(query);
    sqlite3_finalize(*cached);
    *cached = query;
    return rows;
}

void db_run(struct session *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!failed(s) && sqlite3_exec(s->db, vformat(s, format, args), NULL, NULL, NULL) != SQLITE_OK)
        fail(s, DM_OTHER, "%s", sqlite3_errmsg(s->db));
    va_end(args);
}

struct rows db_rows(struct session *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct rows rows = collect_sql(s, vformat(s, format, args), &s->pool);
    va_end(args);
    return rows;
}

int64_t db_number(struct session *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct rows rows = collect_sql(s, vformat(s, format, args), &s->pool);
    va_end(args);
    return rows.count ? rows.cells->number : 0;
}

void db_begin(struct session *s)
{
    if (flock(s->lock_fd, LOCK_EX) != 0)
        fail(s, DM_OTHER, "cannot lock %s", s->dir);
    db_run(s, "BEGIN IMMEDIATE");
    settings_load(s);
}

void db_end(struct session *s)
{
    db_run(s, "COMMIT");
    if (!sqlite3_get_autocommit(s->db))
        sqlite3_exec(s->db, "ROLLBACK", NULL, NULL, NULL);
    flock(s->lock_fd, LOCK_UN);
}

void settings_load(struct session *s)
{
    if (failed(s))
        return;
    pool_clear(&s->settings_pool);
    s->settings = collect_sql(s, "SELECT name, value FROM setting", &s->settings_pool);
}

const char *setting_text(const struct session *s, const char *name)
{
    for (size_t i = 0; i < s->settings.count; i++) {
        const struct value *row = row_at(s->settings, i);
        if (strcmp(row[0].bytes, name) == 0 && row[1].bytes)
            return row[1].bytes;
    }
    return "";
}

int64_t setting(const struct session *s, const char *name)
{
    return strtoll(setting_text(s, name), NULL, 10);
}

void setting_store(struct session *s, const char *name, int64_t value)
{
    db_run(s, "UPDATE setting SET value = %lld WHERE name = %Q", value, name);
}

int64_t setting_next(struct session *s, const char *name)
{
    return db_number(s, "UPDATE setting SET value = value + 1 WHERE name = %Q RETURNING value",
                     name);
}

void store_note(struct session *s, const char *name, int64_t number)
{
    const char *draft = format(s, "%s/%s.%lld", s->dir, name, s->id);
    FILE *file = fopen(draft, "we");
    if (!file)
        return;
    fprintf(file, "%lld\n", (long long)number);
    if (fclose(file) == 0)
        rename(draft, format(s, "%s/%s", s->dir, name));
}
