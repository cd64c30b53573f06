/* Most names are the same in both clients, and pass as they are; so do librdkafka's own. Each is
 * tried on the library here, where a refusal can still name its file and line. */
#include "output/kafka/options.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#ifdef WITH_KAFKA
#include <librdkafka/rdkafka.h>
#endif

#include "base/number.h"
#include "base/text.h"
#include "config/similar_keys.h"
#include "protocol/alloc.h"

/* The key that is being translated. */
struct kafka_option_context {
    const struct lookup *lookup;
    struct kafka_settings *settings;
    const char *key, *value;
    struct error *err;
};

struct kafka_translation {
    const char *name; /* without the prefix; * stands for any text */
    bool (*apply)(const struct kafka_option_context *c, const struct kafka_translation *t);
    const char
        *to; /* librdkafka's name; for keep_own_value the reason, and for refuse the remedy */
    const char *accepted; /* the values for which keep_own_value does not warn, between commas */
};

static const char *const defaults[][2] = {
    { "client.id", "canald" },
    { "enable.idempotence", "true" },
    { "enable.gapless.guarantee", "true" },
    { "message.timeout.ms", "0" },
    { "message.max.bytes", "1048576" },
    { "queue.buffering.max.kbytes", "32768" },
    { "socket.keepalive.enable", "true" },
    { "socket.nagle.disable", "true" },
    { "ssl.endpoint.identification.algorithm", "https" },
};

/* The keys of canal before 1.1.5, which outrank the newer ones. */
static const char *const old_names[][2] = {
    { "canal.mq.servers", "bootstrap.servers" },
    { "canal.mq.acks", "acks" },
    { "canal.mq.compressionType", "compression.type" },
    { "canal.mq.retries", "retries" },
    { "canal.mq.batchSize", "batch.size" },
    { "canal.mq.lingerMs", "linger.ms" },
    { "canal.mq.maxRequestSize", "max.request.size" },
    { "canal.mq.bufferMemory", "buffer.memory" },
};

bool kafka_option_is_secret(const char *name)
{
    return strstr(name, "password") || strstr(name, "secret") || strstr(name, "passphrase") ||
           strstr(name, "key.pem") || strstr(name, "oauthbearer.config");
}

static struct kafka_option *find_option(const struct kafka_settings *k, const char *name)
{
    for (size_t n = 0; n < k->option_count; n++) {
        if (strcmp(k->options[n].name, name) == 0)
            return &k->options[n];
    }
    return NULL;
}

static void store_option(struct kafka_settings *k, const char *name, const char *value)
{
    struct kafka_option *o = find_option(k, name);
    if (!o) {
        k->options = xrealloc(k->options, k->option_count + 1, sizeof *k->options);
        o = &k->options[k->option_count++];
        *o = (struct kafka_option){ .name = xstrdup(name) };
    }
    text_replace(&o->value, value);
}

/* Whether librdkafka accepts the option. *known says whether it knows the name. */
static bool try_option(const char *name, const char *value, bool *known, struct error *err)
{
#ifdef WITH_KAFKA
    char why[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, why, sizeof why);
    rd_kafka_conf_destroy(conf);
    *known = result != RD_KAFKA_CONF_UNKNOWN;
    if (result == RD_KAFKA_CONF_OK)
        return true;
    if (!*known)
        return error_set(err, "librdkafka %s has no such option", rd_kafka_version_str());
    why[strcspn(why, "\n")] = '\0';
    return error_set(err, "librdkafka refuses it: %s",
                     kafka_option_is_secret(name) ? "the value is not valid" : why);
#else
    (void)name;
    (void)value;
    *known = true;
    return error_set(err, "this canald was built without Kafka");
#endif
}

static bool concerns_security(const char *name)
{
    static const char *const names[] = {
        "security.protocol",     "sasl.mechanism",  "sasl.jaas.config",
        "sasl.username",         "sasl.password",   "ssl.truststore.location",
        "ssl.keystore.location", "ssl.ca.location", "kerberos.enable",
    };
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        if (key_is_typo(name, names[n]))
            return true;
    }
    return key_mentions_tls(name);
}

/* An unknown name is only a warning, as in Java, unless security may depend on it. */
static bool set_option(const struct kafka_option_context *c, const char *name, const char *value)
{
    bool known;
    if (try_option(name, value, &known, c->err)) {
        store_option(c->settings, name, value);
        return true;
    }
    if (known || concerns_security(name))
        return false;
    lookup_warn(c->lookup, c->key, "ignored, as %s", c->err->cause);
    return true;
}

static bool rename_to(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    return set_option(c, t->to, c->value);
}

static bool ignore(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    (void)c;
    (void)t;
    return true;
}

static bool refuse(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    error_set(c->err, "this key is not supported");
    return error_hint(c->err, "%s", t->to);
}

/* For an option on which order or delivery depends: canald's value stays, with a warning. */
static bool keep_own_value(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    for (struct span rest = span_of(t->accepted), item; text_next_item(&rest, ',', &item);) {
        if (span_equal(item, span_of(c->value)))
            return true;
    }
    lookup_warn(c->lookup, c->key, "overridden: %s", t->to);
    return true;
}

static bool set_kibibytes(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    uint64_t bytes;
    if (!number_parse(span_of(c->value), &bytes) || bytes < 1024)
        return error_set(c->err, "\"%.40s\" is not a whole number from 1024 up", c->value);
    char *text = xasprintf("%llu", (unsigned long long)(bytes / 1024));
    bool good = set_option(c, t->to, text);
    free(text);
    return good;
}

/* librdkafka sends one batch per request, so Java's default would mean a request per message. */
static bool set_batch_size(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    if (strcmp(c->value, "16384") != 0)
        return set_option(c, t->name, c->value);
    lookup_warn(c->lookup, c->key, "overridden: Java's default would slow this producer down");
    return true;
}

static bool set_buffer(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    return set_option(c, t->to, strcmp(c->value, "-1") == 0 ? "0" : c->value);
}

/* Returns the file's path, which the caller frees, or NULL. canal runs in bin/, beside conf/. */
static char *read_named_file(const struct kafka_option_context *c, const char *name,
                             struct buf *contents)
{
    static const char conf_prefix[] = "../conf/";
    name += text_starts_with(name, conf_prefix) ? strlen(conf_prefix) : 0;
    char *path = text_path(c->lookup->dir, name);
    if (text_read_file(path, contents, NULL, c->err))
        return path;
    free(path);
    return NULL;
}

static bool is_pem(struct buf *contents)
{
    return memmem(buf_text(contents), contents->size, "-----BEGIN ", 11) != NULL;
}

static bool set_file(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    struct buf contents = { 0 };
    char *path = read_named_file(c, c->value, &contents);
    bool good = path && set_option(c, t->to ? t->to : t->name, path);
    if (good && !is_pem(&contents)) {
        error_set(c->err, "%s is not a PEM file", path);
        good = error_hint(c->err, "Export a Java trust store with: keytool -list -rfc -keystore "
                                  "STORE > ca.pem");
    }
    free(path);
    buf_free(&contents);
    return good;
}

/* librdkafka also takes a directory, or the word probe. */
static bool set_ca_location(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    bool as_it_is = c->value[0] == '/' || strcmp(c->value, "probe") == 0;
    return as_it_is ? set_option(c, t->name, c->value) : set_file(c, t);
}

static bool set_key_store(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    struct buf contents = { 0 };
    char *path = read_named_file(c, c->value, &contents);
    bool good = path != NULL;
    if (good && strncmp(buf_text(&contents), "\xfe\xed\xfe\xed", 4) == 0) {
        error_set(c->err, "%s is a JKS key store", path);
        good = error_hint(c->err, "Convert it with: keytool -importkeystore -srckeystore STORE "
                                  "-destkeystore client.p12 -deststoretype PKCS12");
    } else if (good && is_pem(&contents)) {
        good = set_option(c, "ssl.certificate.location", path) &&
               set_option(c, "ssl.key.location", path);
    } else if (good) {
        good = set_option(c, t->name, path);
    }
    free(path);
    buf_free(&contents);
    return good;
}

static const char jaas_punctuation[] = "={};";

/* canal's sample has a backslash and an n between options, where a line break was meant. */
static const char *jaas_skip_blanks(const char *at)
{
    for (;;) {
        const char *end;
        if (isspace((uint8_t)*at))
            at++;
        else if (strncmp(at, "\\n", 2) == 0)
            at += 2;
        else if (strncmp(at, "//", 2) == 0)
            at += strcspn(at, "\n");
        else if (strncmp(at, "/*", 2) == 0 && (end = strstr(at + 2, "*/")))
            at = end + 2;
        else
            return at;
    }
}

/* Takes a word or a quoted text, and returns 'w'; or punctuation, and returns it; or 0 at the end.
 */
static int jaas_next_token(const char **text, struct buf *word)
{
    const char *at = jaas_skip_blanks(*text);
    int kind = 'w';
    word->size = 0;
    if (strchr(jaas_punctuation, *at)) {
        kind = (uint8_t)*at;
        at += kind != 0;
    } else if (*at == '"' || *at == '\'') {
        const char quote = *at++;
        for (; *at && *at != quote; at++) {
            at += at[0] == '\\' && at[1];
            buf_add_byte(word, (uint8_t)*at);
        }
        at += *at == quote;
    } else {
        for (; !strchr(jaas_punctuation, *at) && !isspace((uint8_t)*at); at++)
            buf_add_byte(word, (uint8_t)*at);
    }
    *text = at;
    return kind;
}

/* Returns the value of an option of a Java login module, which the caller frees, or NULL. text is
 * one module, `CLASS required NAME="VALUE" ...;`, or a file of sections, of which KafkaClient is
 * read. */
static char *jaas_option(const char *text, const char *name)
{
    struct buf word = { 0 }, last = { 0 };
    char *value = NULL;
    bool in_client_section = true;
    for (int kind; !value && (kind = jaas_next_token(&text, &word));) {
        if (kind == '{')
            in_client_section = strcmp(buf_text(&last), "KafkaClient") == 0;
        if (kind == '=' && jaas_next_token(&text, &word) == 'w' && in_client_section &&
            strcmp(buf_text(&last), name) == 0)
            value = xstrdup(buf_text(&word));
        last.size = 0;
        buf_add_span(&last, buf_span(&word));
    }
    buf_free(&word);
    buf_free(&last);
    return value;
}

static bool set_login(const struct kafka_option_context *c, const char *jaas)
{
    static const char *const options[][2] = { { "username", "sasl.username" },
                                              { "password", "sasl.password" },
                                              { "principal", "sasl.kerberos.principal" },
                                              { "keyTab", "sasl.kerberos.keytab" },
                                              { "useTicketCache", NULL } };
    bool any = false, good = true;
    for (size_t n = 0; good && n < COUNT_OF(options); n++) {
        char *value = jaas_option(jaas, options[n][0]);
        any |= value != NULL;
        good = !value || !options[n][1] || set_option(c, options[n][1], value);
        free(value);
    }
    if (good && !find_option(c->settings, "sasl.kerberos.keytab") && strstr(jaas, "Krb5"))
        store_option(c->settings, "sasl.kerberos.min.time.before.relogin", "0"); /* run no kinit */
    if (any)
        return good;
    error_set(c->err, "the login module has no username, password, principal or keyTab");
    return error_hint(c->err, "Use librdkafka's own kafka.sasl.* options for any other login.");
}

static bool set_jaas(const struct kafka_option_context *c, const struct kafka_translation *t)
{
    (void)t;
    return set_login(c, c->value);
}

static const char never_gives_up[] = "the producer tries for as long as it takes";
static const char in_flight[] = "the producer keeps its order with five requests in flight";
static const char idempotent[] = "the producer is idempotent, and waits for every replica in sync";
static const char by_bytes[] = "kafka.buffer.memory bounds what waits, and every answer counts";

static const struct kafka_translation translations[] = {
    { "max.request.size", rename_to, .to = "message.max.bytes" },
    { "buffer.memory", set_kibibytes, .to = "queue.buffering.max.kbytes" },
    { "batch.size", set_batch_size, .to = NULL },
    { "send.buffer.bytes", set_buffer, .to = "socket.send.buffer.bytes" },
    { "receive.buffer.bytes", set_buffer, .to = "socket.receive.buffer.bytes" },
    { "metadata.broker.list", rename_to, .to = "bootstrap.servers" },

    { "*acks", keep_own_value, idempotent, "all,-1" },
    { "enable.idempotence", keep_own_value, idempotent, "true" },
    { "enable.gapless.guarantee", keep_own_value, idempotent, "true" },
    { "*queuing.strategy", keep_own_value, idempotent, "fifo" },
    { "*retries", keep_own_value, never_gives_up, "2147483647" },
    { "*delivery.timeout.ms", keep_own_value, never_gives_up, "0" },
    { "*message.timeout.ms", keep_own_value, never_gives_up, "0" },
    { "max.block.ms", keep_own_value, never_gives_up, "" },
    { "max.in.flight*", keep_own_value, in_flight, "5" },
    { "queue.buffering.max.messages", keep_own_value, by_bytes, "" },
    { "delivery.report.only.error", keep_own_value, by_bytes, "false" },
    { "transactional.id", refuse,
      .to = "Each instance of a cluster gets its own: see canald.kafka.transactional.id.prefix." },
    { "interceptor.classes", refuse, .to = "canald cannot run Java classes." },

    { "sasl.jaas.config", set_jaas, .to = NULL },
    { "ssl.truststore.location", set_file, .to = "ssl.ca.location" },
    { "ssl.ca.location", set_ca_location, .to = NULL },
    { "ssl.certificate.location", set_file, .to = NULL },
    { "ssl.key.location", set_file, .to = NULL },
    { "ssl.keystore.location", set_key_store, .to = NULL },
    { "ssl.truststore.certificates", rename_to, .to = "ssl.ca.pem" },
    { "ssl.keystore.certificate.chain", rename_to, .to = "ssl.certificate.pem" },
    { "ssl.keystore.key", rename_to, .to = "ssl.key.pem" },
    { "ssl.*protocol*", keep_own_value, "OpenSSL's configuration chooses the versions of TLS",
      "TLS" },

    { "ssl.*store.type", ignore, .to = NULL }, /* the file itself tells */
    { "ssl.truststore.password", ignore, .to = NULL },
    { "*.serializer", ignore, .to = NULL }, /* canal has no use for these either */
    { "partitioner.*", ignore, .to = NULL },
    { "kerberos.enable", ignore, .to = NULL }, /* see load_kerberos */
    { "kerberos.*.file", ignore, .to = NULL },
};

static bool translate(const struct kafka_option_context *c, const char *name)
{
    if (!c->value[0]) /* which is how Java is told not to check the broker's name */
        return strcmp(name, "ssl.endpoint.identification.algorithm") != 0 ||
               set_option(c, name, "none");
    for (size_t n = 0; n < COUNT_OF(translations); n++) {
        if (fnmatch(translations[n].name, name, 0) == 0)
            return translations[n].apply(c, &translations[n]);
    }
    return set_option(c, name, c->value);
}

static bool load_property(struct kafka_option_context c, const struct property *p, const char *name)
{
    struct expansion value;
    bool good = lookup_expand(c.lookup, p, &value, c.err);
    c.key = p->key;
    c.value = value.text;
    good = good && translate(&c, name);
    free(value.text);
    return good || lookup_add_line_location(p, p->key, c.err);
}

static bool load_prefixed(const struct kafka_option_context *c, const char *prefix)
{
    const struct lookup *l = c->lookup;
    const struct properties *order[] = { &l->server, &l->instance, &l->environment };
    size_t size = strlen(prefix);
    for (size_t n = 0; n < COUNT_OF(order); n++) {
        for (const struct property *p = order[n]->first; p; p = p->next) {
            if (strncmp(p->key, prefix, size) == 0 && lookup_find(l, p->key) == p &&
                !load_property(*c, p, p->key + size))
                return false;
        }
    }
    return true;
}

static bool load_old_names(const struct kafka_option_context *c)
{
    for (size_t n = 0; n < COUNT_OF(old_names); n++) {
        const struct property *p = lookup_find(c->lookup, old_names[n][0]);
        if (p && !load_property(*c, p, old_names[n][1]))
            return false;
    }
    return load_prefixed(c, "canal.mq.properties.");
}

static bool check_enabled(const struct kafka_option_context *c, bool *enabled)
{
    *enabled = strcasecmp(c->value, "true") == 0;
    return true;
}

/* The Kerberos library takes its file from the environment, for the whole process. */
static bool check_krb5(const struct kafka_option_context *c, bool *enabled)
{
    struct buf named = { 0 }, used = { 0 };
    struct error unused;
    const char *variable = getenv("KRB5_CONFIG");
    char *path = read_named_file(c, c->value, &named);
    *enabled = path &&
               text_read_file(variable ? variable : "/etc/krb5.conf", &used, NULL, &unused) &&
               span_equal(buf_span(&named), buf_span(&used));
    if (path && !*enabled) {
        error_set(c->err, "the Kerberos library would not read %s", path);
        error_hint(c->err, "Name it in the variable KRB5_CONFIG, or copy it to /etc/krb5.conf.");
    }
    free(path);
    buf_free(&named);
    buf_free(&used);
    return *enabled;
}

static bool load_jaas_file(const struct kafka_option_context *c, bool *enabled)
{
    struct buf text = { 0 };
    char *path = read_named_file(c, c->value, &text);
    *enabled = path && set_login(c, buf_text(&text));
    free(path);
    buf_free(&text);
    return *enabled;
}

static bool load_kerberos(struct kafka_option_context c)
{
    static const struct {
        const char *old_key, *key;
        bool (*apply)(const struct kafka_option_context *c, bool *enabled);
    } steps[] = {
        { "canal.mq.kafka.kerberos.enable", "kafka.kerberos.enable", check_enabled },
        { "canal.mq.kafka.kerberos.krb5FilePath", "kafka.kerberos.krb5.file", check_krb5 },
        { "canal.mq.kafka.kerberos.jaasFilePath", "kafka.kerberos.jaas.file", load_jaas_file },
    };
    bool enabled = false;
    for (size_t n = 0; n == 0 || (enabled && n < COUNT_OF(steps)); n++) {
        c.key = lookup_find(c.lookup, steps[n].old_key) ? steps[n].old_key : steps[n].key;
        const struct property *p = lookup_find(c.lookup, c.key);
        struct expansion value = { 0 };
        bool good = !p || lookup_expand(c.lookup, p, &value, c.err);
        c.value = value.text;
        good = good && (!c.value || !c.value[0] || steps[n].apply(&c, &enabled));
        free(value.text);
        if (!good)
            return lookup_add_location(c.lookup, c.key, c.err);
    }
    if (enabled && !find_option(c.settings, "security.protocol"))
        store_option(c.settings, "security.protocol", "SASL_PLAINTEXT");
    return true;
}

bool kafka_options_load(const struct lookup *l, struct kafka_settings *k, struct error *err)
{
    struct kafka_option_context c = { .lookup = l, .settings = k, .err = err };
    for (size_t n = 0; n < COUNT_OF(defaults); n++)
        store_option(k, defaults[n][0], defaults[n][1]);
    if (!load_prefixed(&c, "kafka.") || !load_old_names(&c) || !load_kerberos(c))
        return false;
    if (!find_option(k, "bootstrap.servers")) {
        error_set(err, "no broker is named");
        error_hint(err, "Set it to HOST:PORT, or a comma list of those.");
        return lookup_add_location(l, "kafka.bootstrap.servers", err);
    }
    k->servers = find_option(k, "bootstrap.servers")->value;
    k->mq.max_message_bytes = strtoll(find_option(k, "message.max.bytes")->value, NULL, 0);
    k->buffer_bytes = strtoll(find_option(k, "queue.buffering.max.kbytes")->value, NULL, 0) * 1024;
    return true;
}
