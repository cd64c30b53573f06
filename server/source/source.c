#include "source/source.h"

#include <stdlib.h>

#include "config/validate.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"

static bool refuse_key(const struct lookup *l, const struct source_ops *source, const char *key,
                       const char *what, const char *remedy, struct error *err)
{
    char *cause = xasprintf("canald cannot %s of a %s source", what, source->title);
    config_refuse(l, key, cause, remedy, err);
    free(cause);
    return false;
}

static bool refuse_unsupported(const struct lookup *l, const struct server_settings *server,
                               struct instance_settings *s, void *own, struct error *err)
{
    const struct source_ops *source = source_ops_of(s);
    (void)server;
    (void)own;
    if (!source->update_column_filter && column_filter_is_set(&s->filter)) {
        bool is_white = s->filter.field && *s->filter.field;
        return refuse_key(l, source,
                          is_white ? "canal.instance.filter.field"
                                   : "canal.instance.filter.black.field",
                          "hide columns",
                          "Remove this key, and leave those tables out with "
                          "canal.instance.filter.black.regex.",
                          err);
    }
    if (!source->table_reader && s->snapshot.initial)
        return refuse_key(l, source, "canald.snapshot", "read the tables",
                          "Set it to never, and copy the tables with the database's own tools.",
                          err);
    return true;
}

const struct config_module source_support_config = {
    .kind = CONFIG_INSTANCE,
    .validate_instance = refuse_unsupported,
};

const char *source_missing_member(const struct source_ops *source)
{
    const struct {
        const char *name;
        bool is_missing;
    } members[] = {
        { "title", !source->title },
        { "open", !source->open },
        { "run", !source->run },
        { "close", !source->close },
        { "preflight", !source->preflight },
        { "preflight_first_start", !source->preflight_first_start },
        { "compare", source->locate && !source->compare },
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (members[i].is_missing)
            return members[i].name;
    }
    return NULL;
}
