/* fuzz.h: one function for each parser. It takes any bytes, and aborts if a promise is broken. */
#pragma once

#include "base/input.h"
#include "db/mysql_server_info.h"

struct fuzz_target {
    const char *name; /* its inputs are in t/fuzz/corpus/NAME */
    void (*run)(struct input input);
};

extern const struct fuzz_target fuzz_targets[];
extern const size_t fuzz_target_count;

void fuzz_binlog(struct input input);
void fuzz_capture(struct input input);
void fuzz_control(struct input input);
void fuzz_ddl(struct input input);
void fuzz_frames(struct input input);
void fuzz_gtids(struct input input);
void fuzz_json(struct input input);
void fuzz_meta(struct input input);
void fuzz_notes(struct input input);
void fuzz_properties(struct input input);
void fuzz_redo(struct input input);

void require(bool holds, const char *promise);
/* A serialized Entry must decode, and be UTF-8 throughout. */
bool require_sound_entry(void *unused, struct span entry);
/* The first byte, which picks a variant. */
unsigned take_options(struct input *input);
/* The bytes up to the next separator, which is dropped, or else all that are left. */
struct span take_part(struct input *input, const char *separator);
/* The two low bits choose among MySQL 8.4, MariaDB 10.11, MySQL 5.7 and MySQL 9.6. */
const struct mysql_server_info *server_for(unsigned options);

/* A directory that is removed at the exit. */
const char *scratch_dir(void);
/* Writes a file in it, and returns its path, which is valid until the next call. */
const char *scratch_file(const char *name, struct span bytes);
