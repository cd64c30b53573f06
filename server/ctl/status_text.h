/* status_text.h: the daemon's status, laid out for people. */
#pragma once

#include "admin/control_protocol.h"

void board_print(const json_t *status);
