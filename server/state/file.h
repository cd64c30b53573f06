/* file.h: the state file's format, and the SQL that reads and writes it. One thread at a time. */
#pragma once

#include "base/error.h"
#include "state/row.h"

struct state_file;
/* A file that is damaged or too new is refused, and is not written to. */
struct state_file *state_file_open(const char *dir, struct error *err);
void state_file_close(struct state_file *f);
/* Sets *stored if the instance has a cursor. It only reads, so a daemon may have the file open. */
MUST_CHECK bool state_file_has_cursor(const char *dir, const char *instance, bool *stored,
                                      struct error *err);

/* Calls visit for each instance. visit takes the row over. */
MUST_CHECK bool state_file_instances(struct state_file *f,
                                     void (*visit)(void *arg, struct state_row row), void *arg,
                                     struct error *err);

/* The keys that sort, byte by byte, from first up to, but not including, end. */
struct key_range {
    struct span first, end;
};

MUST_CHECK bool state_file_records(struct state_file *f, const char *instance,
                                   struct key_range keys,
                                   void (*visit)(void *arg, struct span key, struct span value),
                                   void *arg, struct error *err);

enum durability {
    DURABILITY_PLAIN,   /* it survives a crash of the process */
    DURABILITY_SYNCED,  /* and a power cut */
    DURABILITY_AWAITED, /* and reaches the backup within a second */
};

/* Writes all or nothing. The durability applies to earlier writes too, even if count is 0. A write
 * that fails may still have reached the file, and can be made again. */
MUST_CHECK bool state_file_write(struct state_file *f, const struct state_row *instances,
                                 size_t count, enum durability durability, struct error *err);
