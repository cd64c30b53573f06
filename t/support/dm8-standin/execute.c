#include "execute.h"

#include <string.h>

#include "control.h"
#include "ddl.h"
#include "dml.h"
#include "mining.h"
#include "transaction.h"

/* A statement that fails is undone alone, and the log shows both its rows and their undoing. */
static void change_rows(struct lexer *l, struct result *result)
{
    struct session *s = l->s;
    int32_t before = s->transaction->sequence;
    if (lex_accept(l, "INSERT INTO"))
        result->changed = dml_insert(l);
    else if (lex_accept(l, "UPDATE"))
        result->changed = dml_update(l);
    else if (lex_accept(l, "DELETE"))
        result->changed = dml_delete(l);
    else if (lex_accept(l, "DECLARE"))
        result->changed = dml_append(l);
    if (!failed(s))
        return;
    struct diagnostic cause = s->diagnostic;
    s->diagnostic.code = 0;
    if (s->autocommit)
        transaction_rollback(s);
    else
        transaction_undo_after(s, before);
    write_end(s);
    db_begin(s);
    s->diagnostic = cause;
}

/* What a trigger on DDL might log: a row of a table of its own, and a piece of that row's LOB. */
static void audit(struct session *s)
{
    const char *text = setting_text(s, "DDL_AUDIT");
    struct record row = { .code = OP_INSERT, .object = 999, .raw = true }, piece = row;
    piece.code = OP_LOB_DATA;
    piece.object = 0;
    row.size = piece.size = (uint32_t)strlen(text);
    if (!*text || failed(s) || s->admin)
        return;
    transaction_log(s, &row, text);
    transaction_log(s, &piece, text);
}

static void define(struct lexer *l)
{
    struct session *s = l->s;
    transaction_commit(s, OP_COMMIT);
    write_end(s);
    db_begin(s);
    ddl_run(l);
    audit(s);
    if (setting(s, "DDL_AUTO_COMMIT"))
        transaction_commit(s, OP_COMMIT);
}

static void run_write(struct lexer *l, struct result *result)
{
    struct session *s = l->s;
    if (lex_sees(l, "INSERT INTO|UPDATE|DELETE|DECLARE")) {
        change_rows(l, result);
    } else if (ddl_is_next(l)) {
        define(l);
    } else if (lex_accept(l, "SAVEPOINT")) {
        transaction_savepoint(s, lex_name(l));
        lex_end(l);
    } else if (lex_accept(l, "ROLLBACK TO SAVEPOINT|ROLLBACK TO")) {
        transaction_rollback_to(s, lex_name(l));
        lex_end(l);
    } else if (lex_accept(l, "COMMIT WORK|COMMIT")) {
        transaction_commit(s, OP_COMMIT);
    } else if (lex_accept(l, "ROLLBACK WORK|ROLLBACK")) {
        transaction_rollback(s);
    } else if (lex_sees(l, CONTROL_ADMINISTRATION)) {
        control_administer(l);
    } else {
        lex_expect(l, "STANDIN");
        control_standin(l);
    }
}

static void run_call(struct lexer *l, struct result *result)
{
    struct session *s = l->s;
    if (lex_accept(l, "SYS . DBMS_LOGMNR .|DBMS_LOGMNR .")) {
        mining_call(l);
        return;
    }
    if (lex_peek(l)->kind == TOKEN_WORD && strcmp(l->at[1].text, ".") == 0)
        fail(s, DM_NO_PACKAGE, "no package [%s]", lex_peek(l)->text);
    db_begin(s);
    run_write(l, result);
    if (s->autocommit && !failed(s))
        transaction_commit(s, OP_COMMIT);
    write_end(s);
}

void execute(struct lexer *l, struct result *result)
{
    struct session *s = l->s;
    if (setting(s, "MOUNTED") && !s->admin && !catalog_allows(s, "DBA"))
        fail(s, DM_MOUNTED, "the database is mounted");
    if (failed(s))
        return;
    s->transaction->used = !s->autocommit;
    if (lex_sees(l, "SELECT")) {
        query_select(l, result);
    } else if (lex_accept(l, "BEGIN")) {
        do {
            run_call(l, result);
            lex_expect(l, ";");
        } while (!lex_done(l) && !lex_sees(l, "END"));
        lex_expect(l, "END");
    } else {
        lex_accept(l, "CALL");
        run_call(l, result);
    }
    lex_end(l);
}
