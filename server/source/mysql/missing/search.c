#include "source/mysql/missing/search.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/parser.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/missing/parent_rows.h"
#include "source/mysql/missing/renames.h"

struct missing_search {
    const struct route *route;
    struct effects effects;
    struct parent_rows *parent_rows;
    struct renames renames;
    struct buf text;
    uint64_t history_version; /* at which the rest was found; 0 before that */
    bool keys_act, merges;
};

struct missing_search *missing_search_new(const struct source_context *context,
                                          const struct server *server, const struct route *route)
{
    struct missing_search *s = xcalloc(1, sizeof *s);
    s->route = s->renames.route = route;
    s->effects = (struct effects){ .context = context, .server = server };
    s->parent_rows = parent_rows_new();
    return s;
}

void missing_search_free(struct missing_search *s)
{
    effects_clear(&s->effects);
    parent_rows_free(s->parent_rows);
    renames_clear(&s->renames);
    buf_free(&s->text);
    free(s);
}

static bool search_log(struct missing_search *s, const struct transaction *t, struct error *err)
{
    struct session *session = session_open(s->route, err);
    bool searched =
        session && dependencies_search_log(session, &t->start, s->effects.context->history, err);
    session_close(session);
    return searched;
}

static bool look_at_history(struct missing_search *s, const struct transaction *t,
                            struct error *err)
{
    const struct source_context *context = s->effects.context;
    if (!dependencies_were_read(context->history)) {
        log_info(context->settings->name,
                 "adding the source's foreign keys and triggers to the schema history");
        if (!dependencies_read(s->route, &t->start, context->history, err))
            return error_prefix(err, "cannot read the foreign keys and triggers");
    }
    if (dependencies_any_lost(context->history) && !search_log(s, t, err))
        return false;
    s->merges = dependencies_may_merge(context->history);
    s->keys_act = foreign_keys_may_act(context->history);
    s->history_version = history_version(context->history);
    return true;
}

static bool take_statement(struct missing_search *s, const struct transaction *t,
                           const struct log_event *event, enum statement_place place,
                           struct error *err)
{
    struct query query;
    if (!transaction_is_statement(event))
        return true;
    if (!query_parse(event, &query))
        return log_malformed(err, "a statement");
    query.version = t->version;
    const struct server *server = s->effects.server;
    struct statement_input in = { .sql = statement_text(&query, server, &s->text),
                                  .query = &query,
                                  .server = server };
    if (statement_empties_memory_table(&in, s->effects.context->history, NULL))
        return true;
    struct parsed p;
    parsed_read(&p, &in);
    temporary_resolve(&p, s->effects.context->history);
    bool good = effects_of_statement(&s->effects, &p, place, err) &&
                renames_take_statement(&s->renames, &s->effects, &p, err);
    parsed_free(&p);
    return good;
}

static bool gather_effects(struct missing_search *s, const struct transaction *t, struct error *err)
{
    enum statement_place place = t->begun ? INSIDE_TRANSACTION : OUTSIDE_TRANSACTION;
    struct log_event event;
    effects_clear(&s->effects);
    parent_rows_begin(s->parent_rows);
    for (uint64_t offset = 0, end = hold_end(t->hold); offset < end;) {
        if (!transaction_next(t, &offset, &event, err))
            return false;
        bool of_rows = event.header.type == LOG_TABLE_MAP || log_is_rows(event.header.type);
        if (of_rows ? (s->keys_act || s->merges) &&
                          !parent_rows_take(s->parent_rows, &event, &s->effects, err)
                    : t->has_statements && !take_statement(s, t, &event, place, err))
            return error_prefix(err, "at %s:%" PRIu64, t->start.file, event.header.offset);
    }
    for (uint64_t offset = 0, end = hold_end(t->undone); offset < end;) {
        if (!transaction_next_undone(t, &offset, &event, err) ||
            !take_statement(s, t, &event, ROLLED_BACK, err))
            return error_prefix(err, "at %s:%" PRIu64, t->start.file, t->start.offset);
    }
    if (s->effects.changed.size > 0)
        renames_clear(&s->renames);
    buf_clear(&s->text);
    return true;
}

/* A GTID names the transaction on every server that has it. */
static bool judge(struct missing_search *s, const struct transaction *t, struct error *err)
{
    char *place = xasprintf("%s:%" PRIu64, t->start.file, t->start.offset);
    struct buf id = { 0 };
    if (t->gtid.number != 0)
        gtid_add_text(&id, &t->gtid, s->effects.server->mariadb);
    else
        buf_printf(&id, "%s/%s", s->effects.server->identity, place);
    bool passes =
        missing_rows_judge(&s->effects.missing, s->effects.context, buf_span(&id), place, err);
    buf_free(&id);
    free(place);
    return passes;
}

bool missing_search_run(struct missing_search *s, const struct transaction *t, struct error *err)
{
    struct effects *e = &s->effects;
    const struct history *h = e->context->history;
    if (s->history_version != history_version(h) && !look_at_history(s, t, err))
        return false;
    if (!t->has_statements && !s->merges && !(s->keys_act && t->changes_old_rows))
        return true;
    if (!gather_effects(s, t, err))
        return false;
    if (e->lacks_triggers && !e->context->observer && !dependencies_were_searched(h) &&
        !(search_log(s, t, err) && gather_effects(s, t, err)))
        return false;
    return !missing_rows_any(&e->missing) || judge(s, t, err);
}

void missing_search_note_map(struct missing_search *s, struct span body)
{
    renames_take_map(&s->renames, body);
}
