/* There are two signs that a table was changed after a row: a later row has another table id, and
 * the table's CREATE_TIME is later than the row. Neither counts once the binlog holds a cause for
 * it, such as DDL on the table. */
#include "source/mysql/catalog/reread_check.h"

#include <inttypes.h>

#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/row/table_diff.h"
#include "source/mysql/row/table_map.h"

struct row_search {
    const struct mysql_server_info *server;
    struct table_name name;
    const struct mysql_table *known;
    struct buf scratch;

    bool found; /* the table's next row, to which id and header belong */
    uint64_t id;
    struct binlog_header header;
    bool rotated; /* the running server began the next file, so its table ids stay valid */

    enum {
        SEARCHING,
        REREAD_IS_SAFE, /* the row is newer than `known`, or later signs have a logged cause */
        OTHER_ID,
    } result;
    struct binlog_pos other_id_pos; /* where the row with another id ends */
};

/* Whether the event is a statement that may give the table a new id. */
static bool reopens_table(struct row_search *r, const struct binlog_walk_event *seen)
{
    struct binlog_query query;
    if (seen->step.verb != BINLOG_TXN_OTHER || !binlog_query_parse(&seen->event, &query))
        return false;
    query.version = seen->dump->version;
    struct mysql_statement_input in = { .sql = mysql_statement_text(&query, r->server, &r->scratch),
                                        .query = &query,
                                        .server = r->server };
    struct mysql_lexer l;
    mysql_lexer_open(&l, in.sql, (struct mysql_syntax){ .version = query.version });
    bool reopens = mysql_lexer_sees(&l, "FLUSH|ANALYZE|OPTIMIZE|REPAIR");
    mysql_lexer_close(&l);
    struct mysql_statement s;
    mysql_statement_read(&in, NULL, &s);
    for (const struct mysql_ddl_table_ref *t = s.tables; t < s.tables + s.table_count; t++) {
        struct table_name name = { t->schema, t->table }, old = { t->old_schema, t->old_table };
        reopens |=
            s.kind == MYSQL_STATEMENT_TABLE && (mysql_table_name_equal(r->server, name, r->name) ||
                                                mysql_table_name_equal(r->server, old, r->name));
    }
    mysql_statement_free(&s);
    return reopens;
}

static void on_table_map(struct row_search *r, const struct binlog_walk_event *seen)
{
    struct binlog_table_map map;
    if (!binlog_table_map_read(seen->event.body, &map) ||
        !mysql_table_name_equal(r->server, map.name, r->name))
        return;
    if (!r->found) {
        r->found = true;
        r->id = map.id;
        r->header = seen->event.header;
        r->result = mysql_table_diff_fits(r->known, map.description, r->server) ? SEARCHING
                                                                                : REREAD_IS_SAFE;
    } else if (map.id != r->id) {
        r->result = OTHER_ID;
        r->other_id_pos = seen->dump->pos;
    }
}

static enum binlog_walk_result on_event(void *search, const struct binlog_walk_event *seen,
                                        struct error *err)
{
    (void)err;
    struct row_search *r = search;
    const struct binlog_header *header = &seen->event.header;
    bool restarted = header->type == BINLOG_FORMAT && r->found && !r->rotated;
    if (header->type == BINLOG_ROTATE || header->type == BINLOG_FORMAT)
        r->rotated = header->type == BINLOG_ROTATE &&
                     (r->rotated || !(header->flags & BINLOG_FLAG_ARTIFICIAL));
    if (header->type == BINLOG_TABLE_MAP)
        on_table_map(r, seen);
    else if (restarted || (header->type == BINLOG_QUERY && reopens_table(r, seen)))
        r->result = REREAD_IS_SAFE;
    return r->result == SEARCHING ? BINLOG_WALK_CONTINUE : BINLOG_WALK_DONE;
}

static bool hint_define(struct error *err)
{
    return error_hint(err,
                      "With --define, give the CREATE TABLE that the table had at the reader's "
                      "position, be that the former one or the present one. After the former, "
                      "the instance stops again at the change, where --reread works.");
}

bool mysql_reread_check(struct mysql_session *s, const struct binlog_pos *at,
                        struct table_name name, const struct mysql_table *known,
                        const struct mysql_table *reread, struct error *err)
{
    if (!known || known->def.state != TABLE_KNOWN)
        return true;
    struct mysql_table_diff difference;
    mysql_table_diff_find(known, NULL, reread, &difference);
    if (difference.kinds <= MYSQL_DIFFERS_IN_TYPE_TEXT)
        return true;
    struct row_search r = { .server = mysql_session_server(s), .name = name, .known = known };
    bool good = binlog_walk_events(mysql_session_params(s),
                                   &(struct binlog_dump_start){ .pos = at }, on_event, &r, err);
    buf_free(&r.scratch);
    if (good && r.result == OTHER_ID) {
        error_set(err,
                  "%s.%s has a new id in the binlog at %s:%" PRIu64
                  ", so its rows before that may be older than its present definition",
                  name.schema, name.table, r.other_id_pos.file, r.other_id_pos.offset);
        return hint_define(err);
    }
    /* The time of a replicated event is that of another server. */
    if (!good || !r.found || r.result == REREAD_IS_SAFE || r.header.server_id != r.server->id)
        return good;
    struct mysql_change_time changed;
    if (!mysql_describe_change_time(s, name, &changed, err))
        return false;
    if (changed.seconds <= (int64_t)r.header.timestamp + 1)
        return true;
    error_set(err, "%s.%s was altered %" PRId64 " s after the statement of its next row began",
              name.schema, name.table, changed.seconds - r.header.timestamp);
    return hint_define(err);
}
