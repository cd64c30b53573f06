/* http.h: the HTTP port, with the metrics and /healthz. Event loop only. */
#pragma once

#include "admin/command.h"

struct web;
struct web *web_new(struct desk *desk, struct error *err);
void web_free(struct web *w);
