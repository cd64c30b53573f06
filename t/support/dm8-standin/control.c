#include "control.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "redo.h"
#include "transaction.h"

static void set(struct lexer *l)
{
    const char *name = lex_name(l);
    bool text = lex_peek(l)->kind == TOKEN_STRING;
    const char *value = lex_value(l).bytes;
    if (!db_number(l->s, "UPDATE setting SET value = CAST(%Q AS %s) WHERE name = %Q RETURNING 1",
                   value, text ? "TEXT" : "INT", name))
        fail(l->s, DM_OTHER, "no setting [%s]", name);
}

static void purge(struct lexer *l)
{
    struct session *s = l->s;
    int64_t only = lex_done(l) ? 0 : lex_integer(l);
    struct rows files = db_rows(
        s, "DELETE FROM file WHERE closed NOTNULL AND %lld IN (0, number) RETURNING number", only);
    if (only && !files.count)
        fail(s, DM_OTHER, "no closed archive has that number");
    for (size_t i = 0; i < files.count; i++) {
        db_run(s, "DELETE FROM mark WHERE file = %lld", files.cells[i].number);
        unlink(archive_path(s, files.cells[i].number));
    }
}

static void crash(struct session *s)
{
    struct rows open = db_rows(s, "SELECT xid FROM trx");
    for (size_t i = 0; i < open.count; i++)
        transaction_abort(s, open.cells[i].number, false);
    transaction_forget(s);
    archive_switch(s, BOUNDARY_HOLE);
    s->crashes = setting_next(s, "CRASHES");
}

static void inject(struct lexer *l)
{
    struct record record = { .code = (int32_t)lex_integer(l), .raw = true };
    if (lex_accept(l, "ON")) {
        struct standin_table t = catalog_parse_table(l, "INSERT");
        record.schema = (int32_t)t.schema_id;
        record.object = (int32_t)t.id;
        record.version = (int32_t)t.version;
    }
    if (lex_accept(l, "ROW"))
        record.row_id = lex_integer(l);
    if (lex_accept(l, "SSN"))
        record.ssn = (int32_t)lex_integer(l);
    record.csf = lex_accept(l, "CSF");
    struct value text = lex_done(l) ? value_text("") : lex_value(l);
    record.size = (uint32_t)text.size;
    if (!failed(l->s))
        transaction_log(l->s, &record, text.bytes ? text.bytes : "");
}

/* What a filled row holds where its number cannot serve. */
static const char *filler(const struct standin_column *c)
{
    static const char *const constants[] = {
        [KIND_BIT] = "1",
        [KIND_BINARY] = "\x01",
        [KIND_DATE] = "2026-03-04",
        [KIND_TIME] = "05:06:07",
        [KIND_TIMESTAMP] = "2026-03-04 05:06:07.123456",
        [KIND_INTERVAL] = "INTERVAL '1' DAY(2)",
        [KIND_BLOB] = "\x01",
    };
    return constants[c->kind];
}

/* Renders one row with a question mark wherever its number goes, and copies that for every row. */
static void fill_rows(struct session *s, const struct standin_table *t, int64_t first,
                      int64_t count, int64_t each)
{
    struct value *row = pool_alloc(&s->pool, t->width * sizeof *row);
    for (size_t i = 0; i < t->width; i++)
        row[i] = value_text(filler(&t->columns[i]) ? filler(&t->columns[i]) : "?");
    struct redo redo = redo_open(s, t);
    struct record record = redo_render(&redo, &(struct change){ .after = row });
    const char *pattern = sqlite3_str_value(redo.text);
    char *text = pool_alloc(&s->pool, record.size + 20 * t->width), digits[24];
    int64_t xid = setting(s, "XID");
    for (int64_t n = 0; n < count && !failed(s); n++) {
        if (each && n % each == 0) {
            s->transaction->xid = ++xid;
            transaction_log(s, &(struct record){ .code = OP_START }, "");
        }
        sqlite3_snprintf(sizeof digits, digits, "%lld", record.row_id = first + n);
        char *end = text;
        for (const char *at = pattern, *mark; *at; at = mark + (*mark != '\0')) {
            mark = strchrnul(at, '?');
            end = stpcpy(mempcpy(end, at, (size_t)(mark - at)), *mark ? digits : "");
        }
        record.size = (uint32_t)(end - text);
        transaction_log(s, &record, text);
        if (each && ((n + 1) % each == 0 || n + 1 == count)) {
            transaction_log(s, &(struct record){ .code = OP_COMMIT }, "");
            transaction_forget(s);
        }
    }
    if (each)
        setting_store(s, "XID", xid);
    redo_close(&redo);
}

static void fill(struct lexer *l)
{
    struct standin_table t = catalog_parse_table(l, "INSERT");
    int64_t count = lex_integer(l);
    int64_t first = lex_accept(l, "FROM") ? lex_integer(l) : 1;
    int64_t each = lex_accept(l, "COMMIT EVERY") ? lex_integer(l) : 0;
    if (each && l->s->transaction->xid)
        fail(l->s, DM_OTHER, "COMMIT EVERY needs a session with no open transaction");
    lex_end(l);
    if (!failed(l->s))
        fill_rows(l->s, &t, first, count, each);
}

void control_standin(struct lexer *l)
{
    struct session *s = l->s;
    if (!s->admin) {
        lex_refuse(l);
    } else if (lex_accept(l, "SET")) {
        set(l);
        settings_load(s);
        archive_touch(s);
    } else if (lex_accept(l, "SWITCH SHARED")) {
        archive_switch(s, BOUNDARY_SHARED);
    } else if (lex_accept(l, "SWITCH HOLE")) {
        archive_switch(s, BOUNDARY_HOLE);
    } else if (lex_accept(l, "SWITCH")) {
        archive_switch(s, BOUNDARY_NEXT);
    } else if (lex_accept(l, "PURGE")) {
        purge(l);
    } else if (lex_accept(l, "DROP CONNECTIONS")) {
        setting_next(s, "DROPS");
    } else if (lex_accept(l, "CRASH")) {
        crash(s);
    } else if (lex_accept(l, "XA COMMIT")) {
        transaction_log(s, &(struct record){ .code = OP_PRE_COMMIT }, "");
        transaction_commit(s, OP_XA_COMMIT);
    } else if (lex_accept(l, "LOG COMMIT")) {
        transaction_log_commit(s, OP_COMMIT);
    } else if (lex_accept(l, "BARE COMMIT")) {
        transaction_log_bare_commit(s, lex_done(l) ? 0 : lex_integer(l));
    } else if (lex_accept(l, "DETACH")) {
        transaction_detach(s);
    } else if (lex_accept(l, "NO START")) {
        transaction_start_unlogged(s);
    } else if (lex_accept(l, "INJECT")) {
        inject(l);
    } else {
        lex_expect(l, "FILL");
        fill(l);
    }
}

/* The value in a list such as "TYPE=LOCAL, DEST=/a", or NULL. */
static const char *archive_option(struct session *s, const char *options, const char *name)
{
    for (char *rest = format(s, "%s", options); rest;) {
        char *value = strsep(&rest, ","), *key = strsep(&value, "=");
        key += strspn(key, " ");
        if (value && strcasecmp(strsep(&key, " "), name) == 0)
            return value + strspn(value, " ");
    }
    return NULL;
}

static void configure_destination(struct lexer *l, bool add)
{
    struct session *s = l->s;
    const char *options = lex_string(l);
    const char *megabytes = archive_option(s, options, "ARCH_FLUSH_BUF_SIZE");
    if (!setting(l->s, "ARCH_MODE"))
        fail(l->s, DM_NO_DESTINATION, "the database is not in archive mode");
    if (!strcasestr(options, "LOCAL") || !strcasestr(options, "DEST") || !strchr(options, ','))
        fail(l->s, DM_SYNTAX, "an archive needs TYPE=LOCAL and DEST, with commas between options");
    int64_t place = add ? setting_next(s, "DESTINATIONS")
                        : db_number(s, "SELECT place FROM destination WHERE dir = %Q",
                                    archive_option(s, options, "DEST"));
    if (!place)
        fail(s, DM_OTHER, "no such destination");
    setting_store(s, place == 1 ? "ARCH_FLUSH_BUF_SIZE" : "ARCH_FLUSH_BUF_SIZE_2",
                  megabytes ? strtoll(megabytes, NULL, 10) : 2);
    archive_touch(s);
}

static void alter_database(struct lexer *l)
{
    struct session *s = l->s;
    if (lex_sees(l, "MOUNT|OPEN")) {
        setting_store(s, "MOUNTED", *lex_take(l)->text == 'M');
        return;
    }
    if (lex_accept(l, "ADD ARCHIVELOG")) {
        configure_destination(l, true);
    } else if (lex_accept(l, "MODIFY ARCHIVELOG")) {
        configure_destination(l, false);
    } else {
        setting_store(s, "ARCH_MODE", lex_sees(l, "ARCHIVELOG"));
        lex_expect(l, "ARCHIVELOG|NOARCHIVELOG");
    }
    if (!setting(s, "MOUNTED"))
        fail(s, DM_OTHER, "the database must be mounted");
}

static void set_parameter(struct lexer *l)
{
    lex_integer(l);
    lex_expect(l, ",");
    const char *name = lex_string(l);
    lex_expect(l, ",");
    if (!db_number(l->s,
                   "UPDATE setting SET value = %lld WHERE name = %Q AND is_parameter"
                   " AND value NOTNULL RETURNING 1",
                   lex_integer(l), name))
        fail(l->s, DM_OTHER, "no parameter [%s]", name);
    lex_expect(l, ")");
}

void control_administer(struct lexer *l)
{
    catalog_require(l->s, "DBA");
    if (lex_accept(l, "ALTER DATABASE")) {
        alter_database(l);
    } else if (lex_accept(l, "ALTER SYSTEM")) {
        lex_expect(l, "ARCHIVE LOG CURRENT|SWITCH LOGFILE");
        archive_switch(l->s, BOUNDARY_NEXT);
    } else if (lex_accept(l, "SP_SET_PARA_VALUE (")) {
        set_parameter(l);
    } else {
        lex_expect(l, "SP_CREATE_SYSTEM_PACKAGES (");
        int64_t create = lex_integer(l);
        lex_expect(l, ",");
        if (strcmp(lex_string(l), "DBMS_LOGMNR") == 0)
            setting_store(l->s, "PACKAGE", create);
        lex_expect(l, ")");
    }
}
