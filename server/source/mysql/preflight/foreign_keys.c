#include "source/mysql/preflight/foreign_keys.h"

#include <stdlib.h>

#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/missing/effects.h"

enum {
    TABLES_NAMED = 10
};

static bool add_parent(void *effects, struct table_name name, struct error *err)
{
    struct mysql_effects *e = effects;
    struct buf room = { 0 };
    name = mysql_name_fold(&room, e->server, name);
    bool added = mysql_effects_of_row(e, name, EVENT_DELETE, NULL, err) &&
                 mysql_effects_of_row(e, name, EVENT_UPDATE, NULL, err);
    buf_free(&room);
    return added;
}

static void report(struct mysql_checker *c, const struct missing_rows *m)
{
    if (m->tables.count == 0) {
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "foreign keys", NULL,
                             "no action changes a wanted table%s",
                             m->ignored[0] ? ", but for those in canald.missing.rows.ignore" : "");
        return;
    }
    struct buf names = { 0 };
    size_t count = 0;
    for (struct map_walk w = { 0 }; count < TABLES_NAMED && map_next(&m->tables, &w); count++) {
        struct table_name name = table_name_in_key(w.key);
        buf_printf(&names, "%s%s.%s", count > 0 ? ", " : "", name.schema, name.table);
    }
    mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "foreign keys",
        "Have the application change the child rows itself and drop the action, or accept "
        "stale rows by naming the tables in canald.missing.rows.ignore.",
        "the source does not log what CASCADE and SET NULL do to %s%s, so the instance "
        "will stop at a change to their parents: %s",
        buf_text(&names), m->tables.count > count ? ", ..." : "", m->cause);
    buf_free(&names);
}

static bool find_actions(struct mysql_checker *c, struct mysql_session *s, struct error *err)
{
    struct source_context context = *c->context;
    struct mysql_effects e = { .context = &context, .server = mysql_session_server(s) };
    context.history = history_new();
    bool found = mysql_catalog_read_foreign_keys(s, "TRUE", context.history, err) &&
                 mysql_describe_names(s, add_parent, &e, err);
    if (found)
        report(c, &e.missing);
    mysql_effects_clear(&e);
    history_free(context.history);
    return found;
}

bool mysql_check_foreign_keys(struct mysql_checker *c, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(c->session);
    bool may_log = !server->mariadb && server->version >= 90600;
    char *native = mysql_session_value(
        c->session, may_log ? "SELECT @@global.innodb_native_foreign_keys" : "SELECT 1", err);
    bool logged = native && strcmp(native, "0") == 0;
    struct mysql_session *s =
        native && !logged ? mysql_catalog_connect(mysql_session_params(c->session), err) : NULL;
    bool checked = logged ? mysql_checker_report(c, CHECK_LEVEL_GOOD, "foreign keys", NULL,
                                                 "their actions are logged")
                          : s && find_actions(c, s, err);
    mysql_session_close(s);
    free(native);
    return checked;
}
