/* lexer.h: walks over a statement's tokens, as the server that logged it did.
 *
 * Tokens are made on demand, so naming a huge INSERT costs only its first words. A failure is
 * recorded and the walk goes on, which lets a parser be plain code that is checked once. */
#pragma once

#include "base/input.h"
#include "schema/filter.h"

/* What the meaning of a statement's text depends on. */
struct dialect {
    bool mariadb;
    unsigned version;
    uint64_t mode;    /* sql_mode */
    bool mode_unsure; /* the text may have been parsed under another sql_mode */
    bool utf8_is_mb4; /* as in struct server */
};

enum {
    MODE_REAL_AS_FLOAT = 1 << 0,
    MODE_ANSI_QUOTES = 1 << 2,
    MODE_ORACLE = 1 << 9,
    MODE_MSSQL = 1 << 10,
    MODE_MAXDB = 1 << 12,
    MODE_NO_BACKSLASH_ESCAPES = 1 << 20,
    /* POSTGRESQL to MAXDB, NO_TABLE_OPTIONS, MYSQL323, MYSQL40 and ANSI */
    MODES_WITHOUT_OPTIONS = 0x1F << 8 | 1 << 14 | 0x7 << 16,
};

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,   /* a keyword or a bare name; also 0x41 and 0b1 */
    TOKEN_NUMBER, /* without a sign */
    TOKEN_NAME,   /* a quoted name */
    TOKEN_STRING,
    TOKEN_SIGN, /* any other single byte */
};

/* A copy of this is a place to which a parser can return. */
struct lexer_place {
    enum token_kind kind; /* of the token in hand */
    struct span text;     /* with its quotes */
    struct cursor rest;
    bool in_version_comment;
    const char *trouble; /* the first failure, as a clause for a message */
};

struct lexer {
    struct lexer_place at;
    struct dialect dialect;
    struct buf owned; /* pointers, for lexer_close */
};

/* sql is UTF-8, and must outlive the lexer. */
void lexer_open(struct lexer *l, struct span sql, struct dialect dialect);
/* Frees all that the functions below have returned. */
void lexer_close(struct lexer *l);
/* Hands memory to the lexer, and returns it. */
void *lexer_own(struct lexer *l, void *memory);

void lexer_next(struct lexer *l);
/* Passes one token, or everything up to the matching parenthesis. */
void lexer_skip(struct lexer *l);

/* A pattern is phrases between bars, and a phrase is upper-case words and signs between blanks:
 * "IF EXISTS|( LIKE". lexer_take passes the first phrase that is next in the text. */
bool lexer_sees(struct lexer *l, const char *pattern);
bool lexer_take(struct lexer *l, const char *pattern);
void lexer_expect(struct lexer *l, const char *pattern);

bool lexer_sees_name(const struct lexer *l);
/* These pass a token and return its value. On any other token they fail, and give "" or 0. */
const char *lexer_name(struct lexer *l);
/* Tables are written as table, schema.table, or before MySQL 8 and on MariaDB as .table. */
bool lexer_sees_table_name(struct lexer *l);
struct table_name lexer_table_name(struct lexer *l, const char *default_schema);
/* The name of a column, an index or a constraint. Those servers also take .name, table.name and
 * schema.table.name for it. */
const char *lexer_member_name(struct lexer *l);
struct span lexer_string(struct lexer *l);
/* A name or a string, as character sets and engines may be written, in lower case. */
const char *lexer_setting(struct lexer *l);
/* Drops a fraction, as the server does in a length. */
uint64_t lexer_number(struct lexer *l);

/* Fails, quoting the text at the token in hand. */
void lexer_fail(struct lexer *l);
/* Fails for another reason, which must outlive the lexer. */
void lexer_refuse(struct lexer *l, const char *trouble);
