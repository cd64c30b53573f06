/* The rules are read exactly as canal reads them, slips included: a rule that never matched there
 * and did here would move rows to other partitions, and so break their order for consumers. */
#include "output/mq/routes.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "schema/patterns.h"

enum route_rule_list {
    TOPICS,
    HASHES,
    COUNTS,
    LISTS,
};

static const char *const list_keys[LISTS] = {
    [TOPICS] = "canal.mq.dynamicTopic",
    [HASHES] = "canal.mq.partitionHash",
    [COUNTS] = "canal.mq.dynamicTopicPartitionNum",
};

struct rule {
    struct patterns *regex; /* or else */
    struct buf folded;      /* the name that it is for */
    bool for_tables;        /* the regex has an escaped dot */
    char *argument;         /* the topic, the columns or the count; may be NULL */
    int32_t count;
    struct rule *next;
};

struct routes {
    const struct instance_settings *settings;
    struct rule *lists[LISTS];
};

/* canal heeds the case of a name for flat messages alone, and there one listed twice cancels out.
 */
bool route_hashes_column(const struct route *route, struct span name, bool key)
{
    if (route->spread != ROUTE_BY_COLUMNS)
        return key && route->spread == ROUTE_BY_KEY;
    size_t mentions = 0;
    for (const char *at = route->columns; *at; at += *at == '^') {
        size_t size = (size_t)(strchrnul(at, '^') - at);
        if (size == name.size && size > 0)
            mentions += route->flat ? memcmp(at, name.data, size) == 0
                                    : strncasecmp(at, (const char *)name.data, size) == 0;
        at += size;
    }
    return route->flat ? mentions % 2 == 1 : mentions > 0;
}

uint32_t route_hash(struct span text)
{
    uint32_t hash = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t c = text.data[at];
        size = c < 0x80 ? 1 : utf8_decode((struct span){ text.data + at, text.size - at }, &c);
        size += size == 0;
        if (c > 0xffff) { /* a surrogate pair */
            hash = 31 * hash + 0xd800 + ((c - 0x10000) >> 10);
            c = 0xdc00 + (c & 0x3ff);
        }
        hash = 31 * hash + c;
    }
    return hash;
}

int32_t route_partition(uint32_t hash, int32_t partitions)
{
    uint32_t magnitude = hash > INT32_MAX ? -hash : hash;
    return (int32_t)(magnitude % (uint32_t)partitions);
}

static bool is_topic(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    size_t size = strspn(name, allowed);
    return size > 0 && size <= ROUTE_TOPIC_MAX && !name[size] && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

static bool check_topic(const char *name, struct error *err)
{
    if (is_topic(name))
        return true;
    error_set(err, "\"%.300s\" cannot be the name of a topic", name);
    return error_hint(err, "Kafka allows up to 249 ASCII letters, digits, dots, _ and -.");
}

/* Takes the argument out of item, and returns the pattern. */
static char *split_rule(enum route_rule_list list, const char *item, struct rule *rule)
{
    const char *colon = list == TOPICS ? strchr(item, ':') : strrchr(item, ':');
    if (!colon || (colon == item && list != TOPICS))
        return xstrdup(item);
    struct span before = { (const uint8_t *)item, (size_t)(colon - item) };
    rule->argument = list == TOPICS ? text_copy(text_trim_ascii(before)) : xstrdup(colon + 1);
    return text_copy(list == TOPICS ? text_trim_ascii(span_of(colon + 1)) : before);
}

static bool has_blank_end(const char *text)
{
    return text_trim(span_of(text)).size != strlen(text);
}

static bool read_count(struct rule *rule, struct error *err)
{
    uint64_t count;
    if (!number_parse(span_of(rule->argument), &count))
        return true;
    rule->count = (int32_t)(count & INT32_MAX);
    return (count >= 1 && count <= INT32_MAX) ||
           error_set(err, "a topic cannot have %.40s partitions", rule->argument);
}

static const char *find_slip(enum route_rule_list list, const char *pattern,
                             const struct rule *rule)
{
    const char *columns = list == HASHES && rule->argument ? rule->argument : "";
    if (has_blank_end(pattern))
        return "starts or ends with a blank, so it matches nothing";
    if (has_blank_end(columns) || strstr(columns, " ^") || strstr(columns, "^ "))
        return "has a blank that counts as part of a column's name";
    if (list == COUNTS && rule->count == 0)
        return "is not PATTERN:COUNT, and gives no count";
    return NULL;
}

static bool read_rule(const struct routes *r, enum route_rule_list list, const char *item,
                      struct rule *rule, const struct routes_warner *warner, struct error *err)
{
    char *pattern = split_rule(list, item, rule);
    bool good = !rule->argument || list == HASHES ||
                (list == TOPICS ? check_topic(rule->argument, err) : read_count(rule, err));
    const char *slip = find_slip(list, pattern, rule);
    if (good && slip && warner) {
        error_set(err, "the rule \"%.200s\" %s, as in canal", item, slip);
        warner->warn(warner->arg, list_keys[list], err);
    }
    if (good && strpbrk(pattern, "*?+|(){}[]\\$^") && !has_blank_end(pattern)) {
        rule->regex = patterns_new(pattern, &r->settings->filter, err);
        rule->for_tables = strstr(pattern, "\\.") != NULL;
        good = rule->regex ||
               error_hint(err, "Every comma and semicolon ends a rule, even within brackets.");
    } else if (list != COUNTS || rule->argument) {
        text_add_folded(&rule->folded, span_of(pattern));
    }
    free(pattern);
    return good;
}

static bool read_list(struct routes *r, enum route_rule_list list, const char *text,
                      const struct routes_warner *warner, struct error *err)
{
    struct rule **end = &r->lists[list];
    bool good = true;
    while (good && text && *(text += strspn(text, ",;"))) {
        char *item = xstrndup(text, strcspn(text, ",;"));
        text += strlen(item);
        *end = xcalloc(1, sizeof **end);
        good = read_rule(r, list, item, *end, warner, err);
        end = &(*end)->next;
        free(item);
    }
    return good;
}

struct routes *routes_new(const struct instance_settings *s, const struct routes_warner *warner,
                          const char **key, struct error *err)
{
    const char *texts[LISTS] = { [TOPICS] = s->kafka->dynamic_topic,
                                 [HASHES] = s->kafka->partition_hash,
                                 [COUNTS] = s->kafka->topic_partitions };
    struct routes *r = xcalloc(1, sizeof *r);
    r->settings = s;
    *key = "canal.mq.topic";
    bool good = check_topic(s->kafka->topic, err);
    for (enum route_rule_list list = 0; good && list < LISTS; list++) {
        *key = list_keys[list];
        good = read_list(r, list, texts[list], warner, err);
    }
    if (good)
        return r;
    routes_free(r);
    return NULL;
}

void routes_free(struct routes *r)
{
    for (enum route_rule_list list = 0; r && list < LISTS; list++) {
        for (struct rule *rule = r->lists[list], *next; rule; rule = next) {
            next = rule->next;
            patterns_free(rule->regex);
            buf_free(&rule->folded);
            free(rule->argument);
            free(rule);
        }
    }
    free(r);
}

/* Leaves *found NULL if no rule matches. */
static bool match(const struct routes *r, enum route_rule_list list, struct span name,
                  const struct rule **found, struct error *err)
{
    struct buf folded = { 0 };
    text_add_folded(&folded, name);
    bool dotted = memchr(name.data, '.', name.size) != NULL, good = true;
    *found = NULL;
    for (const struct rule *rule = r->lists[list]; rule && good && !*found; rule = rule->next) {
        bool matches = false;
        if (!rule->regex)
            matches = span_equal(buf_span(&rule->folded), buf_span(&folded));
        else if (list != TOPICS || rule->for_tables == dotted)
            good = patterns_match(rule->regex, name, &matches, err);
        *found = matches ? rule : NULL;
    }
    buf_free(&folded);
    return good;
}

/* full is SCHEMA.TABLE. */
static bool find_topic(const struct routes *r, struct span schema, struct span full,
                       struct route *out, struct error *err)
{
    const struct kafka_settings *k = r->settings->kafka;
    const struct rule *rule = NULL;
    struct span subject = full;
    if (schema.size > 0 && full.size > schema.size + 1 &&
        (!match(r, TOPICS, subject, &rule, err) ||
         (!rule && !match(r, TOPICS, subject = schema, &rule, err))))
        return false;
    bool derived = rule && !rule->argument;
    char *topic = derived ? text_copy(subject) : xstrdup(rule ? rule->argument : k->topic);
    for (char *at = topic; k->dynamic_topic && *at; at++)
        *at = (char)(*at == '.' ? '_' : derived ? tolower((uint8_t)*at) : *at);
    bool valid = is_topic(topic);
    if (valid) {
        memcpy(out->topic, topic, strlen(topic) + 1);
    } else {
        error_fatal(err, "kafka-topic-invalid",
                    "%.*s would go to \"%s\", which Kafka does not allow "
                    "as the name of a topic",
                    (int)full.size, (const char *)full.data, topic);
        error_hint(err, "Put a rule TOPIC:PATTERN for it first in canal.mq.dynamicTopic.");
    }
    free(topic);
    return valid;
}

static bool find_spread(const struct routes *r, struct span table, struct span full,
                        struct route *out, struct error *err)
{
    const struct rule *count, *hash;
    if (!match(r, COUNTS, span_of(out->topic), &count, err) || !match(r, HASHES, full, &hash, err))
        return false;
    out->partitions =
        count && count->count > 0 ? count->count : (int32_t)r->settings->kafka->partitions;
    if (hash && !hash->argument) {
        out->partition = route_partition(route_hash(table), out->partitions);
    } else if (hash) {
        out->spread = strcasecmp(hash->argument, "$pk$") == 0 ? ROUTE_BY_KEY : ROUTE_BY_COLUMNS;
        out->columns = hash->argument;
    }
    return true;
}

bool routes_find(const struct routes *r, struct span schema, struct span table, struct route *out,
                 struct error *err)
{
    const struct kafka_settings *k = r->settings->kafka;
    *out = (struct route){ .seed = k->database_hash ? route_hash(schema) : 0, .flat = k->flat };
    if (!k->partition_hash)
        out->partition = out->statement_partition = (int32_t)k->partition;
    struct buf full = { 0 };
    buf_add_span(&full, schema);
    buf_add_byte(&full, '.');
    buf_add_span(&full, table);
    bool found = find_topic(r, schema, buf_span(&full), out, err) &&
                 (!k->partition_hash || find_spread(r, table, buf_span(&full), out, err));
    buf_free(&full);
    return found;
}
