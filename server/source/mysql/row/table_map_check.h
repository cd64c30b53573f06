/* table_map_check.h: holds a column of the schema history against what the log says about it. */
#pragma once

#include "source/mysql/row/column_codec.h"

/* f was parsed from column. If the log agrees, completes f with how its values are stored, and with
 * the logged labels if there are any. Otherwise err's cause says what the log has instead. */
MUST_CHECK bool mysql_column_codec_match(struct mysql_column_codec *f, const struct column *column,
                                         const struct binlog_column *logged,
                                         const struct mysql_server_info *server, struct error *err);
