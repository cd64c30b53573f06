#include "cluster/zk.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include <zookeeper/zookeeper.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "cluster/settings.h"
#include "cluster/tunnel.h"
#include "protocol/alloc.h"

enum {
    CONNECT_MS = 1000, /* before silence counts as a failure, and between tries */
    POLL_MS = 250,
    RENEWALS = 6, /* in one session timeout */
    MAX_PATH_BYTES = 4096,
    REFUSED_MS = 2000, /* the least time between sessions that are refused */
    MAX_IDS = 2,       /* of a login: for its password and the previous one */
};

struct zk {
    struct zk_setup setup;
    const struct server_settings *settings;
    zhandle_t *handle;
    struct resolver *resolver;
    struct buf addresses;  /* that the library has, without TLS */
    bool unresolved;       /* those lack a server, and that has been logged */
    struct tunnel *tunnel; /* NULL without TLS */
    _Atomic int state;     /* as the library last reported it */
    atomic_bool admitted;  /* the server of this connection has answered a request */
    int64_t timeout_ms;    /* what the server granted, or 0 before it has */
    int64_t opened_ms, renewed_ms, due_ms;
    int64_t silent_since_ms; /* 0 while it answers */
    bool logged_in, lost;
    struct error refusal; /* why this session is of no more use; else its cause is empty */
    char *ids[MAX_IDS];   /* of the scheme "digest" */
    size_t id_count;
};

struct acl {
    struct ACL_vector vector;
    struct ACL entries[MAX_IDS + 1];
};

/* What matters of the library's log comes back in the results of its calls. */
static void ignore_message(const char *message)
{
    (void)message;
}

static void on_event(zhandle_t *handle, int type, int state, const char *path, void *arg)
{
    struct zk *z = arg;
    (void)handle;
    if (type == ZOO_SESSION_EVENT) {
        z->admitted = false;
        z->state = state;
    }
    z->setup.on_watch(z->setup.arg, type == ZOO_SESSION_EVENT ? NULL : path);
}

struct zk *zk_new(const struct zk_setup *setup)
{
    struct zk *z = xcalloc(1, sizeof *z);
    z->setup = *setup;
    z->settings = setup->settings;
    z->resolver = resolver_new();
    zoo_set_debug_level((ZooLogLevel)0);
    return z;
}

void zk_end(struct zk *z)
{
    *z->setup.lease_ms = 0;
    if (z->handle)
        zookeeper_close(z->handle);
    tunnel_close(z->tunnel);
    z->handle = NULL;
    z->tunnel = NULL;
    z->refusal.cause[0] = '\0';
    z->state = 0;
    z->timeout_ms = z->renewed_ms = z->due_ms = z->silent_since_ms = 0;
    z->logged_in = z->lost = false;
}

void zk_free(struct zk *z)
{
    zk_end(z);
    resolver_free(z->resolver);
    buf_free(&z->addresses);
    for (size_t n = 0; n < z->id_count; n++)
        free(z->ids[n]);
    free(z);
}

void zk_abandon(struct zk *z, const struct error *reason)
{
    z->refusal = *reason;
    z->due_ms = 0;
}

bool zk_has_login(const struct zk *z)
{
    return z->settings->cluster->zookeeper.user != NULL;
}

static bool unreachable(const struct zk *z, struct error *err)
{
    if (z->tunnel && tunnel_failing(z->tunnel, err))
        return false;
    error_retry(err, "ZooKeeper at %s does not answer", z->settings->zk_servers);
    return error_hint(err, "Check canal.zkServers, the network, and that ZooKeeper has a quorum.%s",
                      z->tunnel ? "" : " Its secureClientPort needs canald.zookeeper.tls=true.");
}

static bool refuse_session(struct zk *z, struct error *err)
{
    if (zk_has_login(z)) {
        error_set(err, "ZooKeeper at %s does not accept a login by the scheme digest",
                  z->settings->zk_servers);
        error_hint(err, "Enable its DigestAuthenticationProvider, and name digest in its "
                        "enforce.auth.schemes if it has that setting. canald has no SASL.");
    } else {
        error_set(err, "ZooKeeper at %s accepts no session without a login",
                  z->settings->zk_servers);
        error_hint(err, "Set canald.zookeeper.user and canald.zookeeper.password.");
    }
    zk_abandon(z, err);
    return false;
}

/* ZooKeeper takes any password, so a wrong one shows only when a node refuses it. */
static bool refuse_node(const struct zk *z, const char *action, const char *path, struct error *err)
{
    if (!zk_has_login(z)) {
        error_set(err, "cannot %s %s in ZooKeeper without a login", action, path);
        return error_hint(err, "Set canald.zookeeper.user and canald.zookeeper.password as on the "
                               "other servers, and restart.");
    }
    error_set(err, "cannot %s %s in ZooKeeper: the login of \"%s\" is not the one in its ACL",
              action, path, z->settings->cluster->zookeeper.user);
    return error_hint(err, "Correct canald.zookeeper.user or the password, and restart. To change "
                           "the password, also set canald.zookeeper.previous.password.file.");
}

static bool fail(struct zk *z, int code, const char *action, const char *path, struct error *err)
{
    switch (code) {
    case ZCONNECTIONLOSS:
    case ZOPERATIONTIMEOUT:
    case ZINVALIDSTATE:
    case ZMARSHALLINGERROR:
    case ZSESSIONEXPIRED:
    case ZSESSIONMOVED:
    case ZCLOSING:
    case ZTHROTTLEDOP:
        return unreachable(z, err);
    case ZNONODE:
    case ZNODEEXISTS:
    case ZBADVERSION:
    case ZNOTEMPTY:
        return error_retry(err, "cannot %s %s in ZooKeeper: %s", action, path, zerror(code));
    case ZAUTHFAILED:
    case ZSESSIONCLOSEDREQUIRESASLAUTH:
        return refuse_session(z, err);
    case ZNOAUTH:
        return refuse_node(z, action, path, err);
    default:
        return error_set(err, "cannot %s %s in ZooKeeper: %s", action, path, zerror(code));
    }
}

/* The result may point into acl. */
static struct ACL_vector *choose_acl(const struct zk *z, const char *path, struct acl *acl)
{
    static char digest[] = "digest";
    if (!zk_has_login(z))
        return &ZOO_OPEN_ACL_UNSAFE;
    struct ACL *next = acl->entries;
    for (size_t n = 0; n < z->id_count; n++)
        *next++ = (struct ACL){ ZOO_PERM_ALL, { digest, z->ids[n] } };
    if (z->id_count == 0)
        *next++ = (struct ACL){ ZOO_PERM_ALL, ZOO_AUTH_IDS };
    enum zk_access access = z->setup.access(path);
    if (access != ZK_PRIVATE)
        *next++ = (struct ACL){ access == ZK_ANYONE_READS ? ZOO_PERM_READ
                                                          : ZOO_PERM_CREATE | ZOO_PERM_DELETE,
                                ZOO_ANYONE_ID_UNSAFE };
    acl->vector = (struct ACL_vector){ (int32_t)(next - acl->entries), acl->entries };
    return &acl->vector;
}

static void init_op(const struct zk_step *s, const struct ACL_vector *acl, zoo_op_t *op,
                    char *created)
{
    const char *data = s->data.data ? (const char *)s->data.data : "";
    if (s->action == ZK_CHECK)
        zoo_check_op_init(op, s->path, s->version);
    else if (s->action == ZK_DELETE)
        zoo_delete_op_init(op, s->path, s->version);
    else if (s->action == ZK_SET)
        zoo_set_op_init(op, s->path, data, (int)s->data.size, s->version, NULL);
    else
        zoo_create_op_init(op, s->path, data, (int)s->data.size, acl,
                           s->action == ZK_CREATE ? ZOO_PERSISTENT : ZOO_EPHEMERAL, created,
                           MAX_PATH_BYTES);
}

static int add_login(struct zk *z, const char *password)
{
    char *login = xasprintf("%s:%s", z->settings->cluster->zookeeper.user, password);
    int code = zoo_add_auth(z->handle, "digest", login, (int)strlen(login), NULL, NULL);
    free(login);
    return code;
}

/* The library refuses a login between two connections, so it is given with the session's first
 * request. The library then keeps it, and sends it first on each later connection. */
static int log_in(struct zk *z)
{
    const struct zookeeper_settings *s = &z->settings->cluster->zookeeper;
    if (!s->user || z->logged_in)
        return ZOK;
    int code = add_login(z, s->password);
    if (code == ZOK && s->previous_password)
        code = add_login(z, s->previous_password);
    z->logged_in = code == ZOK;
    return code;
}

/* A server that enforces logins refuses the first request of a session without one. The library
 * aborts if that request is a transaction, so each connection begins with a read. */
static int ask_admission(struct zk *z)
{
    if (atomic_exchange(&z->admitted, true))
        return ZOK;
    int code = zoo_exists(z->handle, "/", 0, NULL);
    if (code == ZOK || code == ZNONODE)
        return ZOK;
    z->admitted = false;
    return code;
}

/* Unlike a read, this goes through ZooKeeper's leader, which decides when a session expires. The
 * lease leaves a third of the timeout for clocks that run apart, and for resigning. */
static int run_ops(struct zk *z, const zoo_op_t *ops, size_t count, zoo_op_result_t *results)
{
    int64_t sent_ms = clock_ms();
    int code = z->handle ? log_in(z) : ZINVALIDSTATE;
    if (code == ZOK)
        code = ask_admission(z);
    if (code == ZOK)
        code = zoo_multi(z->handle, (int)count, ops, results);
    if (code == ZOK) {
        z->renewed_ms = sent_ms;
        *z->setup.lease_ms = sent_ms + z->timeout_ms * 2 / 3;
    }
    return code;
}

static bool renew_if_due(struct zk *z, struct error *err)
{
    zoo_op_t op;
    zoo_op_result_t result = { 0 };
    if (z->state != ZOO_CONNECTED_STATE)
        return unreachable(z, err);
    if (z->renewed_ms != 0 && clock_ms() < z->renewed_ms + z->timeout_ms / RENEWALS)
        return true;
    zoo_check_op_init(&op, "/", ZK_ANY);
    int code = run_ops(z, &op, 1, &result);
    if (code != ZNONODE)
        return code == ZOK || fail(z, code, "read", "/", err);
    error_set(err, "ZooKeeper has no node for the path at the end of %s", z->settings->zk_servers);
    return error_hint(err, "Create it, or correct canal.zkServers.");
}

/* Appends canal.zkServers, without its path, and with the known addresses in place of each name.
 * Given a name, the library would wait for DNS on the thread that carries the session. */
static bool list_addresses(struct zk *z, struct buf *out, struct error *err)
{
    const char *list = z->settings->zk_servers;
    struct span rest = { (const uint8_t *)list, strcspn(list, "/") };
    struct buf found = { 0 };
    bool all = true;
    for (struct span item; text_next_item(&rest, ',', &item); found.size = 0) {
        char *host = text_copy(item), *port = strrchr(host, ':');
        *port++ = '\0';
        all &= resolver_find(z->resolver, host, &found, err);
        for (size_t at = 0; at < found.size; at += strlen((char *)found.data + at) + 1)
            buf_printf(out, "%s%s:%s", out->size > 0 ? "," : "", (char *)found.data + at, port);
        free(host);
    }
    buf_free(&found);
    if (!all && out->size > 0 && !z->unresolved)
        log_failure(LOG_LEVEL_WARNING, NULL, "trying the other servers", err);
    z->unresolved = !all && out->size > 0;
    return out->size > 0;
}

/* A server that does not answer may have a new address. */
static void update_addresses(struct zk *z)
{
    struct buf now = { 0 };
    struct error unused;
    if (list_addresses(z, &now, &unused) && !span_equal(buf_span(&now), buf_span(&z->addresses)) &&
        zoo_set_servers(z->handle, buf_text(&now)) == ZOK) {
        z->addresses.size = 0;
        buf_add_span(&z->addresses, buf_span(&now));
    }
    buf_free(&now);
}

/* What the library is to connect to, which the caller frees, or NULL. */
static char *choose_servers(struct zk *z, struct error *err)
{
    if (z->settings->cluster->zookeeper.tls) {
        if (!z->tunnel)
            z->tunnel = tunnel_open(z->settings, z->resolver, err);
        return z->tunnel ? xstrdup(tunnel_address(z->tunnel)) : NULL;
    }
    z->addresses.size = 0;
    if (!list_addresses(z, &z->addresses, err))
        return NULL;
    return xasprintf("%s%s", buf_text(&z->addresses), strchrnul(z->settings->zk_servers, '/'));
}

static bool open_session(struct zk *z, struct error *err)
{
    char *servers = choose_servers(z, err);
    z->opened_ms = clock_ms();
    z->due_ms = z->opened_ms + CONNECT_MS;
    if (!servers)
        return false;
    z->handle = zookeeper_init2(servers, on_event, (int)z->settings->cluster->session_ms, NULL, z,
                                ZOO_NO_LOG_CLIENTENV, ignore_message);
    int failure = errno;
    free(servers);
    if (!z->handle) {
        error_retry(err, "cannot open a session with ZooKeeper at %s: %s", z->settings->zk_servers,
                    strerror(failure));
        return error_hint(err, "Check canal.zkServers.");
    }
    zoo_set_servers_resolution_delay(z->handle, -1); /* never, while it is connected */
    return true;
}

static void note_timeout(struct zk *z)
{
    int64_t granted_ms = zoo_recv_timeout(z->handle);
    if (z->timeout_ms == 0 && granted_ms != z->settings->cluster->session_ms)
        log_warning(NULL,
                    "ZooKeeper grants a session timeout of %" PRId64 " ms, not the %" PRId64
                    " of canald.zookeeper.session.ms",
                    granted_ms, z->settings->cluster->session_ms);
    z->timeout_ms = granted_ms;
}

/* A ZooKeeper that has lost its data never answers an old session, not even to say it is over. */
static bool silent_too_long(struct zk *z)
{
    if (z->silent_since_ms == 0)
        z->silent_since_ms = clock_ms();
    return clock_ms() - z->silent_since_ms >
           2 * (z->timeout_ms ? z->timeout_ms : z->settings->cluster->session_ms);
}

enum zk_session_state zk_poll(struct zk *z, struct error *err)
{
    if (!z->handle && !open_session(z, err))
        return ZK_DOWN;
    if (z->state == ZOO_CONNECTED_STATE)
        note_timeout(z);
    if (!z->lost && !z->refusal.cause[0] && renew_if_due(z, err)) {
        z->due_ms = z->renewed_ms + z->timeout_ms / RENEWALS;
        z->silent_since_ms = 0;
        return ZK_UP;
    }
    z->due_ms = clock_ms() + POLL_MS;
    if (z->state == ZOO_AUTH_FAILED_STATE)
        refuse_session(z, err);
    if (z->refusal.cause[0]) {
        *err = z->refusal;
        z->due_ms = clock_ms() + POLL_MS;
        return clock_ms() < z->opened_ms + REFUSED_MS ? ZK_DOWN : ZK_LOST;
    }
    if (z->state == ZOO_EXPIRED_SESSION_STATE) {
        error_retry(err, "the session with ZooKeeper has expired");
        error_hint(err, "If this server is often held up so long, raise "
                        "canald.zookeeper.session.ms.");
        z->lost = true;
    } else if (z->lost) {
        unreachable(z, err);
    }
    z->lost |= silent_too_long(z);
    if (z->lost)
        return ZK_LOST;
    if (!z->tunnel && z->state != ZOO_CONNECTED_STATE)
        update_addresses(z);
    return err->transient && z->renewed_ms == 0 && clock_ms() - z->opened_ms < CONNECT_MS
               ? ZK_CONNECTING
               : ZK_DOWN;
}

int64_t zk_due_ms(const struct zk *z)
{
    return z->due_ms;
}

static bool read_node(struct zk *z, const char *path, bool watch, struct zk_node *out,
                      struct error *err)
{
    struct Stat stat = { 0 };
    out->data.size = 0;
    if (!renew_if_due(z, err))
        return false;
    int code = zoo_exists(z->handle, path, watch, &stat);
    for (int room = 0; code == ZOK && stat.dataLength > room;) {
        int size = room = stat.dataLength;
        out->data.size = 0;
        code = zoo_get(z->handle, path, 0, (char *)buf_reserve(&out->data, (size_t)room), &size,
                       &stat);
        out->data.size = code == ZOK && size > 0 ? (size_t)size : 0;
    }
    out->exists = code == ZOK;
    out->mine = out->exists && stat.ephemeralOwner == zoo_client_id(z->handle)->client_id;
    out->owner = stat.ephemeralOwner;
    out->version = stat.version;
    out->children = stat.numChildren;
    out->written = stat.mzxid;
    out->created_ms = stat.ctime;
    return code == ZOK || code == ZNONODE || fail(z, code, "read", path, err);
}

bool zk_read(struct zk *z, const char *path, struct zk_node *out, struct error *err)
{
    return read_node(z, path, false, out, err);
}

bool zk_watch(struct zk *z, const char *path, struct zk_node *out, struct error *err)
{
    return read_node(z, path, true, out, err);
}

bool zk_list(struct zk *z, const char *path, struct buf *out, struct error *err)
{
    struct String_vector names = { 0 };
    if (!renew_if_due(z, err))
        return false;
    int code = zoo_get_children(z->handle, path, 0, &names);
    for (int32_t n = 0; code == ZOK && n < names.count; n++)
        buf_printf(out, "%s/%s%c", path, names.data[n], '\0');
    deallocate_String_vector(&names);
    return code == ZOK || code == ZNONODE || fail(z, code, "list", path, err);
}

bool zk_numbers(struct zk *z, const char *path, struct buf *out, struct error *err)
{
    struct buf paths = { 0 };
    bool good = zk_list(z, path, &paths, err);
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        const char *name = (char *)paths.data + at + strlen(path) + 1;
        uint64_t number;
        if (number_parse(span_of(name), &number) && number <= INT64_MAX)
            buf_add(out, &number, sizeof number);
    }
    buf_free(&paths);
    return good;
}

bool zk_learn_ids(struct zk *z, const char *path, struct error *err)
{
    struct ACL_vector found = { 0 };
    struct Stat stat;
    if (z->id_count > 0)
        return true;
    int code = zoo_get_acl(z->handle, path, &found, &stat);
    for (int32_t n = 0; code == ZOK && n < found.count && z->id_count < MAX_IDS; n++) {
        if (strcmp(found.data[n].id.scheme, "digest") == 0)
            z->ids[z->id_count++] = xstrdup(found.data[n].id.id);
    }
    deallocate_ACL_vector(&found);
    return code == ZOK || fail(z, code, "read the ACL of", path, err);
}

static bool same_acl(const struct ACL_vector *a, const struct ACL_vector *b)
{
    bool same = a->count == b->count;
    for (int32_t n = 0; same && n < a->count; n++) {
        const struct ACL *x = &a->data[n], *y = &b->data[n];
        same = x->perms == y->perms && strcmp(x->id.scheme, y->id.scheme) == 0 &&
               strcmp(x->id.id, y->id.id) == 0;
    }
    return same;
}

bool zk_set_acl(struct zk *z, const char *path, bool *changed, struct error *err)
{
    struct ACL_vector found = { 0 };
    struct Stat stat;
    struct acl acl;
    struct ACL_vector *wanted = choose_acl(z, path, &acl);
    if (!renew_if_due(z, err))
        return false;
    int code = zoo_get_acl(z->handle, path, &found, &stat);
    if (code == ZOK && !same_acl(&found, wanted)) {
        code = zoo_set_acl(z->handle, path, ZK_ANY, wanted);
        *changed = true;
    }
    deallocate_ACL_vector(&found);
    return code == ZOK || code == ZNONODE || fail(z, code, "set the ACL of", path, err);
}

static int make_node(struct zk *z, const char *path)
{
    struct acl acl;
    int code = zoo_exists(z->handle, path, 0, NULL);
    if (code == ZNONODE)
        code =
            zoo_create(z->handle, path, "", 0, choose_acl(z, path, &acl), ZOO_PERSISTENT, NULL, 0);
    return code == ZNODEEXISTS ? ZOK : code;
}

bool zk_make(struct zk *z, const char *path, struct error *err)
{
    if (!renew_if_due(z, err))
        return false;
    int code = make_node(z, path);
    if (code != ZNONODE)
        return code == ZOK || fail(z, code, "create", path, err);
    const char *end = path;
    do {
        end = strchrnul(end + 1, '/');
        char *part = xstrndup(path, (size_t)(end - path));
        code = make_node(z, part);
        if (code != ZOK)
            fail(z, code, "create", part, err);
        free(part);
    } while (code == ZOK && *end);
    return code == ZOK;
}

void zk_add(struct zk_batch *b, enum zk_action action, int32_t version, struct span data,
            const char *path_format, ...)
{
    assert(b->count < ZK_MAX_STEPS);
    struct zk_step *s = &b->steps[b->count++];
    *s = (struct zk_step){ .action = action, .version = version, .data = data };
    va_list args;
    va_start(args, path_format);
    if (vasprintf(&s->path, path_format, args) < 0)
        xcheck(NULL);
    va_end(args);
}

void zk_discard(struct zk_batch *b)
{
    while (b->count > 0)
        free(b->steps[--b->count].path);
}

bool zk_commit(struct zk *z, struct zk_batch *b, struct error *err)
{
    zoo_op_t ops[ZK_MAX_STEPS];
    zoo_op_result_t results[ZK_MAX_STEPS] = { 0 };
    struct acl acls[ZK_MAX_STEPS];
    char created[MAX_PATH_BYTES];
    for (size_t n = 0; n < b->count; n++)
        init_op(&b->steps[n], choose_acl(z, b->steps[n].path, &acls[n]), &ops[n], created);
    int code =
        z->state == ZOO_CONNECTED_STATE ? run_ops(z, ops, b->count, results) : ZCONNECTIONLOSS;
    size_t failed = 0;
    while (failed + 1 < b->count && results[failed].err != code)
        failed++;
    if (code != ZOK)
        fail(z, code, b->steps[failed].action == ZK_CHECK ? "confirm" : "write",
             b->steps[failed].path, err);
    zk_discard(b);
    return code == ZOK;
}

bool zk_commit_fenced(const struct zk_fence *fence, struct zk_batch *b, struct error *err)
{
    zk_add(b, ZK_CHECK, ZK_ANY, span_of(NULL), "%s", fence->present);
    zk_add(b, ZK_CHECK, fence->version, span_of(NULL), "%s", fence->versioned);
    return zk_commit(fence->zk, b, err);
}
