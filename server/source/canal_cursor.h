/* canal_cursor.h: reads the cursors that canal has stored, so that an instance can continue where
 * canal stopped. They come from meta.dat, which is never written, or from ZooKeeper. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "protocol/buf.h"

/* The member that canald adds to a cursor of canal's form. Canal ignores it. */
#define CANAL_CURSOR_WHOLE_POSITION "canald"

struct canal_cursor {
    char *origin; /* where it was found, for messages */
    char *filter; /* the clients' filter, or NULL */
    int *client_ids;
    size_t client_count;

    /* The oldest of the clients' cursors: the start of a begin, commit or DDL event. */
    bool has_cursor;
    char *host;
    int64_t port;
    char *journal_name, *gtid;                 /* NULL if blank */
    int64_t position, timestamp_ms, server_id; /* 0 if missing */
    char *whole_position; /* canald's own, if it made this cursor; NULL for one of canal's */
};

/* path is DIR/NAME/meta.dat. Sets *out to NULL if there is no such file. A file that cannot be
 * understood is an error, and so is a missing DIR. */
MUST_CHECK bool canal_cursor_read(const char *path, struct canal_cursor **out, struct error *err);
/* Parses text as one cursor object, which replaces *canal unless that has an older cursor. *canal
 * may be NULL. */
MUST_CHECK bool canal_cursor_add(struct canal_cursor **canal, struct span text, const char *origin,
                                 struct error *err);
struct canal_cursor *canal_cursor_copy(const struct canal_cursor *canal);
void canal_cursor_free(struct canal_cursor *canal);
