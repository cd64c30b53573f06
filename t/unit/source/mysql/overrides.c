/* When stored overrides take effect, and when they do not. */
#include "protocol/alloc.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/table.h"
#include "t/unit/tap.h"

static const struct mysql_server_info server = { .identity = "here" };
static const struct table_name name = { "shop", "a b" };
static struct history *history;

/* Stores an override that gives the table one column. */
static void give(uint64_t serial, const char *identity, struct binlog_pos pos, const char *column)
{
    struct history *draft = history_new();
    struct mysql_table *t = mysql_table_new();
    mysql_table_add_column(t, column, "int", NULL);
    mysql_table_store(draft, &server, name, t);
    struct mysql_override *override = xmalloc(sizeof *override);
    *override = (struct mysql_override){ .serial = serial,
                                         .action = xstrdup("define"),
                                         .identity = xstrdup(identity),
                                         .pos = pos,
                                         .schema = xstrdup(name.schema),
                                         .table = xstrdup(name.table) };
    struct buf key = { 0 }, changes = { 0 };
    mysql_name_add_table_key(&key, &server, name);
    buf_add_span(&override->definition, history_get(draft, buf_span(&key)));
    mysql_override_add_record(&changes, override);
    history_apply(history, buf_span(&changes));
    buf_free(&changes);
    buf_free(&key);
    mysql_override_list_free(override, 1);
    mysql_table_free(t);
    history_free(draft);
}

static long long stored(void)
{
    size_t count;
    struct mysql_override *overrides = mysql_override_list_load(history, &count);
    mysql_override_list_free(overrides, count);
    return (long long)count;
}

static void has_column(struct mysql_overrides *a, struct binlog_pos at, const char *column,
                       const char *what)
{
    mysql_overrides_apply_due(a, &at);
    struct mysql_table *t = mysql_table_load(history, &server, name);
    is_text(t && t->def.column_count == 1 ? t->def.columns[0].name : NULL, column, what);
    mysql_table_free(t);
}

int main(void)
{
    history = history_new();
    give(1, "here", (struct binlog_pos){ "bin.1000000", 4 }, "last");
    give(9, "here", (struct binlog_pos){ "bin.999999", 500 }, "mistaken");
    give(10, "here", (struct binlog_pos){ "bin.999999", 500 }, "corrected");
    give(11, "elsewhere", (struct binlog_pos){ "bin.999999", 4 }, "foreign");
    give(12, "there", (struct binlog_pos){ "bin.999999", 4 }, "foreign");
    history_put(history, span_of("order/13"), span_of("damaged"));

    struct instance_settings settings = { 0 };
    struct source_context context = { .settings = &settings, .history = history };
    struct mysql_overrides *a = mysql_overrides_new(&context, &server);
    is_number(stored(), 3, "overrides made on another server are dropped");
    has_column(a, (struct binlog_pos){ "bin.999999", 499 }, NULL, "none holds before its position");
    has_column(a, (struct binlog_pos){ "bin.999999", 500 }, "corrected",
               "of two overrides for one position, the later wins");
    is_number(stored(), 3, "an override stays stored while the reader is at its position");
    has_column(a, (struct binlog_pos){ "bin.999999", 501 }, "corrected", "its effect stays");
    is_number(stored(), 1, "and it goes once the reader is past");
    has_column(a, (struct binlog_pos){ "bin.1000000", 90 }, "last",
               "an override holds when the reader steps over its position");
    is_number(stored(), 0, "then none is left");
    mysql_overrides_free(a);
    history_free(history);
    return done_testing();
}
