/* changelog_setup.h: what a change log is told by its owner. See changelog.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "store/position.h"

/* The functions may be called on any thread, with the change log locked. */
struct changelog_setup {
    const char *name; /* of the instance */
    const char *state_dir;
    bool sync; /* segments are to survive a power cut */
    /* Whether the entries of a sequence with that scope include all that `wanted` asks for. */
    bool (*scope_covers)(const char *scope, const char *wanted);
    /* A member's cursor, which the change log frees, or NULL. */
    char *(*cursor_of)(void *member);
    /* Asks for the cursors to be stored as they are, and returns a number for are_stored. */
    uint64_t (*store_cursors)(void *arg);
    bool (*are_stored)(void *arg, uint64_t write_seq);
    void *arg;
};

/* A consumer for which records are kept. */
struct changelog_member {
    char *name;
    char *wanted;          /* its scope */
    void *arg;             /* for cursor_of; it must outlive the change log */
    bool starts_at_newest; /* it has asked for no other first position */
    char *cursor;          /* set only by changelog_members */
};

struct changelog_settings {
    enum position_order (*compare)(const char *a, const char *b);
    uint64_t max_bytes; /* on disk; 0 writes nothing */
    uint64_t memory_bytes;
    int64_t keep_ms; /* for which records are kept although all members have passed them */
};

enum changelog_part {
    CHANGELOG_ALL,
    CHANGELOG_ON_DISK,
};
