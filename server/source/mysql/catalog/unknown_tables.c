#include "source/mysql/catalog/unknown_tables.h"

#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/restore.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/row/table_map.h"

struct unknown_table_search {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct history *catalog; /* what the reader can get from the catalog when it meets a row */
    struct mysql_drift *drift;
    struct mysql_override *overrides;
    size_t override_count, next_override;
    struct map visited; /* the names in table maps since the last statement */
    struct map *unknown;
    struct buf scratch;
};

static bool is_known(const struct unknown_table_search *search, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(search->context->history, search->server, name);
    bool known = t && t->def.state == TABLE_KNOWN;
    mysql_table_free(t);
    return known;
}

static void apply_due_overrides(struct unknown_table_search *search, const struct binlog_pos *at)
{
    for (; search->next_override < search->override_count; search->next_override++) {
        if (binlog_pos_compare(&search->overrides[search->next_override].pos, at) >= 0)
            break;
        mysql_override_put_definition(search->context->history, search->server,
                                      &search->overrides[search->next_override]);
    }
}

static bool try_catalog(struct unknown_table_search *search, const struct binlog_table_map *map,
                        const struct binlog_header *header, struct error *err)
{
    struct entry_origin row = { .server_id = header->server_id,
                                .time_ms = (int64_t)header->timestamp * 1000 };
    struct mysql_table *t = mysql_table_load(search->catalog, search->server, map->name);
    bool usable;
    bool good = mysql_drift_can_use_catalog(search->drift, map->name, t, map->description, &row,
                                            &usable, err);
    if (good && usable)
        mysql_table_replace(search->context->history, search->server, map->name, t);
    mysql_table_free(t);
    return good;
}

/* Adds the table of a TABLE_MAP to search->unknown if the reader would stop at it. */
static bool on_table_map(struct unknown_table_search *search, const struct binlog_event *event,
                         struct error *err)
{
    struct binlog_table_map map;
    bool included;
    if (!binlog_table_map_read(event->body, &map) || map_get(&search->visited, map.names))
        return true;
    map_put(&search->visited, map.names, search);
    if (!filter_table(search->context->filter, map.name, &included, err))
        return false;
    struct buf key = mysql_name_record_key("", map.name);
    bool lacking =
        included && !is_known(search, map.name) && !map_get(search->unknown, buf_span(&key));
    bool good = !lacking || try_catalog(search, &map, &event->header, err);
    if (lacking && !is_known(search, map.name))
        map_put(search->unknown, buf_span(&key), search->unknown);
    buf_free(&key);
    return good;
}

/* A damaged event is left for the reader to report. */
static enum binlog_walk_result on_event(void *arg, const struct binlog_walk_event *seen,
                                        struct error *err)
{
    struct unknown_table_search *search = arg;
    struct binlog_query query;
    apply_due_overrides(search, &seen->dump->pos);
    if (seen->event.header.type == BINLOG_TABLE_MAP)
        return on_table_map(search, &seen->event, err) ? BINLOG_WALK_CONTINUE : BINLOG_WALK_FAILED;
    if (seen->event.header.type != BINLOG_QUERY || seen->step.verb != BINLOG_TXN_OTHER ||
        !binlog_query_parse(&seen->event, &query))
        return BINLOG_WALK_CONTINUE;
    query.version = seen->dump->version;
    mysql_catalog_apply_query(&query, search->server, &search->scratch, search->context->history);
    mysql_catalog_apply_query(&query, search->server, &search->scratch, search->catalog);
    map_clear(&search->visited, NULL);
    return BINLOG_WALK_CONTINUE;
}

bool mysql_list_unknown_tables(const struct source_context *context, struct mysql_session *s,
                               const struct mysql_position *at, struct map *tables,
                               struct error *err)
{
    struct binlog_pos end;
    if (!binlog_end(s, &end, err) || !mysql_catalog_read(s, &at->pos, context->history, err))
        return false;
    struct unknown_table_search search = { .context = context,
                                           .server = mysql_session_server(s),
                                           .catalog = history_new(),
                                           .unknown = tables };
    history_copy(context->history, "", search.catalog);
    bool good = mysql_history_restore(context, s, at, &end, err);
    search.drift = mysql_drift_new(&(struct mysql_drift_setup){
        context, mysql_session_params(s), search.server, &at->pos, &at->pos });
    search.overrides = mysql_override_list_load(context->history, &search.override_count);
    good = good && binlog_walk_events(mysql_session_params(s),
                                      &(struct binlog_dump_start){ .pos = &at->pos }, on_event,
                                      &search, err);
    mysql_override_list_free(search.overrides, search.override_count);
    mysql_drift_free(search.drift);
    history_free(search.catalog);
    map_clear(&search.visited, NULL);
    buf_free(&search.scratch);
    return good;
}
