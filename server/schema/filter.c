#include "schema/filter.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"
#include "config/module.h"
#include "config/validate.h"
#include "protocol/alloc.h"
#include "schema/patterns.h"
#include "schema/shadow.h"

struct filter {
    const char *const *system_schemas;
    const char *hidden_prefix;
    char *text;
    struct patterns *white, *black;
    struct patterns *ceiling; /* the settings' white list, when a client's may only narrow it */
    bool has_ceiling;
    char *upstream_text; /* NULL unless the filter is a follower's */
    struct patterns *upstream;
    struct patterns *missing_rows_ignored;
};

bool filter_split_field(struct span item, struct span *table, struct span *columns)
{
    struct span extra;
    return text_next_item(&item, ':', table) && text_next_item(&item, ':', columns) &&
           !text_next_item(&item, ':', &extra);
}

bool filter_validate_overlap(const struct filter *f, struct error *err)
{
    if (!f->upstream_text || patterns_may_overlap(f->white, f->upstream, f->black))
        return true;
    error_set(err,
              "the filter \"%.200s\" matches none of the tables that the upstream's filter "
              "\"%.200s\" and the black lists leave",
              f->text, f->upstream_text);
    return error_hint(err, "A follower can only narrow its upstream's filters. Correct this "
                           "filter, or widen the upstream's canal.instance.filter.regex.");
}

struct filter *filter_new(const struct filter_settings *settings, const char *client,
                          struct error *err)
{
    const char *configured = settings->regex ? settings->regex : "";
    bool from_client = text_trim(span_of(client)).size > 0;
    struct filter *f = xcalloc(1, sizeof *f);
    f->system_schemas = settings->system_schemas;
    f->hidden_prefix = settings->hidden_prefix;
    f->text = xstrdup(from_client ? client : configured);
    f->white = patterns_new(f->text, settings, err);
    if (f->white)
        f->black = patterns_new(settings->black_regex, settings, err);
    f->has_ceiling = from_client && settings->ceiling;
    if (f->black)
        f->ceiling = patterns_new(f->has_ceiling ? configured : NULL, settings, err);
    f->upstream_text = xstrdup(settings->upstream_regex);
    if (f->ceiling)
        f->upstream = patterns_new(f->upstream_text, settings, err);
    if (f->upstream)
        f->missing_rows_ignored = patterns_new(settings->missing_rows_ignore, settings, err);
    if (!f->missing_rows_ignored || (from_client && !filter_validate_overlap(f, err))) {
        filter_free(f);
        return NULL;
    }
    return f;
}

void filter_free(struct filter *f)
{
    if (!f)
        return;
    patterns_free(f->white);
    patterns_free(f->black);
    patterns_free(f->ceiling);
    patterns_free(f->missing_rows_ignored);
    patterns_free(f->upstream);
    free(f->upstream_text);
    free(f->text);
    free(f);
}

const char *filter_text(const struct filter *f)
{
    return f->text;
}

struct filter_match {
    bool white, black;
};

static struct buf full_name(struct table_name name)
{
    struct buf full = { 0 };
    utf8_add_repaired(&full, span_of(name.schema ? name.schema : ""));
    buf_add_byte(&full, '.');
    utf8_add_repaired(&full, span_of(name.table ? name.table : ""));
    return full;
}

bool filter_is_system_schema(const struct filter *f, const char *schema)
{
    for (const char *const *name = f->system_schemas; schema && name && *name; name++) {
        if (strcmp(schema, *name) == 0)
            return true;
    }
    return false;
}

/* Sets *literal if a pattern of list matches query.name, and has its schema's name literally: the
 * match fails once any one letter of the schema is changed. */
static bool match_literal_schema(const struct patterns *list, struct patterns_query query,
                                 size_t schema_size, bool *literal, struct error *err)
{
    struct buf *variants = xcalloc(schema_size, sizeof *variants);
    for (size_t i = 0; i < schema_size; i++) {
        buf_add_span(&variants[i], query.name);
        uint8_t *letter = &variants[i].data[i];
        *letter = isalpha(*letter) ? *letter + 1 : 'x';
    }
    query.excluded = variants;
    query.excluded_count = schema_size;
    bool good = patterns_find(list, &query, literal, err);
    for (size_t i = 0; i < schema_size; i++)
        buf_free(&variants[i]);
    free(variants);
    return good;
}

/* Sets *matched if a white list includes the name. An empty list includes all but the system
 * schemas. */
static bool match_white_list(const struct filter *f, const struct patterns *list,
                             const char *schema, struct patterns_query query, bool *matched,
                             struct error *err)
{
    if (filter_is_system_schema(f, schema))
        return match_literal_schema(list, query, strlen(schema), matched, err);
    *matched = true;
    return patterns_empty(list) || patterns_find(list, &query, matched, err);
}

/* Sets *black if name is that of a shadow table whose original is on the black list. */
static bool match_black_original(const struct filter *f, struct table_name name, bool *black,
                                 struct error *err)
{
    struct shadow_original *originals;
    size_t count = shadow_originals(name.table, &originals);
    bool good = true;
    for (size_t i = 0; i < count && good && !*black; i++) {
        char *original = text_copy(originals[i].name);
        struct buf full = full_name((struct table_name){ name.schema, original });
        struct patterns_query query = { .name = buf_span(&full) };
        if (originals[i].cut)
            query.extent = PATTERNS_SOME_EXTENSION;
        good = patterns_find(f->black, &query, black, err);
        buf_free(&full);
        free(original);
    }
    free(originals);
    return good;
}

static bool has_hidden_prefix(const struct filter *f, const char *table)
{
    const char *prefix = f->hidden_prefix;
    if (!prefix || !table || !text_starts_with(table, prefix))
        return false;
    return !strcasestr(f->text, prefix) ||
           (f->upstream_text && !strcasestr(f->upstream_text, prefix));
}

/* Matches name against the white and black lists. With any_table, name.table is not set:
 * match->white then says that some table of the schema may match, and match->black that all do. */
static bool match_lists(const struct filter *f, struct table_name name, bool any_table,
                        struct filter_match *match, struct error *err)
{
    struct buf full = full_name(name);
    struct patterns_query white = { .name = buf_span(&full) }, black = white;
    if (any_table) {
        white.extent = PATTERNS_SOME_EXTENSION;
        black.extent = PATTERNS_EVERY_EXTENSION;
    }
    match->white = true;
    bool good = true;
    if (f->upstream_text)
        good = match_white_list(f, f->upstream, name.schema, white, &match->white, err);
    if (good && match->white && f->has_ceiling)
        good = match_white_list(f, f->ceiling, name.schema, white, &match->white, err);
    if (good && match->white)
        good = match_white_list(f, f->white, name.schema, white, &match->white, err);
    if (good)
        good = patterns_find(f->black, &black, &match->black, err);
    if (good && name.table)
        good = match_black_original(f, name, &match->black, err);
    match->white &= !has_hidden_prefix(f, name.table);
    buf_free(&full);
    return good;
}

bool filter_may_match_schema(const struct filter *f, const char *schema, bool *may,
                             struct error *err)
{
    struct filter_match match;
    if (!match_lists(f, (struct table_name){ .schema = schema }, true, &match, err))
        return false;
    *may = match.white && !match.black;
    return true;
}

bool filter_table(const struct filter *f, struct table_name name, bool *included, struct error *err)
{
    struct filter_match match;
    if (!match_lists(f, name, false, &match, err))
        return false;
    *included = match.white && !match.black;
    return true;
}

bool filter_rename(const struct filter *f, struct table_name from, struct table_name to,
                   bool *included, struct error *err)
{
    struct filter_match before, after;
    if (!match_lists(f, from, false, &before, err) || !match_lists(f, to, false, &after, err))
        return false;
    *included = (before.white || after.white) && !(before.black && after.black);
    return true;
}

/* Sets *specific if a pattern of the white lists matches name, but not with other_schema in place
 * of its schema. */
static bool match_specific_schema(const struct filter *f, struct table_name name,
                                  const char *other_schema, enum patterns_extent extent,
                                  bool *specific, struct error *err)
{
    struct buf full = full_name(name);
    struct buf other = full_name((struct table_name){ other_schema, name.table });
    struct patterns_query query = { buf_span(&full), extent, &other, 1 };
    bool good = patterns_find(f->white, &query, specific, err);
    if (good && !*specific)
        good = patterns_find(f->ceiling, &query, specific, err);
    if (good && !*specific)
        good = patterns_find(f->upstream, &query, specific, err);
    buf_free(&full);
    buf_free(&other);
    return good;
}

bool filter_requires_logging(const struct filter *f, struct table_name name, bool *required,
                             struct error *err)
{
    /* A name that only a pattern for every schema matches. */
    static const char any_schema[] = "qzxjv";
    enum patterns_extent extent = name.table ? PATTERNS_WHOLE_NAME : PATTERNS_SOME_EXTENSION;
    struct buf full = full_name(name);
    struct filter_match match;
    bool ignored;
    *required = false;
    bool good = match_lists(f, name, !name.table, &match, err) &&
                patterns_find(f->missing_rows_ignored,
                              &(struct patterns_query){ .name = buf_span(&full), .extent = extent },
                              &ignored, err);
    buf_free(&full);
    if (!good || !match.white || match.black || ignored)
        return good;
    /* Some extension of any name matches .*_live\..*, but only some schemas do as they stand. */
    if (!match_specific_schema(f, name, any_schema, PATTERNS_WHOLE_NAME, required, err))
        return false;
    if (*required || name.table)
        return true;
    return match_specific_schema(f, name, any_schema, extent, required, err);
}

static bool add_if_schema(const struct filter *f, struct span word, struct map *schemas,
                          struct error *err)
{
    if (map_get(schemas, word))
        return true;
    char *schema = text_copy(word), *longer = xasprintf("%sx", schema);
    bool literal;
    bool good = match_specific_schema(f, (struct table_name){ .schema = schema }, longer,
                                      PATTERNS_SOME_EXTENSION, &literal, err);
    if (good && literal && f->upstream_text) /* one list may name what the other rules out */
        good = filter_may_match_schema(f, schema, &literal, err);
    if (good && literal)
        map_put(schemas, word, schemas);
    free(schema);
    free(longer);
    return good;
}

/* Each word before the first dot of a pattern may be a schema. */
static bool add_schemas_of(const struct filter *f, const char *list, struct map *schemas,
                           struct error *err)
{
    size_t depth = 0;
    bool past_dot = false;
    for (const char *at = list; *at;) {
        size_t size = strcspn(at, "\\^$.[]|()?*+{},: \t");
        if (size > 0 && !past_dot &&
            !add_if_schema(f, (struct span){ (const uint8_t *)at, size }, schemas, err))
            return false;
        depth += *at == '(';
        depth -= *at == ')' && depth > 0;
        past_dot = *at == '.' || (past_dot && !(depth == 0 && (*at == ',' || *at == '|')));
        at += size > 0 ? size : 1;
    }
    return true;
}

bool filter_list_schemas(const struct filter *f, struct map *schemas, struct error *err)
{
    return add_schemas_of(f, f->text, schemas, err) &&
           (!f->upstream_text || add_schemas_of(f, f->upstream_text, schemas, err));
}

bool filter_ignores_missing_rows(const struct filter *f, struct table_name name, bool *ignored,
                                 struct error *err)
{
    struct buf full = full_name(name);
    bool matched = patterns_match(f->missing_rows_ignored, buf_span(&full), ignored, err);
    buf_free(&full);
    return matched;
}

static bool validate_patterns(const struct lookup *l, const char *key, const char *list,
                              const struct filter_settings *s, struct error *err)
{
    static const char doubled[] =
        "the backslash is doubled once too often, and matches only a backslash in a name";
    static const char remedy[] = "A dot is \\\\. in a file, and \\. in the environment.";
    struct patterns *compiled = patterns_new(list, s, err);
    if (!compiled)
        return lookup_add_location(l, key, err);
    patterns_free(compiled);
    if (list == s->black_regex && !patterns_validate_names(list, err))
        return lookup_add_location(l, key, err);
    if (!list || !strstr(list, "\\\\."))
        return true;
    if (list == s->black_regex && strcmp(list, "mysql\\\\.slave_.*") != 0) /* canal's stock list */
        return config_refuse(l, key, doubled, remedy, err);
    lookup_warn(l, key, "%s. %s", doubled, remedy);
    return true;
}

static bool is_field_item(struct span item)
{
    struct span table, columns, name;
    if (!filter_split_field(item, &table, &columns) || !text_next_item(&columns, '/', &name))
        return false;
    for (const char *wildcard_or_quote = "*%\\`"; *wildcard_or_quote; wildcard_or_quote++) {
        if (memchr(table.data, *wildcard_or_quote, table.size))
            return false;
    }
    const uint8_t *dot = memchr(table.data, '.', table.size);
    return dot && dot > table.data && table.data[table.size - 1] != '.';
}

static bool validate_field_items(const struct lookup *l, const char *key, const char *list,
                                 struct error *err)
{
    for (struct span rest = span_of(list), item; text_next_item(&rest, ',', &item);) {
        if (is_field_item(item))
            continue;
        error_set(err, "\"%.*s\" is not SCHEMA.TABLE:COLUMN/COLUMN",
                  item.size < 200 ? (int)item.size : 200, (const char *)item.data);
        error_hint(err,
                   "Separate tables with commas and columns with slashes, as in "
                   "shop.users:email/phone,shop.cards:number. Names take no quotes or patterns.");
        return lookup_add_location(l, key, err);
    }
    return true;
}

static bool validate_filters(const struct lookup *l, const struct server_settings *server,
                             struct instance_settings *instance, void *own, struct error *err)
{
    (void)server;
    (void)own;
    const struct filter_settings *s = &instance->filter;
    return validate_field_items(l, "canal.instance.filter.field", s->field, err) &&
           validate_field_items(l, "canal.instance.filter.black.field", s->black_field, err) &&
           validate_patterns(l, "canal.instance.filter.regex", s->regex, s, err) &&
           validate_patterns(l, "canald.missing.rows.ignore", s->missing_rows_ignore, s, err) &&
           validate_patterns(l, "canal.instance.filter.black.regex", s->black_regex, s, err);
}

const struct config_module filter_config = {
    .kind = CONFIG_INSTANCE,
    .validate_instance = validate_filters,
};
