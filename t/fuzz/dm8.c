/* DM8's SQL_REDO and DDL, and capture files. */
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/parser.h"
#include "source/dm8/row/redo.h"
#include "source/dm8/tools/replay.h"

static void try_redo(struct span text, const struct dm8_table *table)
{
    struct dm8_redo redo = { 0 };
    struct error err;
    bool good = dm8_redo_parse(&redo, text, table, &err) == DM8_REDO_GOOD;
    for (size_t i = 0; good && i < 2 * table->def.column_count; i++) {
        const struct entry_value *image = i % 2 ? redo.before : redo.after;
        if (image && image[i / 2].state == VALUE_PRESENT)
            require(utf8_valid(image[i / 2].text), "a value is UTF-8");
    }
    dm8_redo_free(&redo);
    dm8_table_free(dm8_redo_table(text));
}

/* An option byte, then statements between ";\n". Each is tried as DDL on one table, and as a row.
 */
void fuzz_redo(struct input input)
{
    unsigned options = take_options(&input);
    struct dm8_table *table = dm8_table_new(1001, "APP", "T");
    while (input.left > 0) {
        struct span text = take_part(&input, ";\n");
        struct dm8_ddl ddl;
        dm8_ddl_parse(
            &ddl, text,
            (struct dm8_syntax){ .ignores_case = options & 1, .backslash_escapes = options & 2 });
        if (ddl.kind == DM8_DDL_CREATE || ddl.kind == DM8_DDL_ALTER)
            dm8_ddl_apply(&ddl, table);
        if (ddl.kind == DM8_DDL_ALTER && options & 4)
            dm8_ddl_undo(&ddl, table);
        dm8_ddl_free(&ddl);
        if (table->def.column_count > 0)
            try_redo(text, table);
    }
    dm8_table_free(table);
}

void fuzz_capture(struct input input)
{
    if (input.left == 0)
        return;
    char *text = NULL;
    size_t size = 0;
    struct error err = { 0 };
    FILE *in = xcheck(fmemopen((void *)input.at, input.left, "r"));
    FILE *out = xcheck(open_memstream(&text, &size));
    require(dm8_replay(in, out, &err) || err.cause[0], "a replay that fails says why");
    fclose(in);
    fclose(out);
    require(utf8_valid((struct span){ (const uint8_t *)text, size }), "a replay prints UTF-8");
    free(text);
}
