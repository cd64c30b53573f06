/* capture_format.h: the members of a capture file's lines, to and from JSON. See canald-dm8(7). */
#pragma once

#include <jansson.h>

#include "source/dm8/ddl/table.h"
#include "source/dm8/logminer/contents.h"

enum {
    DM8_CAPTURE_FORMAT = 1
};

/* The first line, with what a replay needs to know of the server. */
json_t *dm8_header_to_json(struct dm8_syntax syntax);

json_t *dm8_table_to_json(const struct dm8_table *t);
/* Returns NULL, with err set, if object is malformed. */
struct dm8_table *dm8_table_from_json(json_t *object, struct error *err);

json_t *dm8_row_to_json(const struct dm8_row *row);
/* The spans of *row point into object and scratch. */
MUST_CHECK bool dm8_row_from_json(struct dm8_row *row, json_t *object, struct buf *scratch,
                                  struct error *err);
