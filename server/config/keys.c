#include "config/keys.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "protocol/alloc.h"

#define SERVER(type, field) KEY_FIELD(SERVER, type, server_values, field)
#define INSTANCE(type, field) KEY_FIELD(INSTANCE, type, instance_values, field)
#define UPSTREAM(type, field) KEY_FIELD(UPSTREAM, type, instance_values, field)
#define S(type, field) SERVER(type, settings.field)
#define I(type, field) INSTANCE(type, settings.field)
#define U(type, field) UPSTREAM(type, settings.field)
#define IGNORED .scope = KEY_INSTANCE, .type = KEY_IGNORED
#define REFUSED .scope = KEY_INSTANCE, .type = KEY_REFUSED

static const char ssl_modes[] = "DISABLED,PREFERRED,REQUIRED,VERIFY_CA,VERIFY_IDENTITY";
static const char tls_versions[] = "TLSv1,TLSv1.1,TLSv1.2,TLSv1.3";
static const char no_admin[] = "canald reads its settings from files, not from canal-admin.";
static const char no_groups[] = "Give each source an instance of its own.";
static const char no_key_stores[] =
    "Export the key store to PEM files, and name them in canald.tls.ca, canald.tls.cert and "
    "canald.tls.key.";

/* clang-format off */
const struct config_key server_keys[] = {
    { "canal.serverMode", S(OUTPUT, output), "tcp",
      .help = "where changes go; canald has no output to any other queue" },
    { "canal.ip", S(TEXT, ip), NULL, .help = "the address to listen on" },
    { "canal.port", S(NUMBER, port), "11111", "the port for clients", KEY_RANGE(1, 65535) },
    { "canal.metrics.pull.port", S(NUMBER, metrics_port), "11112",
      "the port for Prometheus, or 0 for none", KEY_RANGE(INT32_MIN, 65535) },
    { "canal.withoutNetty", S(BOOL, without_listener), "false",
      .help = "whether to do without the port for clients" },
    { "canal.user", S(TEXT, user), NULL, .help = "the name that clients log in with" },
    { "canal.passwd", S(TEXT, passwd), NULL, "the double SHA-1 of the clients' password",
      .secret = true },
    { "canald.login.clear.text", S(BOOL, clear_password), "false",
      .help = "whether clients may send the password itself" },
    { "canald.clients.allow", S(TEXT, clients_allow), NULL,
      .help = "the networks whose clients are served, besides loopback" },
    { "canal.destinations", SERVER(TEXT, destinations), NULL, "the instances to run",
      .live = true },
    { "canal.destinations.expr", SERVER(TEXT, destinations_expr), NULL,
      "the instances to run, with ranges", .live = true },
    { "canal.auto.scan", S(BOOL, auto_scan), "false",
      "whether instances follow their folders", .live = true },
    { "canal.auto.scan.interval", S(NUMBER, auto_scan_seconds), "5",
      "the seconds between scans", KEY_RANGE(1, INT32_MAX), .live = true },
    { "canal.conf.dir", S(PATH, conf_dir), "../conf", .help = "the instances' parent folder" },
    { "canald.state.dir", S(PATH, state_dir), NULL, .help = "the folder of the state file" },
    { "canald.state.sync", S(EITHER, state_sync), "normal",
      "whether cursors are flushed to survive a power cut", .choices = "normal,full" },
    { "canal.zkServers", S(TEXT, zk_servers), NULL,
      .help = "the ZooKeeper servers through which servers elect" },
    { "canald.limit.request.bytes", S(NUMBER, max_request_bytes), "1048576",
      "the size of a client's largest request", KEY_RANGE(64, KEY_GIB) },
    { "canald.limit.client.bytes", S(NUMBER, max_client_bytes), "8388608",
      "the memory for all clients' unserved requests and unread replies", KEY_RANGE(1, INT64_MAX) },
    { "canald.limit.connections", S(NUMBER, max_connections), "1024",
      "the most clients at one time", KEY_RANGE(1, KEY_KIB * KEY_KIB) },
    { "canald.limit.login.ms", S(NUMBER, login_timeout_ms), "10000",
      "the milliseconds that a client has to log in", KEY_RANGE(1, KEY_DAY * 1000) },
    { "canald.limit.http.bytes", S(NUMBER, max_http_bytes), "8192",
      "the largest request on the metrics port", KEY_RANGE(KEY_KIB, KEY_KIB * KEY_KIB) },
    { "canald.limit.http.connections", S(NUMBER, max_http_connections), "32",
      "the most connections to the metrics port", KEY_RANGE(1, KEY_KIB) },
    { "canald.limit.http.ms", S(NUMBER, http_life_ms), "15000",
      "the milliseconds that a connection to the metrics port may last",
      KEY_RANGE(1, KEY_DAY * 1000) },
    { 0 },
};

const struct config_key instance_keys[] = {
    { "canald.source", U(SOURCE, source), "mysql", .help = "the kind of database" },
    { "canald.upstream", I(TEXT, upstream), NULL,
      .help = "the instance whose changes this follower takes" },
    { "canald.output", I(OUTPUT, output), NULL, .help = "where this destination's changes go" },
    { "canal.instance.global.lazy", I(BOOL, lazy), "false",
      .help = "whether the instance waits for its first subscriber" },
    { "canal.file.data.dir", INSTANCE(PATH, data_dir), "../conf",
      .help = "the folder under which canal kept its cursors" },

    { "canal.instance.master.address", U(ADDRESS, master), NULL, .help = "the source's host:port" },
    { "canal.instance.master.timestamp", I(NUMBER, master.timestamp_ms), NULL,
      "the time to start at, in milliseconds since 1970", KEY_RANGE(-1, INT64_MAX) },
    { "canal.instance.master.sslMode", U(CHOICE, master.ssl_mode), NULL,
      "the use of TLS to the source", .choices = ssl_modes, .unset = SSL_UNSET },
    { "canal.instance.master.tlsVersions", U(LIST, master.tls_versions), NULL,
      "the TLS versions allowed with the source", .choices = tls_versions },
    { "canal.instance.standby.address", U(ADDRESS, standby), NULL,
      .help = "the standby's host:port" },
    { "canal.instance.standby.timestamp", I(NUMBER, standby.timestamp_ms), NULL,
      "the time to start at on the standby, in milliseconds since 1970", KEY_RANGE(-1, INT64_MAX) },
    { "canal.instance.standby.sslMode", U(CHOICE, standby.ssl_mode), NULL,
      "the use of TLS to the standby", .choices = ssl_modes, .unset = SSL_UNSET },
    { "canal.instance.standby.tlsVersions", U(LIST, standby.tls_versions), NULL,
      "the TLS versions allowed with the standby", .choices = tls_versions },
    { "canald.tls.ca", U(PATH, tls_ca), NULL, .help = "a PEM file of trusted authorities" },
    { "canald.tls.cert", U(PATH, tls_cert), NULL, .help = "a PEM file with canald's certificate" },
    { "canald.tls.key", U(PATH, tls_key), NULL, .help = "a PEM file with the certificate's key" },

    { "canal.instance.dbUsername", U(TEXT, username), "retl", .help = "the source's account" },
    { "canal.instance.dbPassword", U(TEXT, password), "retl", "the account's password",
      .secret = true },
    { "canald.password.file", UPSTREAM(PATH, password_file), NULL,
      .help = "a file that holds the password" },
    { "canald.password.credential", UPSTREAM(TEXT, password_credential), NULL,
      .help = "a systemd credential that holds the password" },
    { "canald.password.clear.text", U(BOOL, clear_password), "false",
      .help = "whether the source may ask for the password itself outside verified TLS" },
    { "canal.instance.enableDruid", UPSTREAM(BOOL, druid), "false",
      .help = "whether the password is encrypted by Druid" },
    { "canal.instance.pwdPublicKey", UPSTREAM(TEXT, druid_key), NULL,
      "the key that decrypts the password", .secret = true },
    { "canal.instance.network.soTimeout", U(NUMBER, timeout_seconds), "30",
      "the seconds of silence after which a connection counts as dead", KEY_RANGE(1, INT32_MAX) },
    { "canal.auto.reset.latest.pos.mode", U(BOOL, auto_reset), "false",
      .help = "whether to skip to the latest change when the position is purged" },

    { "canald.values", U(EITHER, sql_values), "canal", "the form of column values",
      .choices = "canal,sql" },
    { "canald.timezone", U(TEXT, timezone), NULL, .help = "the zone of TIMESTAMP values" },
    { "canal.instance.connectionCharset", U(TEXT, connection_charset), "UTF-8",
      .help = "the character set that latin1 columns really hold" },
    { "canald.latin1.holds.utf8", UPSTREAM(BOOL, latin1_holds_utf8), "false",
      .help = "whether latin1 columns hold UTF-8" },

    { "canal.instance.filter.regex", I(TEXT, filter.regex), ".*\\..*",
      .help = "the tables to deliver" },
    { "canal.instance.filter.black.regex", I(TEXT, filter.black_regex), NULL,
      .help = "the tables never to deliver" },
    { "canal.instance.filter.field", I(TEXT, filter.field), NULL,
      .help = "the columns to deliver" },
    { "canal.instance.filter.black.field", I(TEXT, filter.black_field), NULL,
      .help = "the columns to leave out" },
    { "canald.filter.ceiling", I(BOOL, filter.ceiling), "false",
      .help = "whether a client can only narrow the filter" },
    { "canald.missing.rows.ignore", I(TEXT, filter.missing_rows_ignore), NULL,
      .help = "the tables whose changes may pass without their rows" },
    { "canal.instance.filter.query.dcl", I(BOOL, filter.query_dcl), "false",
      .help = "whether to drop statements that name no table" },
    { "canal.instance.filter.query.dml", I(BOOL, filter.query_dml), "false",
      .help = "whether to drop the text of changes" },
    { "canal.instance.filter.query.ddl", I(BOOL, filter.query_ddl), "false",
      .help = "whether to drop all statements" },
    { "canal.instance.filter.rows", I(BOOL, filter.rows), "false",
      .help = "whether to drop all rows" },
    { "canal.instance.filter.dml.insert", I(BOOL, filter.dml_insert), "false",
      .help = "whether to drop inserts" },
    { "canal.instance.filter.dml.update", I(BOOL, filter.dml_update), "false",
      .help = "whether to drop updates" },
    { "canal.instance.filter.dml.delete", I(BOOL, filter.dml_delete), "false",
      .help = "whether to drop deletes" },
    { "canal.instance.filter.transaction.entry", I(BOOL, filter.transaction_entry), "false",
      .help = "whether to drop begin and end entries" },
    { "canal.instance.filter.table.error", I(BOOL, filter.table_error), "false",
      .help = "whether to skip rows whose table definition is unknown" },
    { "canal.instance.filter.druid.ddl", U(BOOL, filter.druid_ddl), "true",
      .help = "which of canal's two ways names statements" },

    { "canal.instance.memory.buffer.size", I(NUMBER, ring_entries), "16384",
      "the most entries in the ring", KEY_RANGE(1, KEY_GIB) },
    { "canal.instance.memory.buffer.memunit", I(NUMBER, ring_unit), "1024",
      "the bytes in the ring for each entry", KEY_RANGE(1, INT32_MAX) },
    { "canal.instance.memory.batch.mode", I(EITHER, item_size), "MEMSIZE",
      "what a batch's size counts", .choices = "MEMSIZE,ITEMSIZE" },
    { "canal.instance.get.ddl.isolation", I(BOOL, ddl_isolation), "false",
      .help = "whether DDL travels in a batch of its own" },
    { "canald.get.linger.ms", I(NUMBER, linger_ms), NULL,
      "the milliseconds that a batch waits to fill", KEY_RANGE(0, KEY_DAY * 1000), .unset = -1 },

    { "canald.snapshot", I(EITHER, snapshot.initial), "never",
      "whether the first start sends the existing rows", .choices = "never,initial" },
    { "canald.snapshot.create", I(BOOL, snapshot.create), "false",
      .help = "whether a table's rows follow its CREATE statement" },
    { "canald.snapshot.rate", I(NUMBER, snapshot.rate), "0",
      "the most rows that snapshots read in a second", KEY_RANGE(0, KEY_GIB) },
    { "canald.snapshot.chunk.rows", I(NUMBER, snapshot.chunk_rows), "10000",
      "the most rows in a chunk", KEY_RANGE(1, 1000000) },
    { "canald.snapshot.chunk.bytes", I(NUMBER, snapshot.chunk_bytes), "4194304",
      "the size at which a chunk ends", KEY_RANGE(1024, KEY_GIB) },

    { "canald.changelog.bytes", U(NUMBER, changelog_bytes), "10737418240",
      "the disk space for the change log, or 0 for none", KEY_RANGE(0, INT64_MAX) },
    { "canald.changelog.keep.hours", U(NUMBER, changelog_keep_hours), "0",
      "the hours for which acknowledged changes are kept", KEY_RANGE(0, 1000000) },

    { "canald.spool.memory.bytes", U(NUMBER, spool_memory_bytes), "8388608",
      "the memory for buffered transactions", KEY_RANGE(0, INT64_MAX) },
    { "canald.limit.spool.bytes", U(NUMBER, max_spool_bytes), "68719476736",
      "the disk space for buffered transactions", KEY_RANGE(1, INT64_MAX) },
    { "canald.limit.batches", I(NUMBER, max_batches), "16384",
      "the most unacknowledged batches", KEY_RANGE(1, KEY_GIB) },
    { "canald.limit.filter.length", I(NUMBER, filter.max_length), "524288",
      "the size of the longest table filter, in bytes", KEY_RANGE(1, 16 * KEY_KIB * KEY_KIB) },
    { "canald.limit.filter.steps", I(NUMBER, filter.max_steps), "10000000",
      "the most steps in matching one table's name", KEY_RANGE(1, UINT32_MAX) },
    { "canald.limit.json.depth", U(NUMBER, max_json_depth), "150",
      "the deepest nesting of a JSON value", KEY_RANGE(1, 1000) },
    { "canald.limit.event.bytes", U(NUMBER, max_event_bytes), "1073741824",
      "the size of the largest event, or row of a snapshot", KEY_RANGE(64 * KEY_KIB, INT64_MAX) },
    { "canald.limit.inflated.bytes", U(NUMBER, max_inflated_bytes), "1073741824",
      "the largest size that compressed data may grow to", KEY_RANGE(1, INT64_MAX) },
    { 0 },
};

/* Those of canal's keys that fill no setting. The first name that matches counts, so these are
 * tried after the modules' keys, and the patterns come last. */
static const struct config_key unused_keys[] = {
    { "canal.id", IGNORED },
    { "canal.conf", IGNORED },
    { "db.semi", IGNORED },
    { "canal.socketChannel", IGNORED },
    { "canal.file.flush.period", IGNORED },
    { "canal.instance.network.receiveBufferSize", IGNORED },
    { "canal.instance.network.sendBufferSize", IGNORED },
    { "canal.instance.memory.rawEntry", IGNORED },
    { "canal.instance.transaction.size", IGNORED },
    { "canal.instance.rds.accesskey", IGNORED, .secret = true },
    { "canal.instance.rds.secretkey", IGNORED, .secret = true },

    { "canal.admin.manager", REFUSED, .help = no_admin },
    { "canal.instance.rds.instanceId", REFUSED,
      .help = "canald does not fetch binlogs from Aliyun's backups: leave it blank." },
    { "canal.instance.multi.stream.on", REFUSED, .choices = "false,off,no,0",
      .help = "canald does not read PolarDB-X's multiple streams: set it to false." },

    { "canal.instance.parser.*", IGNORED },
    { "canal.instance.tsdb.*", IGNORED, .secret = true },
    { "canal.admin.*", IGNORED, .secret = true },
    { "canal.aliyun.*", IGNORED, .secret = true },
    { "canal.mq.*", IGNORED, .secret = true },
    { "rocketmq.*", IGNORED, .secret = true },
    { "rabbitmq.*", IGNORED, .secret = true },
    { "pulsarmq.*", IGNORED, .secret = true },
    { "canal.instance.*.manager.address", IGNORED },
    { "canal.instance.*KeyStoreType", IGNORED },
    { "canal.instance.*KeyStorePassword", IGNORED, .secret = true },
    { "canal.instance.*KeyStoreUrl", REFUSED, .help = no_key_stores },
    { "canal.instance.*.lazy", .scope = KEY_INSTANCE, .type = KEY_OVERRIDE },
    { "canal.instance.*.mode", REFUSED, .choices = "spring", .help = no_admin },
    { "canal.instance.*.spring.xml", REFUSED, .choices = "*file-instance.xml,*memory-instance.xml",
      .help = "canald reads one source for each instance, and uses ZooKeeper only if "
              "canal.zkServers is set: set it to classpath:spring/file-instance.xml." },
    { "canal.instance.master1.*", REFUSED, .help = no_groups },
    { "canal.instance.master2.*", REFUSED, .help = no_groups },
    { "canal.instance.standby1.*", REFUSED, .help = no_groups },
    { "canal.instance.standby2.*", REFUSED, .help = no_groups },
    { 0 },
};
/* clang-format on */

static const struct config_key **all_keys;
static size_t all_key_count;
static size_t first_unused_key; /* the index in all_keys where the rows of unused_keys begin */

/* Inserts the rows of table into all_keys at index. Returns the index after them. */
static size_t insert_keys(size_t index, const struct config_key *table)
{
    for (const struct config_key *k = table; k && k->name; k++, index++) {
        all_keys = xrealloc(all_keys, all_key_count + 1, sizeof(const struct config_key *));
        memmove(&all_keys[index + 1], &all_keys[index],
                (all_key_count++ - index) * sizeof(const struct config_key *));
        all_keys[index] = k;
    }
    return index;
}

void keys_add(const struct config_key *table)
{
    if (all_key_count == 0) {
        first_unused_key = insert_keys(insert_keys(0, server_keys), instance_keys);
        insert_keys(first_unused_key, unused_keys);
    }
    first_unused_key = insert_keys(first_unused_key, table);
}

void keys_stop_ignoring(const char *prefix)
{
    char *pattern = xasprintf("%s.*", prefix);
    size_t kept = first_unused_key;
    for (size_t i = first_unused_key; i < all_key_count; i++) {
        if (strcasecmp(all_keys[i]->name, pattern) != 0)
            all_keys[kept++] = all_keys[i];
    }
    all_key_count = kept;
    free(pattern);
}

const struct config_key *keys_at(size_t index)
{
    return all_keys[index];
}

size_t keys_count(void)
{
    return all_key_count;
}

const struct config_key *key_find(const char *name)
{
    for (size_t i = 0; i < all_key_count; i++) {
        const struct config_key *k = all_keys[i];
        if (strchr(k->name, '*') ? fnmatch(k->name, name, 0) == 0 : strcmp(k->name, name) == 0)
            return k;
    }
    return NULL;
}
