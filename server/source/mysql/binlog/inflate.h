/* inflate.h: MariaDB's compressed columns and events. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* Gives the bytes that packed stands for: a part of it, or the new contents of scratch. */
MUST_CHECK bool binlog_inflate_packed(struct span packed, uint64_t max_bytes, struct buf *scratch,
                                      struct span *plain, struct error *err);
/* The size that packed data says it has when inflated; 0 if it does not say. */
uint64_t binlog_inflate_size(struct span packed);
