/* jsonb_diff.h: partial JSON updates, which log diffs of a document instead of its new value. */
#pragma once

#include "base/error.h"
#include "source/mysql/row/value_format.h"

/* Applies diffs to document, and appends the resulting text to out. work is scratch space. */
MUST_CHECK bool mysql_jsonb_diff_apply(struct buf *out, struct span document, struct span diffs,
                                       const struct mysql_value_format *format, struct buf *work,
                                       struct error *err);
