/* daemon.h: the daemon's start-up, event loop and shutdown. */
#pragma once

#include "config/config.h"

/* Serves until SIGTERM or SIGINT, and returns the exit status. */
int daemon_run(struct config *config);
