/* filter.h: which tables an instance delivers. Any thread, once made. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "config/settings.h"
#include "protocol/buf.h"

struct filter;

/* client is a subscriber's filter; NULL or empty leaves the file's in force. Copies both. */
struct filter *filter_new(const struct filter_settings *settings, const char *client,
                          struct error *err);
void filter_free(struct filter *f);
/* The white list in force. */
const char *filter_text(const struct filter *f);

struct table_name {
    const char *schema, *table;
};

/* The name in a map's key that is SCHEMA, a zero byte and TABLE. It points into the key. */
static inline struct table_name table_name_in_key(struct span key)
{
    const char *schema = (const char *)key.data;
    return (struct table_name){ schema, schema + strlen(schema) + 1 };
}

/* Whether the schema is the server's own. Its tables are wanted only if a pattern of the white list
 * spells its name out: mysql\..* does, and .*\..* and m.*\..* do not. */
bool filter_is_system_schema(const struct filter *f, const char *schema);

/* These fail, and stop the instance, only if matching takes more steps than allowed. */
MUST_CHECK bool filter_table(const struct filter *f, struct table_name name, bool *wanted,
                             struct error *err);
/* Whether a table of the schema, of whatever name, could be wanted. True where in doubt. */
MUST_CHECK bool filter_may_match_schema(const struct filter *f, const char *schema, bool *may,
                                        struct error *err);
/* A rename is dropped only if both names fail the white list, or both are black-listed. */
MUST_CHECK bool filter_rename(const struct filter *f, struct table_name from, struct table_name to,
                              bool *wanted, struct error *err);
/* Whether canald.missing.rows.ignore names the table. */
MUST_CHECK bool filter_ignores_missing_rows(const struct filter *f, struct table_name name,
                                            bool *ignored, struct error *err);

/* Whether the source has to log the table, or with name.table NULL the schema. That is so if it is
 * wanted through a pattern that does not match every schema, and canald.missing.rows.ignore does
 * not name it. */
MUST_CHECK bool filter_requires_logging(const struct filter *f, struct table_name name,
                                        bool *required, struct error *err);
/* Adds to the keys of schemas each schema that the white list spells out. The values mean nothing.
 */
MUST_CHECK bool filter_list_schemas(const struct filter *f, struct map *schemas, struct error *err);

/* Splits an item of a field filter, TABLE:COLUMNS. An item of another form has no effect. */
bool filter_split_field(struct span item, struct span *table, struct span *columns);
