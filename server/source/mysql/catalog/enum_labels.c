/* Only a value of the column shows its real label. MariaDB makes one for each label in a
 * recursive query, whose column takes the type of the table's. MySQL turns that column into text,
 * so there the values are taken from the table's first rows, and a label that they lack stays as it
 * was printed. */
#include "source/mysql/catalog/enum_labels.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/number.h"
#include "base/utf8.h"
#include "db/mysql_describe.h"
#include "db/mysql_type.h"
#include "protocol/alloc.h"

enum {
    SAMPLE_ROWS = 10000
};

struct recovered_label {
    struct span printed; /* between its quotes in the column's type */
    char *real;          /* NULL until a value shows it */
};

struct recovered_labels {
    struct recovered_label *items;
    size_t count;
    bool set;
};

static bool may_be_misprinted(const struct column *column)
{
    return type_has_labels(&column->type) && strchr(column->type.text, '?') &&
           column->type.charset &&
           (strcmp(column->type.charset, "utf8mb4") == 0 ||
            strncmp(column->type.charset, "utf16", 5) == 0 ||
            strcmp(column->type.charset, "utf32") == 0 ||
            strcmp(column->type.charset, "gb18030") == 0);
}

static struct recovered_labels split_labels(const char *type)
{
    struct recovered_labels labels = { .set = type[0] == 's' };
    for (const char *at = type; (at = strchr(at, '\''));) {
        const char *start = ++at;
        while (*at && (*at != '\'' || at[1] == '\''))
            at += *at == '\'' ? 2 : 1;
        labels.items = xrealloc(labels.items, labels.count + 1, sizeof *labels.items);
        labels.items[labels.count++] =
            (struct recovered_label){ .printed = { (const uint8_t *)start, (size_t)(at - start) } };
        at += *at != '\0';
    }
    return labels;
}

/* Sets label->real to the printed label, with each question mark replaced by the character that
 * value has there. The printed label's escapes hold neither kind of character. */
static void recover_label(struct recovered_label *label, struct span value)
{
    struct buf real = { 0 };
    size_t at = 0;
    for (size_t i = 0; i < label->printed.size; i++) {
        if (label->printed.data[i] != '?') {
            buf_add_byte(&real, label->printed.data[i]);
            continue;
        }
        while (at < value.size && value.data[at] != '?' && value.data[at] < 0xF0)
            at++;
        uint32_t character = '?';
        if (at < value.size)
            at += utf8_decode(span_from(value, at), &character);
        utf8_add(&real, character);
    }
    free(label->real);
    label->real = buf_to_string(&real);
}

/* The cells are one value of the column, as a number and as text. The labels of a SET hold no
 * commas. */
static bool on_value(void *labels, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    struct recovered_labels *l = labels;
    uint64_t number;
    if (count != 2 || !cells[1].data || !number_parse(cells[0], &number))
        return true;
    if (!l->set && number >= 1 && number <= l->count)
        recover_label(&l->items[number - 1], cells[1]);
    const char *at = (const char *)cells[1].data;
    for (size_t i = 0; l->set && i < l->count && i < 64; i++) {
        /* An empty label that comes first is printed without its comma. */
        if (!(number >> i & 1) || (l->items[i].printed.size == 0 && *at != ','))
            continue;
        size_t size = strcspn(at, ",");
        recover_label(&l->items[i], (struct span){ (const uint8_t *)at, size });
        at += size + (at[size] == ',');
    }
    return true;
}

static void write_query(struct buf *sql, const struct mysql_server_info *server,
                        struct table_name name, const char *column,
                        const struct recovered_labels *labels)
{
    buf_add_text(sql, server->mariadb ? "SET STATEMENT max_recursive_iterations = 65536 FOR"
                                        " WITH RECURSIVE r (v, n) AS (SELECT t."
                                      : "SELECT DISTINCT n, CONCAT(v) FROM (SELECT ");
    mysql_add_name(sql, column);
    if (server->mariadb) {
        buf_add_text(sql, ", 0 FROM (SELECT 1) d LEFT JOIN ");
        mysql_describe_add_name(sql, name);
        buf_printf(sql,
                   " t ON FALSE UNION ALL SELECT %s, n + 1 FROM r WHERE n < %zu)"
                   " SELECT CAST(v AS UNSIGNED), v FROM r",
                   labels->set ? "1 << n" : "n + 1", labels->count);
    } else {
        buf_add_text(sql, " AS v, CAST(");
        mysql_add_name(sql, column);
        buf_add_text(sql, " AS UNSIGNED) AS n FROM ");
        mysql_describe_add_name(sql, name);
        buf_printf(sql, " LIMIT %d) t", SAMPLE_ROWS);
    }
}

/* Puts the recovered labels into the column's type. Returns whether every label with a question
 * mark was recovered. */
static bool rewrite_type(struct column *column, const struct recovered_labels *labels)
{
    struct buf type = { 0 };
    const char *copied_to = column->type.text;
    bool verified = true;
    for (size_t i = 0; i < labels->count; i++) {
        const struct recovered_label *label = &labels->items[i];
        if (!label->real) {
            verified &= !memchr(label->printed.data, '?', label->printed.size);
            continue;
        }
        buf_add(&type, copied_to, (size_t)((const char *)label->printed.data - copied_to));
        buf_add_text(&type, label->real);
        copied_to = (const char *)label->printed.data + label->printed.size;
    }
    buf_add_text(&type, copied_to);
    mysql_type_parse(&column->type, buf_text(&type), column->type.charset);
    buf_free(&type);
    return verified;
}

static bool recover_column(struct mysql_session *s, struct table_name name, struct column *column,
                           bool warn, struct error *err)
{
    const struct instance_settings *settings = mysql_session_params(s)->settings;
    struct recovered_labels labels = split_labels(column->type.text);
    struct buf sql = { 0 };
    write_query(&sql, mysql_session_server(s), name, column->name, &labels);
    bool good = mysql_session_query(s, buf_text(&sql), on_value, &labels, err) ||
                mysql_describe_was_refused(s);
    if (good && !rewrite_type(column, &labels) && warn && settings->sql_values)
        log_warning(settings->name,
                    "a label of %s.%s.%s has a \"?\", which the source also prints for any "
                    "character beyond U+FFFF. If it stands for one, give the real labels with "
                    "canalctl schema --define.",
                    name.schema, name.table, column->name);
    for (size_t i = 0; i < labels.count; i++)
        free(labels.items[i].real);
    free(labels.items);
    buf_free(&sql);
    return good;
}

bool mysql_recover_enum_labels(struct mysql_session *s, struct table_name name,
                               struct mysql_table *t, bool warn, struct error *err)
{
    for (size_t i = 0; i < t->def.column_count; i++) {
        struct column *column = &t->def.columns[i];
        if (may_be_misprinted(column) && !recover_column(s, name, column, warn, err))
            return false;
    }
    return true;
}
