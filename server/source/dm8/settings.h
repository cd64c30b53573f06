/* settings.h: the settings that only a DM8 source has: canald.dm8.*. */
#pragma once

#include "config/module.h"

/* The prefix of the selftest's table names. The selftest makes changes that may stop an instance,
 * and its rows are of no use to a consumer, so only a filter that contains this text includes
 * them. */
#define DM8_SELFTEST_TABLE "CANALD_SELFTEST"

struct dm8_settings {
    char *driver, *dsn;
    char *options;     /* more KEY=VALUE; pairs for the connection string */
    int64_t start_scn; /* 0: not set */
    int64_t poll_ms;   /* the longest pause between polls */
    int64_t call_timeout_seconds;
    int64_t window_bytes; /* of archive files in one mining run, while behind */
    bool read_lobs;
};

static inline const struct dm8_settings *dm8_settings_of(const struct instance_settings *s)
{
    return s->source_settings;
}

/* Sets the members of filter that depend on the source. */
void dm8_settings_complete_filter(struct filter_settings *filter);

/* For struct config_module. */
extern const struct config_key dm8_keys[];
bool dm8_settings_validate(const struct lookup *l, const struct server_settings *server,
                           struct instance_settings *s, void *own, struct error *err);
bool dm8_settings_validate_unused(const struct lookup *l, const void *own, struct error *err);
