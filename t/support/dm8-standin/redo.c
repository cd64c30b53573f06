#include "redo.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct redo redo_open(struct session *s, const struct standin_table *t)
{
    int64_t level = setting(s, "RLOG_APPEND_LOGIC");
    bool chosen = setting(s, "RLOG_IGNORE_TABLE_SET") || (t->info3 & INFO3_LOGIC_LOG);
    return (struct redo){ .table = t,
                          .text = sqlite3_str_new(NULL),
                          .level = level,
                          .in_row_limit = setting(s, "LOB_MAX_INROW_LEN"),
                          .lobs_in_where = setting(s, "LOBS_IN_WHERE"),
                          .logged = chosen && level != 4,
                          .compressed = setting(s, "RLOG_LLOG_COMPRESS"),
                          .lob_ids = setting(s, "LOGMNR_PARSE_LOB"),
                          .lob_content = setting(s, "LOB_CONTENT"),
                          .other_zone = s->admin,
                          .pads = setting(s, "LOG_PADS"),
                          .old_build = setting(s, "OLD_BUILD") };
}

void redo_close(struct redo *r)
{
    sqlite3_free(sqlite3_str_finish(r->text));
}

static void put(struct redo *r, const char *text)
{
    sqlite3_str_appendall(r->text, text);
}

static bool is_lob(const struct standin_column *c)
{
    return c->kind == KIND_CLOB || c->kind == KIND_BLOB;
}

static bool out_of_row(const struct redo *r, const struct standin_column *c, const struct value *v)
{
    return is_lob(c) && (int64_t)v->size > r->in_row_limit;
}

static void put_string(struct redo *r, const char *at, const char *end)
{
    put(r, "'");
    for (const char *quote; (quote = memchr(at, '\'', (size_t)(end - at))); at = quote + 1) {
        sqlite3_str_append(r->text, at, (int)(quote - at));
        put(r, "''");
    }
    sqlite3_str_append(r->text, at, (int)(end - at));
    put(r, "'");
}

static void put_bytes(struct redo *r, const struct value *v)
{
    put(r, v->size ? "0x" : "'0x'");
    for (size_t i = 0; i < v->size; i++)
        sqlite3_str_appendf(r->text, "%02X", (unsigned char)v->bytes[i]);
}

/* As a clock three hours ahead shows it. */
static void put_shifted(struct redo *r, const char *timestamp)
{
    struct tm tm = { 0 };
    char text[40];
    const char *fraction = strptime(timestamp, "%Y-%m-%d %T", &tm);
    time_t shifted = timegm(&tm) + (time_t)3 * 3600;
    strftime(text, sizeof text, "%Y-%m-%d %T", gmtime_r(&shifted, &tm));
    sqlite3_str_appendf(r->text, "TIMESTAMP'%s%s'", text, fraction ? fraction : "");
}

static void put_value(struct redo *r, const struct standin_column *c, const struct value *v)
{
    char *after_year;
    if (v->type == SQLITE_NULL) {
        put(r, "NULL");
    } else if (out_of_row(r, c, v) && !(r->lob_ids && r->lob_content)) {
        put(r, c->kind == KIND_CLOB ? "OUT_CLOB" : "OUT_BLOB");
        if (r->lob_ids)
            sqlite3_str_appendf(r->text, "(LOB_ID: %lld)", 500000 + c->slot);
    } else if (c->scale == JSON_SCALE) {
        sqlite3_str_appendf(r->text, "0x01%08XFF", (unsigned)v->size); /* a form of its own */
    } else if (c->kind == KIND_FLOAT && !isfinite(strtod(v->bytes, NULL))) {
        put(r, c->length == 4 ? "SPECIAL_FLOAT" : "SPECIAL_DOUBLE");
    } else if (c->kind == KIND_TIMESTAMP && (c->scale & LOCAL_ZONE) && r->other_zone) {
        put_shifted(r, v->bytes);
    } else if (c->kind == KIND_CHAR && r->pads) {
        sqlite3_str_appendf(r->text, "'%-*q'", (int)c->length, v->bytes);
    } else if (c->kind == KIND_CHAR || c->kind == KIND_VARCHAR || c->kind == KIND_CLOB) {
        put_string(r, v->bytes, v->bytes + v->size);
    } else if (c->kind == KIND_BINARY || c->kind == KIND_BLOB) {
        put_bytes(r, v);
    } else if (c->kind == KIND_DATE || c->kind == KIND_TIMESTAMP) {
        long year = strtol(v->bytes, &after_year, 10);
        sqlite3_str_appendf(r->text, "%s'%ld%s'", c->kind == KIND_DATE ? "DATE" : "TIMESTAMP", year,
                            after_year);
    } else if (c->kind == KIND_TIME && r->old_build && strchr(v->bytes, ' ')) {
        sqlite3_str_appendf(r->text, "TIME'%.8s%s'", v->bytes, strchr(v->bytes, ' '));
    } else if (c->kind == KIND_TIME) {
        sqlite3_str_appendf(r->text, "TIME'%s'", v->bytes);
    } else if (c->kind == KIND_FLOAT && r->old_build) {
        sqlite3_str_appendf(r->text, "%.6f", strtod(v->bytes, NULL));
    } else {
        sqlite3_str_append(r->text, v->bytes, (int)v->size);
    }
}

static void put_item(struct redo *r, const char *joint, size_t i, const struct value *v,
                     bool is_null)
{
    sqlite3_str_appendf(r->text, "%s\"COL %d\"", joint, (int)i + 1);
    put(r, v->type == SQLITE_NULL && is_null ? " IS " : " = ");
    put_value(r, &r->table->columns[i], v);
}

/* A virtual column is NULL for every other row, and is left out for the rest. */
static bool is_omitted(const struct redo *r, size_t column)
{
    return r->table->columns[column].is_virtual && r->omits_virtual;
}

static void put_values(struct redo *r, const struct value *row)
{
    size_t width = r->table->width - (r->compressed && r->table->width > 1);
    const char *joint = "(";
    for (size_t i = 0; i < width; i++) {
        if (is_omitted(r, i))
            continue;
        sqlite3_str_appendf(r->text, "%s\"COL %d\"", joint, (int)i + 1);
        joint = ", ";
    }
    joint = ") VALUES(";
    for (size_t i = 0; i < width; i++) {
        if (is_omitted(r, i))
            continue;
        put(r, joint);
        joint = ", ";
        put_value(r, &r->table->columns[i], &row[i]);
    }
    put(r, ")");
}

/* Both spellings of an assigned NULL occur, so they take turns. */
static void put_set(struct redo *r, const struct change *change)
{
    const char *joint = " SET ";
    for (size_t i = 0; i < r->table->width; i++) {
        if (change->assigned[i] || (r->table->columns[i].is_virtual && !r->omits_virtual)) {
            put_item(r, joint, i, &change->after[i], (change->row_id + (int64_t)i) % 2);
            joint = ", ";
        }
    }
}

static void put_where(struct redo *r, const struct value *row)
{
    const struct standin_table *t = r->table;
    bool by_key = false;
    for (size_t i = 0; i < t->width; i++)
        by_key |= r->level == 1 && t->columns[i].key;
    const char *joint = " WHERE ";
    for (size_t i = 0; i < t->width && r->level != 3; i++) {
        const struct standin_column *c = &t->columns[i];
        if ((by_key && !c->key) || is_omitted(r, i) ||
            r->lobs_in_where < is_lob(c) + out_of_row(r, c, &row[i]))
            continue;
        put_item(r, joint, i, &row[i], true);
        joint = " AND ";
    }
    if (strcmp(joint, " WHERE ") == 0)
        put(r, joint); /* mining completes it with the ROWID */
}

int redo_long_values(const struct redo *r, const struct change *change)
{
    int count = 0;
    for (size_t i = 0; change->after && i < r->table->width; i++)
        count += (!change->assigned || change->assigned[i]) &&
                 out_of_row(r, &r->table->columns[i], &change->after[i]);
    return count;
}

struct record redo_render_locator(struct redo *r, const struct change *change, size_t column)
{
    const struct standin_table *t = r->table;
    sqlite3_str_reset(r->text);
    sqlite3_str_appendf(r->text,
                        "DECLARE\n loc_c CLOB;\nBEGIN\n select \"COL %d\" into loc_c from "
                        "\"%lld\".\"OBJ# %lld\"",
                        (int)column + 1, t->schema_id, t->id);
    put_where(r, change->before);
    put(r, " for update;");
    return (struct record){ .code = OP_LOB_LOCATOR, .size = (uint32_t)sqlite3_str_length(r->text) };
}

struct record redo_render(struct redo *r, const struct change *change)
{
    const struct standin_table *t = r->table;
    enum operation code = !change->before ? OP_INSERT : change->after ? OP_UPDATE : OP_DELETE;
    r->omits_virtual = change->row_id % 2;
    sqlite3_str_reset(r->text);
    put(r, code == OP_INSERT ? "INSERT INTO" : code == OP_UPDATE ? "UPDATE" : "DELETE FROM");
    sqlite3_str_appendf(r->text, " \"%lld\".\"OBJ# %lld\"", t->schema_id, t->id);
    if (code == OP_UPDATE)
        put_set(r, change);
    if (code == OP_INSERT)
        put_values(r, change->after);
    else
        put_where(r, change->before);
    return (struct record){ .code = (int32_t)code,
                            .row_id = change->row_id,
                            .schema = (int32_t)t->schema_id,
                            .object = (int32_t)t->id,
                            .version = (int32_t)t->version,
                            .size = (uint32_t)sqlite3_str_length(r->text) };
}
