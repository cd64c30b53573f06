#include "daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

#include <event2/event.h>
#include <event2/thread.h>

#include "admin/admin.h"
#include "admin/reload.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/notify.h"
#include "cluster/cluster.h"
#include "output/output.h"
#include "protocol/alloc.h"

enum {
    /* The port opens when every instance has its start position, or after this long. */
    READY_TIMEOUT_MS = 10 * 1000,
    READY_POLL_US = 2000,
    LISTEN_RETRY_MS = 2000,       /* for a port that a reload has made necessary */
    LAST_ACKS_US = 50 * 1000,     /* at shutdown, for acknowledgements that are on their way */
    LAST_CONFIRMATIONS_MS = 2000, /* the same, for a message queue's confirmations */
    READERS_END_MS = 3000,
    MMAP_THRESHOLD_BYTES = 1 << 20,
};

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct daemon {
    struct config *config;
    const struct server_settings *settings;
    struct event_base *loop;
    struct event *signals[COUNT_OF(handled_signals)], *ready_poll, *watchdog;
    struct state *state;
    struct cluster *cluster;
    struct registry *registry;
    /* NULL until canal.serverMode or an instance's output needs the port for clients. */
    const struct listener_ops *listener_ops;
    void *listener;            /* NULL while the port is not bound */
    struct event *late_listen; /* opens the port if it is first needed after the start */
    bool ready, listen_failed;
    struct reload *reload;
    struct admin *admin;
    int64_t started_ms;
    int status;
};

static bool fail(struct daemon *d, int status, const struct error *err)
{
    log_failure(LOG_LEVEL_ERROR, NULL, NULL, err);
    d->status = status;
    return false;
}

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* By default the allocator keeps the memory that one huge row needed, and does so for each
     * thread. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES);
    mallopt(M_ARENA_MAX, 4);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void on_signal(evutil_socket_t signal_number, short what, void *arg)
{
    struct daemon *d = arg;
    (void)what;
    if (signal_number == SIGHUP) {
        reload_request(d->reload, NULL);
        return;
    }
    notify_send("STOPPING=1");
    log_info(NULL, "stopping on SIG%s", signal_number == SIGTERM ? "TERM" : "INT");
    event_del(d->ready_poll);
    event_del(d->late_listen);
    d->ready = false;
    bool clients = d->listener && d->listener_ops->drain(d->listener);
    event_base_loopexit(d->loop, &(struct timeval){ .tv_usec = clients ? LAST_ACKS_US : 0 });
}

/* Binds the port for clients, if it is needed and not yet bound. */
static bool bind_listener(struct daemon *d, struct error *err)
{
    if (d->listener || !d->listener_ops || d->settings->without_listener)
        return true;
    d->listener = d->listener_ops->open(d->loop, d->settings, d->registry, err);
    return d->listener != NULL;
}

static bool start_listener(struct daemon *d, struct error *err)
{
    return bind_listener(d, err) && (!d->listener || d->listener_ops->start(d->listener, err));
}

/* A failure here must not end the instances that run, so it is logged and tried again. */
static void on_late_listen(evutil_socket_t fd, short what, void *arg)
{
    struct daemon *d = arg;
    struct error err;
    (void)fd;
    (void)what;
    if (start_listener(d, &err))
        return;
    if (!d->listen_failed)
        log_failure(LOG_LEVEL_ERROR, NULL, "canald.output=tcp is not served; will keep trying",
                    &err);
    d->listen_failed = true;
    clock_set_timer(d->late_listen, LISTEN_RETRY_MS);
}

/* Called for each new instance, so it also notes the first one that needs the port. */
static const struct consumer_output_ops *output_of(void *arg, const struct instance_settings *s)
{
    struct daemon *d = arg;
    const struct output_ops *output = output_ops_of(s->output);
    if (output->listener && !d->listener_ops) {
        d->listener_ops = output->listener;
        if (d->ready)
            event_active(d->late_listen, 0, 0);
    }
    return output->consumer;
}

static void on_ready_poll(evutil_socket_t fd, short what, void *arg)
{
    struct daemon *d = arg;
    struct error err;
    (void)fd;
    (void)what;
    if (!registry_ready(d->registry) && clock_ms() - d->started_ms < READY_TIMEOUT_MS)
        return;
    event_del(d->ready_poll);
    if (!start_listener(d, &err)) {
        fail(d, EX_UNAVAILABLE, &err);
        event_base_loopbreak(d->loop);
        return;
    }
    d->ready = true;
    const char *message = output_ops_of(d->settings->output)->ready_message;
    if (message)
        log_info(NULL, "%s", message);
    notify_send("READY=1");
}

/* Tells systemd that the event loop runs. A source or a disk that fails is no reason for a
 * restart. */
static void on_watchdog(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    (void)arg;
    notify_send("WATCHDOG=1");
}

static void start_loop(struct daemon *d)
{
    evthread_use_pthreads();
    d->loop = xcheck(event_base_new());
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        d->signals[i] = xcheck(evsignal_new(d->loop, handled_signals[i], on_signal, d));
        event_add(d->signals[i], NULL);
    }
    d->ready_poll = xcheck(event_new(d->loop, -1, EV_PERSIST, on_ready_poll, d));
    event_add(d->ready_poll, &(struct timeval){ .tv_usec = READY_POLL_US });
    d->late_listen = xcheck(evtimer_new(d->loop, on_late_listen, d));
    d->watchdog = xcheck(event_new(d->loop, -1, EV_PERSIST, on_watchdog, NULL));
    int64_t ms = notify_watchdog_ms();
    if (ms > 0)
        clock_set_timer(d->watchdog, ms);
}

/* Returns false, with d->status set, after logging why. Call stop in either case. */
static bool start(struct daemon *d)
{
    struct error err;
    log_info(NULL, "canald %s is starting, with its state in %s", PACKAGE_VERSION,
             d->settings->state_dir);
    prepare_process();
    start_loop(d);
    d->state = state_open(d->settings->state_dir, d->settings->state_sync, &err);
    if (!d->state)
        return fail(d, err.transient ? EX_UNAVAILABLE : EX_IOERR, &err);
    struct instance_env env = { .loop = d->loop,
                                .state = d->state,
                                .state_dir = d->settings->state_dir,
                                .state_sync = d->settings->state_sync,
                                .output_of = output_of,
                                .output_arg = d };
    if (d->settings->zk_servers) {
        d->cluster = cluster_new(d->settings, &env, &err);
        if (!d->cluster)
            return fail(d, EX_CONFIG, &err);
    }
    d->registry = registry_new(&env);
    if (!bind_listener(d, &err))
        return fail(d, EX_UNAVAILABLE, &err);
    d->reload = reload_start(d->config, &env, d->registry);
    if (!d->reload) {
        d->status = EX_CONFIG;
        return false;
    }
    struct admin_setup admin = { d->loop,  d->settings,   d->registry,
                                 d->state, env.state_dir, d->reload };
    d->admin = admin_new(&admin, &err);
    if (!d->admin)
        return fail(d, EX_UNAVAILABLE, &err);
    if (d->cluster && !cluster_start(d->cluster, d->registry, &err))
        return fail(d, EX_UNAVAILABLE, &err);
    return true;
}

static void stop(struct daemon *d)
{
    struct error err;
    if (d->listener)
        d->listener_ops->free(d->listener);
    int64_t deadline_ms = clock_ms() + LAST_CONFIRMATIONS_MS;
    for (size_t n = 0; d->registry && n < registry_count(d->registry); n++)
        consumer_drain(instance_consumer(registry_at(d->registry, n)), deadline_ms);
    bool all_ended = admin_close(d->admin);
    reload_free(d->reload);
    all_ended &= !d->registry || registry_close(d->registry, READERS_END_MS);
    if (d->state && !state_finish(d->state, &err))
        fail(d, EX_IOERR, &err);
    all_ended &= cluster_close(d->cluster);
    if (!all_ended) {
        log_warning(NULL, "a thread is stuck in a library call; exiting without it");
        _exit(d->status);
    }
    admin_free(d->admin);
    registry_free(d->registry);
    cluster_free(d->cluster);
    state_free(d->state);
    for (size_t i = 0; i < COUNT_OF(d->signals); i++)
        event_free(d->signals[i]);
    event_free(d->ready_poll);
    event_free(d->late_listen);
    event_free(d->watchdog);
    event_base_free(d->loop);
}

int daemon_run(struct config *config)
{
    struct daemon d = { .config = config,
                        .settings = config_server(config),
                        .listener_ops = output_ops_of(config_server(config)->output)->listener,
                        .started_ms = clock_ms() };
    if (start(&d))
        event_base_dispatch(d.loop);
    stop(&d);
    return d.status;
}
