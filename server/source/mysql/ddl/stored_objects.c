/* The records. A name ends with a zero byte.
 *
 *     program                                 event (1) | sql_mode (8) | name | size (4) | body
 *     "triggers/" SCHEMA NUL TABLE            program...
 *     "triggers-complete/" SCHEMA NUL TABLE   present if the table has no other triggers
 *     "triggers-complete"                     present if no table has
 *     "function/" SCHEMA NUL NAME             program; the name is in lower case
 *     "functions-write"                       present once any function may have changed a table
 *     "view/" SCHEMA NUL NAME                 present for a view */
#include "source/mysql/ddl/stored_objects.h"

#include "source/mysql/ddl/dml.h"
#include "source/mysql/ddl/name.h"

#define TRIGGERS "triggers/"
#define COMPLETE "triggers-complete/"
#define ALL_COMPLETE span_of("triggers-complete")
#define FUNCTION "function/"
#define FUNCTIONS_WRITE span_of("functions-write")
#define VIEW "view/"

static struct span get_record(const struct history *h, const char *prefix, struct table_name name)
{
    struct buf key = mysql_name_record_key(prefix, name);
    struct span record = history_get(h, buf_span(&key));
    buf_free(&key);
    return record;
}

/* Drops the record if record is empty. */
static void set_record(struct history *h, const char *prefix, struct table_name name,
                       struct span record)
{
    struct buf key = mysql_name_record_key(prefix, name);
    if (record.size > 0)
        history_put(h, buf_span(&key), record);
    else
        history_drop(h, buf_span(&key));
    buf_free(&key);
}

struct buf mysql_triggers_load(const struct history *h, struct table_name table)
{
    struct buf triggers = { 0 };
    buf_add_span(&triggers, get_record(h, TRIGGERS, table));
    return triggers;
}

bool mysql_triggers_next(struct input *triggers, struct mysql_stored_program *trigger)
{
    uint64_t event;
    bool read = input_le(triggers, 1, &event) && input_le(triggers, 8, &trigger->sql_mode) &&
                name_list_next(triggers, &trigger->name) &&
                input_counted(triggers, 4, &trigger->body);
    trigger->event = (enum entry_event)event;
    return read;
}

static void encode(struct buf *record, const struct mysql_stored_program *trigger)
{
    buf_add_le(record, 1, trigger->event);
    buf_add_le(record, 8, trigger->sql_mode);
    name_list_add(record, trigger->name);
    buf_add_counted(record, 4, trigger->body);
}

void mysql_triggers_add(struct history *h, struct table_name table,
                        const struct mysql_stored_program *trigger)
{
    struct buf record = mysql_triggers_load(h, table);
    encode(&record, trigger);
    set_record(h, TRIGGERS, table, buf_span(&record));
    buf_free(&record);
}

bool mysql_triggers_are_complete(const struct history *h, struct table_name table)
{
    return history_get(h, ALL_COMPLETE).data || get_record(h, COMPLETE, table).data;
}

void mysql_triggers_set_complete(struct history *h, struct table_name table)
{
    if (!table.table)
        history_put(h, ALL_COMPLETE, span_of("1"));
    else if (!mysql_triggers_are_complete(h, table))
        set_record(h, COMPLETE, table, span_of("1"));
}

static struct buf function_key(struct table_name name)
{
    struct buf key = mysql_name_record_key(FUNCTION, (struct table_name){ name.schema, "" });
    mysql_name_add_folded(&key, &(struct mysql_server_info){ .lower_case_table_names = 1 },
                          name.table);
    return key;
}

bool mysql_function_find(const struct history *h, struct table_name name,
                         struct mysql_stored_program *function)
{
    struct buf key = function_key(name);
    struct input record = input_over(history_get(h, buf_span(&key)));
    buf_free(&key);
    return mysql_triggers_next(&record, function);
}

bool mysql_functions_may_write(const struct history *h)
{
    return history_get(h, FUNCTIONS_WRITE).data != NULL;
}

void mysql_function_add(struct history *h, const struct mysql_server_info *server,
                        const char *schema, const struct mysql_stored_program *function)
{
    struct buf key = function_key((struct table_name){ schema, function->name }), record = { 0 };
    struct mysql_dml text;
    encode(&record, function);
    history_put(h, buf_span(&key), buf_span(&record));
    mysql_dml_read(
        &text, function->body,
        (struct mysql_syntax){ server->mariadb, server->version, .mode = function->sql_mode },
        schema);
    if (function->body.size == 0 || text.opaque || text.write_count > 0)
        history_put(h, FUNCTIONS_WRITE, span_of("1"));
    mysql_dml_free(&text);
    buf_free(&key);
    buf_free(&record);
}

static void function_drop(struct history *h, struct table_name name)
{
    struct buf key = function_key(name);
    history_drop(h, buf_span(&key));
    buf_free(&key);
}

bool mysql_view_is_known(const struct history *h, struct table_name name)
{
    return get_record(h, VIEW, name).data != NULL;
}

void mysql_view_add(struct history *h, struct table_name name)
{
    set_record(h, VIEW, name, span_of("1"));
}

/* CREATE or DROP of a stored object. */
struct object_statement {
    struct mysql_lexer lexer;
    bool creates, conditional;
    enum {
        OBJECT_NONE,
        OBJECT_TRIGGER,
        OBJECT_FUNCTION,
        OBJECT_VIEW
    } kind;
    struct mysql_stored_program program;
    struct buf name_buf;
    struct table_name table; /* a trigger's table, or another object's own name */
};

static void read_trigger_head(struct object_statement *s)
{
    struct mysql_lexer *l = &s->lexer;
    mysql_lexer_next(l); /* BEFORE or AFTER */
    s->program.event = mysql_lexer_sees(l, "INSERT OR|UPDATE OR|DELETE OR") ? EVENT_NONE
                       : mysql_lexer_sees(l, "INSERT")                      ? EVENT_INSERT
                       : mysql_lexer_sees(l, "UPDATE")                      ? EVENT_UPDATE
                                                                            : EVENT_DELETE;
    while (l->at.kind != MYSQL_TOKEN_END && !mysql_lexer_accept(l, "ON"))
        mysql_lexer_next(l);
    s->table = mysql_lexer_table_name(l, s->table.schema);
}

static void read_statement(struct object_statement *s, const struct mysql_ddl *p)
{
    struct mysql_lexer *l = &s->lexer;
    *s = (struct object_statement){ 0 };
    mysql_lexer_open(l, p->in->sql, p->lexer.syntax);
    s->creates = mysql_lexer_accept(l, "CREATE");
    if (p->kind != MYSQL_STATEMENT_SILENT || (!s->creates && !mysql_lexer_accept(l, "DROP")))
        return;
    /* The server logs the definer in quotes, so none of these words can match inside it. */
    while (s->creates && l->at.kind != MYSQL_TOKEN_END &&
           !mysql_lexer_sees(l, "TRIGGER|FUNCTION|PROCEDURE|VIEW|EVENT|PACKAGE|USER|ROLE|SERVER"))
        mysql_lexer_next(l);
    if (mysql_lexer_accept(l, "TRIGGER"))
        s->kind = OBJECT_TRIGGER;
    else if (mysql_lexer_accept(l, "FUNCTION"))
        s->kind = OBJECT_FUNCTION;
    else if (mysql_lexer_accept(l, "VIEW"))
        s->kind = OBJECT_VIEW;
    s->conditional = mysql_lexer_accept(l, "IF NOT EXISTS|IF EXISTS");
    s->table = mysql_lexer_table_name(l, p->default_schema);
    s->program =
        (struct mysql_stored_program){ .name = s->table.table, .sql_mode = l->syntax.mode };
    if (s->creates && s->kind == OBJECT_TRIGGER)
        read_trigger_head(s);
    s->program.body = (struct span){ l->at.text.data, l->at.text.size + l->at.rest.left };
    s->table = mysql_name_fold(&s->name_buf, p->in->server, s->table);
}

static void free_statement(struct object_statement *s)
{
    mysql_lexer_close(&s->lexer);
    buf_free(&s->name_buf);
}

struct trigger_removal {
    struct history *h;
    const char *name;
};

static bool remove_from_record(void *arg, struct span key, struct span value)
{
    const struct trigger_removal *r = arg;
    struct buf kept = { 0 };
    struct mysql_stored_program trigger;
    for (struct input c = input_over(value); mysql_triggers_next(&c, &trigger);) {
        if (strcmp(trigger.name, r->name) != 0)
            encode(&kept, &trigger);
    }
    if (kept.size > 0)
        history_put(r->h, key, buf_span(&kept));
    else
        history_drop(r->h, key);
    buf_free(&kept);
    return true;
}

static void remove_trigger(struct history *h, const char *schema, const char *name)
{
    struct buf prefix = mysql_name_record_key(TRIGGERS, (struct table_name){ schema, "" });
    history_each(h, buf_span(&prefix), remove_from_record, &(struct trigger_removal){ h, name });
    buf_free(&prefix);
}

bool mysql_stored_objects_changed_by(const struct mysql_ddl *p)
{
    struct object_statement s;
    read_statement(&s, p);
    free_statement(&s);
    return s.kind != OBJECT_NONE;
}

void mysql_stored_objects_apply(const struct mysql_ddl *p, struct history *h)
{
    struct object_statement s;
    struct mysql_stored_program old;
    read_statement(&s, p);
    if (s.kind == OBJECT_VIEW)
        mysql_view_add(h, s.table);
    if (s.kind == OBJECT_FUNCTION && !s.creates)
        function_drop(h, s.table);
    if (s.kind == OBJECT_FUNCTION && s.creates &&
        !(s.conditional && mysql_function_find(h, s.table, &old)))
        mysql_function_add(h, p->in->server, s.table.schema, &s.program);
    if (s.kind == OBJECT_TRIGGER && (!s.creates || p->replaces))
        remove_trigger(h, s.table.schema, s.program.name);
    if (s.kind == OBJECT_TRIGGER && s.creates)
        mysql_triggers_add(h, s.table, &s.program);
    free_statement(&s);
}

bool mysql_stored_objects_undo(const struct mysql_ddl *p, struct history *h)
{
    struct object_statement s;
    read_statement(&s, p);
    bool destroyed = !s.creates || p->replaces, adds = s.creates && !s.conditional;
    s.program.body.size = 0;
    if (s.kind == OBJECT_VIEW)
        mysql_view_add(h, s.table);
    if (s.kind == OBJECT_FUNCTION && adds)
        function_drop(h, s.table);
    if (s.kind == OBJECT_FUNCTION && destroyed)
        mysql_function_add(h, p->in->server, s.table.schema, &s.program);
    if (s.kind == OBJECT_TRIGGER && adds)
        remove_trigger(h, s.table.schema, s.program.name);
    /* DROP TRIGGER does not say which table had the trigger. */
    if (s.kind == OBJECT_TRIGGER && destroyed)
        history_drop_all(h, ALL_COMPLETE);
    free_statement(&s);
    return s.kind != OBJECT_TRIGGER || !destroyed;
}

static void copy_records(const struct history *from, struct table_name from_name,
                         struct history *to, struct table_name to_name)
{
    set_record(to, TRIGGERS, to_name, get_record(from, TRIGGERS, from_name));
    set_record(to, COMPLETE, to_name, get_record(from, COMPLETE, from_name));
}

void mysql_triggers_copy(const struct history *from, struct history *to, struct table_name table)
{
    copy_records(from, table, to, table);
}

void mysql_triggers_drop(struct history *h, struct table_name table)
{
    set_record(h, TRIGGERS, table, span_of(""));
    set_record(h, COMPLETE, table, span_of(""));
}

void mysql_triggers_rename(struct history *h, struct table_name from, struct table_name to)
{
    if (table_name_equal(from, to))
        return;
    if (mysql_view_is_known(h, from))
        mysql_view_add(h, to);
    copy_records(h, from, h, to);
    mysql_triggers_drop(h, from);
}

void mysql_triggers_clear(struct history *h)
{
    history_drop_all(h, span_of(TRIGGERS));
    history_drop_all(h, ALL_COMPLETE);
}
