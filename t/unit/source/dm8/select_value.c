/* Text forms that a real driver may use, and that the stand-in does not. */
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/select/select_value.h"

#include "t/unit/tap.h"

int main(void)
{
    /* A type, a value as printed, and as delivered or NULL if it is refused. */
    static const char *const cases[][3] = {
        { "DECIMAL(9,3)", "12.500", "12.5" },
        { "DECIMAL(9,3)", "100.000", "100" },
        { "DECIMAL(9,0)", "100", "100" },
        { "DECIMAL(9,3)", "0.000", "0" },
        { "DECIMAL(9,3)", ".000", "0" },
        { "NUMBER", "1.50E+20", "1.5E+20" },
        { "NUMBER", "ten", NULL },
        { "INT", "", NULL },
        { "INT", "1 OR 1 = 1", NULL },
        { "DOUBLE", "0.30000000000000004", "3.0000000000000004E-1" },
        { "DOUBLE", "3.141590000000000E+00", "3.14159E0" },
        { "DOUBLE", "1e999", NULL },
        { "REAL", "0.100000001490116", "1E-1" },
        { "FLOAT(24)", "0.100000001490116", "1E-1" },
        { "FLOAT(25)", "0.100000001490116", "1.00000001490116E-1" },
        { "CHAR(5)", " a   ", " a" },
        { "VARCHAR(9)", "1.50 ", "1.50 " },
        { "VARCHAR(9)", "\xFF", NULL },
        { "VARBINARY(9)", "41fF", "A\xC3\xBF" },
        { "VARBINARY(9)", "414", NULL },
        { "DATE", "0001-01-10", "1-01-10" },
        { "DATE", "-0100-01-01", "-100-01-01" },
        { "TIME(6)", "00:00:10.000000", "00:00:10" },
        { "TIMESTAMP(6)", "2026-03-04 05:06:00.120000", "2026-03-04 05:06:00.12" },
        { "TIMESTAMP(6) WITH TIME ZONE", "2026-03-04 05:06:00.000000 +08:00",
          "2026-03-04 05:06:00 +08:00" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct column c = { 0 };
        struct buf text = { 0 };
        dm8_type_parse(&c.type, cases[i][0]);
        bool taken = dm8_select_value_add_printed(&text, &c, span_of(cases[i][1]));
        is_text(taken ? buf_text(&text) : "refused", cases[i][2] ? cases[i][2] : "refused",
                c.type.text);
        buf_free(&text);
        type_clear(&c.type);
    }
    return done_testing();
}
