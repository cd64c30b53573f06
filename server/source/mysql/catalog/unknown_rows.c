#include "source/mysql/catalog/unknown_rows.h"

#include <stdlib.h>

#include "base/input.h"
#include "base/map.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/binlog/walk.h"

enum {
    TABLE_ID_AND_FLAGS = 8 /* the bytes of a TABLE_MAP before its names */
};

struct rehearsal {
    const struct server *server;
    const struct journal *journal;
    size_t next; /* the first statement that is not applied */
    struct history *history;
    struct map named; /* keys of the tables and databases that the statements name */
    struct buf key;
    bool stops;
};

static struct span key_of(struct rehearsal *r, struct table_name name)
{
    return name_key(&r->key, r->server, name);
}

static void note_name(void *rehearsal, struct table_name name)
{
    struct rehearsal *r = rehearsal;
    map_put(&r->named, key_of(r, name), r);
}

/* A table that no statement names would be no better known at a later start. */
static bool is_lost(struct rehearsal *r, struct table_name name)
{
    if (!map_get(&r->named, key_of(r, name)) &&
        !map_get(&r->named, key_of(r, (struct table_name){ .schema = name.schema })))
        return false;
    struct table *t = table_load(r->history, r->server, name);
    bool lost = !t || t->state != TABLE_KNOWN;
    table_free(t);
    return lost;
}

/* A damaged event is left for the reader to report. */
static bool maps_lost_table(struct rehearsal *r, struct span body)
{
    struct cursor c = cursor_over(body);
    struct span schema, table;
    if (!cursor_skip(&c, TABLE_ID_AND_FLAGS) || !cursor_counted(&c, 1, &schema) ||
        !cursor_skip(&c, 1) || !cursor_counted(&c, 1, &table))
        return false;
    char *schema_text = xstrndup((const char *)schema.data, schema.size);
    char *table_text = xstrndup((const char *)table.data, table.size);
    bool lost = is_lost(r, (struct table_name){ schema_text, table_text });
    free(schema_text);
    free(table_text);
    return lost;
}

static enum scan_verdict visit(void *rehearsal, const struct scan_event *seen, struct error *err)
{
    (void)err;
    struct rehearsal *r = rehearsal;
    for (; r->next < r->journal->count; r->next++) {
        struct log_place at = journal_place(r->journal->entries[r->next]);
        if (log_place_compare(&at, &seen->dump->place) >= 0)
            break;
        journal_apply(r->journal->entries[r->next], r->server, r->history, note_name, r);
    }
    r->stops = seen->event.header.type == LOG_TABLE_MAP && maps_lost_table(r, seen->event.body);
    return r->stops || r->next == r->journal->count ? SCAN_DONE : SCAN_ON;
}

bool rehearsal_run(const struct session *s, const struct journal *j, const struct log_place *from,
                   struct history *h, bool *stops, struct error *err)
{
    struct rehearsal r = { .server = session_server(s), .journal = j, .history = h };
    for (size_t i = 0; i < j->count; i++)
        journal_apply(j->entries[i], r.server, NULL, note_name, &r);
    bool run = scan_events(session_route(s), &(struct dump_start){ .place = from }, visit, &r, err);
    *stops = r.stops;
    map_clear(&r.named, NULL);
    buf_free(&r.key);
    return run;
}
