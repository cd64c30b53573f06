/* kafka.h: the output `kafka`. A build without librdkafka has it too: it knows
 * the keys, and refuses the mode. */
#pragma once

#include "output/output.h"

extern const struct output_ops kafka_output;
