/* window_finish.h: what becomes of a chunk at its high mark. Reader thread only. */
#pragma once

#include "snapshot/window.h"

/* Sends the chunk if it is good, moves the job on, and closes the window. Fails if the sink
 * refuses. */
MUST_CHECK bool window_finish(struct window *w);
