/* changelog_writer.h: the thread that writes a change log's segments, and deletes them. */
#pragma once

#include "base/cancel.h"
#include "store/changelog.h"

/* For worker_start (base/worker.h); its argument is the change log, whose members must be set. When
 * it is cancelled, it writes what any member has yet to pass, and returns. */
void changelog_writer_run(void *changelog, struct cancel *cancel);
