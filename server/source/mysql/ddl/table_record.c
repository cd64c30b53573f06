/* table_record.c: tables as records of the schema history.
 *
 * State files keep these forever. A change of layout takes a new version, and the code that reads
 * the old ones stays. A text ends with a zero byte, and an empty one stands for none.
 *
 *     table      version (1) | state (1) | reason                              if it is not known
 *                version (1) | 0 | flags (1) | charset | engine | count (2) | column...
 *                                                               | count (2) | index...
 *     column     flags (1) | name | type | charset, only with HAS_OWN_CHARSET
 *     index      flags (1) | name | count (1) | { column's position (2) | prefix (2) }...
 *
 * In version 1 the columns' ids are their positions. Version 2 is written only if they are not, and
 * has this after all of the above:
 *
 *     ids        last id given (4) | id (4)...            for each column that is not hidden */

#include "base/input.h"
#include "db/mysql_type.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/table.h"

enum {
    VERSION_WITHOUT_IDS = 1,
    VERSION_WITH_IDS = 2,

    IS_VERSIONED = 0x01, /* the flags of a table */
    HASHES_UNSURE = 0x02,

    IS_NULLABLE = 0x01, /* of a column */
    NULLABLE_UNSURE = 0x02,
    IS_KEY = 0x04,
    IS_HIDDEN = 0x08,
    IS_INVISIBLE = 0x10,
    HAS_OWN_CHARSET = 0x20, /* it differs from that of the column before */
    ORIGIN_SHIFT = 6,

    IS_UNIQUE = 0x01, /* of an index */
    IS_HASH = 0x02,
};

static void add_text(struct buf *b, const char *text)
{
    buf_add_span(b, span_of(text));
    buf_add_byte(b, 0);
}

/* *text points into the record. */
static bool read_text(struct input *c, const char **text)
{
    const uint8_t *end = c->left > 0 ? memchr(c->at, 0, c->left) : NULL;
    if (!end)
        return false;
    *text = end == c->at ? NULL : (const char *)c->at;
    return input_skip(c, (size_t)(end - c->at) + 1);
}

static bool read_text_copy(struct input *c, char **copy)
{
    const char *text;
    if (!read_text(c, &text))
        return false;
    *copy = xstrdup(text);
    return true;
}

static void add_column(struct buf *b, const struct column *column, const char *last_charset)
{
    bool own = !span_equal(span_of(column->type.charset), span_of(last_charset));
    buf_add_le(b, 1,
               (column->nullable ? IS_NULLABLE : 0U) |
                   (column->nullable_unsure ? NULLABLE_UNSURE : 0U) | (column->key ? IS_KEY : 0U) |
                   (column->hidden ? IS_HIDDEN : 0U) | (column->invisible ? IS_INVISIBLE : 0U) |
                   (own ? HAS_OWN_CHARSET : 0U) | column->origin << ORIGIN_SHIFT);
    add_text(b, column->name);
    add_text(b, column->type.text);
    if (own)
        add_text(b, column->type.charset);
}

static bool read_column(struct input *c, struct mysql_table *t, const char **charset)
{
    uint64_t flags;
    const char *name, *type;
    if (!input_le(c, 1, &flags) || !read_text(c, &name) || !name || !read_text(c, &type) || !type ||
        (flags & HAS_OWN_CHARSET && !read_text(c, charset)))
        return false;
    struct column *column = flags & IS_HIDDEN ? table_add_hidden_column(&t->def, name)
                                              : table_add_column(&t->def, name);
    mysql_type_parse(&column->type, type, *charset);
    column->nullable = flags & IS_NULLABLE;
    column->nullable_unsure = flags & NULLABLE_UNSURE;
    column->key = flags & IS_KEY;
    column->invisible = flags & IS_INVISIBLE;
    column->origin = (enum column_origin)(flags >> ORIGIN_SHIFT);
    return true;
}

static void add_index(struct buf *b, const struct mysql_table *t, const struct index *index)
{
    buf_add_le(b, 1, (index->unique ? IS_UNIQUE : 0U) | (index->hash ? IS_HASH : 0U));
    add_text(b, index->name);
    size_t count_at = b->size;
    buf_add_byte(b, 0);
    for (size_t i = 0; i < index->part_count && i < UINT8_MAX; i++) {
        const struct column *column = mysql_table_column(t, index->parts[i].column);
        if (!column || column->hidden)
            continue;
        buf_add_le(b, 2, (uint64_t)(column - t->def.columns));
        buf_add_le(b, 2, index->parts[i].prefix);
        b->data[count_at]++;
    }
}

static bool read_index(struct input *c, struct mysql_table *t)
{
    uint64_t flags, count, position, prefix;
    const char *name;
    if (!input_le(c, 1, &flags) || !read_text(c, &name) || !name || !input_le(c, 1, &count))
        return false;
    struct index *index = table_add_index(&t->def, name);
    index->unique = flags & IS_UNIQUE;
    index->hash = flags & IS_HASH;
    while (count-- > 0) {
        if (!input_le(c, 2, &position) || position >= t->def.column_count ||
            !input_le(c, 2, &prefix))
            return false;
        index_add_part(index, t->def.columns[position].name)->prefix = (unsigned)prefix;
    }
    return true;
}

static void add_definition(struct buf *b, const struct mysql_table *t)
{
    buf_add_le(b, 1, t->def.state);
    if (t->def.state != TABLE_KNOWN) {
        add_text(b, t->def.unknown_reason);
        return;
    }
    buf_add_le(b, 1, (t->versioned ? IS_VERSIONED : 0U) | (t->hashes_unsure ? HASHES_UNSURE : 0U));
    add_text(b, t->charset);
    add_text(b, t->engine);
    buf_add_le(b, 2, t->def.column_count);
    for (size_t i = 0; i < t->def.column_count; i++)
        add_column(b, &t->def.columns[i], i > 0 ? t->def.columns[i - 1].type.charset : NULL);
    buf_add_le(b, 2, t->def.index_count);
    for (size_t i = 0; i < t->def.index_count; i++)
        add_index(b, t, &t->def.indexes[i]);
}

static bool read_definition(struct input *c, struct mysql_table *t)
{
    uint64_t state, flags, count;
    if (!input_le(c, 1, &state) || state > TABLE_SKIPPED)
        return false;
    t->def.state = (enum table_state)state;
    if (t->def.state != TABLE_KNOWN)
        return read_text_copy(c, &t->def.unknown_reason);
    if (!input_le(c, 1, &flags) || !read_text_copy(c, &t->charset) ||
        !read_text_copy(c, &t->engine) || !input_le(c, 2, &count))
        return false;
    t->versioned = flags & IS_VERSIONED;
    t->hashes_unsure = flags & HASHES_UNSURE;
    for (const char *charset = NULL; count > 0; count--) {
        if (!read_column(c, t, &charset))
            return false;
    }
    if (!input_le(c, 2, &count))
        return false;
    while (count > 0 && read_index(c, t))
        count--;
    return count == 0;
}

static void add_ids(struct buf *b, const struct table *t)
{
    buf_add_le(b, 4, t->last_column_id);
    for (size_t i = 0; i < t->column_count; i++) {
        if (!t->columns[i].hidden)
            buf_add_le(b, 4, t->columns[i].id);
    }
}

static bool read_ids(struct input *c, struct table *t)
{
    uint64_t last, id;
    if (!input_le(c, 4, &last))
        return false;
    t->last_column_id = (uint32_t)last;
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].hidden)
            continue;
        if (!input_le(c, 4, &id) || id == 0 || id > last)
            return false;
        t->columns[i].id = (uint32_t)id;
    }
    return true;
}

static void encode(struct buf *record, const struct mysql_table *t)
{
    bool with_ids = !table_ids_are_positions(&t->def);
    buf_add_byte(record, with_ids ? VERSION_WITH_IDS : VERSION_WITHOUT_IDS);
    add_definition(record, t);
    if (with_ids)
        add_ids(record, &t->def);
}

static bool read_table(struct input *c, struct mysql_table *t)
{
    uint64_t version;
    if (!input_le(c, 1, &version))
        return false;
    if (version == VERSION_WITH_IDS)
        return read_definition(c, t) && read_ids(c, &t->def);
    return version == VERSION_WITHOUT_IDS && read_definition(c, t);
}

/* Returns NULL if there is no record, and an unknown table if it is damaged. */
static struct mysql_table *decode(struct span record)
{
    if (!record.data)
        return NULL;
    struct input c = input_over(record);
    struct mysql_table *t = mysql_table_new();
    if (!read_table(&c, t) || c.left > 0) {
        mysql_table_free(t);
        t = mysql_table_new();
        t->def.state = TABLE_UNKNOWN;
    }
    if (t->def.state != TABLE_KNOWN && !t->def.unknown_reason)
        t->def.unknown_reason =
            xstrdup("its stored definition is damaged, or is from a newer canald");
    return t;
}

bool mysql_table_name_equal(const struct mysql_server_info *server, struct table_name a,
                            struct table_name b)
{
    if (!a.schema || !a.table || !b.schema || !b.table)
        return false;
    struct buf first = { 0 }, second = { 0 };
    mysql_name_add_table_key(&first, server, a);
    mysql_name_add_table_key(&second, server, b);
    bool same = span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return same;
}

bool mysql_table_exists(const struct history *h, const struct mysql_server_info *server,
                        struct table_name name)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, server, name);
    bool found = history_get(h, buf_span(&key)).data != NULL;
    buf_free(&key);
    return found;
}

struct mysql_table *mysql_table_load(const struct history *h,
                                     const struct mysql_server_info *server, struct table_name name)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, server, name);
    struct mysql_table *t = decode(history_get(h, buf_span(&key)));
    buf_free(&key);
    return t;
}

void mysql_table_store(struct history *h, const struct mysql_server_info *server,
                       struct table_name name, const struct mysql_table *t)
{
    struct buf key = { 0 }, record = { 0 };
    mysql_name_add_table_key(&key, server, name);
    encode(&record, t);
    history_put(h, buf_span(&key), buf_span(&record));
    buf_free(&key);
    buf_free(&record);
}

void mysql_table_replace_record(struct history *h, struct span key, struct span record)
{
    struct mysql_table *old = decode(history_get(h, key));
    struct mysql_table *t = old && old->def.last_column_id > 0 ? decode(record) : NULL;
    struct buf renumbered = { 0 };
    if (t) {
        table_inherit_ids(&t->def, &old->def, mysql_name_equal);
        encode(&renumbered, t);
        record = buf_span(&renumbered);
    }
    history_put(h, key, record);
    buf_free(&renumbered);
    mysql_table_free(old);
    mysql_table_free(t);
}

void mysql_table_replace(struct history *h, const struct mysql_server_info *server,
                         struct table_name name, const struct mysql_table *t)
{
    struct buf key = { 0 }, record = { 0 };
    mysql_name_add_table_key(&key, server, name);
    encode(&record, t);
    mysql_table_replace_record(h, buf_span(&key), buf_span(&record));
    buf_free(&key);
    buf_free(&record);
}

void mysql_table_store_unknown(struct history *h, const struct mysql_server_info *server,
                               struct table_name name, enum table_state state, const char *reason)
{
    struct mysql_table t = { .def = { .state = state, .unknown_reason = xstrdup(reason) } };
    mysql_table_replace(h, server, name, &t);
    table_clear(&t.def);
}

void mysql_table_drop(struct history *h, const struct mysql_server_info *server,
                      struct table_name name)
{
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, server, name);
    history_drop(h, buf_span(&key));
    buf_free(&key);
}

struct table_record_walk {
    bool (*visit)(void *arg, struct table_name name);
    void *arg;
    struct buf key; /* a copy, since visit may drop the record */
};

static bool visit_record(void *arg, struct span key, struct span value)
{
    (void)value;
    struct table_record_walk *walk = arg;
    walk->key.size = 0;
    buf_add_span(&walk->key, key);
    const char *text = buf_text(&walk->key);
    size_t table_at = strlen(text) + 1;
    if (table_at > key.size)
        return true;
    return walk->visit(
        walk->arg, (struct table_name){ text + strlen(MYSQL_TABLE_KEY_PREFIX), text + table_at });
}

void mysql_table_each(struct history *h, const struct mysql_server_info *server, const char *schema,
                      bool (*visit)(void *arg, struct table_name name), void *arg)
{
    struct table_record_walk walk = { .visit = visit, .arg = arg };
    struct buf prefix = { 0 };
    if (schema)
        mysql_name_add_table_key(&prefix, server, (struct table_name){ schema, "" });
    else
        buf_add_text(&prefix, MYSQL_TABLE_KEY_PREFIX);
    history_each(h, buf_span(&prefix), visit_record, &walk);
    buf_free(&prefix);
    buf_free(&walk.key);
}
