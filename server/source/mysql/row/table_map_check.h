/* table_map_check.h: compares a column of the schema history with that of a TABLE_MAP event. */
#pragma once

#include "source/mysql/row/column_codec.h"

/* codec was initialized from column. If logged agrees with it, completes codec with how values are
 * stored and with the binlog's labels, if any. Otherwise returns false, and err's cause says what
 * the binlog has instead. */
MUST_CHECK bool mysql_column_codec_match(struct mysql_column_codec *codec,
                                         const struct column *column,
                                         const struct binlog_column *logged,
                                         const struct mysql_server_info *server, struct error *err);
