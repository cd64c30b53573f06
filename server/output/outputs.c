/* The list of outputs, in the order in which canal.serverMode offers them. */
#include "output/canal/listener.h"
#include "output/kafka/kafka.h"
#include "output/output.h"

const struct output_ops *const outputs[] = {
    &canal_output,
    &kafka_output,
    NULL,
};
