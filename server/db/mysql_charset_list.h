/* mysql_charset_list.h: what defines each character set. For mysql_charset.c alone. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum mysql_encoding {
    MYSQL_ENCODING_BINARY,
    MYSQL_ENCODING_UTF8,
    MYSQL_ENCODING_UTF16BE,
    MYSQL_ENCODING_UTF16LE,
    MYSQL_ENCODING_UTF32,
    MYSQL_ENCODING_SINGLE,         /* one byte */
    MYSQL_ENCODING_UTF8_OR_SINGLE, /* UTF-8 if the whole text is valid as that, else SINGLE */
    MYSQL_ENCODING_DOUBLE,         /* one byte, or a lead byte and one more */
    MYSQL_ENCODING_EUC_JP,         /* as DOUBLE, or 8F and two more */
    MYSQL_ENCODING_GB18030,        /* as DOUBLE, or four bytes of which the second is a digit */
};

enum {
    /* In a table of characters. U+FFFF itself is only found in GB18030. */
    MYSQL_CHAR_UNDEFINED = 0xFFFF
};

/* The codes from first to last, their bytes read as one big-endian number, stand for consecutive
 * characters from `to` on. If that is MYSQL_CHAR_UNDEFINED, they are all undefined. */
struct mysql_charset_correction {
    uint32_t first, last;
    uint16_t to;
};

struct mysql_charset_definition {
    const char *name;
    const char *java_names; /* between blanks, in lower case, without - and _ */
    enum mysql_encoding encoding;
    unsigned width;
    const char *iconv_name;
    const struct mysql_charset_correction *corrections; /* where the servers differ from iconv */
    size_t correction_count;
};

enum {
    MYSQL_CHARSET_COUNT = 42
};

extern const struct mysql_charset_definition mysql_charset_list[MYSQL_CHARSET_COUNT];
