/* file.h: the state file's format, and the SQL that reads and writes it. One thread at a time. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* An instance as it is stored. Texts may be NULL. */
struct state_row {
    const char *name, *source, *cursor, *filter;
    int64_t batch_limit;
    bool paused;
    struct span clients; /* int16_t ids. In a write, no data leaves them as they are */
    bool forget;         /* in a write: drop the records first */
    struct span changes; /* in a write: to the records (base/write_batch.h) */
};

struct state_file;
/* A file that is damaged or too new is refused, and is not written to. */
struct state_file *state_file_open(const char *dir, struct error *err);
void state_file_close(struct state_file *f);
/* Sets *stored if the instance has a cursor. It only reads, so a daemon may have the file open. */
MUST_CHECK bool state_file_has_cursor(const char *dir, const char *instance, bool *stored,
                                      struct error *err);

MUST_CHECK bool state_file_instances(struct state_file *f,
                                     void (*visit)(void *arg, const struct state_row *), void *arg,
                                     struct error *err);

/* The keys that sort, byte by byte, from first to before end. */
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
    DURABILITY_AWAITED, /* and is more than a cursor's progress, so it soon reaches the backup */
};

/* Writes all or nothing. The care extends to earlier writes, also when count is 0. A write that
 * fails may still have reached the file, and can be made again. */
MUST_CHECK bool state_file_write(struct state_file *f, const struct state_row *instances,
                                 size_t count, enum durability durability, struct error *err);
