/* lexer.h: splits a statement into tokens, as the server that logged it did.
 *
 * Tokens are made on demand, so classifying a huge INSERT costs only its first words. A failure is
 * recorded in at.error and the lexer goes on, so that a parser need check for errors only once. */
#pragma once

#include "base/input.h"
#include "schema/filter.h"

/* What the meaning of a statement's text depends on. */
struct mysql_syntax {
    bool mariadb;
    unsigned version;
    uint64_t mode;    /* sql_mode */
    bool mode_unsure; /* the text may have been parsed under another sql_mode */
    bool utf8_is_mb4; /* as in struct mysql_server_info */
};

enum {
    MYSQL_MODE_REAL_AS_FLOAT = 1 << 0,
    MYSQL_MODE_ANSI_QUOTES = 1 << 2,
    MYSQL_MODE_ORACLE = 1 << 9,
    MYSQL_MODE_MSSQL = 1 << 10,
    MYSQL_MODE_MAXDB = 1 << 12,
    MYSQL_MODE_NO_BACKSLASH_ESCAPES = 1 << 20,
    /* POSTGRESQL to MAXDB, NO_TABLE_OPTIONS, MYSQL323, MYSQL40 and ANSI */
    MYSQL_MODES_WITHOUT_OPTIONS = 0x1F << 8 | 1 << 14 | 0x7 << 16,
};

enum mysql_token_kind {
    MYSQL_TOKEN_END,
    MYSQL_TOKEN_WORD,   /* a keyword or a bare name; also 0x41 and 0b1 */
    MYSQL_TOKEN_NUMBER, /* without a sign */
    MYSQL_TOKEN_NAME,   /* a quoted name */
    MYSQL_TOKEN_STRING,
    MYSQL_TOKEN_PUNCT, /* any other single byte */
};

/* A parser backtracks by saving and restoring a copy of this. */
struct mysql_lexer_state {
    enum mysql_token_kind kind; /* of the current token */
    struct span text;           /* with its quotes */
    struct input rest;
    bool in_version_comment;
    const char *error; /* the first failure, as a clause for a message */
};

struct mysql_lexer {
    struct mysql_lexer_state at;
    struct mysql_syntax syntax;
    struct buf owned; /* pointers, for mysql_lexer_close */
};

/* sql is UTF-8, and must outlive the lexer. */
void mysql_lexer_open(struct mysql_lexer *l, struct span sql, struct mysql_syntax syntax);
/* Frees all that the functions below have returned. */
void mysql_lexer_close(struct mysql_lexer *l);
/* Gives l ownership of memory, and returns memory. */
void *mysql_lexer_own(struct mysql_lexer *l, void *memory);

void mysql_lexer_next(struct mysql_lexer *l);
/* Skips one token, or everything up to and including the matching parenthesis. */
void mysql_lexer_skip(struct mysql_lexer *l);

/* A pattern is phrases between bars, and a phrase is upper-case words and punctuation between
 * blanks: "IF EXISTS|( LIKE". mysql_lexer_sees() returns whether one of the phrases is next in the
 * text. mysql_lexer_accept() also consumes the first such phrase. mysql_lexer_expect() consumes it
 * too, and records a failure if there is none. */
bool mysql_lexer_sees(struct mysql_lexer *l, const char *pattern);
bool mysql_lexer_accept(struct mysql_lexer *l, const char *pattern);
void mysql_lexer_expect(struct mysql_lexer *l, const char *pattern);

bool mysql_lexer_sees_name(const struct mysql_lexer *l);
/* The functions below that return a value consume its tokens. On a token of another kind they
 * record a failure, and return "" or 0. */
const char *mysql_lexer_name(struct mysql_lexer *l);
/* Tables are written as table, schema.table, or before MySQL 8 and on MariaDB as .table. */
bool mysql_lexer_sees_table_name(struct mysql_lexer *l);
struct table_name mysql_lexer_table_name(struct mysql_lexer *l, const char *default_schema);
/* Reads the name of a column, an index or a constraint. MariaDB and MySQL before 8 also allow
 * .name, table.name and schema.table.name. */
const char *mysql_lexer_member_name(struct mysql_lexer *l);
struct span mysql_lexer_string(struct mysql_lexer *l);
/* Reads a name or a string, as character sets and engines may be written, in lower case. */
const char *mysql_lexer_setting(struct mysql_lexer *l);
/* Drops a fraction, as the server does in a length. */
uint64_t mysql_lexer_number(struct mysql_lexer *l);

/* Records a failure that quotes the current token, unless l has failed before. */
void mysql_lexer_fail(struct mysql_lexer *l);
/* Records a failure with the text error, which must outlive l, unless l has failed before. */
void mysql_lexer_refuse(struct mysql_lexer *l, const char *error);
