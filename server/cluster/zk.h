/* zk.h: a session with ZooKeeper, and the lease that it gives. One thread; its calls wait.
 *
 * ZooKeeper ends a session no sooner than its timeout after the last request. So each answered
 * write shows that, for a while after it was sent, the session's ephemeral nodes are still there.
 * That while is the lease. It runs out by itself if the process is frozen or cut off. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* What a node allows to sessions without this login. With no login, every node allows all. */
enum zk_access {
    ZK_PRIVATE,
    ZK_ANYONE_READS, /* its data and its children's names */
    ZK_ANYONE_ADDS,  /* children, and deletes them */
};

struct zk_setup {
    const struct server_settings *settings;
    enum zk_access (*access)(const char *path);
    _Atomic int64_t *lease_ms; /* set to the lease's end, by clock_ms */
    /* Called on the library's thread when a watched node changes, or with NULL when the session's
     * state does.
     */
    void (*on_watch)(void *arg, const char *path);
    void *arg;
};

struct zk;
struct zk *zk_new(const struct zk_setup *setup);
void zk_free(struct zk *z);

enum zk_session_state {
    ZK_UP,
    ZK_CONNECTING, /* too early to call it a failure */
    ZK_DOWN,       /* the session may come back */
    ZK_LOST,       /* it will not; this stays so until zk_end */
};

/* Opens a session if there is none, and renews the lease when that is due. Sets err for ZK_DOWN
 * and ZK_LOST. */
enum zk_session_state zk_poll(struct zk *z, struct error *err);
/* When zk_poll should be called again, by clock_ms. */
int64_t zk_due_ms(const struct zk *z);
/* Closes the session, which removes its ephemeral nodes. */
void zk_end(struct zk *z);
/* Has zk_poll report the session as lost, for that reason. */
void zk_abandon(struct zk *z, const struct error *reason);
bool zk_has_login(const struct zk *z);

/* Below, an error is transient if the connection failed or a node was not as expected. */

/* A zeroed one is ready for use. Free its data. */
struct zk_node {
    bool exists;
    bool mine;     /* an ephemeral node of this session */
    int64_t owner; /* the session of an ephemeral node */
    int32_t version, children;
    int64_t written;    /* the number of the transaction that last wrote it */
    int64_t created_ms; /* by ZooKeeper's wall clock */
    struct buf data;
};

/* A node that is missing is no error. */
MUST_CHECK bool zk_read(struct zk *z, const char *path, struct zk_node *out, struct error *err);
/* The same, and on_watch is called at the next change. */
MUST_CHECK bool zk_watch(struct zk *z, const char *path, struct zk_node *out, struct error *err);
/* Appends the path of each child, and a NUL. */
MUST_CHECK bool zk_list(struct zk *z, const char *path, struct buf *out, struct error *err);
/* Appends, as int64_t, the children whose names are numbers. */
MUST_CHECK bool zk_numbers(struct zk *z, const char *path, struct buf *out, struct error *err);
/* Makes an empty node and those above it, unless they exist. */
MUST_CHECK bool zk_make(struct zk *z, const char *path, struct error *err);

/* Only ZooKeeper knows how it digests a password, so the login's ids are taken from the ACL of a
 * node that this process has just created. Until then a new node also lets in the subject of the
 * client certificate, which others may share. */
MUST_CHECK bool zk_learn_ids(struct zk *z, const char *path, struct error *err);
/* Gives a node, if it exists, the ACL that a new one would get. Sets *changed if it had another. */
MUST_CHECK bool zk_set_acl(struct zk *z, const char *path, bool *changed, struct error *err);

enum zk_action {
    ZK_CHECK,
    ZK_CREATE,
    ZK_CREATE_EPHEMERAL,
    ZK_SET,
    ZK_DELETE,
};

enum {
    ZK_ANY = -1, /* as a version */
    ZK_MAX_STEPS = 64,
};

/* Steps that are taken all or not at all. A zeroed one is empty. */
struct zk_batch {
    size_t count;
    struct zk_step {
        enum zk_action action;
        char *path;
        int32_t version;
        struct span data;
    } steps[ZK_MAX_STEPS];
};

/* data must last until the commit. */
PRINTF_LIKE(5)
void zk_add(struct zk_batch *b, enum zk_action action, int32_t version, struct span data,
            const char *path_format, ...);
void zk_discard(struct zk_batch *b);
/* Empties b. If the connection fails, the steps may have been taken all the same. */
MUST_CHECK bool zk_commit(struct zk *z, struct zk_batch *b, struct error *err);

/* The right to write: it holds while the node `present` exists and `versioned` has that version. */
struct zk_fence {
    struct zk *zk;
    const char *present, *versioned;
    int32_t version;
};

MUST_CHECK bool zk_commit_fenced(const struct zk_fence *fence, struct zk_batch *b,
                                 struct error *err);
