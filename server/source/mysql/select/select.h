/* select.h: the SELECT of one chunk. */
#pragma once

#include "source/mysql/select/select_plan.h"

struct mysql_select {
    struct mysql_session *session;
    struct mysql_select_plan *plan;
    const struct mysql_value_format *format;
    const char *where; /* may be NULL */
    const struct table_reader_request *request;
    struct chunk *chunk;
    struct table_reader_result *result;
    bool aborted; /* set if the connection was cut, to avoid receiving unneeded rows */
};

/* Adds the rows that select->request asks for to select->chunk, and sets select->result. */
MUST_CHECK bool mysql_select_rows(struct mysql_select *select, struct error *err);
