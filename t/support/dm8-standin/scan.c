/* Whether a row was undone depends on records that come after it. Instead of a first pass over the
 * files, the table of marks is asked for the transaction's START, COMMIT and ROLLBACK records, and
 * those outside the run are ignored. */
#include "scan.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"
#include "mining.h"

enum {
    FRAGMENT = 4000,
    OUTCOMES = 256
};

/* What the run holds of one transaction's marks. */
struct outcome {
    int64_t xid, start_lsn, start_time, commit_lsn, commit_time;
    struct span {
        int64_t after, before;
    } * undone;
    size_t undone_count;
};

struct scan {
    struct session *s;
    struct mining run;
    sqlite3_stmt *marks;
    struct outcome outcomes[OUTCOMES];
    FILE *file;
    size_t rank; /* of the open file in the run, from 1 */
    int64_t offset;
    bool have_next, old_build, gb18030, by_character, named_schemas;
    uint64_t hidden_codes; /* a bit for each */
    struct record next;
    char *text;
    size_t text_room;
    struct pool table_pool;
    struct standin_table table; /* the last one looked up in the online catalog */
    struct batch batch;
    char buffer[1 << 16];
};

void row_id_text(int64_t row_id, char text[ROW_ID_SIZE])
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    text[ROW_ID_SIZE - 1] = '\0';
    for (int i = ROW_ID_SIZE - 2; i >= 0; i--, row_id /= 64)
        text[i] = digits[row_id % 64];
}

struct scan *scan_open(struct session *s)
{
    struct scan *scan = memset(resize(NULL, sizeof *scan), 0, sizeof *scan);
    size_t files_size = s->mining->count * sizeof *s->mining->files;
    scan->s = s;
    scan->run = *s->mining;
    scan->run.files = resize(NULL, files_size);
    if (files_size)
        memcpy(scan->run.files, s->mining->files, files_size);
    scan->named_schemas = setting(s, "NAMED_SCHEMAS");
    scan->hidden_codes = (uint64_t)setting(s, "HIDDEN_CODES");
    scan->old_build = setting(s, "OLD_BUILD");
    scan->gb18030 = !setting(s, "UNICODE_FLAG");
    scan->by_character = setting(s, "FRAGMENT_CHARACTERS");
    scan->marks = db_prepare(s, s->mining_db,
                             "SELECT code, sequence, undo_after, lsn, time, file, offset"
                             " FROM mark WHERE xid = ?");
    return scan;
}

void scan_close(struct scan *scan)
{
    if (!scan)
        return;
    if (scan->file)
        fclose(scan->file);
    for (size_t i = 0; i < OUTCOMES; i++)
        free(scan->outcomes[i].undone);
    sqlite3_finalize(scan->marks);
    pool_clear(&scan->table_pool);
    free(scan->run.files);
    free(scan->text);
    free(scan->batch.rows);
    free(scan->batch.bytes);
    free(scan);
}

static bool in_bounds(const struct mining *run, int64_t lsn, int64_t time)
{
    return lsn >= run->first_lsn && lsn <= run->last_lsn && time >= run->first_time &&
           time <= run->last_time;
}

static bool in_files(const struct mining *run, int64_t number, int64_t offset)
{
    for (size_t i = 0; i < run->count; i++)
        if (run->files[i].number == number)
            return offset < run->files[i].length;
    return false;
}

static const struct outcome *outcome_of(struct scan *scan, int64_t xid)
{
    struct outcome *o = &scan->outcomes[xid % OUTCOMES];
    if (o->xid == xid)
        return o;
    *o = (struct outcome){ .xid = xid, .undone = o->undone };
    sqlite3_bind_int64(scan->marks, 1, xid);
    while (db_step(scan->s, scan->marks)) {
        int64_t mark[7];
        for (int i = 0; i < 7; i++)
            mark[i] = sqlite3_column_int64(scan->marks, i);
        if (!in_bounds(&scan->run, mark[3], mark[4]) || !in_files(&scan->run, mark[5], mark[6]))
            continue;
        if (mark[0] == OP_ROLLBACK) {
            o->undone = resize(o->undone, (o->undone_count + 1) * sizeof *o->undone);
            o->undone[o->undone_count++] = (struct span){ mark[2], mark[1] };
        } else if (mark[0] == OP_START) {
            o->start_lsn = mark[3];
            o->start_time = mark[4];
        } else {
            o->commit_lsn = mark[3];
            o->commit_time = mark[4];
        }
    }
    return o;
}

static bool is_undone(const struct outcome *o, const struct record *r)
{
    if (r->code == OP_ROLLBACK)
        return r->undo_after < 0;
    for (size_t i = 0; i < o->undone_count; i++)
        if (r->sequence > o->undone[i].after && r->sequence < o->undone[i].before)
            return true;
    return false;
}

/* A file that has been purged since it was added is passed over in silence. Not so one that the
 * client's process has no descriptor for, which a server would never notice. */
static bool open_next_file(struct scan *scan)
{
    int64_t number = scan->run.files[scan->rank++].number;
    if (scan->file)
        fclose(scan->file);
    scan->file = fopen(archive_path(scan->s, number), "re");
    if (!scan->file && errno != ENOENT)
        return fail(scan->s, DM_OTHER, "cannot open an archive: %s", strerror(errno));
    scan->offset = db_number(
        scan->s,
        "SELECT offset FROM mark WHERE lsn < %lld AND file = %lld ORDER BY lsn DESC LIMIT 1",
        scan->run.first_lsn, number);
    if (!scan->file)
        return true;
    __fsetlocking(scan->file, FSETLOCKING_BYCALLER);
    setvbuf(scan->file, scan->buffer, _IOFBF, sizeof scan->buffer);
    fseeko(scan->file, scan->offset, SEEK_SET);
    return true;
}

static bool read_record(struct scan *scan)
{
    struct record *r = &scan->next;
    while (!scan->file || scan->offset >= scan->run.files[scan->rank - 1].length) {
        if (scan->rank == scan->run.count || !open_next_file(scan))
            return false;
    }
    bool whole = fread(r, sizeof *r, 1, scan->file) == 1;
    if (whole && r->size >= scan->text_room)
        scan->text = resize(scan->text, scan->text_room = r->size + 4096);
    if (!whole || fread(scan->text, 1, r->size, scan->file) != r->size)
        return fail(scan->s, DM_OTHER, "an archive is cut short");
    scan->text[r->size] = '\0';
    scan->offset += (int64_t)(sizeof *r + r->size);
    return r->lsn <= scan->run.last_lsn;
}

static size_t put(struct batch *b, const char *bytes, size_t size)
{
    if (b->size + size >= b->capacity)
        b->bytes = resize(b->bytes, b->capacity = 2 * (b->size + size) + 1);
    memcpy(b->bytes + b->size, bytes, size);
    b->size += size;
    return b->size - size;
}

static void put_text(struct batch *b, const char *text)
{
    put(b, text, strlen(text));
}

static void put_name(struct batch *b, const char *name)
{
    put_text(b, "\"");
    for (; *name; name++)
        put(b, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    put_text(b, "\"");
}

/* Names the columns after today's definition, whatever it was when the row was written. */
static void put_named(struct batch *b, const struct standin_table *t, const char *at,
                      const char *end)
{
    size_t names = 0, column = 0, missing = 0;
    for (bool in_string = false; at < end;) {
        in_string ^= *at == '\'';
        if (!in_string && strncmp(at, ") VALUES(", 9) == 0)
            for (; column + missing < t->width; missing++) {
                put_text(b, ", ");
                put_name(b, t->columns[column + missing].name);
            }
        for (; missing && at + 1 == end; missing--)
            put_text(b, ", NULL");
        if (in_string || *at != '"') {
            put(b, at++, 1);
            continue;
        }
        const char *close = strchr(at + 1, '"') + 1;
        if (++names > 2)
            column = strtoul(at + strlen("\"COL "), NULL, 10);
        if (names <= 2)
            put_name(b, names == 1 ? t->schema : t->name);
        else if (column <= t->width)
            put_name(b, t->columns[column - 1].name);
        else
            put(b, at, (size_t)(close - at));
        at = close;
    }
}

static const struct standin_table *online_table(struct scan *scan, int64_t id)
{
    if (scan->table.id != id) {
        struct pool of_call = scan->s->pool;
        pool_clear(&scan->table_pool);
        scan->s->pool = scan->table_pool;
        scan->table = catalog_by_id(scan->s, id);
        scan->table_pool = scan->s->pool;
        scan->s->pool = of_call;
    }
    return &scan->table;
}

static bool render_dml(struct scan *scan, struct mined *row)
{
    const struct record *r = &row->record;
    struct batch *b = &scan->batch;
    if (scan->run.options & DICT_FROM_ONLINE_CATALOG) {
        const struct standin_table *t = online_table(scan, r->object);
        if (!t->id)
            return false;
        row->owner = put(b, t->schema, strlen(t->schema) + 1);
        row->table = put(b, t->name, strlen(t->name) + 1);
        row->text = b->size;
        put_named(b, t, scan->text, scan->text + r->size);
    } else if (scan->named_schemas) {
        const char *schema = online_table(scan, r->object)->schema, *id = strchr(scan->text, '"');
        const char *rest = strchr(id, '.');
        row->owner = put(b, schema, strlen(schema) + 1);
        row->text = put(b, scan->text, (size_t)(id - scan->text));
        put_name(b, schema);
        put(b, rest, r->size - (size_t)(rest - scan->text));
    } else {
        row->text = put(b, scan->text, r->size);
    }
    bool bare = r->code != OP_INSERT && scan->text[r->size - 1] == ' ';
    if (bare || (r->code != OP_INSERT && !(scan->run.options & NO_ROWID_IN_STMT))) {
        char row_id[ROW_ID_SIZE];
        row_id_text(r->row_id, row_id);
        put_text(b, bare ? "ROWID = '" : " AND ROWID = '");
        put_text(b, row_id);
        put_text(b, "'");
    }
    if (!(scan->run.options & NO_SQL_DELIMITER))
        put_text(b, ";");
    return true;
}

static bool render(struct scan *scan, struct mined *row)
{
    const struct record *r = &row->record;
    struct batch *b = &scan->batch;
    if (r->code >= OP_INSERT && r->code <= OP_UPDATE && !r->raw)
        return render_dml(scan, row);
    row->text = put(b, scan->text, r->size) + r->names_size;
    if (r->names_size) {
        row->owner = row->text - r->names_size;
        row->table = row->owner + strlen(scan->text) + 1;
    }
    if (r->code == OP_DDL && !r->raw && scan->old_build && (scan->run.options & NO_SQL_DELIMITER))
        b->size--;
    return true;
}

/* A UTF-8 server cuts anywhere. Another counts in its own units, so UTF-8 comes out longer. */
static size_t fragment_size(const struct scan *scan, const char *text, size_t size)
{
    if (size <= FRAGMENT || !(scan->gb18030 || scan->by_character))
        return size < FRAGMENT ? size : FRAGMENT;
    size_t at = 0;
    for (size_t units = 0; at < size; at++) {
        unsigned char c = (unsigned char)text[at];
        if ((c & 0xc0) != 0x80)
            units += scan->by_character || c < 0x80 ? 1 : c < 0xf0 ? 2 : 4;
        if (units > FRAGMENT)
            break;
    }
    return at;
}

static void add_rows(struct scan *scan)
{
    const struct record *r = &scan->next;
    const struct outcome *o = outcome_of(scan, r->xid);
    struct batch *b = &scan->batch;
    struct mined row = { .record = *r,
                         .file_rank = (int64_t)scan->rank,
                         .offset = scan->offset - (int64_t)(sizeof *r + r->size),
                         .start_lsn = o->start_lsn,
                         .start_time = o->start_time,
                         .commit_lsn = o->commit_lsn,
                         .commit_time = o->commit_time,
                         .undone = is_undone(o, r),
                         .ssn = r->ssn };
    bool committed =
        o->commit_lsn && r->code != OP_ROLLBACK && (!row.undone || r->code == OP_START);
    bool hidden = r->code < 64 && scan->hidden_codes >> r->code & 1;
    if (hidden || ((scan->run.options & COMMITTED_DATA_ONLY) && !committed) || !render(scan, &row))
        return;
    do {
        row.text_size = fragment_size(scan, b->bytes + row.text, b->size - row.text);
        row.csf = r->csf || row.text + row.text_size < b->size;
        if (b->count == b->room)
            b->rows = resize(b->rows, (b->room = 2 * b->room + 64) * sizeof *b->rows);
        b->rows[b->count++] = row;
        row.text += row.text_size;
        row.ssn++;
    } while (row.text < b->size);
}

struct batch *scan_next(struct scan *scan, size_t least)
{
    struct batch *b = &scan->batch;
    b->count = b->size = 0;
    put(b, "", 1); /* so that an offset of 0 can mean none */
    while (!failed(scan->s) && (scan->have_next || (scan->have_next = read_record(scan)))) {
        if (b->count >= least && scan->next.lsn != b->rows[b->count - 1].record.lsn)
            break;
        scan->have_next = false;
        if (in_bounds(&scan->run, scan->next.lsn, scan->next.time))
            add_rows(scan);
    }
    return b;
}
