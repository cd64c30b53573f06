#include "source/mysql/catalog/unknown_rows.h"

#include <stdlib.h>

#include "base/input.h"
#include "base/map.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/ddl/name.h"

enum {
    TABLE_ID_AND_FLAGS = 8 /* the bytes of a TABLE_MAP before its names */
};

struct unknown_row_search {
    const struct mysql_server_info *server;
    const struct mysql_ddl_range *journal;
    size_t next; /* the first statement that is not applied */
    struct history *history;
    struct map named; /* keys of the tables and databases that the statements name */
    struct buf key;
    bool stops;
};

static struct span key_of(struct unknown_row_search *r, struct table_name name)
{
    return mysql_name_key(&r->key, r->server, name);
}

static void note_name(void *rehearsal, struct table_name name)
{
    struct unknown_row_search *r = rehearsal;
    map_put(&r->named, key_of(r, name), r);
}

/* A table that no statement names would be no better known at a later start. */
static bool is_lost(struct unknown_row_search *r, struct table_name name)
{
    if (!map_get(&r->named, key_of(r, name)) &&
        !map_get(&r->named, key_of(r, (struct table_name){ .schema = name.schema })))
        return false;
    struct mysql_table *t = mysql_table_load(r->history, r->server, name);
    bool lost = !t || t->def.state != TABLE_KNOWN;
    mysql_table_free(t);
    return lost;
}

/* A damaged event is left for the reader to report. */
static bool maps_lost_table(struct unknown_row_search *r, struct span body)
{
    struct input c = input_over(body);
    struct span schema, table;
    if (!input_skip(&c, TABLE_ID_AND_FLAGS) || !input_counted(&c, 1, &schema) ||
        !input_skip(&c, 1) || !input_counted(&c, 1, &table))
        return false;
    char *schema_text = xstrndup((const char *)schema.data, schema.size);
    char *table_text = xstrndup((const char *)table.data, table.size);
    bool lost = is_lost(r, (struct table_name){ schema_text, table_text });
    free(schema_text);
    free(table_text);
    return lost;
}

static enum binlog_walk_result visit(void *rehearsal, const struct binlog_walk_event *seen,
                                     struct error *err)
{
    (void)err;
    struct unknown_row_search *r = rehearsal;
    for (; r->next < r->journal->count; r->next++) {
        struct binlog_pos at = mysql_ddl_range_pos(r->journal->entries[r->next]);
        if (binlog_pos_compare(&at, &seen->dump->pos) >= 0)
            break;
        mysql_ddl_range_apply(r->journal->entries[r->next], r->server, r->history, note_name, r);
    }
    r->stops = seen->event.header.type == BINLOG_TABLE_MAP && maps_lost_table(r, seen->event.body);
    return r->stops || r->next == r->journal->count ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
}

bool mysql_has_unknown_rows(const struct mysql_session *s, const struct mysql_ddl_range *j,
                            const struct binlog_pos *from, struct history *h, bool *stops,
                            struct error *err)
{
    struct unknown_row_search r = { .server = mysql_session_server(s), .journal = j, .history = h };
    for (size_t i = 0; i < j->count; i++)
        mysql_ddl_range_apply(j->entries[i], r.server, NULL, note_name, &r);
    bool run = binlog_walk_events(mysql_session_params(s),
                                  &(struct binlog_dump_start){ .pos = from }, visit, &r, err);
    *stops = r.stops;
    map_clear(&r.named, NULL);
    buf_free(&r.key);
    return run;
}
