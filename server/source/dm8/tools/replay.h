/* replay.h: runs a capture through the daemon's own decoder. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Reads a capture from `in`, and writes its changes to `out`, one flat message on each line. Fails
 * where an instance would stop. */
MUST_CHECK bool dm8_replay(FILE *in, FILE *out, struct error *err);
