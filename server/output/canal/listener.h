/* listener.h: the output `tcp`: the port that canal clients connect to. */
#pragma once

#include "output/output.h"

extern const struct output_ops canal_output;
