#include "source/mysql/catalog/unknown_tables.h"

#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/catalog/load.h"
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
    struct mysql_override *orders;
    size_t order_count, next_order;
    struct map judged; /* the names in table maps since the last statement */
    struct map *unknown;
    struct buf scratch;
};

static bool is_known(const struct unknown_table_search *f, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(f->context->history, f->server, name);
    bool known = t && t->def.state == TABLE_KNOWN;
    mysql_table_free(t);
    return known;
}

static void obey_orders(struct unknown_table_search *f, const struct binlog_pos *at)
{
    for (; f->next_order < f->order_count; f->next_order++) {
        if (binlog_pos_compare(&f->orders[f->next_order].pos, at) >= 0)
            break;
        mysql_override_put_definition(f->context->history, f->server, &f->orders[f->next_order]);
    }
}

static bool try_catalog(struct unknown_table_search *f, const struct binlog_table_map *map,
                        const struct binlog_header *header, struct error *err)
{
    struct entry_origin row = { .server_id = header->server_id,
                                .time_ms = (int64_t)header->timestamp * 1000 };
    struct mysql_table *t = mysql_table_load(f->catalog, f->server, map->name);
    bool taken;
    bool good = mysql_drift_would_take(f->drift, map->name, t, map->description, &row, &taken, err);
    if (good && taken)
        mysql_table_replace(f->context->history, f->server, map->name, t);
    mysql_table_free(t);
    return good;
}

static bool judge(struct unknown_table_search *f, const struct binlog_event *event,
                  struct error *err)
{
    struct binlog_table_map map;
    bool wanted;
    if (!binlog_table_map_read(event->body, &map) || map_get(&f->judged, map.names))
        return true;
    map_put(&f->judged, map.names, f);
    if (!filter_table(f->context->filter, map.name, &wanted, err))
        return false;
    struct buf key = mysql_name_record_key("", map.name);
    bool lacking = wanted && !is_known(f, map.name) && !map_get(f->unknown, buf_span(&key));
    bool good = !lacking || try_catalog(f, &map, &event->header, err);
    if (lacking && !is_known(f, map.name))
        map_put(f->unknown, buf_span(&key), f->unknown);
    buf_free(&key);
    return good;
}

/* A damaged event is left for the reader to report. */
static enum binlog_walk_result visit(void *forecast, const struct binlog_walk_event *seen,
                                     struct error *err)
{
    struct unknown_table_search *f = forecast;
    struct binlog_query query;
    obey_orders(f, &seen->dump->pos);
    if (seen->event.header.type == BINLOG_TABLE_MAP)
        return judge(f, &seen->event, err) ? BINLOG_WALK_CONTINUE : BINLOG_WALK_FAILED;
    if (seen->event.header.type != BINLOG_QUERY || seen->step.verb != BINLOG_TXN_OTHER ||
        !binlog_query_parse(&seen->event, &query))
        return BINLOG_WALK_CONTINUE;
    query.version = seen->dump->version;
    mysql_catalog_apply_query(&query, f->server, &f->scratch, f->context->history);
    mysql_catalog_apply_query(&query, f->server, &f->scratch, f->catalog);
    map_clear(&f->judged, NULL);
    return BINLOG_WALK_CONTINUE;
}

bool mysql_list_unknown_tables(const struct source_context *context, struct mysql_session *s,
                               const struct mysql_position *at, struct map *tables,
                               struct error *err)
{
    struct binlog_pos end;
    if (!binlog_end(s, &end, err) || !mysql_catalog_read(s, &at->pos, context->history, err))
        return false;
    struct unknown_table_search f = { .context = context,
                                      .server = mysql_session_server(s),
                                      .catalog = history_new(),
                                      .unknown = tables };
    mysql_catalog_copy_records(context->history, "", f.catalog);
    bool good = mysql_history_restore(context, s, at, &end, err);
    f.drift = mysql_drift_new(&(struct mysql_drift_setup){ context, mysql_session_params(s),
                                                           f.server, &at->pos, &at->pos });
    f.orders = mysql_override_list_load(context->history, &f.order_count);
    good =
        good && binlog_walk_events(mysql_session_params(s),
                                   &(struct binlog_dump_start){ .pos = &at->pos }, visit, &f, err);
    mysql_override_list_free(f.orders, f.order_count);
    mysql_drift_free(f.drift);
    history_free(f.catalog);
    map_clear(&f.judged, NULL);
    buf_free(&f.scratch);
    return good;
}
