/* The logical types of MySQL's and MariaDB's COLUMN_TYPE texts. */
#include "db/mysql_type.h"

#include "t/unit/tap.h"

static const struct {
    const char *text;
    enum type_kind kind;
    unsigned length, precision, scale;
    bool is_unsigned;
} cases[] = {
    { "int", TYPE_INTEGER, 4, 0, 0, false },
    { "mediumint(8) unsigned zerofill", TYPE_INTEGER, 3, 8, 0, true },
    { "decimal(65,30) unsigned", TYPE_DECIMAL, 0, 65, 30, true },
    { "float(7,2)", TYPE_FLOAT, 0, 7, 2, false },
    { "double", TYPE_DOUBLE, 0, 0, 0, false },
    { "bit(64)", TYPE_BITS, 64, 0, 0, false },
    { "char(0)", TYPE_CHAR, 0, 0, 0, false },
    { "varchar(300) /*M!100301 COMPRESSED*/", TYPE_VARCHAR, 300, 0, 0, false },
    { "mediumtext", TYPE_TEXT, 0xFFFFFF, 0, 0, false },
    { "binary(16)", TYPE_BINARY, 16, 0, 0, false },
    { "longblob", TYPE_BLOB, 0xFFFFFFFF, 0, 0, false },
    { "year(2)", TYPE_YEAR, 0, 2, 0, false },
    { "time(3)", TYPE_TIME, 0, 0, 3, false },
    { "datetime /* mariadb-5.3 */", TYPE_DATETIME, 0, 0, 0, false },
    { "timestamp(6)", TYPE_TIMESTAMP, 0, 0, 6, false },
    { "set('a unsigned')", TYPE_SET, 0, 0, 0, false },
    { "inet4", TYPE_INET, 4, 0, 0, false },
    { "multipolygon", TYPE_GEOMETRY, 0, 0, 0, false },
    { "vector(3)", TYPE_VECTOR, 3, 0, 0, false },
    { "integer", TYPE_UNKNOWN, 0, 0, 0, false },
    { "int(11", TYPE_UNKNOWN, 0, 0, 0, false },
    { "decimal(70000,0)", TYPE_UNKNOWN, 0, 0, 0, false },
    { "enum('a", TYPE_UNKNOWN, 0, 0, 0, false },
};

static void test_labels(void)
{
    struct type type = { 0 };
    mysql_type_parse(&type, "enum('it''s','','a\\0b,',x'E9')", "latin1");
    struct type copy = type_copy(&type);
    mysql_type_parse(&type, type.text, NULL);
    ok(type.kind == TYPE_ENUM && !type.charset, "a type is parsed again from its own text");
    type_clear(&type);
    is_number((long long)copy.labels->count, 4, "a copy has its own labels");
    ok(span_equal(labels_get(copy.labels, 0), span_of("it's")), "a doubled quote is one");
    ok(labels_get(copy.labels, 1).size == 0, "a label may be empty");
    ok(span_equal(labels_get(copy.labels, 2), (struct span){ (const uint8_t *)"a\0b,", 4 }),
       "or hold a zero byte and a comma");
    ok(span_equal(labels_get(copy.labels, 3), span_of("\xC3\xA9")),
       "one in hex is in the column's character set");
    type_clear(&copy);
}

int main(void)
{
    struct type type = { 0 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        mysql_type_parse(&type, cases[i].text, NULL);
        ok(type.kind == cases[i].kind && type.length == cases[i].length &&
               type.precision == cases[i].precision && type.scale == cases[i].scale &&
               type.is_unsigned == cases[i].is_unsigned && strcmp(type.text, cases[i].text) == 0,
           "%s", cases[i].text);
    }
    type_clear(&type);
    test_labels();
    return done_testing();
}
