#include "account.h"

#include <string.h>

#include "catalog.h"

static void add_schema(struct session *s, const char *name, const char *owner)
{
    if (catalog_schema_id(s, name))
        fail(s, DM_EXISTS, "[%s] exists", name);
    db_run(s, "INSERT INTO object VALUES (%lld, %Q, 0, 'SCH', NULL, 0, 0, 0, %Q)",
           setting_next(s, "SCHEMA_ID"), name, owner);
}

void account_create_schema(struct lexer *l)
{
    const char *name = lex_name(l);
    catalog_require(l->s, "CREATE SCHEMA");
    add_schema(l->s, name, lex_accept(l, "AUTHORIZATION") ? lex_name(l) : l->s->user);
}

void account_create_user(struct lexer *l)
{
    const char *name = lex_name(l);
    lex_expect(l, "IDENTIFIED BY");
    const struct token *password = lex_take(l);
    catalog_require(l->s, "DBA");
    add_schema(l->s, name, name);
    db_run(l->s, "INSERT INTO account VALUES (%Q, %.*Q)", name, (int)password->size,
           password->kind == TOKEN_WORD ? password->from : password->text);
}

static const char *parse_privilege(struct lexer *l)
{
    const char *words = lex_name(l);
    while (!lex_done(l) && !lex_sees(l, ",|ON|TO|FROM"))
        words = format(l->s, "%s %s", words, lex_name(l));
    return words;
}

static void change_privileges(struct lexer *l, const char *sql)
{
    struct session *s = l->s;
    const char *privileges[16], *object = "";
    size_t count = 0;
    do
        privileges[count++] = parse_privilege(l);
    while (count < COUNT_OF(privileges) && lex_accept(l, ","));
    if (lex_accept(l, "ON")) {
        const char *schema, *name = lex_qualified(l, &schema);
        bool package = strcmp(name, "DBMS_LOGMNR") == 0;
        if (package && !setting(s, "PACKAGE"))
            fail(s, DM_NO_PACKAGE, "no package [%s]", name);
        object = format(s, " ON %s.%s", package || strstr(name, "V$") ? "SYS" : schema, name);
    }
    lex_expect(l, "TO|FROM");
    const char *account = lex_name(l);
    catalog_require(s, "DBA");
    if (!db_number(s, "SELECT 1 FROM account WHERE name = %Q", account))
        fail(s, DM_OTHER, "no user [%s]", account);
    for (size_t i = 0; i < count; i++)
        db_run(s, sql, account, format(s, "%s%s", privileges[i], object));
}

void account_grant(struct lexer *l)
{
    change_privileges(l, "REPLACE INTO privilege VALUES (%Q, %Q)");
}

void account_revoke(struct lexer *l)
{
    change_privileges(l, "DELETE FROM privilege WHERE account = %Q AND what = %Q");
}
