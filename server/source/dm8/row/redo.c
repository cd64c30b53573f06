/* The grammar, in which blanks are free and keywords have any case:
 *
 *     INSERT INTO table ( name, ... ) VALUES ( value, ... ) [;]
 *     UPDATE table SET item, ... WHERE item AND ... [;]
 *     DELETE FROM table WHERE item AND ... [;]
 *     ... SELECT name INTO word FROM table WHERE item AND ... FOR UPDATE ...      (a LOB locator)
 *     item: name = value | name IS NULL | ROWID = string
 *
 * WHERE is the old row, and SET laid over it is the new one. A column is "COL n", counted from 1,
 * or has its own name. Until the images are settled, absent means not named. */
#include "source/dm8/row/redo.h"

#include <stdlib.h>

#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/row/redo_value.h"

struct dm8_redo_parser {
    struct dm8_redo_lexer text;
    const struct dm8_table *table;
    bool numbered, promoted;
    size_t next_column;   /* the likeliest */
    struct span stranger; /* a name that the table lacks */
};

static bool value(struct dm8_redo_parser *p, size_t column, struct entry_value *image)
{
    bool good = dm8_redo_value(&p->text, &p->table->def.columns[column], &image[column]);
    p->promoted |= image[column].state == VALUE_PROMOTED;
    return good;
}

/* The n of PREFIXn, or 0. */
static inline uint64_t numeral(struct span name, const char *prefix)
{
    struct input c = input_over(name);
    struct span head;
    uint64_t n;
    bool good = input_span(&c, strlen(prefix), &head) && span_equal(head, span_of(prefix)) &&
                number_parse(input_rest(&c), &n);
    return good ? n : 0;
}

static bool find_column(const struct dm8_redo_parser *p, struct span name, size_t *column)
{
    const struct dm8_table *t = p->table;
    uint64_t n = numeral(name, "COL ");
    for (size_t i = 0; !(p->numbered && n > 0) && i < t->def.column_count; i++) {
        *column = (p->next_column + i) % t->def.column_count;
        if (span_equal(name, span_of(t->def.columns[*column].name)))
            return true;
    }
    *column = (size_t)n - 1;
    return n > 0 && n <= t->def.column_count;
}

static bool column_name(struct dm8_redo_parser *p, size_t *column)
{
    struct span name;
    if (!dm8_lex_quoted(&p->text, '"', &name))
        return false;
    if (!find_column(p, name, column)) {
        p->stranger = name;
        return false;
    }
    p->next_column = *column + 1;
    return true;
}

static bool item(struct dm8_redo_parser *p, struct entry_value *image)
{
    size_t column;
    if (!column_name(p, &column) || image[column].state != VALUE_ABSENT)
        return false;
    if (dm8_lex_punct(&p->text, '='))
        return value(p, column, image);
    image[column].state = VALUE_NULL;
    return dm8_lex_keyword(&p->text, "IS") && dm8_lex_keyword(&p->text, "NULL");
}

static bool where(struct dm8_redo_parser *p, struct entry_value *before)
{
    if (!dm8_lex_keyword(&p->text, "WHERE"))
        return false;
    p->next_column = 0;
    do {
        struct span row_id;
        if (dm8_lex_peek_token(&p->text) != '"')
            return dm8_lex_keyword(&p->text, "ROWID") && dm8_lex_punct(&p->text, '=') &&
                   dm8_lex_quoted(&p->text, '\'', &row_id);
        if (!item(p, before))
            return false;
    } while (dm8_lex_keyword(&p->text, "AND"));
    return true;
}

static bool insert(struct dm8_redo_parser *p, struct entry_value *after)
{
    uint16_t order[DM8_MAX_COLUMNS];
    size_t count = 0, column;
    if (!dm8_lex_punct(&p->text, '('))
        return false;
    do {
        if (!column_name(p, &column) || after[column].state != VALUE_ABSENT ||
            column >= COUNT_OF(order))
            return false;
        after[column].state = VALUE_NULL;
        order[count++] = (uint16_t)column;
    } while (dm8_lex_punct(&p->text, ','));
    if (!dm8_lex_punct(&p->text, ')') || !dm8_lex_keyword(&p->text, "VALUES"))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!dm8_lex_punct(&p->text, i == 0 ? '(' : ',') || !value(p, order[i], after))
            return false;
    }
    return dm8_lex_punct(&p->text, ')');
}

static bool assignments(struct dm8_redo_parser *p, struct entry_value *after)
{
    if (!dm8_lex_keyword(&p->text, "SET"))
        return false;
    do {
        if (!item(p, after))
            return false;
    } while (dm8_lex_punct(&p->text, ','));
    return true;
}

static bool table_name(struct dm8_redo_parser *p, struct span *schema, struct span *table)
{
    return dm8_lex_quoted(&p->text, '"', schema) && dm8_lex_punct(&p->text, '.') &&
           dm8_lex_quoted(&p->text, '"', table);
}

/* Goes past the keyword, if that comes before any quote. */
static bool skip_to(struct dm8_redo_parser *p, const char *keyword)
{
    while (!dm8_lex_keyword(&p->text, keyword)) {
        uint8_t c = dm8_lex_peek(&p->text);
        if (c == 0 || c == '"' || c == '\'')
            return false;
        dm8_lex_step(&p->text, 1);
    }
    return true;
}

static bool locator_head(struct dm8_redo_parser *p, struct span *column, struct span *schema,
                         struct span *table)
{
    return skip_to(p, "SELECT") && dm8_lex_quoted(&p->text, '"', column) && skip_to(p, "FROM") &&
           table_name(p, schema, table);
}

static enum entry_event head(struct dm8_redo_parser *p, struct span *schema, struct span *table)
{
    enum entry_event event = EVENT_NONE;
    if (dm8_lex_keyword(&p->text, "INSERT"))
        event = dm8_lex_keyword(&p->text, "INTO") ? EVENT_INSERT : EVENT_NONE;
    else if (dm8_lex_keyword(&p->text, "UPDATE"))
        event = EVENT_UPDATE;
    else if (dm8_lex_keyword(&p->text, "DELETE"))
        event = dm8_lex_keyword(&p->text, "FROM") ? EVENT_DELETE : EVENT_NONE;
    return event != EVENT_NONE && table_name(p, schema, table) ? event : EVENT_NONE;
}

static bool statement(struct dm8_redo_parser *p, struct dm8_redo *r)
{
    struct span schema, table;
    r->event = head(p, &schema, &table);
    if (r->event == EVENT_NONE)
        return false;
    p->numbered = numeral(table, "OBJ# ") > 0;
    r->before = r->event == EVENT_INSERT ? NULL : r->values;
    r->after = r->event == EVENT_DELETE ? NULL : r->values + p->table->def.column_count;
    if (r->after && !(r->before ? assignments(p, r->after) : insert(p, r->after)))
        return false;
    if (r->before && !where(p, r->before))
        return false;
    dm8_lex_punct(&p->text, ';');
    dm8_lex_peek_token(&p->text);
    return p->text.in.left == 0;
}

static bool may_be_unnamed(const struct column *c)
{
    return dm8_is_lob(c) || dm8_is_virtual(c) || c->type.kind == TYPE_UNKNOWN;
}

static bool is_logged(const struct column *c, const struct entry_value *v)
{
    return v->state != VALUE_ABSENT && v->state != DM8_NOT_LOGGED &&
           !(dm8_is_virtual(c) && v->state == VALUE_NULL);
}

/* before is settled, or NULL. A virtual column changes without being set. */
static enum dm8_unlogged_reason
settle_after(const struct column *c, const struct entry_value *before, struct entry_value *after)
{
    if (before && after->state == VALUE_ABSENT && !dm8_is_virtual(c)) {
        *after = *before;
        return after->state == VALUE_ABSENT ? DM8_UNLOGGED_KEPT : DM8_UNLOGGED_NONE;
    }
    if (is_logged(c, after))
        return DM8_UNLOGGED_NONE;
    *after = (struct entry_value){ 0 };
    return DM8_UNLOGGED_SET;
}

/* Completes the images. Returns a column that should have been named and was not, or NULL. */
static const struct column *settle(struct dm8_redo *r, const struct dm8_table *t)
{
    const struct entry_value *whole = r->values + (r->before ? 0 : t->def.column_count);
    r->any_unlogged = false;
    for (size_t i = 0; i < t->def.column_count; i++) {
        const struct column *c = &t->def.columns[i];
        struct entry_value *before = r->before ? &r->before[i] : NULL;
        if (whole[i].state == VALUE_ABSENT && !may_be_unnamed(c))
            return c;
        if (before && !is_logged(c, before))
            *before = (struct entry_value){ 0 };
        r->unlogged[i] =
            (uint8_t)(r->after ? settle_after(c, before, &r->after[i]) : DM8_UNLOGGED_NONE);
        r->any_unlogged |= r->unlogged[i] != DM8_UNLOGGED_NONE;
    }
    return NULL;
}

static struct dm8_redo_parser parser_over(struct span text, struct buf *scratch)
{
    scratch->size = 0;
    buf_reserve(scratch, text.size + 1);
    return (struct dm8_redo_parser){ .text = { input_over(text), scratch } };
}

static enum dm8_redo_result explain(const struct dm8_redo_parser *p, struct span text,
                                    struct error *err)
{
    if (!p->stranger.data) {
        error_set(err, "SQL_REDO cannot be parsed at byte %zu of %zu", text.size - p->text.in.left,
                  text.size);
        return DM8_REDO_UNREADABLE;
    }
    error_set(err, "the row has a column \"%.*s\", which is none of the table's %zu",
              p->stranger.size < 256 ? (int)p->stranger.size : 256, (const char *)p->stranger.data,
              p->table->def.column_count);
    return DM8_REDO_MISMATCH;
}

static void clear_images(struct dm8_redo *r, const struct dm8_table *table)
{
    if (table->def.column_count >= r->capacity) {
        r->capacity = table->def.column_count + 1;
        r->values = xrealloc(r->values, 2 * r->capacity, sizeof *r->values);
        r->unlogged = xrealloc(r->unlogged, r->capacity, sizeof *r->unlogged);
    }
    memset(r->values, 0, 2 * table->def.column_count * sizeof *r->values);
}

enum dm8_redo_result dm8_redo_parse(struct dm8_redo *r, struct span text,
                                    const struct dm8_table *table, struct error *err)
{
    if (!utf8_valid(text)) {
        error_set(err, "SQL_REDO is not valid UTF-8");
        return DM8_REDO_UNREADABLE;
    }
    clear_images(r, table);
    struct dm8_redo_parser p = parser_over(text, &r->scratch);
    p.table = table;
    if (!statement(&p, r))
        return explain(&p, text, err);
    r->any_promoted = p.promoted;
    const struct column *missing = settle(r, table);
    if (!missing)
        return DM8_REDO_GOOD;
    error_set(err, "the %s row lacks the column \"%s\"", r->before ? "old" : "new", missing->name);
    return r->before ? DM8_REDO_INCOMPLETE : DM8_REDO_MISMATCH;
}

static bool locator(struct dm8_redo_parser *p, struct dm8_redo *r)
{
    struct span name, schema, table;
    size_t column;
    if (!locator_head(p, &name, &schema, &table))
        return false;
    p->numbered = numeral(table, "OBJ# ") > 0;
    if (!find_column(p, name, &column))
        return false;
    r->after[column].state = DM8_NOT_LOGGED;
    return where(p, r->before) && dm8_lex_keyword(&p->text, "FOR");
}

bool dm8_redo_parse_write(struct dm8_redo *r, struct span text, const struct dm8_table *table)
{
    struct dm8_redo_parser p = parser_over(text, &r->scratch), again = p;
    p.table = again.table = table;
    clear_images(r, table);
    bool said = utf8_valid(text) && statement(&p, r) && r->event == EVENT_UPDATE;
    r->event = EVENT_UPDATE;
    r->before = r->values;
    r->after = r->values + table->def.column_count;
    if (!said) {
        clear_images(r, table);
        r->scratch.size = 0;
        said = utf8_valid(text) && locator(&again, r);
    }
    if (!said)
        clear_images(r, table);
    for (size_t i = 0; i < table->def.column_count; i++) {
        const struct column *c = &table->def.columns[i];
        if (!is_logged(c, &r->before[i]))
            r->before[i] = (struct entry_value){ 0 };
        if (dm8_is_lob(c) && r->after[i].state != VALUE_ABSENT)
            r->after[i].state = DM8_NOT_LOGGED; /* it may be only the part that was written */
        r->unlogged[i] = (uint8_t)settle_after(c, &r->before[i], &r->after[i]);
    }
    r->any_unlogged = true;
    return said;
}

void dm8_redo_free(struct dm8_redo *r)
{
    free(r->values);
    free(r->unlogged);
    buf_free(&r->scratch);
}

struct dm8_table *dm8_redo_table(struct span text)
{
    struct buf scratch = { 0 }, schema = { 0 }, name = { 0 };
    struct dm8_redo_parser p = parser_over(text, &scratch);
    struct span first, second, column;
    struct dm8_table *t = NULL;
    if (head(&p, &first, &second) != EVENT_NONE || locator_head(&p, &column, &first, &second)) {
        utf8_add_repaired(&schema, first);
        utf8_add_repaired(&name, second);
        t = dm8_table_new(numeral(second, "OBJ# "), buf_text(&schema), buf_text(&name));
    }
    buf_free(&scratch);
    buf_free(&schema);
    buf_free(&name);
    return t;
}
