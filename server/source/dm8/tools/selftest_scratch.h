/* selftest_scratch.h: the selftest's schema and tables, and the session that writes to them. */
#pragma once

#include "base/map.h"
#include "source/dm8/session.h"
#include "source/dm8/settings.h"
#include "source/dm8/tools/selftest_report.h"

#define DM8_SCRATCH_TABLE DM8_SELFTEST_TABLE
#define DM8_SCRATCH_ALIAS "SCRATCH" /* what a report calls the schema */

struct dm8_scratch {
    struct dm8_session writer, *reader;
    struct dm8_report *report;
    char *schema, *quoted_schema;
    char *table;               /* the first table's name, quoted for SQL */
    bool made_schema, made[2]; /* created, or perhaps created if the connection failed */

    /* Since the last dm8_scratch_clear. */
    uint64_t ids[2];       /* of the tables, or 0 */
    uint64_t created_scn;  /* before it, other tables may have had these ids */
    struct map statements; /* the SQL that was sent -> its text for the report */
    size_t changes, ddl;   /* how many transactions changed rows, and how many were DDL */
    bool in_transaction;
};

/* Connects the writer, and creates the schema if it does not exist. s must be zeroed except for
 * reader and report, and must be closed after a failure too. */
MUST_CHECK bool dm8_scratch_open(struct dm8_scratch *s, const struct instance_settings *writer,
                                 const char *schema, struct error *err);
/* Drops all that was created, if need be over a new connection, or reports that it cannot. */
void dm8_scratch_close(struct dm8_scratch *s);

/* Runs statements, and adds them to the report. Each ends with a semicolon, but one before a
 * newline is part of a block. In them @ is the first table, # the second, and ? is value. */
MUST_CHECK bool dm8_scratch_write(struct dm8_scratch *s, const char *statements, const char *value,
                                  struct error *err);
/* Like dm8_scratch_write, for statements that create the tables. Grants the reader's account SELECT
 * on the first table if it lacks that. */
MUST_CHECK bool dm8_scratch_create(struct dm8_scratch *s, const char *statements, const char *value,
                                   struct error *err);
/* Has a second session commit, by creating and dropping the second table unless that is in use. */
void dm8_scratch_flush_log(struct dm8_scratch *s);
/* Rolls back, and drops the tables. */
MUST_CHECK bool dm8_scratch_clear(struct dm8_scratch *s, struct error *err);
