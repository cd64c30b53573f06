/* ODBC's calls on environments and connections, and its diagnostics. */
#include <langinfo.h>
#include <odbcinst.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "execute.h"
#include "handle.h"
#include "server.h"
#include "transaction.h"

SQLRETURN handle_finish(struct session *s, struct diagnostic *handle)
{
    if (s->diagnostic.code < 0 && !s->admin)
        s->diagnostic.code += (int)setting(s, "ERROR_SHIFT");
    int code = handle->code = s->diagnostic.code;
    if (code)
        *handle = s->diagnostic;
    s->diagnostic.code = 0;
    pool_clear(&s->pool);
    return code < 0 ? SQL_ERROR : code ? SQL_SUCCESS_WITH_INFO : SQL_SUCCESS;
}

SQLRETURN handle_refuse(void *handle, const char *state, const char *why)
{
    struct diagnostic *d = handle;
    d->code = DM_OTHER;
    snprintf(d->state, sizeof d->state, "%s", state);
    snprintf(d->text, sizeof d->text, "[DM8 stand-in] %s", why);
    return SQL_ERROR;
}

SQLRETURN handle_put_text(const char *text, void *buffer, SQLLEN capacity, SQLSMALLINT *length)
{
    if (length)
        *length = (SQLSMALLINT)strlen(text);
    if (buffer && snprintf(buffer, (size_t)capacity, "%s", text) >= capacity)
        return SQL_SUCCESS_WITH_INFO;
    return SQL_SUCCESS;
}

const char *handle_get_text(struct session *s, const SQLCHAR *text, SQLINTEGER length)
{
    if (!text)
        return "";
    return pool_copy(&s->pool, text,
                     length == SQL_NTS ? strlen((const char *)text) : (size_t)length);
}

SQLRETURN SQLAllocHandle(SQLSMALLINT type, SQLHANDLE parent, SQLHANDLE *handle)
{
    if (type == SQL_HANDLE_STMT) {
        *handle = statement_new(parent);
    } else if (type == SQL_HANDLE_DBC || type == SQL_HANDLE_ENV) {
        struct connection *c = *handle = resize(NULL, sizeof *c);
        *c = (struct connection){ .session.autocommit = true };
    } else {
        return handle_refuse(parent, "HYC00", "descriptors are not supported");
    }
    return SQL_SUCCESS;
}

SQLRETURN SQLFreeHandle(SQLSMALLINT type, SQLHANDLE handle)
{
    if (type == SQL_HANDLE_STMT)
        statement_free(handle);
    else
        free(handle);
    return SQL_SUCCESS;
}

SQLRETURN SQLSetEnvAttr(SQLHENV environment, SQLINTEGER attribute, SQLPOINTER value,
                        SQLINTEGER size)
{
    (void)environment, (void)size;
    bool too_new = attribute == SQL_ATTR_ODBC_VERSION && (uintptr_t)value > SQL_OV_ODBC3;
    return too_new ? SQL_ERROR : SQL_SUCCESS;
}

/* Reads up to the next semicolon. Braces are letters like any other. */
static const char *parse_value(struct session *s, const char **at)
{
    size_t size = strcspn(*at, ";");
    const char *value = pool_copy(&s->pool, *at, size);
    *at += size + ((*at)[size] == ';');
    return value;
}

static const char *string_key(struct session *s, const char *at, const char *key)
{
    while (*(at += strspn(at, " ;"))) {
        size_t size = strcspn(at, "=");
        bool wanted = size == strlen(key) && strncasecmp(at, key, size) == 0;
        at += size + (at[size] == '=');
        const char *value = parse_value(s, &at);
        if (wanted)
            return value;
    }
    return NULL;
}

static const char *key_value(struct session *s, const char *string, const char *key,
                             const char *otherwise)
{
    const char *value = string_key(s, string, key), *dsn = string_key(s, string, "DSN");
    if (value || !dsn)
        return value ? value : otherwise;
    char *stored = pool_alloc(&s->pool, 256);
    SQLGetPrivateProfileString(dsn, "LINK_ATTR", "", stored, 256, "odbc.ini");
    if ((value = string_key(s, stored, key)))
        return value;
    SQLGetPrivateProfileString(dsn, key, otherwise, stored, 256, "odbc.ini");
    return stored;
}

/* SERVER may end in a port. TCP_PORT is not known to count without a DSN. */
static void find_address(struct session *s, const char *string, struct login *login)
{
    char *server = format(s, "%s", key_value(s, string, "SERVER", "localhost"));
    char *colon = strrchr(server, ':');
    login->server = server;
    login->port = string_key(s, string, "DSN") ? key_value(s, string, "TCP_PORT", "5236") : "5236";
    if (colon && (colon == strchr(server, ':') || colon[-1] == ']')) {
        *colon = '\0';
        login->port = colon + 1;
    }
}

static SQLRETURN connect_with(struct connection *c, const char *string, const char *user,
                              const char *password)
{
    struct session *s = &c->session;
    struct login login = { .user = *user ? user : key_value(s, string, "UID", ""),
                           .password = *password ? password : key_value(s, string, "PWD", ""),
                           .admin = *key_value(s, string, "STANDIN_ADMIN", "") == '1' };
    find_address(s, string, &login);
    const char *code = key_value(s, string, "CHARACTER_CODE", "");
    server_connect(s, &login);
    if (*code == '{' && setting(s, "TAKES_BRACES"))
        code = pool_copy(&s->pool, code + 1, strcspn(code + 1, "}"));
    c->client.gb18030 =
        *code ? strcmp(code, "PG_UTF8") != 0 : strcmp(nl_langinfo(CODESET), "UTF-8") != 0;
    c->client.gb18030 |= !s->admin && setting(s, "IGNORE_CHARACTER_CODE");
    c->client.narrow_indicators = !s->admin && setting(s, "NARROW_INDICATORS");
    if (failed(s))
        server_disconnect(s);
    return handle_finish(s, &c->diagnostic);
}

SQLRETURN SQLDriverConnect(SQLHDBC handle, SQLHWND window, SQLCHAR *in, SQLSMALLINT in_size,
                           SQLCHAR *out, SQLSMALLINT capacity, SQLSMALLINT *out_size,
                           SQLUSMALLINT completion)
{
    (void)window, (void)completion;
    struct connection *c = handle;
    const char *string = handle_get_text(&c->session, in, in_size);
    handle_put_text(string, out, capacity, out_size);
    return connect_with(c, string, "", "");
}

SQLRETURN SQLConnect(SQLHDBC handle, SQLCHAR *dsn, SQLSMALLINT dsn_size, SQLCHAR *user,
                     SQLSMALLINT user_size, SQLCHAR *password, SQLSMALLINT password_size)
{
    struct session *s = &((struct connection *)handle)->session;
    return connect_with(handle, format(s, "DSN=%s", handle_get_text(s, dsn, dsn_size)),
                        handle_get_text(s, user, user_size),
                        handle_get_text(s, password, password_size));
}

SQLRETURN SQLDisconnect(SQLHDBC handle)
{
    struct connection *c = handle;
    if (c->session.transaction->used)
        return handle_refuse(c, "25000", "the transaction has not been ended");
    while (c->statements)
        statement_free(c->statements);
    server_disconnect(&c->session);
    return handle_finish(&c->session, &c->diagnostic);
}

SQLRETURN SQLEndTran(SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT completion)
{
    struct connection *c = handle;
    if (type != SQL_HANDLE_DBC)
        return handle_refuse(c, "HYC00", "end each connection's transaction");
    const char *sql = completion == SQL_COMMIT ? "COMMIT" : "ROLLBACK";
    server_enter(&c->session, sql);
    struct lexer l = lex(&c->session, sql, strlen(sql));
    execute(&l, &(struct result){ 0 });
    return handle_finish(&c->session, &c->diagnostic);
}

/* Timeouts are accepted and end nothing: it is not known that DM8's would. */
SQLRETURN SQLSetConnectAttr(SQLHDBC handle, SQLINTEGER attribute, SQLPOINTER value, SQLINTEGER size)
{
    (void)size;
    struct connection *c = handle;
    if (attribute == SQL_ATTR_LOGIN_TIMEOUT || attribute == SQL_ATTR_CONNECTION_TIMEOUT)
        return SQL_SUCCESS;
    if (attribute != SQL_ATTR_AUTOCOMMIT)
        return handle_refuse(c, "HYC00", "that attribute is not known to work on DM8");
    c->session.autocommit = value != NULL;
    if (value && c->session.db && c->session.transaction->used)
        return SQLEndTran(SQL_HANDLE_DBC, c, SQL_COMMIT);
    return SQL_SUCCESS;
}

SQLRETURN SQLGetInfo(SQLHDBC handle, SQLUSMALLINT type, SQLPOINTER value, SQLSMALLINT capacity,
                     SQLSMALLINT *length)
{
    switch (type) {
    case SQL_DRIVER_ODBC_VER:
        return handle_put_text("03.00", value, capacity, length);
    case SQL_DRIVER_NAME:
    case SQL_DBMS_NAME:
        return handle_put_text("DM8 stand-in", value, capacity, length);
    case SQL_DRIVER_VER:
    case SQL_DBMS_VER:
        return handle_put_text("08.00.0000 stand-in", value, capacity, length);
    case SQL_CURSOR_COMMIT_BEHAVIOR:
    case SQL_CURSOR_ROLLBACK_BEHAVIOR:
        *(SQLUSMALLINT *)value = SQL_CB_PRESERVE;
        return SQL_SUCCESS;
    default:
        return handle_refuse(handle, "HY096", "that information is not kept");
    }
}

SQLRETURN SQLGetDiagRec(SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT number, SQLCHAR *state,
                        SQLINTEGER *native, SQLCHAR *text, SQLSMALLINT capacity,
                        SQLSMALLINT *length)
{
    (void)type;
    const struct diagnostic *d = handle;
    if (number != 1 || !d->code)
        return SQL_NO_DATA;
    handle_put_text(d->state, state, sizeof d->state, NULL);
    if (native)
        *native = d->code;
    return handle_put_text(d->text, text, capacity, length);
}

/* The driver manager reads records only from a driver that also has this function. */
SQLRETURN SQLGetDiagField(SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT number, SQLSMALLINT field,
                          SQLPOINTER value, SQLSMALLINT capacity, SQLSMALLINT *length)
{
    (void)type, (void)number, (void)capacity, (void)length;
    if (field != SQL_DIAG_NUMBER)
        return SQL_NO_DATA;
    *(SQLINTEGER *)value = ((struct diagnostic *)handle)->code != 0;
    return SQL_SUCCESS;
}
