/* sql_text.h: decides whether SQL text that accompanies rows, or stands for them, is delivered.
 *
 * Such text holds values. So it is delivered only if every table that it changes is included by the
 * filter and has no column filter. */
#pragma once

#include "source/mysql/ddl/statement.h"
#include "source/mysql/transaction.h"
#include "source/note.h"

struct mysql_sql_text;
/* Both arguments must outlive the result. */
struct mysql_sql_text *mysql_sql_text_new(const struct source_context *context,
                                          const struct mysql_server_info *server);
void mysql_sql_text_free(struct mysql_sql_text *s);

/* The text of an ANNOTATE_ROWS or ROWS_QUERY event, in the client's character set. */
struct span mysql_sql_text_of(const struct binlog_event *event);
/* Sets *allowed for such an event, which lies in txn from the offset start to end. Looking ahead
 * invalidates *event, so this reads the event again. */
MUST_CHECK bool mysql_sql_text_allows_annotation(struct mysql_sql_text *s,
                                                 const struct binlog_txn *txn, uint64_t start,
                                                 uint64_t end, struct binlog_event *event,
                                                 bool *allowed, struct error *err);
/* Sets *allowed for a statement that is logged in place of its rows. Call it before the statement
 * is applied to the history. With for_variables the question is about the statement's variables,
 * which a trigger may have put in any table. */
MUST_CHECK bool mysql_sql_text_allows_statement(struct mysql_sql_text *s,
                                                const struct mysql_statement_input *in,
                                                bool for_variables, bool *allowed,
                                                struct error *err);
/* After one of those two has allowed a text: what a narrower filter has to allow. The result is
 * valid until the next call of either. */
struct note_statement mysql_sql_text_conditions(const struct mysql_sql_text *s);
