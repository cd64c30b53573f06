/* The rules are read exactly as canal reads them, mistakes included. A rule that never matched in
 * canal and did here would move rows to other partitions, and so break their order. */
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

struct route_rule {
    struct patterns *regex; /* NULL for a plain name */
    struct buf folded;      /* that name, with its case folded */
    bool for_tables;        /* the regex has an escaped dot */
    char *argument;         /* the topic, the columns or the count; may be NULL */
    int32_t count;
    struct route_rule *next;
};

struct routes {
    const struct mq_settings *settings;
    const struct filter_settings *filter_limits;
    struct route_rule *lists[LISTS];
};

/* canal compares case only for flat messages, and there a column listed twice cancels out. */
bool route_hashes_column(const struct route *route, struct span name, bool key)
{
    if (route->spread != ROUTE_BY_COLUMNS)
        return key && route->spread == ROUTE_BY_KEY;
    size_t mentions = 0;
    for (const char *at = route->columns; *at; at += *at == '^') {
        size_t size = (size_t)(strchrnul(at, '^') - at);
        if (size == name.size && size > 0)
            mentions += route->settings->flat ? memcmp(at, name.data, size) == 0
                                              : strncasecmp(at, (const char *)name.data, size) == 0;
        at += size;
    }
    return route->settings->flat ? mentions % 2 == 1 : mentions > 0;
}

uint32_t route_hash(struct span text)
{
    uint32_t hash = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t c = text.data[at];
        size = c < 0x80 ? 1 : utf8_decode(span_from(text, at), &c);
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

static bool is_topic(const struct routes *r, const char *name)
{
    return strlen(name) <= ROUTE_TOPIC_MAX && r->settings->broker->allows_topic(name);
}

static bool check_topic(const struct routes *r, const char *name, struct error *err)
{
    if (is_topic(r, name))
        return true;
    error_set(err, "\"%.300s\" cannot be the name of a topic", name);
    return error_hint(err, "%s", r->settings->broker->topic_rule);
}

/* Takes the argument out of item, and returns the pattern. */
static char *split_rule(enum route_rule_list list, const char *item, struct route_rule *rule)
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

static bool read_count(struct route_rule *rule, struct error *err)
{
    uint64_t count;
    if (!number_parse(span_of(rule->argument), &count))
        return true;
    rule->count = (int32_t)(count & INT32_MAX);
    return (count >= 1 && count <= INT32_MAX) ||
           error_set(err, "a topic cannot have %.40s partitions", rule->argument);
}

/* Says why the rule cannot work as it was meant to, or returns NULL. */
static const char *find_mistake(enum route_rule_list list, const char *pattern,
                                const struct route_rule *rule)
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
                      struct route_rule *rule, const struct lookup *l, struct error *err)
{
    char *pattern = split_rule(list, item, rule);
    bool good = !rule->argument || list == HASHES ||
                (list == TOPICS ? check_topic(r, rule->argument, err) : read_count(rule, err));
    const char *mistake = find_mistake(list, pattern, rule);
    if (good && mistake)
        lookup_warn(l, list_keys[list], "the rule \"%.200s\" %s, as in canal", item, mistake);
    if (good && strpbrk(pattern, "*?+|(){}[]\\$^") && !has_blank_end(pattern)) {
        rule->regex = patterns_new(pattern, r->filter_limits, err);
        rule->for_tables = strstr(pattern, "\\.") != NULL;
        good = rule->regex ||
               error_hint(err, "Every comma and semicolon ends a rule, even within brackets.");
    } else if (list != COUNTS || rule->argument) {
        utf8_add_folded(&rule->folded, span_of(pattern));
    }
    free(pattern);
    return good;
}

static bool read_list(struct routes *r, enum route_rule_list list, const char *text,
                      const struct lookup *l, struct error *err)
{
    struct route_rule **end = &r->lists[list];
    bool good = true;
    while (good && text && *(text += strspn(text, ",;"))) {
        char *item = xstrndup(text, strcspn(text, ",;"));
        text += strlen(item);
        *end = xcalloc(1, sizeof **end);
        good = read_rule(r, list, item, *end, l, err);
        end = &(*end)->next;
        free(item);
    }
    return good;
}

void routes_free(struct routes *r)
{
    for (enum route_rule_list list = 0; r && list < LISTS; list++) {
        for (struct route_rule *rule = r->lists[list], *next; rule; rule = next) {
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
                  const struct route_rule **found, struct error *err)
{
    struct buf folded = { 0 };
    utf8_add_folded(&folded, name);
    bool dotted = memchr(name.data, '.', name.size) != NULL, good = true;
    *found = NULL;
    for (const struct route_rule *rule = r->lists[list]; rule && good && !*found;
         rule = rule->next) {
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
    const struct mq_settings *mq = r->settings;
    const struct route_rule *rule = NULL;
    struct span subject = full;
    if (schema.size > 0 && full.size > schema.size + 1 &&
        (!match(r, TOPICS, subject, &rule, err) ||
         (!rule && !match(r, TOPICS, subject = schema, &rule, err))))
        return false;
    bool derived = rule && !rule->argument;
    char *topic = derived ? text_copy(subject) : xstrdup(rule ? rule->argument : mq->topic);
    for (char *at = topic; mq->dynamic_topic && *at; at++) {
        if (*at == '.')
            *at = '_';
        else if (derived)
            *at = (char)tolower((uint8_t)*at);
    }
    bool valid = is_topic(r, topic);
    if (valid) {
        memcpy(out->topic, topic, strlen(topic) + 1);
    } else {
        error_set(err, "%.*s would go to \"%s\", which %s does not allow as the name of a topic",
                  (int)full.size, (const char *)full.data, topic, mq->broker->name);
        mq->broker->refuse(err, MQ_TOPIC_INVALID, err->cause);
        error_hint(err, "Put a rule TOPIC:PATTERN for it first in canal.mq.dynamicTopic.");
    }
    free(topic);
    return valid;
}

static bool find_spread(const struct routes *r, struct span table, struct span full,
                        struct route *out, struct error *err)
{
    const struct route_rule *count, *hash;
    if (!match(r, COUNTS, span_of(out->topic), &count, err) || !match(r, HASHES, full, &hash, err))
        return false;
    out->partitions = count && count->count > 0 ? count->count : (int32_t)r->settings->partitions;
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
    const struct mq_settings *mq = r->settings;
    *out = (struct route){ .seed = mq->database_hash ? route_hash(schema) : 0, .settings = mq };
    if (!mq->partition_hash)
        out->partition = out->statement_partition = (int32_t)mq->partition;
    struct buf full = { 0 };
    buf_add_span(&full, schema);
    buf_add_byte(&full, '.');
    buf_add_span(&full, table);
    bool found = find_topic(r, schema, buf_span(&full), out, err) &&
                 (!mq->partition_hash || find_spread(r, table, buf_span(&full), out, err));
    buf_free(&full);
    return found;
}

/* No row can have been published of a table without a route. */
static bool hashes_column(const struct instance_settings *s, const char *schema, const char *table,
                          const char *column, bool key)
{
    struct route route;
    struct error unused;
    return routes_find(mq_settings_of(s)->routes, span_of(schema), span_of(table), &route,
                       &unused) &&
           route.partitions > 1 && route_hashes_column(&route, span_of(column), key);
}

bool routes_load(const struct lookup *l, struct instance_settings *s, struct mq_settings *mq,
                 struct error *err)
{
    const char *texts[LISTS] = {
        [TOPICS] = mq->dynamic_topic, [HASHES] = mq->partition_hash, [COUNTS] = mq->topic_partitions
    };
    struct routes *r = mq->routes = xcalloc(1, sizeof *r);
    *r = (struct routes){ .settings = mq, .filter_limits = &s->filter };
    if (!mq->topic)
        mq->topic = xstrdup(s->name);
    if (!check_topic(r, mq->topic, err))
        return lookup_add_location(l, "canal.mq.topic", err);
    for (enum route_rule_list list = 0; list < LISTS; list++) {
        if (!read_list(r, list, texts[list], l, err))
            return lookup_add_location(l, list_keys[list], err);
    }
    if (mq->partition_hash && mq->partitions == 1 && !mq->topic_partitions)
        lookup_warn(l, "canal.mq.partitionHash",
                    "everything goes to partition 0 unless canal.mq.partitionsNum is set");
    s->output_needs = (struct output_needs){
        .routing = mq->partition_hash || mq->dynamic_topic,
        .ddl_alone = mq->partition_hash != NULL,
        .hashes_column = mq->partition_hash ? hashes_column : NULL,
    };
    return true;
}
