/* type.h: parses a column's data type, in any of its synonyms, into the server's COLUMN_TYPE. */
#pragma once

#include "source/mysql/ddl/label.h"
#include "source/mysql/ddl/table.h"

enum mysql_ddl_type_family {
    MYSQL_DDL_TYPE_PLAIN, /* it takes no arguments */
    MYSQL_DDL_TYPE_INTEGER,
    MYSQL_DDL_TYPE_FLOAT,
    MYSQL_DDL_TYPE_DECIMAL,
    MYSQL_DDL_TYPE_SIZED, /* BIT and VECTOR */
    MYSQL_DDL_TYPE_YEAR,
    MYSQL_DDL_TYPE_TEMPORAL,
    MYSQL_DDL_TYPE_GEOMETRY,
    MYSQL_DDL_TYPE_CHAR, /* these and the rest have a character set, which may be binary */
    MYSQL_DDL_TYPE_VARCHAR,
    MYSQL_DDL_TYPE_TEXT,
    MYSQL_DDL_TYPE_LABELS,
};

struct mysql_ddl_type {
    enum mysql_ddl_type_family family;
    const char *name;    /* in its character form: "text" for a BLOB too */
    const char *charset; /* NULL if it is inherited */
    /* A width, a precision, or characters; of TINYTEXT and the like, bytes unless has_length. */
    uint64_t length, scale;
    bool has_length, has_scale, is_unsigned, zerofill, compressed;
    bool serial; /* NOT NULL and UNIQUE as well */
    const struct mysql_label *labels;
    size_t label_count;
};

void mysql_ddl_type_parse(struct mysql_lexer *l, struct mysql_ddl_type *type);
/* Reads a modifier of type, such as UNSIGNED. Returns false if none is next. Modifiers may stand
 * among a column's attributes. */
bool mysql_ddl_type_accept_modifier(struct mysql_lexer *l, struct mysql_ddl_type *type);

/* The family, character set, length and compression of a column that holds strings, as if DDL had
 * declared them. Any other column gives MYSQL_DDL_TYPE_PLAIN. */
struct mysql_ddl_type mysql_ddl_type_of(const struct column *column, const struct mysql_syntax *d);
/* How many characters a CHAR, VARCHAR or TEXT holds. Its character set must be known. */
uint64_t mysql_ddl_type_characters(const struct mysql_ddl_type *type);

/* These two set a column's type and charset. They return NULL, or why they cannot. */

/* For a new definition. The caller has resolved type->charset as far as it can. */
const char *mysql_ddl_type_format(const struct mysql_ddl_type *type,
                                  struct mysql_literal_charsets charsets,
                                  const struct mysql_syntax *d, struct column *column);
/* For a column that CONVERT TO CHARACTER SET finds in the table. */
const char *mysql_ddl_type_convert(struct column *column, const char *charset,
                                   const struct mysql_syntax *d);
