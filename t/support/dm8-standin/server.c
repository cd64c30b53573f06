#include "server.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layout.h"
#include "mining.h"
#include "query.h"
#include "transaction.h"
#include "view.h"

enum {
    HANG_STEP_MS = 20
};

/* A live session holds a lock on the byte of the lock file that has its number. */
static struct flock life_lock(int64_t session, short type)
{
    return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = session, .l_len = 1 };
}

static void roll_back_orphans(struct session *s)
{
    struct rows open = db_rows(s, "SELECT xid, session FROM trx WHERE session <> %lld", s->id);
    for (size_t i = 0; i < open.count; i++) {
        struct flock lock = life_lock(row_at(open, i)[1].number, F_WRLCK);
        if (fcntl(s->lock_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK)
            continue;
        db_begin(s);
        transaction_abort(s, row_at(open, i)[0].number, true);
        write_end(s);
    }
}

static bool matches(struct session *s, const char *name, const char *call)
{
    if (!*setting_text(s, name))
        return false;
    for (char *rest = format(s, "%s", setting_text(s, name)); rest;)
        if (strcasestr(call, strsep(&rest, "|")))
            return true;
    return false;
}

static void hang(struct session *s, const char *call)
{
    s->cancelled = false; /* one that came between two calls is lost */
    s->cancel_hangs = setting(s, "CANCEL_WORKS") == 2;
    store_note(s, "hung", s->id);
    for (int64_t ms = 0; !failed(s) && matches(s, "HANG_ON", call); ms += HANG_STEP_MS) {
        if (setting(s, "HANG_MS") && ms >= setting(s, "HANG_MS"))
            break;
        usleep(HANG_STEP_MS * 1000);
        settings_load(s);
        if (!setting(s, "CANCEL_WORKS") || !atomic_exchange(&s->cancelled, false))
            continue;
        store_note(s, "cancelled", s->id);
        if (setting(s, "CANCEL_WORKS") == 1)
            fail(s, -608, "the statement is cancelled");
    }
    s->cancel_hangs = false;
}

void server_lose(struct session *s)
{
    struct flock lock = life_lock(s->id, F_UNLCK);
    fcntl(s->lock_fd, F_OFD_SETLK, &lock);
    transaction_forget(s);
    s->lost = true;
    fail(s, DM_LOST, "the connection is lost");
}

static void trace(struct session *s, const char *call)
{
    FILE *file = fopen(format(s, "%s/calls", s->dir), "ae");
    if (file) {
        fprintf(file, "%s\n", call);
        fclose(file);
    }
}

void server_hang_if_told(struct session *s, const char *call)
{
    if (!s->admin && matches(s, "HANG_ON", call))
        hang(s, call);
}

void server_enter(struct session *s, const char *call)
{
    settings_load(s);
    if (!s->admin && setting(s, "TRACE"))
        trace(s, call);
    server_hang_if_told(s, call);
    bool dropped = setting(s, "DROPS") != s->drops || setting(s, "DOWN");
    if (s->lost || setting(s, "CRASHES") != s->crashes || (dropped && !s->admin))
        server_lose(s);
    if (!s->admin && matches(s, "FAIL_ON", call))
        fail(s, (int)setting(s, "FAIL_CODE"), "failing as ordered");
    roll_back_orphans(s);
}

static sqlite3 *open_database(struct session *s, int create)
{
    sqlite3 *db = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | create;
    if (sqlite3_open_v2(format(s, "%s/server.db", s->dir), &db, flags, NULL) != SQLITE_OK) {
        fail(s, DM_UNREACHABLE, "no server in %s", s->dir);
        return db;
    }
    sqlite3_busy_timeout(db, 60000);
    sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    query_register(s, db);
    return db;
}

static void create_if_absent(struct session *s)
{
    flock(s->lock_fd, LOCK_EX);
    if (!db_number(s, "SELECT count(*) FROM sqlite_master")) {
        db_run(s, "PRAGMA journal_mode = WAL; BEGIN");
        layout_create(s);
    } else {
        db_run(s, "BEGIN");
    }
    db_end(s);
}

static void open_directory(struct session *s, const struct login *login)
{
    static atomic_uint sessions;
    const char *home = getenv("DM8_STANDIN_HOME");
    if (!home) {
        fail(s, DM_UNREACHABLE, "DM8_STANDIN_HOME is not set");
        return;
    }
    s->dir = sqlite3_mprintf("%s/%s-%s", home, login->server, login->port);
    if (s->admin) {
        mkdir(s->dir, 0777);
        mkdir(format(s, "%s/arch1", s->dir), 0777);
    }
    s->id = (int64_t)getpid() << 24 | (sessions++ & 0xffffff);
    s->lock_fd = open(format(s, "%s/lock", s->dir), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    struct flock lock = life_lock(s->id, F_WRLCK);
    if (s->lock_fd < 0 || fcntl(s->lock_fd, F_OFD_SETLK, &lock) != 0) {
        fail(s, DM_UNREACHABLE, "no server at %s:%s", login->server, login->port);
        return;
    }
    s->db = open_database(s, s->admin ? SQLITE_OPEN_CREATE : 0);
    if (s->admin)
        create_if_absent(s);
    s->mining_db = open_database(s, 0);
    if (!failed(s))
        view_register(s, s->mining_db);
}

void server_connect(struct session *s, const struct login *login)
{
    s->lock_fd = -1;
    s->admin = login->admin;
    s->transaction = memset(resize(NULL, sizeof *s->transaction), 0, sizeof *s->transaction);
    s->mining = memset(resize(NULL, sizeof *s->mining), 0, sizeof *s->mining);
    s->schema = s->user = sqlite3_mprintf("%s", login->user);
    for (char *c = s->user; *c; c++)
        if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    open_directory(s, login);
    settings_load(s);
    s->drops = setting(s, "DROPS");
    s->crashes = setting(s, "CRASHES");
    if (setting(s, "DOWN") && !s->admin)
        fail(s, DM_UNREACHABLE, "no server at %s:%s", login->server, login->port);
    if (failed(s))
        return;
    server_enter(s, "CONNECT");
    if (!db_number(s, "SELECT 1 FROM account WHERE name = %Q AND password = %Q", s->user,
                   login->password))
        fail(s, DM_LOGIN, "wrong user name or password");
    catalog_require(s, "CREATE SESSION");
    s->mining->started = !s->admin && setting(s, "RUN_LEFT_OPEN");
}

void server_disconnect(struct session *s)
{
    transaction_forget(s);
    mining_clear(s);
    free(s->transaction);
    free(s->mining);
    for (size_t i = 0; i < PREPARED_COUNT; i++)
        sqlite3_finalize(s->prepared[i]);
    sqlite3_close_v2(s->mining_db);
    sqlite3_close_v2(s->db);
    if (s->lock_fd >= 0)
        close(s->lock_fd);
    sqlite3_free(s->dir);
    sqlite3_free(s->user);
    pool_clear(&s->pool);
    pool_clear(&s->settings_pool);
    *s = (struct session){ .autocommit = s->autocommit, .diagnostic = s->diagnostic };
}
