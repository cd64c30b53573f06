#include "verify/scratch_db.h"

#include <sqlite3.h>
#include <stdlib.h>

#include "protocol/alloc.h"

enum statement {
    ADD_BALANCE,
    READ_BALANCES,
    CLEAR_BALANCES,
    ADD_SUSPECT,
    FIND_SUSPECT,
    UPDATE_SUSPECT,
    REMOVE_SUSPECT,
    ADD_REPAIR,
    READ_REPAIRS,
    STATEMENTS
};

static const char schema[] =
    "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; PRAGMA temp_store = FILE; BEGIN;"
    "CREATE TABLE balance (key, source, target, rows, digests);"
    "CREATE TABLE suspect (number INTEGER PRIMARY KEY, key, source, target, looks, streak, "
    "source_digest, stuck);"
    "CREATE TABLE repair (pair, in_source, key);"
    "CREATE INDEX repair_order ON repair (pair, in_source)";

static const char *const texts[STATEMENTS] = {
    [ADD_BALANCE] = "INSERT INTO balance VALUES (?, ?, ?, ?, ?)",
    [READ_BALANCES] = "SELECT * FROM balance ORDER BY key",
    [CLEAR_BALANCES] = "DELETE FROM balance",
    [ADD_SUSPECT] = "INSERT INTO suspect (key, source, target, number) VALUES (?, ?, ?, ?)",
    [FIND_SUSPECT] = "SELECT * FROM suspect WHERE number BETWEEN ? AND ? ORDER BY number LIMIT 1",
    [UPDATE_SUSPECT] = ("UPDATE suspect SET looks = ?, streak = ?, source_digest = ?, stuck = ? "
                        "WHERE number = ?"),
    [REMOVE_SUSPECT] = "DELETE FROM suspect WHERE number = ?",
    [ADD_REPAIR] = "INSERT INTO repair VALUES (?, ?, ?)",
    [READ_REPAIRS] = "SELECT key FROM repair WHERE pair = ? ORDER BY in_source",
};

struct sheet {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    int64_t last_number;
};

static bool fail(const struct sheet *s, struct error *err)
{
    error_stop(err, SHEET_FAILED, "cannot use a temporary file: %s", sqlite3_errmsg(s->db));
    return error_hint(err, "Set TMPDIR to a directory with more room.");
}

struct sheet *sheet_open(struct error *err)
{
    struct sheet *s = xcalloc(1, sizeof *s);
    bool good = sqlite3_open("", &s->db) == SQLITE_OK &&
                sqlite3_exec(s->db, schema, NULL, NULL, NULL) == SQLITE_OK;
    for (size_t i = 0; good && i < STATEMENTS; i++)
        good = sqlite3_prepare_v2(s->db, texts[i], -1, &s->statements[i], NULL) == SQLITE_OK;
    if (good)
        return s;
    fail(s, err);
    sheet_close(s);
    return NULL;
}

void sheet_close(struct sheet *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(s->statements[i]);
    sqlite3_close(s->db);
    free(s);
}

void suspect_free(struct suspect *s)
{
    buf_free(&s->key);
    buf_free(&s->spelled[SOURCE]);
    buf_free(&s->spelled[TARGET]);
    buf_free(&s->stuck);
}

static void bind_bytes(sqlite3_stmt *q, int place, struct span bytes)
{
    sqlite3_bind_blob64(q, place, bytes.data, bytes.size, SQLITE_STATIC);
}

static void bind_key(sqlite3_stmt *q, struct span key, const struct buf spelled[ROLES])
{
    bind_bytes(q, 1, key);
    bind_bytes(q, 2, buf_span(&spelled[SOURCE]));
    bind_bytes(q, 3, buf_span(&spelled[TARGET]));
}

static struct span bytes_at(sqlite3_stmt *q, int column)
{
    const uint8_t *data = sqlite3_column_blob(q, column);
    return (struct span){ data, (size_t)sqlite3_column_bytes(q, column) };
}

static void copy_bytes(struct buf *to, sqlite3_stmt *q, int column)
{
    to->size = 0;
    buf_add_span(to, bytes_at(q, column));
}

static bool finish(const struct sheet *s, sqlite3_stmt *q, struct error *err)
{
    return sqlite3_reset(q) == SQLITE_OK || fail(s, err);
}

static bool perform(const struct sheet *s, sqlite3_stmt *q, struct error *err)
{
    sqlite3_step(q);
    return finish(s, q, err);
}

bool sheet_add_balance(struct sheet *s, struct span key, struct balance balance,
                       const struct buf spelled[ROLES], struct error *err)
{
    sqlite3_stmt *q = s->statements[ADD_BALANCE];
    bind_key(q, key, spelled);
    sqlite3_bind_int64(q, 4, balance.rows);
    sqlite3_bind_int64(q, 5, (int64_t)balance.digests);
    return perform(s, q, err);
}

/* Ends a key's account, and leaves both empty for the next. */
static bool close_account(struct sheet *s, struct suspect *account, struct balance *sum,
                          struct error *err)
{
    bool good = true;
    if (sum->rows != 0 || sum->digests != 0) {
        sqlite3_stmt *q = s->statements[ADD_SUSPECT];
        bind_key(q, buf_span(&account->key), account->spelled);
        sqlite3_bind_int64(q, 4, ++s->last_number);
        good = perform(s, q, err);
    }
    *sum = (struct balance){ 0 };
    account->spelled[SOURCE].size = account->spelled[TARGET].size = 0;
    return good;
}

bool sheet_settle(struct sheet *s, int64_t *first, int64_t *last, struct error *err)
{
    sqlite3_stmt *q = s->statements[READ_BALANCES];
    struct suspect account = { 0 };
    struct balance sum = { 0 };
    bool good = true;
    *first = s->last_number + 1;
    while (good && sqlite3_step(q) == SQLITE_ROW) {
        if (!span_equal(bytes_at(q, 0), buf_span(&account.key))) {
            good = close_account(s, &account, &sum, err);
            copy_bytes(&account.key, q, 0);
        }
        for (int role = SOURCE; role < ROLES; role++) {
            if (account.spelled[role].size == 0)
                copy_bytes(&account.spelled[role], q, 1 + role);
        }
        sum.rows += sqlite3_column_int64(q, 3);
        sum.digests += (uint64_t)sqlite3_column_int64(q, 4);
    }
    good = finish(s, q, err) && good && close_account(s, &account, &sum, err) &&
           perform(s, s->statements[CLEAR_BALANCES], err);
    *last = s->last_number;
    suspect_free(&account);
    return good;
}

bool sheet_find(struct sheet *s, int64_t first, int64_t last, struct suspect *found,
                struct error *err)
{
    sqlite3_stmt *q = s->statements[FIND_SUSPECT];
    sqlite3_bind_int64(q, 1, first);
    sqlite3_bind_int64(q, 2, last);
    found->number = 0;
    if (sqlite3_step(q) == SQLITE_ROW) {
        found->number = sqlite3_column_int64(q, 0);
        copy_bytes(&found->key, q, 1);
        copy_bytes(&found->spelled[SOURCE], q, 2);
        copy_bytes(&found->spelled[TARGET], q, 3);
        found->looks = (unsigned)sqlite3_column_int(q, 4);
        found->streak = (unsigned)sqlite3_column_int(q, 5);
        found->source_digest = (uint64_t)sqlite3_column_int64(q, 6);
        copy_bytes(&found->stuck, q, 7);
    }
    return finish(s, q, err);
}

bool sheet_update(struct sheet *s, const struct suspect *suspect, struct error *err)
{
    sqlite3_stmt *q = s->statements[UPDATE_SUSPECT];
    sqlite3_bind_int64(q, 1, suspect->looks);
    sqlite3_bind_int64(q, 2, suspect->streak);
    sqlite3_bind_int64(q, 3, (int64_t)suspect->source_digest);
    bind_bytes(q, 4, buf_span(&suspect->stuck));
    sqlite3_bind_int64(q, 5, suspect->number);
    return perform(s, q, err);
}

bool sheet_remove(struct sheet *s, const struct suspect *suspect, struct error *err)
{
    sqlite3_bind_int64(s->statements[REMOVE_SUSPECT], 1, suspect->number);
    return perform(s, s->statements[REMOVE_SUSPECT], err);
}

bool sheet_add_repair(struct sheet *s, size_t table, bool in_source, struct span key,
                      struct error *err)
{
    sqlite3_stmt *q = s->statements[ADD_REPAIR];
    sqlite3_bind_int64(q, 1, (int64_t)table);
    sqlite3_bind_int(q, 2, in_source);
    bind_bytes(q, 3, key);
    return perform(s, q, err);
}

bool sheet_repairs(struct sheet *s, size_t table, sheet_visit_key *visit, void *arg,
                   struct error *err)
{
    sqlite3_stmt *q = s->statements[READ_REPAIRS];
    bool good = true;
    sqlite3_bind_int64(q, 1, (int64_t)table);
    while (good && sqlite3_step(q) == SQLITE_ROW)
        good = visit(arg, bytes_at(q, 0), err);
    return finish(s, q, err) && good;
}
