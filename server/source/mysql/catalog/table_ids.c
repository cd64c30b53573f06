/* The records are a stored format:
 *
 *     "id/file"            a line of base/kvline.h: the server and the binlog file of the ids
 *     "id/" a table's key  id (6 bytes) | CRC-32 of the table's record (4 bytes) */
#include "source/mysql/catalog/table_ids.h"

#include <stdlib.h>
#include <zlib.h>

#include "base/input.h"
#include "base/kvline.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"

#define PREFIX "id/"
#define FILE_KEY span_of(PREFIX "file")

enum {
    MIN_COUNT_TO_PRUNE = 1000,
};

static void free_value(void *value)
{
    if (value)
        buf_free(value);
    free(value);
}

void mysql_table_ids_clear(struct mysql_table_ids *ids)
{
    map_clear(&ids->tables, free_value);
    buf_free(&ids->file);
    buf_free(&ids->key);
}

static struct span table_key(struct span id_key)
{
    return span_from(id_key, strlen(PREFIX));
}

static bool drop_if_gone(void *history, struct span key, struct span value)
{
    (void)value;
    if (!history_get(history, table_key(key)).data)
        history_drop(history, key);
    return true;
}

/* Drops the ids of tables that the history no longer has. */
static void prune(struct mysql_table_ids *ids)
{
    history_each(ids->history, span_of(PREFIX MYSQL_TABLE_KEY_PREFIX), drop_if_gone, ids->history);
    for (struct map_walk w = { 0 }; map_next(&ids->tables, &w);) {
        if (!history_get(ids->history, table_key(w.key)).data)
            free_value(map_remove(&ids->tables, w.key));
    }
    ids->pruned_count = ids->tables.count;
}

bool mysql_table_ids_enter_file(struct mysql_table_ids *ids, const char *file, uint32_t created,
                                bool rotated)
{
    bool first = ids->file.size == 0;
    ids->file.size = 0;
    kvline_add(&ids->file, "server", span_of(ids->server->identity));
    kvline_add(&ids->file, "file", span_of(file));
    kvline_add_number(&ids->file, "born", created);
    struct span stored = history_get(ids->history, FILE_KEY);
    if (rotated && stored.data)
        history_put(ids->history, FILE_KEY, buf_span(&ids->file));
    if (rotated)
        return true;
    if (span_equal(stored, buf_span(&ids->file))) {
        if (first)
            prune(ids);
        return true;
    }
    history_drop_all(ids->history, span_of(PREFIX));
    map_clear(&ids->tables, free_value);
    return false;
}

static struct span id_key(struct mysql_table_ids *ids, struct table_name name)
{
    ids->key.size = 0;
    buf_add_text(&ids->key, PREFIX);
    mysql_name_add_table_key(&ids->key, ids->server, name);
    return buf_span(&ids->key);
}

static void write_value(const struct mysql_table_ids *ids, struct span key, uint64_t id,
                        struct buf *value)
{
    struct span record = history_get(ids->history, table_key(key));
    value->size = 0;
    buf_add_le(value, 6, id);
    buf_add_le(value, 4, crc32_z(0, record.data, record.size));
}

bool mysql_table_ids_match(struct mysql_table_ids *ids, struct table_name name, uint64_t id)
{
    struct span key = id_key(ids, name);
    const struct buf *cached = map_get(&ids->tables, key);
    struct buf value = { 0 };
    write_value(ids, key, id, &value);
    bool same =
        span_equal(buf_span(&value), cached ? buf_span(cached) : history_get(ids->history, key));
    buf_free(&value);
    return same;
}

static struct buf *find_or_add(struct mysql_table_ids *ids, struct span key)
{
    struct buf *cached = map_get(&ids->tables, key);
    if (cached)
        return cached;
    if (ids->tables.count > 2 * ids->pruned_count + MIN_COUNT_TO_PRUNE)
        prune(ids);
    cached = xcalloc(1, sizeof *cached);
    map_put(&ids->tables, key, cached);
    return cached;
}

void mysql_table_ids_record(struct mysql_table_ids *ids, struct table_name name, uint64_t id,
                            bool thrashing)
{
    struct span key = id_key(ids, name);
    struct buf *cached = find_or_add(ids, key);
    bool first = cached->size == 0;
    write_value(ids, key, id, cached);
    if (thrashing && !first)
        return;
    history_put(ids->history, FILE_KEY, buf_span(&ids->file));
    history_put(ids->history, key, buf_span(cached));
}
