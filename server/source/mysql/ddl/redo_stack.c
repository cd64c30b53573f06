/* redo_stack.c: a stack in the schema history, with one record for each undone statement.
 *
 * Statements are undone from the newest and read from the oldest, so the next one to be read is on
 * top. Every statement that may change a table definition has a record, even with nothing to save,
 * so that equal statements cannot be mistaken for one another. The fingerprint only detects that
 * the reader meets other statements than were undone. The stack is then useless, and is dropped.
 *
 *     "later/count"   the height of the stack, in decimal
 *     "later/ids"     present while the column ids in the saved definitions are valid. A stack
 *                     that release 1.0.0 wrote lacks it, since those definitions have no ids.
 *     "later/N"       version (1) | fingerprint (4) | { size (4) | key | size (4) | value }...
 *
 * An empty value says that there is no such table. */
#include "source/mysql/ddl/redo_stack.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/number.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"

enum {
    RECORD_VERSION = 1
};

#define PREFIX "later/"
#define COUNT_KEY span_of(PREFIX "count")
#define VALID_IDS_KEY span_of(PREFIX "ids")

static uint64_t fingerprint(const struct mysql_ddl *p)
{
    uLong crc = crc32_z((uint32_t)p->in->query->thread_id, (const Bytef *)p->default_schema,
                        strlen(p->default_schema));
    return crc32_z(crc, p->in->sql.data, p->in->sql.size);
}

static uint64_t height(const struct history *h)
{
    return number_or_zero(history_get(h, COUNT_KEY));
}

static void set_height(struct history *h, uint64_t count)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    if (count > 0) {
        history_put(h, COUNT_KEY,
                    (struct span){ digits, (size_t)(number_write(digits, count) - digits) });
        return;
    }
    history_drop(h, COUNT_KEY);
    history_drop(h, VALID_IDS_KEY);
}

void mysql_redo_stack_invalidate_ids(struct history *h)
{
    history_drop(h, VALID_IDS_KEY);
}

/* Appends key and the history's value for it to saved, and empties key. */
static void save_record(struct buf *saved, const struct history *h, struct buf *key)
{
    struct span value = history_get(h, buf_span(key));
    buf_add_le(saved, 4, key->size);
    buf_add_span(saved, buf_span(key));
    buf_add_counted(saved, 4, value);
    key->size = 0;
}

void mysql_redo_stack_push(const struct mysql_ddl *p, struct history *h)
{
    const struct mysql_server_info *server = p->in->server;
    struct buf saved = { 0 }, key = { 0 };
    buf_add_byte(&saved, RECORD_VERSION);
    buf_add_le(&saved, 4, fingerprint(p));
    for (size_t i = 0; i < p->table_count; i++) {
        struct mysql_table *t = mysql_table_load(h, server, p->tables[i]);
        if (t ? t->def.state == TABLE_KNOWN
              : mysql_database_is_listed(h, server, p->tables[i].schema)) {
            mysql_name_add_table_key(&key, server, p->tables[i]);
            save_record(&saved, h, &key);
        }
        mysql_table_free(t);
    }
    char *charset = NULL;
    if (p->database && mysql_database_load(h, server, p->database, &charset) && charset) {
        mysql_name_add_database_key(&key, server, p->database);
        save_record(&saved, h, &key);
    }
    free(charset);
    uint64_t count = height(h) + 1;
    if (count == 1)
        history_put(h, VALID_IDS_KEY, span_of("1"));
    buf_printf(&key, PREFIX "%" PRIu64, count);
    history_put(h, buf_span(&key), buf_span(&saved));
    set_height(h, count);
    buf_free(&saved);
    buf_free(&key);
}

bool mysql_redo_stack_pop(const struct mysql_ddl *p, struct history *h)
{
    uint64_t count = height(h), version, saved_fingerprint;
    if (count == 0)
        return false;
    struct buf top = { 0 };
    buf_printf(&top, PREFIX "%" PRIu64, count);
    struct input saved = input_over(history_get(h, buf_span(&top)));
    bool restored = false;
    if (input_le(&saved, 1, &version) && version == RECORD_VERSION &&
        input_le(&saved, 4, &saved_fingerprint) && saved_fingerprint == fingerprint(p)) {
        bool valid_ids = history_get(h, VALID_IDS_KEY).data != NULL;
        struct span key, value;
        while (input_counted(&saved, 4, &key) && input_counted(&saved, 4, &value) &&
               !span_equal(key, buf_span(&top))) {
            if (value.size == 0)
                history_drop(h, key);
            else if (!valid_ids && history_key_starts(key, MYSQL_TABLE_KEY_PREFIX))
                mysql_table_replace_record(h, key, value);
            else
                history_put(h, key, value);
            restored = true;
        }
        history_drop(h, buf_span(&top));
        set_height(h, count - 1);
    } else {
        history_drop_all(h, span_of(PREFIX));
    }
    buf_free(&top);
    return restored;
}
