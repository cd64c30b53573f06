/* verify_options.h: the command line of canalctl verify. */
#pragma once

#include "verify/target.h"
#include "verify/verify.h"

/* Start with one that has only conf_dir, and clear it after a failure too. */
struct verify_options {
    const char *conf_dir, *instance, *timezone;
    const char *where, *target_where; /* as given, or NULL */
    struct verify_target target;
    struct mapping mapping;
    enum verify_depth depth;
    int64_t sample, rechecks, settle_ms, wait_ms, timeout_seconds, max_listed;
    bool repair, progress, quiet, help;
};

extern const char verify_usage[];
extern const char *const verify_depths[];

/* A target that holds a password is blanked in argv. */
MUST_CHECK bool verify_options_parse(struct verify_options *o, int argc, char **argv,
                                     struct error *err);
void verify_options_clear(struct verify_options *o);
