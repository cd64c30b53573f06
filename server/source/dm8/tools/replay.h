/* replay.h: runs a capture through the daemon's own decoder. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Writes one flat message to a line. Fails where an instance would stop. */
MUST_CHECK bool dm8_replay(FILE *in, FILE *out, struct error *err);
