/* variable.h: the SET statements for the values that a statement-format change depends on. */
#pragma once

#include "source/mysql/binlog/event.h"
#include "db/mysql_server_info.h"

/* Appends canal's text for an INTVAR, RAND or USER_VAR event, as valid UTF-8. */
MUST_CHECK bool variable_add_text(struct buf *sql, const struct log_event *event,
                                  const struct server *server);
