/* runner.h: publishes a consumer's batches to any message queue, through the producer that the
 * consumer's struct mq_settings names, and acknowledges each batch once it is confirmed. */
#pragma once

#include "instance/consumer.h"

extern const struct consumer_output_ops mq_runner_ops;
