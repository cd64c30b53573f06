/* producer.h: gets messages to Kafka in their order, however long that takes. */
#pragma once

#include "output/mq/producer.h"

extern const struct mq_producer_ops kafka_producer_ops;
