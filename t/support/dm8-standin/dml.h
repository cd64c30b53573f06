/* dml.h: INSERT, UPDATE and DELETE. Each reads what follows its first words, and returns the
 * number of rows. After a failure the caller undoes the rows that were done. */
#pragma once

#include "catalog.h"

int64_t dml_insert(struct lexer *l);
int64_t dml_update(struct lexer *l);
int64_t dml_append(struct lexer *l); /* after DECLARE */
int64_t dml_delete(struct lexer *l);

void dml_insert_rows(struct session *s, const struct standin_table *t, struct rows rows);

/* Logs as INSERTs the existing rows that match an SQLite condition, as moving them does. */
void dml_log_moved(struct session *s, const struct standin_table *t, const char *condition);
struct value dml_default(struct session *s, const struct standin_column *c);
