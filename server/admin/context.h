/* context.h: what the admin commands and the HTTP port know of the daemon. Event loop only. */
#pragma once

#include "admin/reload.h"

/* Everything that these point to must outlive admin_close. */
struct admin_setup {
    struct event_base *loop;
    const struct server_settings *settings;
    struct registry *registry;
    struct state *state;
    const char *state_dir;
    struct reload *reload;
};

/* What all commands share. */
struct admin_context {
    struct admin_setup daemon;
    int64_t started_ms; /* by the wall clock */
    LIST_HEAD(, command) commands_running;
    size_t backlog_queries;     /* how many are running */
    int64_t backlog_started_ms; /* when the latest began, by clock_ms */
    bool closing;               /* command_close_all has been called */
};
