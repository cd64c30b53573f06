/* convert.h: between values and an application's buffers. */
#pragma once

#include <sqlext.h>

#include "store.h"

struct binding {
    SQLSMALLINT c_type; /* 0 if nothing is bound */
    void *data;
    SQLLEN capacity;
    SQLLEN *indicator;
};

struct client {
    bool gb18030;
    bool narrow_indicators; /* as a driver built with a 32-bit SQLLEN has */
};

enum {
    CONVERT_DONE = -1
};

/* *offset counts what earlier calls gave of this value, and ends as CONVERT_DONE. */
SQLRETURN convert_out(struct session *s, const struct client *client, struct value value,
                      const struct binding *to, SQLLEN *offset);
struct value convert_in(struct session *s, const struct client *client, const struct binding *from);

size_t convert_fixed_size(SQLSMALLINT c_type); /* 0 for text and bytes */
void convert_warn_truncated(struct session *s);
