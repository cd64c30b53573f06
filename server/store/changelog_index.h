/* changelog_index.h: what the change log has in memory and on disk. For this folder only.
 * All is under changelog.lock, which comes before the state's lock and after a cancel token's. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "store/changelog_setup.h"
#include "store/definitions.h"
#include "store/segment.h"

/* A stretch of a sequence's records: a segment, or a page in memory. */
struct extent {
    struct extent_start start; /* its position is NULL in a segment whose header is damaged */
    uint64_t end;              /* the number after its last record */
    const char *last;          /* the position of the latest checkpoint before `end` */
    bool open;                 /* records follow that checkpoint, or were lost to damage */
    TAILQ_ENTRY(extent) link;
};

TAILQ_HEAD(extents, extent);

struct page {
    struct extent extent; /* first; `last` points into the block, or to start.position */
    struct block *block;
    struct page_offsets end;
};

struct segment {
    struct extent extent; /* first; it owns `last` */
    uint64_t number;      /* in the file's name */
    uint64_t size;
    int64_t created_ms, written_ms; /* by the wall clock */
    int64_t kept_until_ms;          /* by clock_ms: for a member that has been removed */
    uint64_t write_seq;             /* that stores the cursors which have passed it, or 0 */
    char *damage; /* why it has no records after extent.end; NULL if it is intact */
};

struct sequence {
    uint64_t id;
    char *scope;
    bool growing;  /* it has an appender */
    bool optional; /* that appender gives its entries to the only member directly, too */
    struct extents segments, pages; /* oldest first; a record may be in both */
    uint64_t page_bytes;
    struct definitions definitions; /* from the first page on, or earlier */
    uint64_t checkpoint;            /* the number of its latest, while it is growing */
    uint64_t due;                   /* the records before this one are to be written */
    bool stalled; /* its appender spends most of its time waiting for the members */
    TAILQ_ENTRY(sequence) link;
};

/* How far a reader has come. */
struct read_point {
    uint64_t sequence, next;
    const void *member; /* changelog_member.arg, or NULL */
    LIST_ENTRY(read_point) link;
};

struct changelog {
    struct changelog_setup setup;
    char *name, *dir;
    pthread_mutex_t load_lock;
    bool loaded; /* under load_lock */

    pthread_mutex_t lock;
    struct changelog_settings settings;
    TAILQ_HEAD(sequences, sequence) sequences; /* oldest first */
    uint64_t last_sequence, last_segment;
    struct changelog_member *members;
    size_t member_count;
    const char *earliest_cursor; /* of theirs; NULL if they cannot all be compared */
    LIST_HEAD(, read_point) readers;

    pthread_cond_t appended, work; /* for the readers; for the writer */
    size_t waiting_readers, waiting_appenders;
    bool writer_idle;

    /* The writer sets these. */
    uint64_t bytes, room; /* on disk: used, and still allowed */
    double bytes_per_ms;  /* by which `bytes` has been growing */
    struct error failure; /* why due records are not written; no cause if they are */
};

enum {
    /* A backlog (see sequence_backlog) is written once it takes 1/8 of the memory, and the appender
     * waits once it takes 1/4. */
    BACKLOG_WRITE_SHARE = 8,
    BACKLOG_WAIT_SHARE = 4,
};

static inline struct page *page_of(struct extent *e)
{
    return (struct page *)e;
}

static inline struct segment *segment_of(struct extent *e)
{
    return (struct segment *)e;
}

struct sequence *sequence_add(struct changelog *log, uint64_t id, const char *scope);
/* NULL if there is none. */
struct sequence *sequence_find(const struct changelog *log, uint64_t id);
/* Whether a consumer that wants that scope, or with NULL any, can use the sequence. */
bool sequence_serves(const struct changelog *log, const struct sequence *s, const char *wanted);
/* The newest growing sequence that serves `wanted`, or NULL. */
struct sequence *changelog_growing(const struct changelog *log, const char *wanted);
/* The number after the last record that the sequence has on disk, or 0. */
uint64_t sequence_written(const struct sequence *s);
/* The extent of the list that has the record, or NULL. */
struct extent *extents_find(const struct extents *list, uint64_t record);
/* The latest extent of s that begins at or before position, or NULL. */
struct extent *sequence_locate(const struct changelog *log, const struct sequence *s,
                               const char *position, enum changelog_part part);
/* The record at which a search in e begins: e->start.checkpoint if s has all from there on. */
uint64_t sequence_search_start(const struct sequence *s, const struct extent *e,
                               enum changelog_part part);
/* The last extent that follows e without a gap. */
const struct extent *sequence_reach(const struct sequence *s, const struct extent *e,
                                    enum changelog_part part);
/* The first extent of the stretch without gaps that ends s, or NULL if s is empty. */
const struct extent *sequence_last_stretch(const struct sequence *s);

void sequence_drop_page(struct sequence *s, struct page *p);
/* Leaves the file. */
void sequence_drop_segment(struct changelog *log, struct sequence *s, struct segment *segment);
/* Drops every sequence, and leaves the files. */
void changelog_clear(struct changelog *log);
/* Sets where a segment ends. */
void segment_set_end(struct segment *segment, uint64_t end, const char *last, bool open);
/* The caller frees the result. */
char *changelog_segment_path(const struct changelog *log, uint64_t number);

struct changelog_query;
/* A reader whose next record has that number. */
struct changelog_reader *changelog_reader_new(const struct changelog_query *q,
                                              const struct sequence *s, uint64_t record);

/* Reads the members' cursors, for changelog_is_passed. */
void changelog_read_cursors(struct changelog *log);
/* Whether m has no more need of the records up to `last`; open is as in struct extent. */
bool changelog_member_has_passed(const struct changelog *log, const struct changelog_member *m,
                                 const struct sequence *s, const char *last, bool open);
/* The same for all members. */
bool changelog_is_passed(const struct changelog *log, const struct sequence *s, const char *last,
                         bool open);
/* Whether records can be written, or could at the last attempt. */
bool changelog_can_write(const struct changelog *log);
/* The memory of the full pages of a growing sequence that are bound to be written, and are not yet:
 * all, if a member is behind the first page, the appender is stalled, or records are kept. */
uint64_t sequence_backlog(const struct changelog *log, const struct sequence *s);
/* Frees the pages that need not be in memory, by the cursors as they are now. */
void changelog_release_pages(struct changelog *log);
