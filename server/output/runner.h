/* runner.h: the outlet of canal.serverMode=kafka. */
#pragma once

#include "output/output.h"

#ifdef WITH_KAFKA
extern const struct outlet_ops publisher_ops;
#define PUBLISHER_OPS (&publisher_ops)
#else
#define PUBLISHER_OPS NULL /* the configuration refuses that mode */
#endif
