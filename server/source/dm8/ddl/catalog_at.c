/* DM8 keeps no earlier versions of its catalog, and the current one would mislabel older rows.
 * So the catalog is read, and the DDL between the position and that read is undone, latest
 * first. A table for which that fails becomes unknown, which matters only when a row of it is to
 * be delivered. */
#include "source/dm8/ddl/catalog_at.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/settings.h"

enum {
    MAX_READS = 4
};

static bool same_table(const struct dm8_table *a, const struct dm8_table *b)
{
    struct buf left = { 0 }, right = { 0 };
    dm8_table_encode(a, &left);
    dm8_table_encode(b, &right);
    bool same = span_equal(buf_span(&left), buf_span(&right));
    buf_free(&left);
    buf_free(&right);
    return same;
}

/* Returns whether `other` has every table of `one`, unchanged. Unless `tables` is NULL, copies
 * the tables of `one` into it, as unknown where they differ. */
static bool compare_reads(const struct map *one, const struct map *other, struct dm8_schema *tables)
{
    bool all_same = true;
    for (struct map_walk w = { 0 }; map_next(one, &w);) {
        const struct dm8_table *counterpart = map_get(other, w.key);
        bool same = counterpart && same_table(w.value, counterpart);
        all_same &= same;
        if (!tables)
            continue;
        struct dm8_table *t = dm8_table_copy(w.value);
        if (!same)
            dm8_table_set_unknown(t, "it changed while the catalog was being read");
        dm8_schema_put(tables, t);
    }
    return all_same;
}

/* Reads the catalog before and after it finds the end of the redo. A table that is the same in
 * both reads had that definition at *end. id is as for dm8_catalog_read(). */
static bool read_consistent(struct dm8_session *s, uint64_t id, struct dm8_position *end,
                            struct dm8_schema *tables, struct error *err)
{
    struct map before = { 0 }, after = { 0 };
    bool good = dm8_catalog_read(s, id, &after, err);
    for (int reads = 2; good && reads <= MAX_READS; reads++) {
        map_clear(&before, dm8_table_free);
        before = after;
        after = (struct map){ 0 };
        good = dm8_session_end_position(s, end, err) && dm8_catalog_read(s, id, &after, err);
        if (before.count == after.count && compare_reads(&before, &after, NULL))
            break;
    }
    if (good)
        compare_reads(&before, &after, tables);
    map_clear(&before, dm8_table_free);
    map_clear(&after, dm8_table_free);
    return good;
}

bool dm8_catalog_at_end(struct dm8_session *s, struct dm8_position *end, struct dm8_schema *tables,
                        struct error *err)
{
    return read_consistent(s, 0, end, tables, err);
}

static bool add_statement(void *arg, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_ddl_range *range = arg;
    struct dm8_ddl_event s;
    dm8_ddl_event_read(&s, change, range->syntax);
    if (s.ddl.kind != DM8_DDL_CREATE && s.ddl.kind != DM8_DDL_DROP_SCHEMA &&
        !dm8_ddl_event_alters(&s)) {
        dm8_ddl_event_free(&s);
        return true;
    }
    buf_free(&s.sql);
    range->statements = xrealloc(range->statements, range->count + 1, sizeof s);
    range->statements[range->count++] = s;
    return true;
}

static bool on_commit(void *arg, const struct dm8_commit *c, struct error *err)
{
    return dm8_commit_each(c, add_statement, arg, err);
}

bool dm8_ddl_range_read(struct dm8_ddl_range *range, struct dm8_session *s,
                        const struct dm8_position *at, uint64_t end, struct error *err)
{
    if (dm8_position_next(at) > end)
        return true;
    range->syntax = s->syntax;
    struct dm8_poll poller = { .session = s,
                               .spool = dm8_memory_spool(),
                               .keep = DM8_KEEP_DDL,
                               .run_bytes = (uint64_t)dm8_settings_of(s->settings)->window_bytes,
                               .limit = end,
                               .at = dm8_position_copy(at),
                               .visit = on_commit,
                               .arg = range };
    bool good = dm8_poll_reach_limit(&poller, err);
    spool_free(poller.spool);
    dm8_poll_free(&poller);
    return good;
}

void dm8_ddl_range_free(struct dm8_ddl_range *range)
{
    while (range->count > 0)
        dm8_ddl_event_free(&range->statements[--range->count]);
    free(range->statements);
}

static bool read_at(struct dm8_session *s, const struct dm8_position *at, uint64_t id,
                    struct dm8_schema *tables, bool *undid, struct error *err)
{
    struct dm8_position end;
    struct dm8_ddl_range range = { 0 };
    bool good = read_consistent(s, id, &end, tables, err) &&
                dm8_ddl_range_read(&range, s, at, end.scn, err);
    *undid = range.count > 0;
    for (size_t i = range.count; i-- > 0;)
        dm8_ddl_event_undo(&range.statements[i], tables);
    dm8_ddl_range_free(&range);
    return good;
}

bool dm8_catalog_at(struct dm8_session *s, const struct dm8_position *at, struct dm8_schema *tables,
                    bool *undid, struct error *err)
{
    return read_at(s, at, 0, tables, undid, err);
}

bool dm8_catalog_table_at(struct dm8_session *s, const struct dm8_position *at, uint64_t id,
                          struct dm8_table **table, struct error *err)
{
    struct dm8_schema *tables = dm8_schema_new(s->syntax);
    bool undid, good = read_at(s, at, id, tables, &undid, err);
    const struct dm8_table *t = good ? dm8_schema_get(tables, id) : NULL;
    *table = t ? dm8_table_copy(t) : NULL;
    dm8_schema_free(tables);
    return good;
}
