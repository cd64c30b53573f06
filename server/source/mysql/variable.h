/* variable.h: the SET statements for the values that a change in statement format depends on. */
#pragma once

#include "db/mysql_server_info.h"
#include "source/mysql/binlog/event.h"

/* Appends canal's text for an INTVAR, RAND or USER_VAR event to sql, as valid UTF-8. Returns false
 * if the event is malformed. */
MUST_CHECK bool mysql_variable_add_text(struct buf *sql, const struct binlog_event *event,
                                        const struct mysql_server_info *server);
