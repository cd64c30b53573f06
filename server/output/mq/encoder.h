/* encoder.h: cuts batches of entries into canal's messages, each for its topic and partition.
 * It knows nothing of brokers. One thread at a time. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "output/mq/envelope.h"
#include "protocol/buf.h"

struct cutter_output {
    /* Returns where to write the message before the next call, or NULL to give the batch up. */
    uint8_t *(*add)(void *arg, const struct kafka_envelope *to, size_t size);
    void *arg;
};

struct cutter;
/* s has been checked, and outlives the cutter. */
struct cutter *cutter_new(const struct instance_settings *s, struct cutter_output output);
void cutter_free(struct cutter *c);
/* From now on only a message that is not reducible may be larger than that. */
void cutter_reduce(struct cutter *c, size_t bytes);

/* entries lie side by side, as in the ring. If the output gave up, err's code is NULL; any other
 * failure stops the instance, and the entries before it have been put out. */
MUST_CHECK bool cutter_cut(struct cutter *c, int64_t batch_id, const struct span *entries,
                           size_t span_count, struct error *err);
