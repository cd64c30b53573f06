#include "db/verify_table.h"

#include <assert.h>
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

enum {
    DB_VALUE_HEAD = 5,
    SET_MEMBERS = 64,
};

struct verify_column *verify_table_add_column(struct verify_table *s, const char *name,
                                              enum db_kind kind)
{
    s->columns = xrealloc(s->columns, s->count + 1, sizeof *s->columns);
    s->columns[s->count] = (struct verify_column){ .name = xstrdup(name), .kind = kind };
    return &s->columns[s->count++];
}

void verify_table_add_key(struct verify_table *s, const struct verify_column *c)
{
    s->key = xrealloc(s->key, s->key_count + 1, sizeof *s->key);
    s->key[s->key_count++] = (size_t)(c - s->columns);
}

const struct verify_column *verify_table_find_column(const struct verify_table *s, const char *name)
{
    const struct verify_column *alike = NULL;
    for (size_t i = 0; i < s->count; i++) {
        if (strcmp(s->columns[i].name, name) == 0)
            return &s->columns[i];
        if (!alike && strcasecmp(s->columns[i].name, name) == 0)
            alike = &s->columns[i];
    }
    return alike;
}

void verify_table_clear(struct verify_table *s)
{
    for (size_t i = 0; i < s->count; i++) {
        struct verify_column *c = &s->columns[i];
        while (c->label_count > 0)
            free(c->labels[--c->label_count]);
        free(c->labels);
        free(c->name);
        free(c->charset);
        free(c->collation);
    }
    free(s->columns);
    free(s->key);
    free(s->schema);
    free(s->name);
    *s = (struct verify_table){ 0 };
}

void verify_table_reinterpret(struct verify_table *s, const struct mysql_charset *held)
{
    struct buf scratch = { 0 };
    for (struct verify_column *c = s->columns; held && c < s->columns + s->count; c++) {
        c->held = c->is_latin1 ? held : NULL;
        for (size_t i = 0; c->held && i < c->label_count; i++) {
            char *read = c->labels[i];
            struct span label = verify_column_text(c, span_of(read), &scratch);
            c->labels[i] = xstrndup((const char *)label.data, label.size);
            free(read);
        }
    }
    buf_free(&scratch);
}

struct span verify_column_text(const struct verify_column *c, struct span read, struct buf *scratch)
{
    return c->held ? mysql_charset_reinterpret(c->held, read, scratch) : read;
}

size_t verify_column_label(const struct verify_column *c, struct span label)
{
    for (size_t i = 0; i < c->label_count; i++) {
        if (span_equal(span_of(c->labels[i]), label))
            return i + 1;
    }
    return 0;
}

bool verify_column_label_number(const struct verify_column *c, struct span text, uint64_t *number)
{
    *number = c->kind == DB_KIND_ENUM ? verify_column_label(c, text) : 0;
    if (c->kind == DB_KIND_ENUM)
        return *number > 0 || text.size == 0;
    while (text.size > 0) {
        const uint8_t *comma = memchr(text.data, ',', text.size);
        size_t size = comma ? (size_t)(comma - text.data) : text.size;
        size_t label = verify_column_label(c, (struct span){ text.data, size });
        if (label == 0 || label > SET_MEMBERS)
            return false;
        *number |= (uint64_t)1 << (label - 1);
        size += comma != NULL;
        text = (struct span){ text.data + size, text.size - size };
    }
    return true;
}

size_t tuple_begin(struct buf *tuple)
{
    buf_reserve(tuple, DB_VALUE_HEAD);
    return tuple->size += DB_VALUE_HEAD;
}

void tuple_end(struct buf *tuple, size_t begun, enum db_value_form form)
{
    uint8_t *head = tuple->data + begun - DB_VALUE_HEAD;
    size_t size = tuple->size - begun;
    head[0] = (uint8_t)form;
    for (int i = DB_VALUE_HEAD - 1; i > 0; i--, size >>= 8)
        head[i] = (uint8_t)size;
}

void tuple_add(struct buf *tuple, struct db_value cell)
{
    size_t begun = tuple_begin(tuple);
    buf_add_span(tuple, cell.data);
    tuple_end(tuple, begun, cell.form);
}

struct db_value tuple_take(struct span *tuple)
{
    assert(tuple->size >= DB_VALUE_HEAD);
    const uint8_t *head = tuple->data;
    size_t size = 0;
    for (int i = 1; i < DB_VALUE_HEAD; i++)
        size = size << 8 | head[i];
    assert(size <= tuple->size - DB_VALUE_HEAD);
    *tuple = (struct span){ head + DB_VALUE_HEAD + size, tuple->size - DB_VALUE_HEAD - size };
    return (struct db_value){ (enum db_value_form)head[0], { head + DB_VALUE_HEAD, size } };
}

void hex_add(struct buf *out, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        buf_add_byte(out, (uint8_t) "0123456789ABCDEF"[bytes.data[i] >> 4]);
        buf_add_byte(out, (uint8_t) "0123456789ABCDEF"[bytes.data[i] & 15]);
    }
}
