#include "verify/scratch_db.h"

#include <sqlite3.h>
#include <stdlib.h>

#include "protocol/alloc.h"

enum scratch_db_prepared {
    ADD_DIGEST,
    READ_DIGESTS,
    CLEAR_DIGESTS,
    ADD_CANDIDATE,
    FIND_CANDIDATE,
    UPDATE_CANDIDATE,
    REMOVE_CANDIDATE,
    ADD_REPAIR,
    READ_REPAIRS,
    STATEMENTS
};

static const char schema[] =
    "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; PRAGMA temp_store = FILE; BEGIN;"
    "CREATE TABLE digest (key, source, target, rows, digests);"
    "CREATE TABLE candidate (number INTEGER PRIMARY KEY, key, source, target, rechecks, repeats, "
    "source_digest, lasting);"
    "CREATE TABLE repair (pair, in_source, key);"
    "CREATE INDEX repair_order ON repair (pair, in_source)";

static const char *const statement_sql[STATEMENTS] = {
    [ADD_DIGEST] = "INSERT INTO digest VALUES (?, ?, ?, ?, ?)",
    [READ_DIGESTS] = "SELECT * FROM digest ORDER BY key",
    [CLEAR_DIGESTS] = "DELETE FROM digest",
    [ADD_CANDIDATE] = "INSERT INTO candidate (key, source, target, number) VALUES (?, ?, ?, ?)",
    [FIND_CANDIDATE] =
        "SELECT * FROM candidate WHERE number BETWEEN ? AND ? ORDER BY number LIMIT 1",
    [UPDATE_CANDIDATE] =
        ("UPDATE candidate SET rechecks = ?, repeats = ?, source_digest = ?, lasting = ? "
         "WHERE number = ?"),
    [REMOVE_CANDIDATE] = "DELETE FROM candidate WHERE number = ?",
    [ADD_REPAIR] = "INSERT INTO repair VALUES (?, ?, ?)",
    [READ_REPAIRS] = "SELECT key FROM repair WHERE pair = ? ORDER BY in_source",
};

struct scratch_db {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    int64_t last_number;
};

static bool set_error(const struct scratch_db *s, struct error *err)
{
    error_fatal(err, SCRATCH_DB_FAILED, "cannot use a temporary file: %s", sqlite3_errmsg(s->db));
    return error_hint(err, "Set TMPDIR to a directory with more room.");
}

struct scratch_db *scratch_db_open(struct error *err)
{
    struct scratch_db *s = xcalloc(1, sizeof *s);
    bool good = sqlite3_open("", &s->db) == SQLITE_OK &&
                sqlite3_exec(s->db, schema, NULL, NULL, NULL) == SQLITE_OK;
    for (size_t i = 0; good && i < STATEMENTS; i++)
        good =
            sqlite3_prepare_v2(s->db, statement_sql[i], -1, &s->statements[i], NULL) == SQLITE_OK;
    if (good)
        return s;
    set_error(s, err);
    scratch_db_close(s);
    return NULL;
}

void scratch_db_close(struct scratch_db *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(s->statements[i]);
    sqlite3_close(s->db);
    free(s);
}

void recheck_candidate_free(struct recheck_candidate *s)
{
    buf_free(&s->key);
    buf_free(&s->key_text[SOURCE]);
    buf_free(&s->key_text[TARGET]);
    buf_free(&s->mismatches);
}

static void bind_bytes(sqlite3_stmt *q, int parameter, struct span bytes)
{
    sqlite3_bind_blob64(q, parameter, bytes.data, bytes.size, SQLITE_STATIC);
}

static void bind_key(sqlite3_stmt *q, struct span key, const struct buf key_text[ROLES])
{
    bind_bytes(q, 1, key);
    bind_bytes(q, 2, buf_span(&key_text[SOURCE]));
    bind_bytes(q, 3, buf_span(&key_text[TARGET]));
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

static bool reset_statement(const struct scratch_db *s, sqlite3_stmt *q, struct error *err)
{
    return sqlite3_reset(q) == SQLITE_OK || set_error(s, err);
}

static bool run_statement(const struct scratch_db *s, sqlite3_stmt *q, struct error *err)
{
    sqlite3_step(q);
    return reset_statement(s, q, err);
}

bool scratch_db_add_digest(struct scratch_db *s, struct span key, struct key_digest digest,
                           const struct buf key_text[ROLES], struct error *err)
{
    sqlite3_stmt *q = s->statements[ADD_DIGEST];
    bind_key(q, key, key_text);
    sqlite3_bind_int64(q, 4, digest.rows);
    sqlite3_bind_int64(q, 5, (int64_t)digest.digests);
    return run_statement(s, q, err);
}

/* Stores candidate unless sum is zero, and leaves both empty for the next key. */
static bool finish_key(struct scratch_db *s, struct recheck_candidate *candidate,
                       struct key_digest *sum, struct error *err)
{
    bool good = true;
    if (sum->rows != 0 || sum->digests != 0) {
        sqlite3_stmt *q = s->statements[ADD_CANDIDATE];
        bind_key(q, buf_span(&candidate->key), candidate->key_text);
        sqlite3_bind_int64(q, 4, ++s->last_number);
        good = run_statement(s, q, err);
    }
    *sum = (struct key_digest){ 0 };
    candidate->key_text[SOURCE].size = candidate->key_text[TARGET].size = 0;
    return good;
}

bool scratch_db_make_candidates(struct scratch_db *s, int64_t *first, int64_t *last,
                                bool *ambiguous_keys, struct error *err)
{
    sqlite3_stmt *q = s->statements[READ_DIGESTS];
    struct recheck_candidate candidate = { 0 };
    struct key_digest sum = { 0 };
    bool good = true;
    *first = s->last_number + 1;
    while (good && sqlite3_step(q) == SQLITE_ROW) {
        if (!span_equal(bytes_at(q, 0), buf_span(&candidate.key))) {
            good = finish_key(s, &candidate, &sum, err);
            copy_bytes(&candidate.key, q, 0);
        }
        for (int role = SOURCE; role < ROLES; role++) {
            struct span text = bytes_at(q, 1 + role);
            if (candidate.key_text[role].size == 0)
                buf_add_span(&candidate.key_text[role], text);
            else if (text.size > 0 && !span_equal(text, buf_span(&candidate.key_text[role])))
                *ambiguous_keys = true;
        }
        sum.rows += sqlite3_column_int64(q, 3);
        sum.digests += (uint64_t)sqlite3_column_int64(q, 4);
    }
    good = reset_statement(s, q, err) && good && finish_key(s, &candidate, &sum, err) &&
           run_statement(s, s->statements[CLEAR_DIGESTS], err);
    *last = s->last_number;
    recheck_candidate_free(&candidate);
    return good;
}

bool scratch_db_find(struct scratch_db *s, int64_t first, int64_t last,
                     struct recheck_candidate *found, struct error *err)
{
    sqlite3_stmt *q = s->statements[FIND_CANDIDATE];
    sqlite3_bind_int64(q, 1, first);
    sqlite3_bind_int64(q, 2, last);
    found->number = 0;
    if (sqlite3_step(q) == SQLITE_ROW) {
        found->number = sqlite3_column_int64(q, 0);
        copy_bytes(&found->key, q, 1);
        copy_bytes(&found->key_text[SOURCE], q, 2);
        copy_bytes(&found->key_text[TARGET], q, 3);
        found->rechecks = (unsigned)sqlite3_column_int(q, 4);
        found->repeats = (unsigned)sqlite3_column_int(q, 5);
        found->source_digest = (uint64_t)sqlite3_column_int64(q, 6);
        copy_bytes(&found->mismatches, q, 7);
    }
    return reset_statement(s, q, err);
}

bool scratch_db_update(struct scratch_db *s, const struct recheck_candidate *candidate,
                       struct error *err)
{
    sqlite3_stmt *q = s->statements[UPDATE_CANDIDATE];
    sqlite3_bind_int64(q, 1, candidate->rechecks);
    sqlite3_bind_int64(q, 2, candidate->repeats);
    sqlite3_bind_int64(q, 3, (int64_t)candidate->source_digest);
    bind_bytes(q, 4, buf_span(&candidate->mismatches));
    sqlite3_bind_int64(q, 5, candidate->number);
    return run_statement(s, q, err);
}

bool scratch_db_remove(struct scratch_db *s, const struct recheck_candidate *candidate,
                       struct error *err)
{
    sqlite3_bind_int64(s->statements[REMOVE_CANDIDATE], 1, candidate->number);
    return run_statement(s, s->statements[REMOVE_CANDIDATE], err);
}

bool scratch_db_add_repair(struct scratch_db *s, size_t table, bool in_source, struct span key,
                           struct error *err)
{
    sqlite3_stmt *q = s->statements[ADD_REPAIR];
    sqlite3_bind_int64(q, 1, (int64_t)table);
    sqlite3_bind_int(q, 2, in_source);
    bind_bytes(q, 3, key);
    return run_statement(s, q, err);
}

bool scratch_db_repairs(struct scratch_db *s, size_t table, scratch_db_visit_key *visit, void *arg,
                        struct error *err)
{
    sqlite3_stmt *q = s->statements[READ_REPAIRS];
    bool good = true;
    sqlite3_bind_int64(q, 1, (int64_t)table);
    while (good && sqlite3_step(q) == SQLITE_ROW)
        good = visit(arg, bytes_at(q, 0), err);
    return reset_statement(s, q, err) && good;
}
