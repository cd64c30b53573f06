/* spool.h: buffers in which a transaction's changes wait for its commit or rollback. Reader thread
 * only.
 *
 * All buffers of a spool share one budget of memory. Beyond it they spill to one unnamed file,
 * which is not kept across restarts: the source has the durable copy. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

struct spool;
/* memory_bytes is that budget, and max_bytes limits the file, which is created in dir when first
 * needed. */
struct spool *spool_new(const char *dir, uint64_t memory_bytes, uint64_t max_bytes);
/* Every txn_buffer of s must have been freed. */
void spool_free(struct spool *s);

/* A list of records. */
struct txn_buffer;
struct txn_buffer *txn_buffer_new(struct spool *s);
void txn_buffer_free(struct txn_buffer *b);
/* Appends one record: head followed by tail. Copies both. */
MUST_CHECK bool txn_buffer_append(struct txn_buffer *b, struct span head, struct span tail,
                                  struct error *err);
/* Where the next record will start. The first starts at 0. */
uint64_t txn_buffer_end(const struct txn_buffer *b);
/* Drops the records from offset on. */
void txn_buffer_truncate(struct txn_buffer *b, uint64_t offset);
/* For a buffer that will be kept a while: frees the memory that its records do not need. */
void txn_buffer_shrink(struct txn_buffer *b);
/* Replaces the contents of record with the one at *offset, and moves *offset to the next. */
MUST_CHECK bool txn_buffer_read(struct txn_buffer *b, uint64_t *offset, struct buf *record,
                                struct error *err);
/* The same without a copy. The record is valid until the next call on any buffer of the spool. */
MUST_CHECK bool txn_buffer_view(struct txn_buffer *b, uint64_t *offset, struct span *record,
                                struct error *err);
