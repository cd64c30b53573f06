/* backup.h: keeps a recent copy of the state file beside it, to restore after damage.
 * A copy is a whole state, so it has each cursor with its own schema history. */
#pragma once

#include <stdbool.h>

#define BACKUP_SUFFIX ".gz"

struct backup;
/* Copies on a thread of its own. A failure is logged, and keeps the previous copy. */
struct backup *backup_start(const char *state_path);
/* Any thread. A cursor's progress may wait a minute; what is urgent is copied within a second. */
void backup_note_change(struct backup *b, bool urgent);
/* Makes a last copy if one is due. */
void backup_finish(struct backup *b);
