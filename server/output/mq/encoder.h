/* encoder.h: turns batches of entries into canal's messages, each for its topic and partition.
 * It knows nothing of brokers. One thread at a time. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "output/mq/producer.h"
#include "protocol/entry.h"

struct mq_encoder_output {
    /* Returns where to write the message before the next call, or NULL to give the batch up. */
    uint8_t *(*add)(void *arg, const struct mq_envelope *to, size_t size);
    void *arg;
};

struct mq_encoder;
/* s must outlive the encoder. */
struct mq_encoder *mq_encoder_new(const struct instance_settings *s,
                                  struct mq_encoder_output output);
void mq_encoder_free(struct mq_encoder *enc);
/* From now on only a message that is not reducible may be larger than `bytes`. */
void mq_encoder_reduce(struct mq_encoder *enc, size_t bytes);

/* Whether e, from view_entry, is a statement such as TRUNCATE, which goes to several partitions. */
bool mq_removes_rows(const struct entry *e);

/* entries lie side by side, as in the ring. If the output gave up, err's code is NULL; any other
 * failure is fatal, and the entries before it have been passed to the output. */
MUST_CHECK bool mq_encode(struct mq_encoder *enc, int64_t batch_id, const struct span *entries,
                          size_t span_count, struct error *err);
