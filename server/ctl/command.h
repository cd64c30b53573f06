/* command.h: canalctl's commands. Each returns the exit code, having said what went wrong. */
#pragma once

#include "admin/control_protocol.h"
#include "source/source.h"

/* The command line, checked against what the command takes. An option that is not given is NULL. */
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
    const char *resend;                 /* resume, which has skip too */
    const char *where, *create, *rate, *wait, *id, *pause, *resume, *cancel; /* snapshot */
    char *const *tables; /* table is the first of them */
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

/* The seek forms of all sources, by index. NULL past the last. */
const struct seek_form *ctl_seek_form(size_t index);

/* {"command", "instance"} */
json_t *ctl_request(const struct ctl_arguments *a);
/* Reads DATABASE.TABLE into two members of object: database_key and "table". */
MUST_CHECK bool ctl_table(json_t *object, const char *database_key, const char *text,
                          struct error *err);
/* Reads an option's value, which must lie between 1 and max. */
MUST_CHECK bool ctl_number(const char *option, const char *text, int64_t max, int64_t *out,
                           struct error *err);
