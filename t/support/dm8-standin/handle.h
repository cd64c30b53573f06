/* handle.h: what the two halves of the ODBC interface share. */
#pragma once

#include "convert.h"

/* Every kind of handle starts with its diagnostic. */
struct connection {
    struct diagnostic diagnostic;
    struct session session;
    struct client client;
    struct statement *statements;
};

/* Ends a call: moves the session's failure, if any, to the handle. */
SQLRETURN handle_finish(struct session *s, struct diagnostic *handle);
SQLRETURN handle_refuse(void *handle, const char *state, const char *why);
SQLRETURN handle_put_text(const char *text, void *buffer, SQLLEN capacity, SQLSMALLINT *length);
const char *handle_get_text(struct session *s, const SQLCHAR *text, SQLINTEGER length);

struct statement *statement_new(struct connection *c);
void statement_free(struct statement *st);
