/* http.h: the HTTP port, with the metrics and /healthz. Event loop only. */
#pragma once

#include "admin/command.h"

struct http_server;
struct http_server *http_server_new(struct admin_context *context, struct error *err);
void http_server_free(struct http_server *w);
