/* The check for table definitions that will stop the instance. It compares each included table of
 * context->history, which is that of the cursor, with the catalog, and looks for generated columns
 * that cannot be read back. */
#include "source/mysql/preflight/checker.h"

#include <stdlib.h>

#include "schema/column_filter.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/position.h"
#include "source/mysql/select/read_back.h"

enum {
    TABLES_NAMED = 10
};

struct definition_check {
    struct mysql_checker *checker;
    struct mysql_drift *drift;
    unsigned shown; /* the differences that the source's TABLE_MAP events now reveal */
    size_t compared, failed;
    bool good;
    struct error *err;
};

static void report_table(struct definition_check *s, struct table_name name, const char *cause)
{
    struct error remedy;
    mysql_row_codec_hint(s->checker->context, name, &remedy);
    if (s->failed++ < TABLES_NAMED)
        mysql_checker_report(s->checker, CHECK_LEVEL_FAILED, "structures", remedy.remedy,
                             "%s.%s may stop the instance at its next row: %s", name.schema,
                             name.table, cause);
}

static bool compare_table(struct definition_check *s, struct table_name name, struct error *err)
{
    struct mysql_drift_comparison c;
    bool good = mysql_drift_compare(s->drift, name, &c, err);
    s->compared++;
    unsigned shown = c.expected.changed ? MYSQL_DIFFERS_IN_TYPE_TEXT : s->shown;
    if (good && !mysql_table_diff_is_confirmed(&c.difference, shown) &&
        !mysql_drift_has_new_grants(s->drift, name, &c)) {
        struct buf cause = { 0 };
        buf_printf(&cause, "DDL that was not logged has changed it (%s)", c.difference.text);
        report_table(s, name, buf_text(&cause));
        buf_free(&cause);
    }
    mysql_drift_comparison_clear(&c);
    return good;
}

static bool visit_table(void *check, struct table_name name)
{
    struct definition_check *s = check;
    bool included;
    s->good =
        filter_table(s->checker->context->filter, name, &included, s->err) &&
        (!included || mysql_drift_has_override(s->drift, name) || compare_table(s, name, s->err));
    return s->good;
}

/* The included tables that the catalog has and the history lacks. */
struct new_tables {
    const struct mysql_checker *checker;
    struct map names; /* SCHEMA NUL TABLE */
};

static bool note_if_new(void *new_tables, struct table_name name, struct error *err)
{
    struct new_tables *n = new_tables;
    const struct source_context *context = n->checker->context;
    struct mysql_table *t =
        mysql_table_load(context->history, mysql_session_server(n->checker->session), name);
    bool included = false, good = t || filter_table(context->filter, name, &included, err);
    struct buf key = { 0 };
    if (included)
        map_put(&n->names, table_name_key(&key, name), n);
    buf_free(&key);
    mysql_table_free(t);
    return good;
}

/* A database that the history lacks may be one that the source does not log at all. */
static bool check_new_tables(struct definition_check *s, struct error *err)
{
    const struct mysql_checker *c = s->checker;
    struct new_tables n = { .checker = c };
    struct binlog_pos end;
    bool good =
        mysql_describe_names(c->session, note_if_new, &n, err) && binlog_end(c->session, &end, err);
    for (struct map_walk w = { 0 }; good && map_next(&n.names, &w);) {
        struct table_name name = { .schema = (const char *)w.key.data };
        name.table = name.schema + strlen(name.schema) + 1;
        char *charset = NULL;
        struct mysql_projection p = { 0 };
        if (mysql_database_load(c->context->history, mysql_session_server(c->session), name.schema,
                                &charset) &&
            !mysql_drift_has_override(s->drift, name) &&
            (good = mysql_drift_project(s->drift, name, &end, &p, err)) && !p.changed)
            report_table(s, name, "its creation was not logged");
        free(charset);
        mysql_projection_clear(&p);
    }
    map_clear(&n.names, NULL);
    return good;
}

static unsigned shown_by_setting(const struct mysql_checker *c)
{
    const char *metadata = mysql_checker_variable(&c->variables, "binlog_row_metadata", "NO_LOG");
    if (strcmp(metadata, "FULL") == 0)
        return MYSQL_SHOWN_BY_FULL;
    return strcmp(metadata, "MINIMAL") == 0 ? MYSQL_SHOWN_BY_MINIMAL : MYSQL_SHOWN_BY_NO_LOG;
}

static bool check_at(struct mysql_checker *c, const struct binlog_pos *pos, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(c->session);
    struct mysql_drift_setup setup = { c->context, mysql_session_params(c->session), server, pos,
                                       pos };
    struct definition_check s = { c, mysql_drift_new(&setup), shown_by_setting(c), .good = true,
                                  .err = err };
    mysql_table_each(c->context->history, server, NULL, visit_table, &s);
    bool good = s.good && (s.shown == MYSQL_SHOWN_BY_FULL || check_new_tables(&s, err));
    mysql_drift_free(s.drift);
    if (good && s.failed > TABLES_NAMED)
        mysql_checker_report(c, CHECK_LEVEL_FAILED, "structures",
                             "Fix those above, and check again.", "so may %zu more tables",
                             s.failed - TABLES_NAMED);
    if (good && s.failed == 0)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "structures", NULL,
                             "the schema history and the source's catalog agree on %zu tables",
                             s.compared);
    return good;
}

/* The check of the cursor reports a binlog file that is gone. */
static bool has_file(struct mysql_session *s, const char *file, bool *has, struct error *err)
{
    size_t count;
    struct binlog_pos *ends = binlog_list_files(s, &count, err);
    for (size_t i = 0; ends && i < count; i++)
        *has |= strcmp(ends[i].file, file) == 0;
    bool listed = ends != NULL;
    free(ends);
    return listed;
}

struct key_check {
    struct mysql_checker *checker;
    struct history *catalog;
    size_t failed;
    bool good;
    struct error *err;
};

static bool check_key(void *check, struct table_name name)
{
    struct key_check *k = check;
    const struct filter *filter = k->checker->context->filter;
    bool included, ignored;
    k->good = filter_table(filter, name, &included, k->err) &&
              filter_ignores_missing_rows(filter, name, &ignored, k->err);
    if (!k->good || !included || ignored ||
        !mysql_read_back_lacks_key(k->catalog, mysql_session_server(k->checker->session), name))
        return k->good;
    struct error remedy;
    mysql_row_codec_hint_key(&remedy);
    mysql_checker_report(
        k->checker, CHECK_LEVEL_FAILED, "generated columns", remedy.remedy,
        "%s.%s will stop the instance at an update: the binlog lacks its generated columns, "
        "and it has no key by which to read them back",
        name.schema, name.table);
    return ++k->failed < TABLES_NAMED;
}

static bool check_generated_columns(struct mysql_checker *c, struct error *err)
{
    const struct filter_settings *settings = &c->context->settings->filter;
    if (!mysql_server_omits_generated(mysql_session_server(c->session)) || settings->rows ||
        settings->dml_update)
        return true;
    struct key_check k = { .checker = c, .catalog = history_new(), .err = err };
    column_filter_configure(k.catalog, settings);
    k.good =
        mysql_describe_tables(c->session, MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA"), k.catalog, err);
    if (k.good)
        mysql_table_each(k.catalog, mysql_session_server(c->session), NULL, check_key, &k);
    history_free(k.catalog);
    return k.good;
}

bool mysql_check_definitions(struct mysql_checker *c, struct error *err)
{
    if (!check_generated_columns(c, err))
        return false;
    if (!c->cursor || !c->context->history)
        return true;
    struct mysql_position at = { 0 };
    bool kept = false, good = mysql_position_parse(&at, c->cursor, err);
    if (good && !at.fresh && mysql_position_is_from(&at, c->session))
        good = has_file(c->session, at.pos.file, &kept, err);
    good = good && (!kept || check_at(c, &at.pos, err));
    mysql_position_clear(&at);
    return good;
}
