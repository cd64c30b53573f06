/* A scratch SQLite database. Rows are sent in the order of their ids, so those up to last_sent are
 * the sent ones, and a row that is added as sent gets a negative id. The index is filled after the
 * load, so that the source's query does not wait for its scattered writes. */
#include "snapshot/row_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "snapshot/row_keys.h"

enum {
    PAGE_BYTES = 4096,
    INDEX_BATCH_ROWS = 100000, /* which are sorted in memory */
};

enum row_spool_prepared {
    ADD_ROW,
    INDEX_ROWS,
    FIND_ROWS,
    FIRST_IN_RANGE,
    UNINDEX_ROW,
    REMOVE_ROW,
    UNSENT_ROWS,
    PREPARED_COUNT
};

static const char schema[] =
    "PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
    "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY; PRAGMA max_page_count = %" PRIu64 ";"
    "BEGIN; CREATE TABLE row (id INTEGER PRIMARY KEY, hash, bytes);"
    "CREATE TABLE by_hash (hash, id, PRIMARY KEY (hash, id)) WITHOUT ROWID";

static const char *const prepared_sql[PREPARED_COUNT] = {
    [ADD_ROW] = "INSERT INTO row VALUES (?, ?, ?)",
    [INDEX_ROWS] = "INSERT INTO by_hash SELECT hash, id FROM row WHERE id BETWEEN ? AND ? "
                   "ORDER BY hash",
    [FIND_ROWS] = "SELECT id, bytes FROM by_hash h JOIN row USING (id) "
                  "WHERE h.hash = ? AND h.id > ? ORDER BY h.id",
    [FIRST_IN_RANGE] = "SELECT h.hash, bytes FROM by_hash h JOIN row USING (id) "
                       "WHERE h.hash BETWEEN ? AND ? ORDER BY h.hash LIMIT 1",
    [UNINDEX_ROW] = "DELETE FROM by_hash WHERE hash = ? AND id = ?",
    [REMOVE_ROW] = "DELETE FROM row WHERE id = ?",
    [UNSENT_ROWS] = "SELECT id, bytes FROM row WHERE id > ? ORDER BY id",
};

struct row_spool {
    char *dir;
    uint64_t max_bytes;
    bool limited_by_disk; /* rather than by max_bytes */
    struct span unlogged;
    sqlite3 *db;
    sqlite3_stmt *prepared[PREPARED_COUNT];
    int64_t lowest, highest, last_sent; /* ids */
    struct buf values, other_values;    /* see row_image_values */
};

static bool fail_on_disk(const struct row_spool *s, const char *reason, struct error *err)
{
    error_set(err, "cannot spool the table's rows in %s: %s", s->dir, reason);
    return error_hint(err, "Make room on that disk or move canald.state.dir, and request the "
                           "snapshot again. A table with a primary key needs no spool.");
}

/* SQLITE_FULL stands for max_page_count and for ENOSPC alike. */
static bool fail(const struct row_spool *s, struct error *err)
{
    if (sqlite3_errcode(s->db) != SQLITE_FULL)
        return fail_on_disk(s, sqlite3_errmsg(s->db), err);
    if (s->limited_by_disk || errno == ENOSPC)
        return fail_on_disk(s, "the disk is too full", err);
    error_set(err,
              "the table has no usable key, and its rows take more than %" PRIu64
              " bytes in the spool",
              s->max_bytes);
    return error_hint(err, "Raise canald.limit.spool.bytes or give the table a primary key, and "
                           "request the snapshot again.");
}

static bool create_tables(struct row_spool *s, struct error *err)
{
    struct statvfs disk;
    uint64_t bytes = s->max_bytes;
    if (statvfs(s->dir, &disk) == 0 && disk.f_blocks > 0) {
        uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize / 10 * 9;
        s->limited_by_disk = room < bytes;
        bytes = s->limited_by_disk ? room : bytes;
    }
    char *sql = xasprintf(schema, PAGE_BYTES, bytes / PAGE_BYTES + 3); /* an empty one has three */
    bool good = sqlite3_exec(s->db, sql, NULL, NULL, NULL) == SQLITE_OK;
    free(sql);
    for (size_t i = 0; good && i < PREPARED_COUNT; i++)
        good = sqlite3_prepare_v2(s->db, prepared_sql[i], -1, &s->prepared[i], NULL) == SQLITE_OK;
    return good || fail(s, err);
}

struct row_spool *row_spool_open(const char *dir, uint64_t max_bytes, struct span unlogged,
                                 struct error *err)
{
    struct row_spool *s = xmalloc(sizeof *s);
    char *path = xasprintf("%s/spool-XXXXXX", dir);
    *s = (struct row_spool){ .dir = xstrdup(dir), .max_bytes = max_bytes, .unlogged = unlogged };
    int fd = mkostemp(path, O_CLOEXEC);
    bool good;
    if (fd < 0) {
        good = fail_on_disk(s, strerror(errno), err);
    } else {
        close(fd);
        int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
        good = sqlite3_open_v2(path, &s->db, flags, "unix-none") == SQLITE_OK || fail(s, err);
        unlink(path);
    }
    free(path);
    if (good && create_tables(s, err))
        return s;
    row_spool_close(s);
    return NULL;
}

void row_spool_close(struct row_spool *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < PREPARED_COUNT; i++)
        sqlite3_finalize(s->prepared[i]);
    sqlite3_close(s->db);
    buf_free(&s->values);
    buf_free(&s->other_values);
    free(s->dir);
    free(s);
}

/* Binds first, and second too if the statement has a second parameter. */
static sqlite3_stmt *bind_numbers(struct row_spool *s, enum row_spool_prepared which, int64_t first,
                                  int64_t second)
{
    sqlite3_stmt *prepared = s->prepared[which];
    sqlite3_bind_int64(prepared, 1, first);
    if (sqlite3_bind_parameter_count(prepared) > 1)
        sqlite3_bind_int64(prepared, 2, second);
    return prepared;
}

/* Resets prepared. Fails if result, that of its last step, is an error. */
static bool finish(struct row_spool *s, sqlite3_stmt *prepared, int result, struct error *err)
{
    bool good = result == SQLITE_DONE || result == SQLITE_ROW || fail(s, err);
    sqlite3_reset(prepared);
    return good;
}

static bool run(struct row_spool *s, sqlite3_stmt *prepared, struct error *err)
{
    errno = 0;
    return finish(s, prepared, sqlite3_step(prepared), err);
}

static struct span found_row(sqlite3_stmt *prepared)
{
    const uint8_t *bytes = sqlite3_column_blob(prepared, 1);
    return (struct span){ bytes, (size_t)sqlite3_column_bytes(prepared, 1) };
}

/* The hashes of rows with the same logged values differ only in their low 32 bits. Leaves the row's
 * values in s->values. */
static int64_t hash_of(struct row_spool *s, struct span row)
{
    uint64_t all = map_hash(row_image_values(row, &s->values)), logged = all;
    if (s->unlogged.size > 0)
        logged = map_hash(row_image_logged_values(row, s->unlogged, &s->other_values));
    return (int64_t)((logged >> 33 << 32) | (all & UINT32_MAX));
}

static bool insert(struct row_spool *s, int64_t id, struct span row, struct error *err)
{
    sqlite3_stmt *prepared = bind_numbers(s, ADD_ROW, id, hash_of(s, row));
    if (sqlite3_bind_blob64(prepared, 3, row.data, row.size, SQLITE_STATIC) != SQLITE_OK)
        return fail(s, err);
    return run(s, prepared, err);
}

bool row_spool_load(struct row_spool *s, struct span row, struct error *err)
{
    return insert(s, ++s->highest, row, err);
}

bool row_spool_index(struct row_spool *s, struct cancel *cancel, struct error *err)
{
    for (int64_t id = 1; id <= s->highest; id += INDEX_BATCH_ROWS) {
        if (cancel_requested(cancel))
            return error_retry(err, "interrupted");
        if (!run(s, bind_numbers(s, INDEX_ROWS, id, id + INDEX_BATCH_ROWS - 1), err))
            return false;
    }
    return true;
}

bool row_spool_add(struct row_spool *s, struct span row, enum row_state state, struct error *err)
{
    int64_t id = state == ROW_SENT ? --s->lowest : ++s->highest;
    return insert(s, id, row, err) && run(s, bind_numbers(s, INDEX_ROWS, id, id), err);
}

/* Counts up to max_count rows with row's values among the ids above `after`. *id is that of the
 * last. */
static bool count_equal(struct row_spool *s, struct span row, int64_t after, int64_t max_count,
                        int64_t *count, int64_t *id, struct error *err)
{
    sqlite3_stmt *prepared = bind_numbers(s, FIND_ROWS, hash_of(s, row), after);
    int result = SQLITE_DONE;
    for (*count = 0; *count < max_count && (result = sqlite3_step(prepared)) == SQLITE_ROW;) {
        if (span_equal(row_image_values(found_row(prepared), &s->other_values),
                       buf_span(&s->values))) {
            *id = sqlite3_column_int64(prepared, 0);
            ++*count;
        }
    }
    return finish(s, prepared, result, err);
}

static bool remove_first(struct row_spool *s, struct span row, int64_t after,
                         enum row_state *removed, struct error *err)
{
    int64_t count, id = 0;
    if (!count_equal(s, row, after, 1, &count, &id, err))
        return false;
    if (count == 0) {
        *removed = ROW_NONE;
        return true;
    }
    *removed = id <= s->last_sent ? ROW_SENT : ROW_UNSENT;
    return run(s, bind_numbers(s, UNINDEX_ROW, hash_of(s, row), id), err) &&
           run(s, bind_numbers(s, REMOVE_ROW, id, 0), err);
}

bool row_spool_remove(struct row_spool *s, struct span row, enum row_state *removed,
                      struct error *err)
{
    return remove_first(s, row, INT64_MIN, removed, err);
}

bool row_spool_each_like(struct row_spool *s, struct span row,
                         bool (*visit)(void *arg, struct span row), void *arg, struct error *err)
{
    int64_t last = hash_of(s, row) | UINT32_MAX, hash = last - UINT32_MAX - 1;
    struct span values = row_image_logged_values(row, s->unlogged, &s->values);
    for (bool more = true; more && hash < last;) {
        sqlite3_stmt *prepared = bind_numbers(s, FIRST_IN_RANGE, hash + 1, last);
        int result = sqlite3_step(prepared);
        more = result == SQLITE_ROW;
        if (more) {
            struct span found = found_row(prepared);
            hash = sqlite3_column_int64(prepared, 0);
            if (span_equal(row_image_logged_values(found, s->unlogged, &s->other_values), values))
                more = visit(arg, found);
        }
        if (!finish(s, prepared, result, err))
            return false;
    }
    return true;
}

bool row_spool_set_count(struct row_spool *s, struct span row, int64_t count, struct error *err)
{
    int64_t present, id;
    enum row_state removed;
    bool good = count_equal(s, row, INT64_MIN, INT64_MAX, &present, &id, err);
    for (; good && present < count; present++)
        good = row_spool_add(s, row, ROW_UNSENT, err);
    for (; good && present > count; present--)
        good = remove_first(s, row, s->last_sent, &removed, err);
    return good;
}

bool row_spool_send_next(struct row_spool *s, bool (*visit)(void *arg, struct span row), void *arg,
                         bool *finished, struct error *err)
{
    sqlite3_stmt *prepared = bind_numbers(s, UNSENT_ROWS, s->last_sent, 0);
    int result;
    while ((result = sqlite3_step(prepared)) == SQLITE_ROW && visit(arg, found_row(prepared)))
        s->last_sent = sqlite3_column_int64(prepared, 0);
    *finished = result == SQLITE_DONE;
    return finish(s, prepared, result, err);
}
