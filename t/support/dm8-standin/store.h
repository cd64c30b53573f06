/* store.h: one connection to the directory that plays a DM8 server.
 *
 * Failure is sticky: after fail(), the functions here do nothing and return empty results until the
 * next call into the driver. Callers check failed() only before what cannot be taken back. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum dm_error {
    DM_MOUNTED = -510,
    DM_NO_DESTINATION = -810,
    DM_SYNTAX = -2007,
    DM_NO_TABLE = -2106,
    DM_NO_COLUMN = -2111,
    DM_NO_PACKAGE = -2207,
    DM_NOT_STARTED = -2844,
    DM_RUN_OPEN = -2845,
    DM_NO_RUN = -2846,
    DM_NO_FILES = -2847,
    DM_FILE_LISTED = -2848,
    DM_FILE_NOT_LISTED = -2849,
    DM_ADDED_LATE = -2853,
    DM_NO_FILE = -4546,
    DM_DENIED = -5504,
    DM_NO_EXECUTE = -5505,
    DM_UNDO_TOO_OLD = -7120,
    DM_NO_FLASHBACK = -9803,
    DM_CURSOR_OPEN = -70027,
    /* DM8's numbers for the following are not confirmed, so a reader must not depend on them. */
    DM_OTHER = -1,
    DM_EXISTS = -2124,
    DM_LOGIN = -2501,
    DM_BAD_VALUE = -6111,
    DM_LOCKED = -6407,
    DM_DUPLICATE = -6602,
    DM_LOST = -70019,
    DM_UNREACHABLE = -70028,
};

struct diagnostic {
    int code; /* 0: none */
    char state[6];
    char text[400];
};

/* Allocations that are freed together. */
struct pool {
    struct pool_block *blocks;
};

void *pool_alloc(struct pool *pool, size_t size); /* zeroed, with a NUL beyond its end */
char *pool_copy(struct pool *pool, const void *bytes, size_t size);
char *pool_take(struct pool *pool, sqlite3_str *text);
void pool_clear(struct pool *pool);
void *resize(void *array, size_t size);

/* An integer has its digits in bytes as well, except while it is streamed. */
struct value {
    int type; /* SQLITE_NULL, SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB */
    int64_t number;
    const char *bytes;
    size_t size;
};

struct value value_text(const char *text);
struct value value_of_column(sqlite3_stmt *query, int column);
void value_bind(sqlite3_stmt *query, int position, const struct value *value);

struct rows {
    size_t count, width;
    struct value *cells;
};

struct value *row_at(struct rows rows, size_t index);

enum {
    PREPARED_COUNT = 256
};

struct session {
    char *dir, *user, *schema;
    int64_t id;
    bool admin; /* may use the controls, and is spared their faults */
    bool autocommit;
    sqlite3 *db;
    sqlite3 *mining_db; /* streams the mining view, so that db never holds an old snapshot */
    sqlite3_stmt *prepared[PREPARED_COUNT]; /* recent queries of db_rows, by a hash of the SQL */
    int lock_fd;
    struct diagnostic diagnostic;
    struct pool pool; /* lives as long as one call */
    struct pool settings_pool;
    struct rows settings;
    int64_t drops, crashes; /* the settings of these names at the time of connecting */
    bool lost;
    bool exact_chars; /* in the statement in hand, the padding of a CHAR counts */
    _Atomic bool cancelled, cancel_hangs; /* shared with the thread that calls SQLCancel */
    struct archive *archive;
    struct transaction *transaction;
    struct mining *mining;
};

bool fail(struct session *s, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool failed(const struct session *s);

/* These take the formats of sqlite3_mprintf, and give results that live in s->pool. */
char *format(struct session *s, const char *format, ...);
void db_run(struct session *s, const char *format, ...);
struct rows db_rows(struct session *s, const char *format, ...);
int64_t db_number(struct session *s, const char *format, ...); /* 0 if there is no row */

sqlite3_stmt *db_prepare(struct session *s, sqlite3 *db, const char *sql);
bool db_step(struct session *s, sqlite3_stmt *query);
struct rows db_collect(struct session *s, sqlite3_stmt *query, struct pool *pool);

/* Writers take turns. db_end commits unless the session has failed. */
void db_begin(struct session *s);
void db_end(struct session *s);

void settings_load(struct session *s);
const char *setting_text(const struct session *s, const char *name); /* "" if absent */
int64_t setting(const struct session *s, const char *name);
void setting_store(struct session *s, const char *name, int64_t value);
int64_t setting_next(struct session *s, const char *name); /* counts up by one */

/* Replaces a one-number file in the directory, for tests to watch. */
void store_note(struct session *s, const char *name, int64_t number);
