/* A transaction is the selftest's if it has a row on a scratch table, or DDL that the selftest
 * sent. Even then its rows on other tables are not, since a DDL trigger may have written them.
 *
 * The report gets no DDL text from the redo, only the selftest's own copy of what it sent. It gets
 * the text of rows only from a complete run in which exactly as many transactions changed the
 * scratch tables as the selftest made. If one of those were missing, another session's could be
 * mistaken for it. */
#include "source/dm8/tools/selftest_rows.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/tools/capture_format.h"

struct dm8_test_txn {
    bool has_rows, has_ddl; /* on the scratch tables */
    bool committed, more_than_commit;
};

static bool on_scratch_table(const struct dm8_scratch *s, const struct dm8_row *row)
{
    return row->object != 0 && (row->object == s->ids[0] || row->object == s->ids[1]) &&
           (row->scn >= s->created_scn || row->code == DM8_DDL);
}

/* The report's text for DDL that the selftest sent, or else NULL. */
static const char *sent_as(const struct dm8_scratch *s, const struct dm8_row *row)
{
    struct span text = row->text;
    if (row->code != DM8_DDL || row->continued || row->fragment > 0)
        return NULL;
    text.size -= text.size > 0 && text.data[text.size - 1] == ';';
    return map_get(&s->statements, text);
}

static bool is_boundary(const struct dm8_row *row)
{
    return row->code == DM8_START || row->code == DM8_COMMIT || row->code == DM8_ROLLBACK ||
           row->code == DM8_PRE_COMMIT || row->code == DM8_XA_COMMIT;
}

static bool names_no_table(const struct dm8_row *row)
{
    return is_boundary(row) || (row->object == 0 && row->code != DM8_DDL);
}

bool dm8_test_rows_owns(const struct dm8_test_rows *e, const struct dm8_row *row)
{
    if (on_scratch_table(e->scratch, row) || sent_as(e->scratch, row))
        return true;
    const struct dm8_test_txn *t = map_get(&e->transactions, map_number_key(&row->xid));
    if (!t || !row->has_xid || !names_no_table(row))
        return false;
    return is_boundary(row) ? t->has_rows || t->has_ddl : t->has_rows && !t->has_ddl;
}

bool dm8_test_rows_only_commit(const struct dm8_test_rows *e, uint64_t xid)
{
    const struct dm8_test_txn *t = map_get(&e->transactions, map_number_key(&xid));
    return t && t->committed && !t->more_than_commit;
}

static struct span copy_of(struct span text)
{
    uint8_t *copy = xcalloc(text.size + 1, 1);
    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    return (struct span){ copy, text.size };
}

static void free_row(struct dm8_row *row)
{
    free((void *)row->rs_id.data);
    free((void *)row->time.data);
    free((void *)row->row_id.data);
    free((void *)row->owner.data);
    free((void *)row->text.data);
}

/* Keeps each row that may turn out to be the selftest's. */
static bool keep_row(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)err;
    struct dm8_test_rows *e = arg;
    struct dm8_test_txn *t = map_get(&e->transactions, map_number_key(&row->xid));
    if (!t)
        map_put(&e->transactions, map_number_key(&row->xid), t = xcalloc(1, sizeof *t));
    bool own = on_scratch_table(e->scratch, row) || sent_as(e->scratch, row);
    *(row->code == DM8_DDL ? &t->has_ddl : &t->has_rows) |= own;
    *(row->code == DM8_COMMIT && row->scn > e->from ? &t->committed : &t->more_than_commit) = true;
    if (!own && !names_no_table(row))
        return true;
    if ((e->count & (e->count - 1)) == 0)
        e->rows = xrealloc(e->rows, 2 * e->count + 1, sizeof *e->rows);
    struct dm8_row *copy = &e->rows[e->count++];
    *copy = *row;
    copy->rs_id = copy_of(row->rs_id);
    copy->time = copy_of(row->time);
    copy->row_id = copy_of(row->row_id);
    copy->owner = copy_of(row->owner);
    copy->text = copy_of(row->text);
    return true;
}

bool dm8_test_rows_read(struct dm8_test_rows *e, const struct dm8_archives *archives,
                        struct dm8_scn_range range, struct error *err)
{
    dm8_test_rows_clear(e);
    e->from = range.from;
    bool good = dm8_logminer_run(e->scratch->reader, archives, range, keep_row, e, err);
    size_t kept = 0, changes = 0, ddl = 0;
    for (size_t i = 0; i < e->count; i++) {
        if (dm8_test_rows_owns(e, &e->rows[i]))
            e->rows[kept++] = e->rows[i];
        else
            free_row(&e->rows[i]);
    }
    e->count = kept;
    for (struct map_walk w = { 0 }; map_next(&e->transactions, &w);) {
        const struct dm8_test_txn *t = w.value;
        changes += t->has_rows && !t->has_ddl;
        ddl += t->has_ddl;
    }
    e->shared = changes > e->scratch->changes || ddl > e->scratch->ddl;
    e->quotable = good && !e->shared && changes == e->scratch->changes;
    return good;
}

void dm8_test_rows_clear(struct dm8_test_rows *e)
{
    while (e->count > 0)
        free_row(&e->rows[--e->count]);
    free(e->rows);
    map_clear(&e->transactions, free);
    *e = (struct dm8_test_rows){ .scratch = e->scratch };
}

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte >= 0x80 || byte == '_' || byte == '$' || byte == '#';
}

/* The end of the word, the quoted text or the other byte that starts at `at`. */
static const uint8_t *token_end(const uint8_t *at, const uint8_t *end)
{
    uint8_t first = *at++;
    if (first != '\'' && first != '"' && first != '`') {
        while (is_word_byte(first) && at < end && is_word_byte(*at))
            at++;
        return at;
    }
    for (; at < end; at++) {
        if (*at == first && (++at == end || *at != first))
            break;
    }
    return at;
}

/* The redo gives a schema by its id or by its name, and the report keeps only which of the two. */
static const char *alias_of(struct span schema)
{
    for (size_t i = 0; i < schema.size; i++) {
        if (!isdigit(schema.data[i]) && schema.data[i] != '"')
            return DM8_SCRATCH_ALIAS;
    }
    return schema.size > 0 ? "1" : "";
}

/* Appends the start of a change to a scratch table, with an alias for each name before a dot. */
static void add_aliased(struct buf *shown, struct span text)
{
    for (const uint8_t *at = text.data, *end = at + text.size, *next; at < end; at = next) {
        next = token_end(at, end);
        struct span token = { at, (size_t)(next - at) };
        if (end - next > 1 && *next == '.' && !isdigit(next[1]) && *at != '\'' &&
            !span_equal(token, span_of("DBMS_LOB")))
            buf_printf(shown, "\"%s\"", alias_of(token));
        else
            buf_add_span(shown, token);
    }
}

static void add_text(const struct dm8_test_rows *e, const struct dm8_row *row, struct buf *shown)
{
    const char *sent = sent_as(e->scratch, row);
    if (row->text.size == 0)
        return;
    if (sent)
        buf_printf(shown, "%s%s", sent, row->text.data[row->text.size - 1] == ';' ? ";" : "");
    else if (row->code == DM8_DDL || is_boundary(row) || !e->quotable)
        buf_printf(shown, "/* %zu bytes are withheld */", row->text.size);
    else if (row->fragment == 0)
        add_aliased(shown, row->text);
    else
        buf_add_span(shown, row->text);
}

void dm8_test_rows_report(const struct dm8_test_rows *e)
{
    struct buf text = { 0 };
    for (size_t i = 0; i < e->count; i++) {
        const struct dm8_row *row = &e->rows[i];
        text.size = 0;
        add_text(e, row, &text);
        struct dm8_row shown = { .scn = row->scn,
                                 .xid = row->xid,
                                 .has_xid = row->has_xid,
                                 .code = row->code,
                                 .undone = row->undone,
                                 .continued = row->continued,
                                 .fragment = row->fragment,
                                 .object = row->object,
                                 .rba = { row->rba[0], row->rba[1], row->rba[2] },
                                 .rs_id = row->rs_id,
                                 .time = row->time,
                                 .row_id = row->row_id,
                                 .owner = span_of(alias_of(row->owner)),
                                 .text = buf_span(&text) };
        dm8_report_add(e->scratch->report, "row", dm8_row_to_json(&shown));
    }
    buf_free(&text);
}
