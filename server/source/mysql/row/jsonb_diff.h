/* jsonb_diff.h: partial JSON updates, which log changes to a document instead of its new value. */
#pragma once

#include "base/error.h"
#include "source/mysql/row/value_format.h"

/* Appends the text of the document after the changes to out, and uses work as it likes. */
MUST_CHECK bool mysql_jsonb_diff_apply(struct buf *out, struct span document, struct span changes,
                                       const struct mysql_value_format *format, struct buf *work,
                                       struct error *err);
