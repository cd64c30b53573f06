#include "source/dm8/settings.h"

#include "config/validate.h"

enum {
    DEFAULT_PORT = 5236
};

#define D(type, field) KEY_FIELD(UPSTREAM, type, dm8_settings, field)
#define START(type, field) KEY_FIELD(INSTANCE, type, dm8_settings, field)

/* clang-format off */
const struct config_key dm8_keys[] = {
    { "canald.dm8.driver", D(TEXT, driver), "DM8 ODBC DRIVER", .help = "the ODBC driver" },
    { "canald.dm8.dsn", D(TEXT, dsn), NULL, .help = "an ODBC data source" },
    { "canald.dm8.options", D(TEXT, options), NULL, "more of the ODBC connection string",
      .secret = true },
    { "canald.dm8.start.scn", START(NUMBER, start_scn), NULL, "the SCN to start at",
      KEY_RANGE(0, INT64_MAX) },
    { "canald.dm8.poll.ms", D(NUMBER, poll_ms), "200",
      "the longest pause between polls, in milliseconds", KEY_RANGE(1, KEY_DAY * 1000) },
    { "canald.dm8.call.timeout.seconds", D(NUMBER, call_timeout_seconds), "120",
      "the seconds after which a driver call counts as hung", KEY_RANGE(1, KEY_DAY) },
    { "canald.dm8.window.bytes", D(NUMBER, window_bytes), "67108864",
      "the size of the archives to mine in one run", KEY_RANGE(1, INT64_MAX) },
    { "canald.dm8.read.lobs", D(BOOL, read_lobs), "true",
      .help = "whether to read the LOBs that the redo archive lacks from their table" },
    { 0 },
};
/* clang-format on */

void dm8_settings_complete_filter(struct filter_settings *filter)
{
    static const char *const system_schemas[] = { "SYS",    "SYSAUDITOR", "SYSSSO",
                                                  "SYSJOB", "CTISYS",     NULL };
    filter->system_schemas = system_schemas;
    filter->hidden_prefix = DM8_SELFTEST_TABLE;
}

/* Refuses the common settings that the DM8 source cannot honour, instead of ignoring them. */
static bool refuse_inapplicable(const struct lookup *l, const struct instance_settings *s,
                                struct error *err)
{
    static const char cause[] = "this key does not apply to DM8";
    static const char start[] = "Use canald.dm8.start.scn or canal.instance.master.timestamp.";
    static const char tls[] = "Give the driver's own TLS options in canald.dm8.options.";
    if (config_has_value(l, "canal.instance.master.journal.name"))
        return config_refuse(l, "canal.instance.master.journal.name", cause, start, err);
    if (config_has_value(l, "canal.instance.master.gtid"))
        return config_refuse(l, "canal.instance.master.gtid", cause, start, err);
    if (s->master.ssl_mode >= SSL_REQUIRED)
        return config_refuse(l, "canal.instance.master.sslMode", cause, tls, err);
    const char *file = s->tls_ca ? "canald.tls.ca" : "canald.tls.cert";
    if ((s->tls_ca || s->tls_cert) && properties_get(&l->instance, file))
        return config_refuse(l, file, cause, tls, err);
    if (s->standby.host)
        lookup_warn(l, "canal.instance.standby.address", "%s", cause);
    return true;
}

bool dm8_settings_validate(const struct lookup *l, const struct server_settings *server,
                           struct instance_settings *s, void *own, struct error *err)
{
    const struct dm8_settings *dm8 = own;
    (void)server;
    if (!s->master.host && !dm8->dsn)
        return config_refuse(l, "canal.instance.master.address", "the source's address is not set",
                             "Set it to HOST:PORT, or set canald.dm8.dsn.", err);
    config_set_default_port(s, DEFAULT_PORT);
    s->has_start_position |= dm8->start_scn > 0;
    s->entry_options = dm8->read_lobs;
    s->poll_ms = dm8->poll_ms;
    dm8_settings_complete_filter(&s->filter);
    return refuse_inapplicable(l, s, err);
}

bool dm8_settings_validate_unused(const struct lookup *l, const void *own, struct error *err)
{
    const struct dm8_settings *dm8 = own;
    (void)err;
    if (dm8->dsn || dm8->start_scn)
        lookup_warn(l, dm8->dsn ? "canald.dm8.dsn" : "canald.dm8.start.scn",
                    "has no effect without canald.source=dm8");
    return true;
}
