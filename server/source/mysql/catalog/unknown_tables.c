#include "source/mysql/catalog/unknown_tables.h"

#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/restore.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/row/table_map.h"

struct forecast {
    const struct source_context *context;
    const struct server *server;
    struct history *catalog; /* what the reader can get from the catalog when it meets a row */
    struct drift *drift;
    struct order *orders;
    size_t order_count, next_order;
    struct map judged; /* the names in table maps since the last statement */
    struct map *unknown;
    struct buf scratch;
};

static bool is_known(const struct forecast *f, struct table_name name)
{
    struct table *t = table_load(f->context->history, f->server, name);
    bool known = t && t->state == TABLE_KNOWN;
    table_free(t);
    return known;
}

static void obey_orders(struct forecast *f, const struct log_place *at)
{
    for (; f->next_order < f->order_count; f->next_order++) {
        if (log_place_compare(&f->orders[f->next_order].place, at) >= 0)
            break;
        order_put_structure(f->context->history, f->server, &f->orders[f->next_order]);
    }
}

static bool try_catalog(struct forecast *f, const struct table_map *map,
                        const struct log_header *header, struct error *err)
{
    struct entry_origin row = { .server_id = header->server_id,
                                .time_ms = (int64_t)header->timestamp * 1000 };
    struct table *t = table_load(f->catalog, f->server, map->name);
    bool taken;
    bool good = drift_would_take(f->drift, map->name, t, map->description, &row, &taken, err);
    if (good && taken)
        table_store(f->context->history, f->server, map->name, t);
    table_free(t);
    return good;
}

static bool judge(struct forecast *f, const struct log_event *event, struct error *err)
{
    struct table_map map;
    bool wanted;
    if (!table_map_read(event->body, &map) || map_get(&f->judged, map.names))
        return true;
    map_put(&f->judged, map.names, f);
    if (!filter_table(f->context->filter, map.name, &wanted, err))
        return false;
    struct buf key = name_record_key("", map.name);
    bool lacking = wanted && !is_known(f, map.name) && !map_get(f->unknown, buf_span(&key));
    bool good = !lacking || try_catalog(f, &map, &event->header, err);
    if (lacking && !is_known(f, map.name))
        map_put(f->unknown, buf_span(&key), f->unknown);
    buf_free(&key);
    return good;
}

/* A damaged event is left for the reader to report. */
static enum scan_verdict visit(void *forecast, const struct scan_event *seen, struct error *err)
{
    struct forecast *f = forecast;
    struct query query;
    obey_orders(f, &seen->dump->place);
    if (seen->event.header.type == LOG_TABLE_MAP)
        return judge(f, &seen->event, err) ? SCAN_ON : SCAN_FAILED;
    if (seen->event.header.type != LOG_QUERY || seen->step.verb != VERB_OTHER ||
        !query_parse(&seen->event, &query))
        return SCAN_ON;
    query.version = seen->dump->version;
    catalog_apply_query(&query, f->server, &f->scratch, f->context->history);
    catalog_apply_query(&query, f->server, &f->scratch, f->catalog);
    map_clear(&f->judged, NULL);
    return SCAN_ON;
}

bool forecast_unknown_tables(const struct source_context *context, struct session *s,
                             const struct position *at, struct map *tables, struct error *err)
{
    struct log_place end;
    if (!logs_end(s, &end, err) || !catalog_read(s, &at->place, context->history, err))
        return false;
    struct forecast f = {
        .context = context, .server = session_server(s), .catalog = history_new(), .unknown = tables
    };
    snapshot_copy(context->history, "", f.catalog);
    bool good = replay_restore(context, s, at, &end, err);
    f.drift = drift_new(
        &(struct drift_setup){ context, session_route(s), f.server, &at->place, &at->place });
    f.orders = orders_load(context->history, &f.order_count);
    good = good && scan_events(session_route(s), &(struct dump_start){ .place = &at->place }, visit,
                               &f, err);
    orders_free(f.orders, f.order_count);
    drift_free(f.drift);
    history_free(f.catalog);
    map_clear(&f.judged, NULL);
    buf_free(&f.scratch);
    return good;
}
