#include "output/mq/partition.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/fields.h"
#include "protocol/packet.h"
#include "protocol/update.h"
#include "protocol/view.h"

static void refuse_row(const struct entry *e, const struct route *route, const char *what,
                       struct span column, struct error *err)
{
    error_set(err, "a row of %.*s.%.*s at %.*s:%" PRIu64 " lacks the column `%.*s`, %s",
              (int)e->schema.size, e->schema.data, (int)e->table.size, e->table.data,
              (int)e->origin.file.size, e->origin.file.data, e->origin.offset, (int)column.size,
              column.data, what);
    route->settings->broker->refuse(err, MQ_COLUMN_MISSING, err->cause);
}

bool mq_check_hash_columns(const struct entry *e, const struct route *route, struct error *err)
{
    struct view_list absent = view_list(e->routing, ROUTING_ABSENT);
    if (route->spread == ROUTE_FIXED || route->partitions == 1)
        return true;
    for (struct view_column column; view_next_column(&absent, &column);) {
        if (!route_hashes_column(route, column.name, column.key))
            continue;
        refuse_row(e, route, "so canal.mq.partitionHash cannot tell its partition", column.name,
                   err);
        return error_hint(err,
                          "Hash columns that every row has, such as $pk$. Or have the source log "
                          "whole rows (on MySQL, binlog_row_image=FULL), pass the row "
                          "with canalctl seek, and run canalctl snapshot for the table.");
    }
    return true;
}

bool mq_needs_all_partitions(const struct entry *e, const struct route *route)
{
    if (e->event != EVENT_DELETE || route->spread != ROUTE_BY_COLUMNS ||
        !view_has_prop(e, "snapshot"))
        return false;
    struct view_list rows = view_rows(e);
    struct span row;
    size_t lacking = 1;
    for (const char *at = route->columns; *at; at++)
        lacking += *at == '^';
    struct view_list image = view_before(view_next(&rows, &row) ? row : (struct span){ 0 });
    for (struct view_column column; view_next_column(&image, &column);)
        lacking -= route_hashes_column(route, column.name, column.key);
    return lacking > 0;
}

bool mq_spreads_table(const struct route *route, struct span row)
{
    struct view_list image = view_after(row);
    for (struct view_column column; view_next_column(&image, &column);) {
        if (route_hashes_column(route, column.name, column.key))
            return true;
    }
    return row.size == 0 && route->spread == ROUTE_BY_COLUMNS;
}

static int32_t image_partition(const struct route *route, struct view_list image, bool *updated)
{
    uint32_t hash = route->seed;
    for (struct view_column column; view_next_column(&image, &column);) {
        bool hashed = route_hashes_column(route, column.name, column.key);
        if (hashed)
            hash ^= route_hash(column.value);
        *updated |= column.updated && (hashed || column.key);
    }
    return route_partition(hash, route->partitions);
}

int32_t mq_row_partition(const struct entry *e, const struct route *route, struct span row,
                         bool *rekeyed)
{
    if (route->spread == ROUTE_FIXED)
        return route->partition;
    bool updated = false;
    int32_t partition = image_partition(
        route, e->event == EVENT_DELETE ? view_before(row) : view_after(row), &updated);
    *rekeyed |= updated && e->event == EVENT_UPDATE;
    return partition;
}

struct update_rewrite {
    struct entry model;
    struct buf rows, *entries;
    size_t row_count;
};

static void end_entry(struct update_rewrite *r, enum entry_event event)
{
    struct entry_sizes sizes;
    if (r->row_count == 0)
        return;
    r->model.event = event;
    r->model.rows = buf_span(&r->rows);
    r->model.row_count = r->row_count;
    size_t size = entry_measure(&r->model, &sizes);
    entry_write(&r->model, &sizes, buf_reserve(r->entries, size));
    r->entries->size += size;
    r->rows.size = r->row_count = 0;
}

/* Adds an entry that has only the DELETE, or only the INSERT, that an updated row stands for. */
static void add_half(struct update_rewrite *r, struct span row, enum entry_event event)
{
    update_add_half(&r->rows, row, event);
    r->row_count = 1;
    end_entry(r, event);
}

/* An INSERT of a row that lacks columns would lose their values. So such a row stays an UPDATE,
 * which can be right only within one partition. */
static bool rewrite_row(struct update_rewrite *r, const struct entry *e, const struct route *route,
                        struct span row, struct error *err)
{
    struct view_list list = view_list(e->routing, ROUTING_UNLOGGED);
    struct view_column unlogged;
    bool rekeyed = false, unused = false;
    int32_t partition = mq_row_partition(e, route, row, &rekeyed);
    if (rekeyed && !view_next_column(&list, &unlogged)) {
        end_entry(r, EVENT_UPDATE);
        add_half(r, row, EVENT_DELETE);
        add_half(r, row, EVENT_INSERT);
        return true;
    }
    if (rekeyed && partition != image_partition(route, view_before(row), &unused)) {
        refuse_row(e, route, "which the partition that it moves to does not have", unlogged.name,
                   err);
        return error_hint(err, "Have the source log whole rows (on MySQL, binlog_row_image=FULL), "
                               "pass the row with canalctl seek, and repair the copy with "
                               "canalctl verify --repair.");
    }
    packet_add_row(&r->rows, row);
    r->row_count++;
    return true;
}

bool mq_rewrite_update(const struct entry *e, const struct route *route, struct buf *entries,
                       struct error *err)
{
    struct buf completed = { 0 };
    if (!update_complete(e, &completed))
        abort(); /* the ring holds only what entry_write wrote */
    struct update_rewrite r = { .model = *e, .entries = entries };
    r.model.routing = (struct span){ 0 };
    struct view_list rows = view_list(buf_span(&completed), CHANGE_ROW_DATAS);
    bool good = true;
    for (struct span row; good && view_next(&rows, &row);)
        good = rewrite_row(&r, e, route, row, err);
    end_entry(&r, EVENT_UPDATE);
    buf_free(&r.rows);
    buf_free(&completed);
    return good;
}
