/* What clients and canalctl send, given to a daemon in this process whose one instance has no
 * source to reach. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <event2/event.h>
#include <event2/thread.h>

#include "admin/admin.h"
#include "admin/control_protocol.h"
#include "fuzz.h"
#include "output/canal/connection.h"
#include "protocol/alloc.h"

static struct {
    struct config *config;
    struct instance_env env;
    struct registry *registry;
    struct reload *reload;
    struct admin *admin;
} the;

static void stop_daemon(void)
{
    require(admin_close(the.admin), "the commands end");
    reload_free(the.reload);
    require(registry_close(the.registry, 10000), "the readers end");
    admin_free(the.admin);
    registry_free(the.registry);
    state_free(the.env.state);
    event_base_free(the.env.loop);
    config_free(the.config);
}

static void start_daemon(void)
{
    struct error err;
    if (the.config)
        return;
    scratch_file("daemon/example/instance.properties",
                 span_of("canal.instance.master.address=stand-in:1"));
    scratch_file("daemon/canal.properties",
                 span_of("canal.ip=127.0.0.1\ncanal.destinations=example\n"
                         "canal.metrics.pull.port=0"));
    char *dir = xasprintf("%s/daemon", scratch_dir());
    the.config = xcheck(config_load(dir, &err));
    free(dir);
    const struct server_settings *s = config_server(the.config);
    evthread_use_pthreads();
    the.env = (struct instance_env){ .loop = xcheck(event_base_new()),
                                     .state = xcheck(state_open(s->state_dir, false, &err)),
                                     .state_dir = s->state_dir };
    the.registry = registry_new(&the.env);
    the.reload = xcheck(reload_start(the.config, &the.env, the.registry));
    the.admin = xcheck(admin_new(&(struct admin_setup){ the.env.loop, s, the.registry,
                                                        the.env.state, s->state_dir, the.reload },
                                 &err));
    atexit(stop_daemon);
}

/* Sends the input in two parts, with the daemon running in between, and then hangs up. */
static void converse(int fd, struct input input)
{
    uint8_t reply[4096];
    size_t sizes[] = { input.left / 3, input.left - input.left / 3, 0 };
    for (size_t i = 0; i < COUNT_OF(sizes); input.at += sizes[i++]) {
        if (sizes[i] > 0)
            send(fd, input.at, sizes[i], MSG_DONTWAIT | MSG_NOSIGNAL);
        do
            event_base_loop(the.env.loop, EVLOOP_NONBLOCK);
        while (recv(fd, reply, sizeof reply, MSG_DONTWAIT) > 0);
    }
    close(fd);
    event_base_loop(the.env.loop, EVLOOP_NONBLOCK);
}

/* An option byte, and the bytes of a connection. */
void fuzz_frames(struct input input)
{
    start_daemon();
    unsigned options = take_options(&input);
    struct server_settings settings = *config_server(the.config);
    if (options & 1) {
        settings.user = (char *)"canal";
        settings.passwd = (char *)"E3619321C1A937C46A0D8BD1DAC39F93B27D4458"; /* of "canal" */
        settings.clear_password = options & 2;
    }
    struct connections all = { .loop = the.env.loop,
                               .settings = &settings,
                               .registry = the.registry };
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0, "there is a socket");
    connection_open(&all, pair[0], "fuzzer", NULL);
    converse(pair[1], input);
    connections_close(&all);
}

/* Lines, each of which is sent as a message. One that starts with a blank is sent as it is. */
void fuzz_control(struct input input)
{
    struct buf bytes = { 0 };
    struct sockaddr_un address;
    start_daemon();
    while (input.left > 0) {
        struct span line = take_part(&input, "\n");
        bool raw = line.size > 0 && line.data[0] == ' ';
        if (!raw)
            control_add_head(&bytes, CONTROL_JSON, line.size);
        buf_add(&bytes, line.data + raw, line.size - raw);
    }
    int dir = control_address(the.env.state_dir, &address), fd = socket(AF_UNIX, SOCK_STREAM, 0);
    require(dir >= 0 && fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0,
            "the control socket answers");
    close(dir);
    converse(fd, input_over(buf_span(&bytes)));
    buf_free(&bytes);
}
