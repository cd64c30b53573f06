/* runner.h: the outlet of canal.serverMode=kafka. */
#pragma once

#include "output/output.h"

#ifdef WITH_KAFKA
extern const struct consumer_output_ops runner_ops;
#define RUNNER_OPS (&runner_ops)
#else
#define RUNNER_OPS NULL /* the configuration refuses that mode */
#endif
