/* There are two signs: a later row has another table id, and the table's CREATE_TIME is later than
 * the row. Neither counts once the log holds a cause for it, such as DDL on the table. */
#include "source/mysql/catalog/reread_check.h"

#include <inttypes.h>

#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/row/table_diff.h"
#include "source/mysql/row/table_map.h"

struct row_search {
    const struct server *server;
    struct table_name name;
    const struct table *known;
    struct buf scratch;

    bool found; /* the table's next row, which the rest describes */
    uint64_t id;
    struct log_header header;
    bool rotated; /* as in stream.c */

    enum {
        NO_SIGN,
        NO_DOUBT, /* the row is newer than `known`, or later signs have a logged cause */
        OTHER_ID,
    } outcome;
    struct log_place other; /* where the row with another id ends */
};

static bool reopens_table(struct row_search *r, const struct scan_event *seen)
{
    struct query query;
    if (seen->step.verb != VERB_OTHER || !query_parse(&seen->event, &query))
        return false;
    query.version = seen->dump->version;
    struct statement_input in = { .sql = statement_text(&query, r->server, &r->scratch),
                                  .query = &query,
                                  .server = r->server };
    struct lexer l;
    lexer_open(&l, in.sql, (struct dialect){ .version = query.version });
    bool reopens = lexer_sees(&l, "FLUSH|ANALYZE|OPTIMIZE|REPAIR");
    lexer_close(&l);
    struct statement s;
    statement_read(&in, NULL, &s);
    for (const struct statement_target *t = s.targets; t < s.targets + s.target_count; t++) {
        struct table_name name = { t->schema, t->table }, old = { t->old_schema, t->old_table };
        reopens |= s.kind == STATEMENT_TABLE && (table_name_equal(r->server, name, r->name) ||
                                                 table_name_equal(r->server, old, r->name));
    }
    statement_free(&s);
    return reopens;
}

static void note_map(struct row_search *r, const struct scan_event *seen)
{
    struct table_map map;
    if (!table_map_read(seen->event.body, &map) || !table_name_equal(r->server, map.name, r->name))
        return;
    if (!r->found) {
        r->found = true;
        r->id = map.id;
        r->header = seen->event.header;
        r->outcome = difference_fits(r->known, map.description, r->server) ? NO_SIGN : NO_DOUBT;
    } else if (map.id != r->id) {
        r->outcome = OTHER_ID;
        r->other = seen->dump->place;
    }
}

static enum scan_verdict visit(void *search, const struct scan_event *seen, struct error *err)
{
    (void)err;
    struct row_search *r = search;
    const struct log_header *header = &seen->event.header;
    bool restarted = header->type == LOG_FORMAT && r->found && !r->rotated;
    if (header->type == LOG_ROTATE || header->type == LOG_FORMAT)
        r->rotated =
            header->type == LOG_ROTATE && (r->rotated || !(header->flags & LOG_FLAG_ARTIFICIAL));
    if (header->type == LOG_TABLE_MAP)
        note_map(r, seen);
    else if (restarted || (header->type == LOG_QUERY && reopens_table(r, seen)))
        r->outcome = NO_DOUBT;
    return r->outcome == NO_SIGN ? SCAN_ON : SCAN_DONE;
}

static bool refuse(struct error *err)
{
    return error_hint(err,
                      "With --define, give the CREATE TABLE that the table had at the reader's "
                      "position, be that the former one or the present one. After the former, "
                      "the instance stops again at the change, where --reread works.");
}

bool reread_check(struct session *s, const struct log_place *at, struct table_name name,
                  const struct table *known, const struct table *reread, struct error *err)
{
    if (!known || known->state != TABLE_KNOWN)
        return true;
    struct difference difference;
    difference_find(known, NULL, reread, &difference);
    if (difference.kinds <= DIFFERS_IN_SPELLING)
        return true;
    struct row_search r = { .server = session_server(s), .name = name, .known = known };
    bool good = scan_events(session_route(s), &(struct dump_start){ .place = at }, visit, &r, err);
    buf_free(&r.scratch);
    if (good && r.outcome == OTHER_ID) {
        error_set(err,
                  "%s.%s has a new id in the log at %s:%" PRIu64
                  ", so its rows before that may be older than its present structure",
                  name.schema, name.table, r.other.file, r.other.offset);
        return refuse(err);
    }
    /* The time of a replicated event is that of another server. */
    if (!good || !r.found || r.outcome == NO_DOUBT || r.header.server_id != r.server->id)
        return good;
    struct change_time changed;
    if (!describe_change_time(s, name, &changed, err))
        return false;
    if (changed.seconds <= (int64_t)r.header.timestamp + 1)
        return true;
    error_set(err, "%s.%s was altered %" PRId64 " s after the statement of its next row began",
              name.schema, name.table, changed.seconds - r.header.timestamp);
    return refuse(err);
}
