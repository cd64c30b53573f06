/* table_map_check.h: holds a column of the schema history against what the log says about it. */
#pragma once

#include "source/mysql/row/column_codec.h"

/* f was parsed from column. If the log agrees, completes f with how its values are stored, and with
 * the logged labels if there are any. Otherwise err's cause says what the log has instead. */
MUST_CHECK bool field_match(struct field *f, const struct column *column,
                            const struct logged_column *logged, const struct server *server,
                            struct error *err);
