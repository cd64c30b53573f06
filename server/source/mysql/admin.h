/* admin.h: the functions of source_ops that answer an operator. source/source.h describes them. */
#pragma once

#include "source/source.h"

extern const struct seek_form mysql_seek_forms[];

enum position_order mysql_admin_compare_form(const char *position, const struct seek *seek);
void mysql_admin_mark_seek(const char *position, struct buf *out);
bool mysql_admin_locate(const struct source_context *context, const char *cursor,
                        const struct seek *seek, struct buf *position, struct buf *effect,
                        struct error *err);
bool mysql_admin_list_unknown(const struct source_context *context, const char *position,
                              struct map *tables, struct error *err);
bool mysql_admin_backlog(const struct source_context *context, const char *read, const char *cursor,
                         struct backlog *backlog, struct error *err);
bool mysql_admin_next_change_time(const struct source_context *context, const char *position,
                                  int64_t *time_ms, struct error *err);
bool mysql_admin_override_schema(const struct source_context *context, const char *position,
                                 const struct schema_override *request, struct buf *text,
                                 struct buf *changes, struct error *err);
