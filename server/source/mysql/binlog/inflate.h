/* inflate.h: decompresses the values of MariaDB's compressed columns, and its compressed rows
 * events. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* Sets *plain to the bytes that `compressed` stands for: a part of it, or the new contents of
 * scratch. */
MUST_CHECK bool binlog_inflate_packed(struct span compressed, uint64_t max_bytes,
                                      struct buf *scratch, struct span *plain, struct error *err);
/* The size that compressed data says it has when inflated; 0 if it does not say. */
uint64_t binlog_inflate_size(struct span compressed);
