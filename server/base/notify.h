/* notify.h: tells a service manager how the daemon is, by the protocol of sd_notify(3).
 * That is one datagram, so it needs no library. Without a manager it does nothing. */
#pragma once

#include <stdint.h>

#include "protocol/attributes.h"

/* Sends lines such as "READY=1". Never waits. */
PRINTF_LIKE(1) void notify_send(const char *format, ...);
/* How often the manager wants to hear "WATCHDOG=1", or 0. */
int64_t notify_watchdog_ms(void);
