/* command.h: canalctl's commands, and the helpers that they share. Each command prints its result
 * or its error, and returns the exit code. */
#pragma once

#include "admin/control_protocol.h"
#include "source/source.h"

/* The parsed command line. An option that is not given is NULL, and a given option that takes no
 * value is "". */
struct ctl_arguments {
    const char *command, *conf_dir, *instance, *table;
    const char *watch, *stall;                 /* status */
    const char *filter, *count, *transactions; /* tail */
    const char *time, *end, *yes;              /* seek */
    const char *oldest, *dry_run;
    const struct seek_form *seek_form; /* a source's own option of seek, and its value */
    const char *seek_value;
    size_t seek_form_count;             /* how many such options are given */
    const char *reread, *define, *skip; /* schema */
    const char *resend;                 /* resume, which also uses skip */
    const char *where, *create, *rate, *wait, *id, *pause, *resume, *cancel; /* snapshot */
    char *const *tables; /* the operands after instance; table is tables[0], or NULL */
    size_t table_count;
};

int ctl_check(const struct ctl_arguments *a);
int ctl_pause(const struct ctl_arguments *a); /* and resume */
int ctl_reload(const struct ctl_arguments *a);
int ctl_schema(const struct ctl_arguments *a);
int ctl_seek(const struct ctl_arguments *a);
int ctl_snapshot(const struct ctl_arguments *a);
int ctl_status(const struct ctl_arguments *a);
int ctl_tail(const struct ctl_arguments *a);

/* Numbers the seek options that the sources define, such as --scn, from 0. Returns NULL past the
 * last. */
const struct seek_form *ctl_seek_form(size_t index);

/* Returns a new request with the members "command" and "instance". */
json_t *ctl_request_new(const struct ctl_arguments *a);
/* Parses text as DATABASE.TABLE into two members of object: database_key and "table". */
MUST_CHECK bool ctl_parse_table(json_t *object, const char *database_key, const char *text,
                                struct error *err);
/* Parses text, the value of --option, as a number from min to max. min is not negative. */
MUST_CHECK bool ctl_parse_number(const char *option, const char *text, int64_t min, int64_t max,
                                 int64_t *out, struct error *err);

/* Appends a summary of snapshot, such as "3 running: shop.orders, 2000 rows sent, about 40%". */
void ctl_snapshot_add_summary(struct buf *text, const json_t *snapshot);
