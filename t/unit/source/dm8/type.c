/* The logical types of DM8's type texts. */
#include "source/dm8/ddl/type.h"

#include "t/unit/tap.h"

static const struct {
    const char *text;
    enum type_kind kind;
    unsigned length, precision, scale;
} cases[] = {
    { "BIT", TYPE_BOOLEAN, 0, 0, 0 },
    { "smallint", TYPE_INTEGER, 2, 0, 0 },
    { "NUMBER", TYPE_DECIMAL, 0, 0, 0 },
    { "DEC(10,2)", TYPE_DECIMAL, 0, 10, 2 },
    { "REAL", TYPE_FLOAT, 0, 0, 0 },
    { "FLOAT(24)", TYPE_FLOAT, 0, 0, 0 },
    { "FLOAT(25)", TYPE_DOUBLE, 0, 0, 0 },
    { "FLOAT(7,2)", TYPE_DOUBLE, 0, 7, 2 },
    { "CHAR(3)", TYPE_CHAR, 3, 0, 0 },
    { "CHARACTER VARYING(30 CHAR)", TYPE_VARCHAR, 30, 0, 0 },
    { "CHARACTER LARGE OBJECT", TYPE_TEXT, 0, 0, 0 },
    { "BINARY(16)", TYPE_BINARY, 16, 0, 0 },
    { "BINARY LARGE OBJECT", TYPE_BLOB, 0, 0, 0 },
    { "LONG RAW", TYPE_BLOB, 0, 0, 0 },
    { "JSONB", TYPE_JSON, 0, 0, 0 },
    { "DATE", TYPE_DATE, 0, 0, 0 },
    { "TIME(3) WITH TIME ZONE", TYPE_ZONED_TIME, 0, 0, 3 },
    { "TIMESTAMP(6)", TYPE_DATETIME, 0, 0, 6 },
    { "DATETIME(2) WITH TIME ZONE", TYPE_ZONED_DATETIME, 0, 0, 2 },
    { "TIMESTAMP(6) WITH LOCAL TIME ZONE", TYPE_TIMESTAMP, 0, 0, 6 },
    { "INTERVAL DAY(2) TO SECOND(6)", TYPE_INTERVAL, 0, 0, 0 },
    { "ROWID", TYPE_OTHER, 0, 0, 0 },
    { "ST_GEOMETRY", TYPE_UNKNOWN, 0, 0, 0 },
    { "", TYPE_UNKNOWN, 0, 0, 0 },
};

int main(void)
{
    struct type type = { 0 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        dm8_type_parse(&type, cases[i].text);
        ok(type.kind == cases[i].kind && type.length == cases[i].length &&
               type.precision == cases[i].precision && type.scale == cases[i].scale &&
               strcmp(type.text, cases[i].text) == 0,
           "%s", cases[i].text);
    }
    type_clear(&type);
    return done_testing();
}
