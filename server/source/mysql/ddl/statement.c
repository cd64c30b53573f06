#include "source/mysql/ddl/statement.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/apply.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/ddl/server_generated.h"
#include "source/mysql/row/charset.h"

/* A copy of the name as rows spell it. NULL stays NULL. */
static char *copy_folded(const struct parsed *p, const char *name)
{
    struct buf folded = { 0 };
    if (!name)
        return NULL;
    name_add_folded(&folded, p->in->server, name);
    buf_text(&folded);
    return (char *)folded.data;
}

static void add_target(const struct parsed *p, struct statement *s, struct table_name name,
                       struct table_name old)
{
    s->targets = xrealloc(s->targets, s->target_count + 1, sizeof *s->targets);
    s->targets[s->target_count++] = (struct statement_target){
        copy_folded(p, name.schema),
        copy_folded(p, name.table),
        copy_folded(p, old.schema),
        copy_folded(p, old.table),
    };
}

static void add_plain_target(const struct parsed *p, struct statement *s, const char *schema,
                             const char *table)
{
    add_target(p, s, (struct table_name){ schema, table }, (struct table_name){ 0 });
}

static void name_tables(const struct parsed *p, struct statement *s)
{
    const struct table_name *tables = p->tables;
    if (s->event == EVENT_RENAME) {
        for (size_t i = 1; i < p->table_count; i += 2)
            add_target(p, s, tables[i], tables[i - 1]);
        return;
    }
    size_t count = s->event == EVENT_CREATE || p->second == SECOND_NEW_NAME ? 1 : p->table_count;
    for (size_t i = 0; i < count; i++)
        add_plain_target(p, s, tables[i].schema, tables[i].table);
    if (p->second == SECOND_NEW_NAME)
        add_target(p, s, tables[1], tables[0]);
}

static void name_statement(const struct parsed *p, struct statement *s)
{
    if (s->kind == STATEMENT_TABLE || (s->kind == STATEMENT_CHANGE && p->table_count > 0))
        name_tables(p, s);
    else if (p->database)
        add_plain_target(p, s, p->database, NULL);
}

static void name_by_keyword(const struct parsed *p, struct statement *s)
{
    if (s->kind == STATEMENT_TABLE) {
        if (p->alters_table)
            s->event = EVENT_ALTER;
        name_tables(p, s);
    } else if (s->event != EVENT_NONE) {
        if (s->kind == STATEMENT_SILENT)
            *s = (struct statement){ .kind = STATEMENT_OTHER, .event = EVENT_QUERY };
        add_plain_target(p, s, p->default_schema, NULL);
    }
}

struct span statement_text(const struct query *query, const struct server *server,
                           struct buf *scratch)
{
    const char *client = server_charset(server, query->client_collation);
    /* The server takes the names of a binary client for UTF-8. */
    const struct charset *cs = client && !encoding_is_binary(client) ? charset_find(client) : NULL;
    enum wording wording = wording_of(query->sql);
    /* Text in another set of several bytes is hardly ever valid UTF-8 by chance. But a client that
     * claims latin1 often sends UTF-8, and the server takes it at its word. */
    if (wording == WORDING_SERVER || (wording == WORDING_EITHER && cs && charset_width(cs) > 1))
        cs = NULL;
    return charset_decode(cs ? cs : charset_find("utf8mb4"), query->sql, scratch);
}

/* Whether statement_undo has a record for the statement. p is not yet resolved. */
static bool is_undoable(const struct parsed *p)
{
    return p->verb != VERB_NONE && !p->temporary;
}

/* Returns the statement's trouble. */
static char *apply_statement(const struct parsed *p, bool undoable, struct history *h)
{
    temporary_apply(p, h);
    if (!p->temporary)
        dependencies_apply(p, h);
    char *trouble = p->temporary ? NULL : apply_forward(p, h);
    if (!undoable || !later_restore(p, h))
        return trouble;
    free(trouble);
    return NULL;
}

void statement_read(const struct statement_input *in, struct history *h, struct statement *out)
{
    struct parsed p;
    parsed_read(&p, in);
    bool undoable = is_undoable(&p);
    if (h)
        temporary_resolve(&p, h);
    *out = (struct statement){ .kind = p.kind, .event = p.event };
    if (p.temporary && !p.selects) /* the query may call a function that writes */
        out->kind = STATEMENT_SILENT;
    else if (in->by_keyword)
        name_by_keyword(&p, out);
    else
        name_statement(&p, out);
    out->lacks_rows = p.kind == STATEMENT_CHANGE || (p.selects && p.verb == VERB_CREATE);
    out->unrecognised = p.verb == VERB_OBSCURE;
    out->on_accounts = p.on_accounts;
    if (h)
        out->trouble = apply_statement(&p, undoable, h);
    parsed_free(&p);
}

void statement_free(struct statement *s)
{
    for (size_t i = 0; i < s->target_count; i++) {
        free(s->targets[i].schema);
        free(s->targets[i].table);
        free(s->targets[i].old_schema);
        free(s->targets[i].old_table);
    }
    free(s->targets);
    free(s->trouble);
    *s = (struct statement){ 0 };
}

void statement_end_sessions(struct history *h)
{
    temporary_drop_all(h);
}

bool statement_empties_memory_table(const struct statement_input *in, const struct history *h,
                                    struct buf *truncate)
{
    struct lexer l;
    lexer_open(&l, in->sql, (struct dialect){ 0 });
    bool deletes = lexer_take(&l, "DELETE FROM") && l.at.kind == TOKEN_NAME;
    const uint8_t *quoted = l.at.text.data;
    struct table_name name = deletes ? lexer_table_name(&l, NULL) : (struct table_name){ 0 };
    struct table *t =
        name.schema && l.at.kind == TOKEN_END ? table_load(h, in->server, name) : NULL;
    struct buf room = { 0 };
    struct buf triggers = t ? triggers_load(h, name_fold(&room, in->server, name)) : room;
    /* A client's DELETE of the same form would fire them. */
    bool empties = t && t->engine && name_equal(t->engine, "MEMORY") && triggers.size == 0;
    buf_free(&triggers);
    buf_free(&room);
    if (empties && truncate) {
        buf_add_text(truncate, "TRUNCATE TABLE ");
        buf_add(truncate, quoted, (size_t)(in->sql.data + in->sql.size - quoted));
    }
    table_free(t);
    lexer_close(&l);
    return empties;
}

void statement_undo(const struct statement_input *in, struct history *h, const char *reason)
{
    struct parsed p;
    parsed_read(&p, in);
    if (is_undoable(&p)) {
        later_save(&p, h);
        apply_backward(&p, h, reason);
    }
    parsed_free(&p);
}
