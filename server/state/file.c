#include "state/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sqlite3.h>

#include "base/crash.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "state/backup.h"
#include "state/checksum.h"

enum {
    APPLICATION_ID = 0x636E6C64, /* "cnld" */
};

/* migrations[n] upgrades format n to format n + 1. Released steps are never edited. */
static const char *const migrations[] = {
    "CREATE TABLE instance (name TEXT PRIMARY KEY, source TEXT, cursor TEXT, filter TEXT,"
    "  batch_limit INTEGER NOT NULL, paused INTEGER NOT NULL, seal INTEGER) WITHOUT ROWID;"
    "CREATE TABLE subscription (instance TEXT, client INTEGER,"
    "  PRIMARY KEY (instance, client)) WITHOUT ROWID;"
    "CREATE TABLE record (instance TEXT, key BLOB, value BLOB NOT NULL, seal INTEGER,"
    "  PRIMARY KEY (instance, key)) WITHOUT ROWID;",
};

enum prepared_sql {
    GET_INSTANCES,
    GET_CLIENTS,
    GET_RECORDS,
    PUT_INSTANCE,
    PUT_CLIENT,
    PUT_RECORD,
    DROP_CLIENTS,
    DROP_RECORD,
    DROP_RECORDS,
    PREPARED_COUNT
};

static const char *const sql_texts[PREPARED_COUNT] = {
    [GET_INSTANCES] = "SELECT name, source, cursor, filter, batch_limit, paused FROM instance",
    [GET_CLIENTS] = "SELECT client FROM subscription WHERE instance = ?",
    [GET_RECORDS] = "SELECT key, value FROM record WHERE instance = ? AND key >= ? AND key < ?",
    [PUT_INSTANCE] =
        ("REPLACE INTO instance VALUES (?1, ?2, ?3, ?4, ?5, ?6, seal(?1, ?2, ?3, ?4, ?5, ?6))"),
    [PUT_CLIENT] = "INSERT INTO subscription VALUES (?, ?)",
    [PUT_RECORD] = "REPLACE INTO record VALUES (?1, ?2, ?3, seal(?1, ?2, ?3))",
    [DROP_CLIENTS] = "DELETE FROM subscription WHERE instance = ?",
    [DROP_RECORD] = "DELETE FROM record WHERE instance = ? AND key = ?",
    [DROP_RECORDS] = "DELETE FROM record WHERE instance = ?",
};

struct state_file {
    char *path;
    int dir; /* holds the lock */
    sqlite3 *db;
    sqlite3_stmt *prepared[PREPARED_COUNT];
    bool synced; /* the write-ahead log has nothing that a power cut would undo */
    struct backup *backup;
};

static bool run_sql(struct state_file *f, const char *sql)
{
    return sqlite3_exec(f->db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool refuse_damaged(const struct state_file *f, const char *why, struct error *err)
{
    error_set(err, "the state file %s is damaged: %s", f->path, why);
    return error_hint(err,
                      "It has been left as it is. Go back to its last copy, state.db" BACKUP_SUFFIX
                      ", as canald(8) describes under STATE.");
}

static bool fail(const struct state_file *f, const char *action, struct error *err)
{
    int code = sqlite3_errcode(f->db);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return refuse_damaged(f, sqlite3_errmsg(f->db), err);
    error_set(err, "cannot %s the state file %s: %s", action, f->path, sqlite3_errmsg(f->db));
    return error_hint(err, "Check that disk's free space, and that canald's user owns the folder.");
}

static bool lock_directory(struct state_file *f, const char *dir, struct error *err)
{
    if ((mkdir(dir, 0700) != 0 && errno != EEXIST) ||
        (f->dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        error_set(err, "cannot open the state directory %s: %s", dir, strerror(errno));
        return error_hint(err, "Make it for canald's user, or set canald.state.dir.");
    }
    if (flock(f->dir, LOCK_EX | LOCK_NB) != 0) {
        error_retry(err, "the state directory %s is in use by another canald", dir);
        return error_hint(err, "Stop that one, or give this one a canald.state.dir of its own.");
    }
    return true;
}

/* The first cell of a query's result. The caller frees it. */
static char *query_text(struct state_file *f, const char *sql)
{
    sqlite3_stmt *query;
    char *answer = NULL;
    if (sqlite3_prepare_v2(f->db, sql, -1, &query, NULL) != SQLITE_OK)
        return NULL;
    if (sqlite3_step(query) == SQLITE_ROW)
        answer = xstrdup((const char *)sqlite3_column_text(query, 0));
    sqlite3_finalize(query);
    return answer;
}

static bool migrate(struct state_file *f, size_t format)
{
    bool good = true;
    for (; good && format < COUNT_OF(migrations); format++) {
        char *sql =
            xasprintf("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT",
                      migrations[format], APPLICATION_ID, format + 1);
        good = run_sql(f, sql);
        free(sql);
    }
    return good;
}

/* The file appears whole or not at all, so that an empty one can only mean damage. */
static bool create(struct state_file *f, struct error *err)
{
    char *new_path = xasprintf("%s.new", f->path);
    int fd = open(new_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool good = fd >= 0 && close(fd) == 0;
    bool created = good &&
                   sqlite3_open_v2(new_path, &f->db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK &&
                   run_sql(f, "PRAGMA journal_mode = MEMORY") && migrate(f, 0);
    crash_point("state-created");
    if (good && !created)
        fail(f, "create", err);
    sqlite3_close(f->db);
    f->db = NULL;
    if (!good || (created && (rename(new_path, f->path) != 0 || fsync(f->dir) != 0))) {
        error_set(err, "cannot create the state file %s: %s", f->path, strerror(errno));
        created = error_hint(err, "Give the folder to canald's user, or set canald.state.dir.");
    }
    free(new_path);
    return created;
}

/* A missing file whose backup exists is not created again: the instances would skip to the end of
 * their sources. */
static bool find_or_create(struct state_file *f, struct error *err)
{
    if (faccessat(f->dir, "state.db", F_OK, 0) == 0 || errno != ENOENT)
        return true;
    if (faccessat(f->dir, "state.db" BACKUP_SUFFIX, F_OK, 0) == 0)
        return refuse_damaged(f, "it is missing", err);
    return create(f, err);
}

static bool validate_file(struct state_file *f, size_t *format, struct error *err)
{
    char *id = query_text(f, "PRAGMA application_id");
    char *version = id ? query_text(f, "PRAGMA user_version") : NULL;
    char *integrity = version ? query_text(f, "PRAGMA quick_check(1)") : NULL;
    bool good = false;
    *format = version ? strtoul(version, NULL, 10) : 0;
    if (!integrity) {
        fail(f, "read", err);
    } else if (strtol(id, NULL, 10) != APPLICATION_ID || *format == 0) {
        refuse_damaged(f, "it is empty, or is not canald's", err);
    } else if (*format > COUNT_OF(migrations)) {
        error_set(err, "the state file %s has format %zu, and this canald knows formats up to %zu",
                  f->path, *format, COUNT_OF(migrations));
        error_hint(err, "It has been left as it is. Run the newer canald that wrote it.");
    } else {
        const char *why = strcmp(integrity, "ok") == 0 ? checksum_verify_rows(f->db) : integrity;
        good = !why || refuse_damaged(f, why, err);
    }
    free(id);
    free(version);
    free(integrity);
    return good;
}

static bool open_database(struct state_file *f, struct error *err)
{
    size_t format;
    if (sqlite3_open_v2(f->path, &f->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail(f, "open", err);
    sqlite3_db_config(f->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_timeout(f->db, 1000);
    checksum_register(f->db);
    if (!validate_file(f, &format, err))
        return false;
    if (!run_sql(f,
                 "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512;"
                 "PRAGMA journal_size_limit = 8388608; PRAGMA shrink_memory") ||
        !migrate(f, format) || !run_sql(f, "PRAGMA synchronous = NORMAL"))
        return fail(f, "write", err);
    for (size_t i = 0; i < PREPARED_COUNT; i++) {
        if (sqlite3_prepare_v2(f->db, sql_texts[i], -1, &f->prepared[i], NULL) != SQLITE_OK)
            return refuse_damaged(f, sqlite3_errmsg(f->db), err);
    }
    sqlite3_db_config(f->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    f->backup = backup_start(f->path);
    return true;
}

struct state_file *state_file_open(const char *dir, struct error *err)
{
    struct state_file *f = xcalloc(1, sizeof *f);
    f->dir = -1;
    f->path = xasprintf("%s/state.db", dir);
    if (lock_directory(f, dir, err) && find_or_create(f, err) && open_database(f, err))
        return f;
    state_file_close(f);
    return NULL;
}

bool state_file_has_cursor(const char *dir, const char *instance, bool *stored, struct error *err)
{
    struct state_file f = { .path = xasprintf("%s/state.db", dir) };
    char *sql =
        xcheck(sqlite3_mprintf("SELECT count(cursor) FROM instance WHERE name = %Q", instance));
    char *count = NULL;
    if (access(f.path, F_OK) != 0 && errno == ENOENT)
        count = xstrdup("0");
    else if (sqlite3_open_v2(f.path, &f.db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK)
        count = query_text(&f, sql);
    bool good = count || fail(&f, "read", err);
    *stored = count && strcmp(count, "0") != 0;
    free(count);
    sqlite3_free(sql);
    sqlite3_close(f.db);
    free(f.path);
    return good;
}

void state_file_close(struct state_file *f)
{
    if (!f)
        return;
    backup_finish(f->backup);
    for (size_t i = 0; i < PREPARED_COUNT; i++)
        sqlite3_finalize(f->prepared[i]);
    sqlite3_close(f->db);
    if (f->dir >= 0)
        close(f->dir);
    free(f->path);
    free(f);
}

/* Returns a prepared query, with the instance's name as its first parameter. */
static sqlite3_stmt *bind_instance(struct state_file *f, enum prepared_sql which,
                                   const char *instance)
{
    sqlite3_bind_text(f->prepared[which], 1, instance, -1, SQLITE_STATIC);
    return f->prepared[which];
}

static bool reset_query(sqlite3_stmt *query)
{
    return sqlite3_reset(query) == SQLITE_OK;
}

static bool execute(sqlite3_stmt *query)
{
    sqlite3_step(query);
    return reset_query(query);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static struct span blob_at(sqlite3_stmt *row, int column)
{
    const uint8_t *data = sqlite3_column_blob(row, column);
    return data ? (struct span){ data, (size_t)sqlite3_column_bytes(row, column) } : span_of("");
}

bool state_file_instances(struct state_file *f, void (*visit)(void *arg, struct state_row row),
                          void *arg, struct error *err)
{
    sqlite3_stmt *query = f->prepared[GET_INSTANCES];
    bool good = true;
    while (good && sqlite3_step(query) == SQLITE_ROW) {
        const char *name = text_at(query, 0), *cursor = text_at(query, 2);
        struct state_row row = { .name = xstrdup(name ? name : ""),
                                 .source = xstrdup(text_at(query, 1)),
                                 .cursor = cursor && cursor[0] ? xstrdup(cursor) : NULL,
                                 .filter = xstrdup(text_at(query, 3)),
                                 .batch_limit = sqlite3_column_int64(query, 4),
                                 .paused = sqlite3_column_int(query, 5) != 0 };
        sqlite3_stmt *clients = bind_instance(f, GET_CLIENTS, name);
        while (sqlite3_step(clients) == SQLITE_ROW) {
            int16_t id = (int16_t)sqlite3_column_int(clients, 0);
            buf_add(&row.clients, &id, sizeof id);
        }
        good = reset_query(clients);
        visit(arg, row);
    }
    return (good && reset_query(query)) || fail(f, "read", err);
}

bool state_file_records(struct state_file *f, const char *instance, struct key_range keys,
                        void (*visit)(void *arg, struct span key, struct span value), void *arg,
                        struct error *err)
{
    sqlite3_stmt *row = bind_instance(f, GET_RECORDS, instance);
    sqlite3_bind_blob64(row, 2, keys.first.data, keys.first.size, SQLITE_STATIC);
    sqlite3_bind_blob64(row, 3, keys.end.data, keys.end.size, SQLITE_STATIC);
    while (sqlite3_step(row) == SQLITE_ROW)
        visit(arg, blob_at(row, 0), blob_at(row, 1));
    return reset_query(row) || fail(f, "read", err);
}

static bool write_clients(struct state_file *f, const struct state_row *row)
{
    bool good = execute(bind_instance(f, DROP_CLIENTS, row->name));
    for (size_t at = 0; good && at < row->clients.size; at += sizeof(int16_t)) {
        int16_t client;
        memcpy(&client, row->clients.data + at, sizeof client);
        sqlite3_stmt *put = bind_instance(f, PUT_CLIENT, row->name);
        sqlite3_bind_int(put, 2, client);
        good = execute(put);
    }
    return good;
}

static bool write_records(struct state_file *f, const struct state_row *row)
{
    bool good =
        !row->pending.replaces_records || execute(bind_instance(f, DROP_RECORDS, row->name));
    struct span key, value;
    for (struct input c = input_over(buf_span(&row->pending.changes));
         good && write_batch_next(&c, &key, &value);) {
        sqlite3_stmt *change = bind_instance(f, value.data ? PUT_RECORD : DROP_RECORD, row->name);
        sqlite3_bind_blob64(change, 2, key.data, key.size, SQLITE_STATIC);
        if (value.data)
            sqlite3_bind_blob64(change, 3, value.data, value.size, SQLITE_STATIC);
        good = execute(change);
    }
    return good;
}

static bool write_instance(struct state_file *f, const struct state_row *row)
{
    sqlite3_stmt *put = bind_instance(f, PUT_INSTANCE, row->name);
    sqlite3_bind_text(put, 2, row->source, -1, SQLITE_STATIC);
    sqlite3_bind_text(put, 3, row->cursor, -1, SQLITE_STATIC);
    sqlite3_bind_text(put, 4, row->filter, -1, SQLITE_STATIC);
    sqlite3_bind_int64(put, 5, row->batch_limit);
    sqlite3_bind_int(put, 6, row->paused);
    bool good = execute(put);
    crash_point("cursor-written");
    return good && (!row->pending.clients_changed || write_clients(f, row)) &&
           write_records(f, row);
}

static bool commit(struct state_file *f, const struct state_row *instances, size_t count,
                   struct error *err)
{
    f->synced = false;
    crash_point("before-write");
    bool good = run_sql(f, "BEGIN IMMEDIATE");
    for (size_t i = 0; good && i < count; i++)
        good = write_instance(f, &instances[i]);
    crash_point("before-commit");
    if (good && run_sql(f, "COMMIT")) {
        crash_point("after-commit");
        return true;
    }
    fail(f, "write", err);
    run_sql(f, "ROLLBACK");
    return false;
}

/* PRAGMA synchronous would not do: it acts only on a commit that changes a page, and what has to be
 * synced may have been committed already. */
static bool sync_wal(struct state_file *f, struct error *err)
{
    sqlite3_file *wal = NULL;
    int code = sqlite3_file_control(f->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&wal);
    if (code == SQLITE_OK && wal && wal->pMethods)
        code = wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL);
    f->synced = code == SQLITE_OK;
    if (f->synced)
        return true;
    error_set(err, "cannot sync the state file %s: %s", f->path, sqlite3_errstr(code));
    return error_hint(err, "Check that disk's health and free space.");
}

bool state_file_write(struct state_file *f, const struct state_row *instances, size_t count,
                      enum durability durability, struct error *err)
{
    if (count == 0 && f->synced)
        return true;
    if ((count > 0 && !commit(f, instances, count, err)) ||
        (durability != DURABILITY_PLAIN && !sync_wal(f, err)))
        return false;
    backup_note_change(f->backup, durability == DURABILITY_AWAITED);
    return true;
}
