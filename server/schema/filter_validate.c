#include "schema/filter_validate.h"

#include "base/text.h"
#include "config/validate.h"
#include "schema/filter.h"
#include "schema/patterns.h"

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
