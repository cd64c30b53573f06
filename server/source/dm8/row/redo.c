/* The grammar, in which blanks are free and keywords have any case:
 *
 *     INSERT INTO table ( name, ... ) VALUES ( value, ... ) [;]
 *     UPDATE table SET item, ... WHERE item AND ... [;]
 *     DELETE FROM table WHERE item AND ... [;]
 *     ... SELECT name INTO word FROM table WHERE item AND ... FOR UPDATE ...      (a LOB locator)
 *     item: name = value | name IS NULL | ROWID = string
 *
 * WHERE is the old row, and SET laid over it is the new one. A column is "COL n", counted from 1,
 * or has its own name. Until complete_images() has run, VALUE_ABSENT means that the statement does
 * not name the column. Each parse_ function returns false if the text does not match its rule. */
#include "source/dm8/row/redo.h"

#include <stdlib.h>

#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/row/redo_value.h"

struct dm8_redo_parser {
    struct dm8_redo_lexer lexer;
    const struct dm8_table *table;
    bool numbered;              /* the table is called "OBJ# n", so "COL n" is a column's number */
    bool promoted;              /* some value is VALUE_PROMOTED */
    size_t next_column;         /* where find_column() starts to search */
    struct span unknown_column; /* a name that the table lacks */
};

static bool parse_value(struct dm8_redo_parser *p, size_t column, struct entry_value *image)
{
    bool good = dm8_redo_value(&p->lexer, &p->table->def.columns[column], &image[column]);
    p->promoted |= image[column].state == VALUE_PROMOTED;
    return good;
}

/* Returns n if name is prefix followed by the number n, and otherwise 0. */
static inline uint64_t number_after(struct span name, const char *prefix)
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
    uint64_t n = number_after(name, "COL ");
    for (size_t i = 0; !(p->numbered && n > 0) && i < t->def.column_count; i++) {
        *column = (p->next_column + i) % t->def.column_count;
        if (span_equal(name, span_of(t->def.columns[*column].name)))
            return true;
    }
    *column = (size_t)n - 1;
    return n > 0 && n <= t->def.column_count;
}

static bool parse_column_name(struct dm8_redo_parser *p, size_t *column)
{
    struct span name;
    if (!dm8_lex_quoted(&p->lexer, '"', &name))
        return false;
    if (!find_column(p, name, column)) {
        p->unknown_column = name;
        return false;
    }
    p->next_column = *column + 1;
    return true;
}

static bool parse_item(struct dm8_redo_parser *p, struct entry_value *image)
{
    size_t column;
    if (!parse_column_name(p, &column) || image[column].state != VALUE_ABSENT)
        return false;
    if (dm8_lex_punct(&p->lexer, '='))
        return parse_value(p, column, image);
    image[column].state = VALUE_NULL;
    return dm8_lex_keyword(&p->lexer, "IS") && dm8_lex_keyword(&p->lexer, "NULL");
}

static bool parse_where(struct dm8_redo_parser *p, struct entry_value *before)
{
    if (!dm8_lex_keyword(&p->lexer, "WHERE"))
        return false;
    p->next_column = 0;
    do {
        struct span row_id;
        if (dm8_lex_peek_token(&p->lexer) != '"')
            return dm8_lex_keyword(&p->lexer, "ROWID") && dm8_lex_punct(&p->lexer, '=') &&
                   dm8_lex_quoted(&p->lexer, '\'', &row_id);
        if (!parse_item(p, before))
            return false;
    } while (dm8_lex_keyword(&p->lexer, "AND"));
    return true;
}

static bool parse_insert(struct dm8_redo_parser *p, struct entry_value *after)
{
    uint16_t listed[DM8_MAX_COLUMNS];
    size_t count = 0, column;
    if (!dm8_lex_punct(&p->lexer, '('))
        return false;
    do {
        if (!parse_column_name(p, &column) || after[column].state != VALUE_ABSENT ||
            column >= COUNT_OF(listed))
            return false;
        after[column].state = VALUE_NULL;
        listed[count++] = (uint16_t)column;
    } while (dm8_lex_punct(&p->lexer, ','));
    if (!dm8_lex_punct(&p->lexer, ')') || !dm8_lex_keyword(&p->lexer, "VALUES"))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!dm8_lex_punct(&p->lexer, i == 0 ? '(' : ',') || !parse_value(p, listed[i], after))
            return false;
    }
    return dm8_lex_punct(&p->lexer, ')');
}

static bool parse_set(struct dm8_redo_parser *p, struct entry_value *after)
{
    if (!dm8_lex_keyword(&p->lexer, "SET"))
        return false;
    do {
        if (!parse_item(p, after))
            return false;
    } while (dm8_lex_punct(&p->lexer, ','));
    return true;
}

static bool parse_table_name(struct dm8_redo_parser *p, struct span *schema, struct span *table)
{
    return dm8_lex_quoted(&p->lexer, '"', schema) && dm8_lex_punct(&p->lexer, '.') &&
           dm8_lex_quoted(&p->lexer, '"', table);
}

/* Skips to just after keyword. Returns false if a quote or the end comes first. */
static bool skip_to(struct dm8_redo_parser *p, const char *keyword)
{
    while (!dm8_lex_keyword(&p->lexer, keyword)) {
        uint8_t c = dm8_lex_peek(&p->lexer);
        if (c == 0 || c == '"' || c == '\'')
            return false;
        dm8_lex_step(&p->lexer, 1);
    }
    return true;
}

static bool parse_locator_head(struct dm8_redo_parser *p, struct span *column, struct span *schema,
                               struct span *table)
{
    return skip_to(p, "SELECT") && dm8_lex_quoted(&p->lexer, '"', column) && skip_to(p, "FROM") &&
           parse_table_name(p, schema, table);
}

static enum entry_event parse_head(struct dm8_redo_parser *p, struct span *schema,
                                   struct span *table)
{
    enum entry_event event = EVENT_NONE;
    if (dm8_lex_keyword(&p->lexer, "INSERT"))
        event = dm8_lex_keyword(&p->lexer, "INTO") ? EVENT_INSERT : EVENT_NONE;
    else if (dm8_lex_keyword(&p->lexer, "UPDATE"))
        event = EVENT_UPDATE;
    else if (dm8_lex_keyword(&p->lexer, "DELETE"))
        event = dm8_lex_keyword(&p->lexer, "FROM") ? EVENT_DELETE : EVENT_NONE;
    return event != EVENT_NONE && parse_table_name(p, schema, table) ? event : EVENT_NONE;
}

static bool parse_statement(struct dm8_redo_parser *p, struct dm8_redo *r)
{
    struct span schema, table;
    r->event = parse_head(p, &schema, &table);
    if (r->event == EVENT_NONE)
        return false;
    p->numbered = number_after(table, "OBJ# ") > 0;
    r->before = r->event == EVENT_INSERT ? NULL : r->values;
    r->after = r->event == EVENT_DELETE ? NULL : r->values + p->table->def.column_count;
    if (r->event == EVENT_INSERT && !parse_insert(p, r->after))
        return false;
    if (r->event == EVENT_UPDATE && !parse_set(p, r->after))
        return false;
    if (r->before && !parse_where(p, r->before))
        return false;
    dm8_lex_punct(&p->lexer, ';');
    dm8_lex_peek_token(&p->lexer);
    return p->lexer.in.left == 0;
}

static bool may_be_omitted(const struct column *c)
{
    return dm8_is_lob(c) || dm8_is_virtual(c) || c->type.kind == TYPE_UNKNOWN;
}

static bool is_logged(const struct column *c, const struct entry_value *v)
{
    return v->state != VALUE_ABSENT && v->state != DM8_NOT_LOGGED &&
           !(dm8_is_virtual(c) && v->state == VALUE_NULL);
}

/* Completes one value of the after image. `before` is the completed old value, or NULL for an
 * INSERT. A virtual column changes without being set, so its old value is not carried over. */
static enum dm8_unlogged_reason
complete_after(const struct column *c, const struct entry_value *before, struct entry_value *after)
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
static const struct column *complete_images(struct dm8_redo *r, const struct dm8_table *t)
{
    const struct entry_value *full_image = r->values + (r->before ? 0 : t->def.column_count);
    r->any_unlogged = false;
    for (size_t i = 0; i < t->def.column_count; i++) {
        const struct column *c = &t->def.columns[i];
        struct entry_value *before = r->before ? &r->before[i] : NULL;
        if (full_image[i].state == VALUE_ABSENT && !may_be_omitted(c))
            return c;
        if (before && !is_logged(c, before))
            *before = (struct entry_value){ 0 };
        r->unlogged[i] =
            (uint8_t)(r->after ? complete_after(c, before, &r->after[i]) : DM8_UNLOGGED_NONE);
        r->any_unlogged |= r->unlogged[i] != DM8_UNLOGGED_NONE;
    }
    return NULL;
}

static struct dm8_redo_parser parser_over(struct span text, struct buf *scratch)
{
    scratch->size = 0;
    buf_reserve(scratch, text.size + 1);
    return (struct dm8_redo_parser){ .lexer = { input_over(text), scratch } };
}

static enum dm8_redo_result set_parse_error(const struct dm8_redo_parser *p, struct span text,
                                            struct error *err)
{
    if (!p->unknown_column.data) {
        error_set(err, "SQL_REDO cannot be parsed at byte %zu of %zu", text.size - p->lexer.in.left,
                  text.size);
        return DM8_REDO_UNREADABLE;
    }
    error_set(err, "the row has a column \"%.*s\", which is none of the table's %zu",
              p->unknown_column.size < 256 ? (int)p->unknown_column.size : 256,
              (const char *)p->unknown_column.data, p->table->def.column_count);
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
    if (!parse_statement(&p, r))
        return set_parse_error(&p, text, err);
    r->any_promoted = p.promoted;
    const struct column *missing = complete_images(r, table);
    if (!missing)
        return DM8_REDO_GOOD;
    error_set(err, "the %s row lacks the column \"%s\"", r->before ? "old" : "new", missing->name);
    return r->before ? DM8_REDO_INCOMPLETE : DM8_REDO_MISMATCH;
}

static bool parse_locator(struct dm8_redo_parser *p, struct dm8_redo *r)
{
    struct span name, schema, table;
    size_t column;
    if (!parse_locator_head(p, &name, &schema, &table))
        return false;
    p->numbered = number_after(table, "OBJ# ") > 0;
    if (!find_column(p, name, &column))
        return false;
    r->after[column].state = DM8_NOT_LOGGED;
    return parse_where(p, r->before) && dm8_lex_keyword(&p->lexer, "FOR");
}

bool dm8_redo_parse_write(struct dm8_redo *r, struct span text, const struct dm8_table *table)
{
    struct dm8_redo_parser p = parser_over(text, &r->scratch), retry = p;
    p.table = retry.table = table;
    clear_images(r, table);
    bool names_row = utf8_valid(text) && parse_statement(&p, r) && r->event == EVENT_UPDATE;
    r->event = EVENT_UPDATE;
    r->before = r->values;
    r->after = r->values + table->def.column_count;
    if (!names_row) {
        clear_images(r, table);
        r->scratch.size = 0;
        names_row = utf8_valid(text) && parse_locator(&retry, r);
    }
    if (!names_row)
        clear_images(r, table);
    for (size_t i = 0; i < table->def.column_count; i++) {
        const struct column *c = &table->def.columns[i];
        if (!is_logged(c, &r->before[i]))
            r->before[i] = (struct entry_value){ 0 };
        if (dm8_is_lob(c) && r->after[i].state != VALUE_ABSENT)
            /* the text may have only the part that was written */
            r->after[i].state = DM8_NOT_LOGGED;
        r->unlogged[i] = (uint8_t)complete_after(c, &r->before[i], &r->after[i]);
    }
    r->any_unlogged = true;
    return names_row;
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
    struct span schema_text, name_text, column;
    struct dm8_table *t = NULL;
    if (parse_head(&p, &schema_text, &name_text) != EVENT_NONE ||
        parse_locator_head(&p, &column, &schema_text, &name_text)) {
        utf8_add_repaired(&schema, schema_text);
        utf8_add_repaired(&name, name_text);
        t = dm8_table_new(number_after(name_text, "OBJ# "), buf_text(&schema), buf_text(&name));
    }
    buf_free(&scratch);
    buf_free(&schema);
    buf_free(&name);
    return t;
}
