/* encoder.h: cuts batches of entries into canal's messages, each for its topic and partition.
 * It knows nothing of brokers. One thread at a time. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "output/mq/envelope.h"
#include "protocol/buf.h"

struct mq_encoder_output {
    /* Returns where to write the message before the next call, or NULL to give the batch up. */
    uint8_t *(*add)(void *arg, const struct mq_envelope *to, size_t size);
    void *arg;
};

struct mq_encoder;
/* s has been checked, and outlives the cutter. */
struct mq_encoder *mq_encoder_new(const struct instance_settings *s,
                                  struct mq_encoder_output output);
void mq_encoder_free(struct mq_encoder *c);
/* From now on only a message that is not reducible may be larger than that. */
void mq_encoder_reduce(struct mq_encoder *c, size_t bytes);

/* entries lie side by side, as in the ring. If the output gave up, err's code is NULL; any other
 * failure stops the instance, and the entries before it have been put out. */
MUST_CHECK bool mq_encode(struct mq_encoder *c, int64_t batch_id, const struct span *entries,
                          size_t span_count, struct error *err);
