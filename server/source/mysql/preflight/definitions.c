#include "source/mysql/preflight/definitions.h"

#include <stdlib.h>

#include "schema/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/position.h"
#include "source/mysql/select/read_back.h"

enum {
    TABLES_NAMED = 10
};

struct structure_check {
    struct checker *checker;
    struct drift *drift;
    unsigned shown; /* by the TABLE_MAP events that the source writes now */
    size_t compared, failed;
    bool good;
    struct error *err;
};

static void report_table(struct structure_check *s, struct table_name name, const char *cause)
{
    struct error remedy;
    row_plan_hint(s->checker->context, name, &remedy);
    if (s->failed++ < TABLES_NAMED)
        checker_say(s->checker, FINDING_FAILED, "structures", remedy.remedy,
                    "%s.%s may stop the instance at its next row: %s", name.schema, name.table,
                    cause);
}

static bool compare_table(struct structure_check *s, struct table_name name, struct error *err)
{
    struct comparison c;
    bool good = drift_compare(s->drift, name, &c, err);
    s->compared++;
    unsigned shown = c.expected.changed ? DIFFERS_IN_SPELLING : s->shown;
    if (good && !difference_is_confirmed(&c.difference, shown) &&
        !drift_has_new_grants(s->drift, name, &c)) {
        struct buf cause = { 0 };
        buf_printf(&cause, "DDL that was not logged has changed it (%s)", c.difference.text);
        report_table(s, name, buf_text(&cause));
        buf_free(&cause);
    }
    comparison_clear(&c);
    return good;
}

static bool visit_table(void *check, struct table_name name)
{
    struct structure_check *s = check;
    bool wanted;
    s->good = filter_table(s->checker->context->filter, name, &wanted, s->err) &&
              (!wanted || drift_has_order(s->drift, name) || compare_table(s, name, s->err));
    return s->good;
}

/* The wanted tables that the catalog has and the history lacks. */
struct new_tables {
    const struct checker *checker;
    struct map names; /* SCHEMA NUL TABLE */
};

static bool note_if_new(void *new_tables, struct table_name name, struct error *err)
{
    struct new_tables *n = new_tables;
    const struct source_context *context = n->checker->context;
    struct table *t = table_load(context->history, session_server(n->checker->session), name);
    bool wanted = false, good = t || filter_table(context->filter, name, &wanted, err);
    struct buf key = { 0 };
    buf_add(&key, name.schema, strlen(name.schema) + 1);
    buf_add_text(&key, name.table);
    if (wanted)
        map_put(&n->names, buf_span(&key), n);
    buf_free(&key);
    table_free(t);
    return good;
}

/* A database that the history lacks may be one that the source does not log at all. */
static bool check_new_tables(struct structure_check *s, struct error *err)
{
    const struct checker *c = s->checker;
    struct new_tables n = { .checker = c };
    struct log_place end;
    bool good = describe_names(c->session, note_if_new, &n, err) && logs_end(c->session, &end, err);
    for (struct map_walk w = { 0 }; good && map_next(&n.names, &w);) {
        struct table_name name = { .schema = (const char *)w.key.data };
        name.table = name.schema + strlen(name.schema) + 1;
        char *charset = NULL;
        struct projection p = { 0 };
        if (database_load(c->context->history, session_server(c->session), name.schema, &charset) &&
            !drift_has_order(s->drift, name) &&
            (good = drift_project(s->drift, name, &end, &p, err)) && !p.changed)
            report_table(s, name, "its creation was not logged");
        free(charset);
        projection_clear(&p);
    }
    map_clear(&n.names, NULL);
    return good;
}

static unsigned shown_by_setting(const struct checker *c)
{
    const char *metadata = checker_variable(&c->variables, "binlog_row_metadata", "NO_LOG");
    if (strcmp(metadata, "FULL") == 0)
        return SHOWN_BY_FULL;
    return strcmp(metadata, "MINIMAL") == 0 ? SHOWN_BY_MINIMAL : SHOWN_BY_NO_LOG;
}

static bool check_at(struct checker *c, const struct log_place *place, struct error *err)
{
    const struct server *server = session_server(c->session);
    struct drift_setup setup = { c->context, session_route(c->session), server, place, place };
    struct structure_check s = { c, drift_new(&setup), shown_by_setting(c), .good = true,
                                 .err = err };
    table_each(c->context->history, server, NULL, visit_table, &s);
    bool good = s.good && (s.shown == SHOWN_BY_FULL || check_new_tables(&s, err));
    drift_free(s.drift);
    if (good && s.failed > TABLES_NAMED)
        checker_say(c, FINDING_FAILED, "structures", "Mend those above, and check again.",
                    "so may %zu more tables", s.failed - TABLES_NAMED);
    if (good && s.failed == 0)
        checker_say(c, FINDING_GOOD, "structures", NULL,
                    "the schema history and the source's catalog agree on %zu tables", s.compared);
    return good;
}

/* The check of the cursor reports a log file that is gone. */
static bool has_file(struct session *s, const char *file, bool *has, struct error *err)
{
    size_t count;
    struct log_place *ends = logs_list(s, &count, err);
    for (size_t i = 0; ends && i < count; i++)
        *has |= strcmp(ends[i].file, file) == 0;
    bool listed = ends != NULL;
    free(ends);
    return listed;
}

struct key_check {
    struct checker *checker;
    struct history *catalog;
    size_t failed;
    bool good;
    struct error *err;
};

static bool check_key(void *check, struct table_name name)
{
    struct key_check *k = check;
    const struct filter *filter = k->checker->context->filter;
    bool wanted, ignored;
    k->good = filter_table(filter, name, &wanted, k->err) &&
              filter_ignores_missing_rows(filter, name, &ignored, k->err);
    if (!k->good || !wanted || ignored ||
        !generated_lacks_key(k->catalog, session_server(k->checker->session), name))
        return k->good;
    struct error remedy;
    row_plan_hint_key(&remedy);
    checker_say(k->checker, FINDING_FAILED, "generated columns", remedy.remedy,
                "%s.%s will stop the instance at an update: the log lacks its generated columns, "
                "and it has no key by which to read them back",
                name.schema, name.table);
    return ++k->failed < TABLES_NAMED;
}

static bool check_generated_columns(struct checker *c, struct error *err)
{
    const struct filter_settings *settings = &c->context->settings->filter;
    if (!server_omits_generated(session_server(c->session)) || settings->rows ||
        settings->dml_update)
        return true;
    struct key_check k = { .checker = c, .catalog = history_new(), .err = err };
    column_filter_configure(k.catalog, settings);
    k.good = describe_tables(c->session, SQL_IS_STORED_SCHEMA("TABLE_SCHEMA"), k.catalog, err);
    if (k.good)
        table_each(k.catalog, session_server(c->session), NULL, check_key, &k);
    history_free(k.catalog);
    return k.good;
}

bool check_structures(struct checker *c, struct error *err)
{
    if (!check_generated_columns(c, err))
        return false;
    if (!c->cursor || !c->context->history)
        return true;
    struct position at = { 0 };
    bool kept = false, good = position_parse(&at, c->cursor, err);
    if (good && !at.fresh && strcmp(at.server, session_server(c->session)->identity) == 0)
        good = has_file(c->session, at.place.file, &kept, err);
    good = good && (!kept || check_at(c, &at.place, err));
    position_clear(&at);
    return good;
}
