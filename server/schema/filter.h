/* filter.h: which tables an instance delivers. Any thread, once made. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "config/settings.h"
#include "protocol/buf.h"
#include "protocol/entry.h"
#include "schema/table_name.h"

struct filter;

/* Validates the filter settings when the configuration is loaded: see config/module.h. */
extern const struct config_module filter_config;

/* client is a subscriber's white list. If it is NULL or empty, that of settings is in force. Copies
 * both. On a follower, a client's list that fails filter_validate_overlap is refused. */
struct filter *filter_new(const struct filter_settings *settings, const char *client,
                          struct error *err);
void filter_free(struct filter *f);
/* Fails if f is a follower's, and is certain to include no table. */
MUST_CHECK bool filter_validate_overlap(const struct filter *f, struct error *err);
/* The white list in force. A follower's filter applies its upstream's as well. */
const char *filter_text(const struct filter *f);

/* Whether the schema is the server's own. Its tables are included only if a pattern of the white
 * list has its name literally: mysql\..* does, and .*\..* and m.*\..* do not. */
bool filter_is_system_schema(const struct filter *f, const char *schema);

/* The functions below answer through a pointer. They return false, with a fatal error, only if
 * matching takes more steps than canald.limit.filter.steps allows. */

/* Whether the filter includes the table. */
MUST_CHECK bool filter_table(const struct filter *f, struct table_name name, bool *included,
                             struct error *err);
/* Whether any table of the schema could be included. True if that cannot be ruled out. */
MUST_CHECK bool filter_may_match_schema(const struct filter *f, const char *schema, bool *may,
                                        struct error *err);
/* Whether a rename is included. It is, unless neither name is on the white list, or both are on the
 * black list. */
MUST_CHECK bool filter_rename(const struct filter *f, struct table_name from, struct table_name to,
                              bool *included, struct error *err);
/* Whether canald.missing.rows.ignore names the table. */
MUST_CHECK bool filter_ignores_missing_rows(const struct filter *f, struct table_name name,
                                            bool *ignored, struct error *err);

/* Whether the source has to log the table, or with name.table NULL the schema. That is so if it is
 * included through a pattern that does not match every schema, and canald.missing.rows.ignore does
 * not name it. */
MUST_CHECK bool filter_requires_logging(const struct filter *f, struct table_name name,
                                        bool *required, struct error *err);
/* Adds to the keys of schemas each schema that the white list, or a follower's upstream's, names
 * literally. The values mean nothing. */
MUST_CHECK bool filter_list_schemas(const struct filter *f, struct map *schemas, struct error *err);

/* Whether canal.instance.filter.rows or filter.dml.* drops all rows of that event. */
static inline bool filter_drops_rows(const struct filter_settings *s, enum entry_event event)
{
    return s->rows || (event == EVENT_INSERT && s->dml_insert) ||
           (event == EVENT_UPDATE && s->dml_update) || (event == EVENT_DELETE && s->dml_delete);
}

/* The next four compare and join the texts of lists, and compile nothing. A list may be NULL. Of
 * the settings only system_schemas and hidden_prefix count. An empty white list includes every
 * table outside the system schemas. */

/* True only if the white list `wide` is certain to include every table that `narrow` does. */
bool filter_list_covers(const struct filter_settings *s, const char *wide, const char *narrow);
/* Whether every pattern of `items` is a pattern of `list`. */
bool filter_list_contains(const char *list, const char *items);
/* A white list that includes what a or b does: a copy of one, if it covers the other. The caller
 * frees it. Never NULL. */
char *filter_list_union(const struct filter_settings *s, const char *a, const char *b);
/* list as it is, followed by the patterns of `items` that it lacks. The caller frees it. NULL if
 * list is NULL and nothing is added. */
char *filter_list_join(const char *list, const char *items);

/* Splits an item of a field filter, TABLE:COLUMNS. Returns false if it has another form. */
bool filter_split_field(struct span item, struct span *table, struct span *columns);
