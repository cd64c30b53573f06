/* status_text.h: the daemon's status, laid out for people. */
#pragma once

#include "admin/control_protocol.h"

void status_text_print(const json_t *status);
