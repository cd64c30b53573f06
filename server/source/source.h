/* source.h: what every source does for its instance.
 *
 * A source turns the changes that a database has logged into calls on an emitter (emitter.h). In
 * this file "the log" is the database's record of its changes, not the daemon's messages. A source
 * knows nothing of sockets, batches or the state file. Its position is a line of KEY=VALUE words
 * (base/kvline.h) that only the source interprets, and that operators see as it is. A position says
 * where to resume reading and what was delivered already. Stored positions and records must stay
 * readable by every later release. canald-extending(7) has the list of a source's duties. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "base/map.h"
#include "config/module.h"
#include "schema/column_filter.h"
#include "schema/filter.h"
#include "schema/undo_log.h"
#include "source/canal_cursor.h"
#include "source/emitter.h"
#include "source/spool.h"
#include "source/stats.h"
#include "store/position.h"

/* Everything here outlives the source, and belongs to the thread that calls it. */
struct source_context {
    const struct instance_settings *settings;
    const struct filter *filter;
    struct cancel *cancel; /* once it is triggered, every call must return promptly */

    /* The schema history. It is set for open, list_unknown, override_schema and
     * update_column_filter, and for preflight if it could be loaded. */
    struct history *history;
    /* Loads the history's earlier states from the state file: pass it to undo_log_find and
     * undo_log_prune. */
    struct undo_log_store undo_log;

    /* The rest is set in the context that open gets, and the source keeps it for run. The functions
     * that make their own connection lack it, except that preflight_first_start has canal_cursor.
     */
    struct emitter *emitter;
    struct spool *spool; /* for the changes of transactions that have not committed yet */
    /* For the status and the metrics. The instance is "starting" until run sets stats->streaming.
     */
    struct source_stats *stats;
    struct snapshot *snapshot;               /* see snapshot/snapshot.h; may be NULL */
    const struct canal_cursor *canal_cursor; /* canal's cursor, or NULL */
    struct missing_rows *missing_rows;       /* see source/missing_rows.h; may be NULL */
    bool observer; /* a second reader beside the instance's own: it starts at the log's end */
    /* The reader only fills a change log, for several destinations. What would stop one of them for
     * the sake of a table does not stop it, and leaves a note (source/note.h) instead. */
    bool shared;
};

enum check_level {
    CHECK_LEVEL_GOOD,
    CHECK_LEVEL_WARNING,
    CHECK_LEVEL_FAILED,
};

/* Receives the result of each precondition. remedy is empty for CHECK_LEVEL_GOOD. */
struct check_report {
    void (*add)(void *arg, enum check_level level, const char *subject, const char *text,
                const char *remedy);
    void *arg;
};

/* An option of canalctl seek that names a position in one source's own terms. Its value is a text,
 * a positive number, or both as TEXT:NUMBER, according to which of the members it has. */
struct seek_form {
    const char *option, *value;              /* for the usage, as in --offset FILE:OFFSET */
    const char *text_member, *number_member; /* in the request to the daemon; one may be NULL */
    const char *example;                     /* of a value with both */
    const char *plural;                      /* what such positions are called: "binlog offsets" */
};

/* Where canalctl seek is to move the cursor. */
struct seek {
    enum {
        SEEK_TO_END,
        SEEK_TO_OLDEST,
        SEEK_TO_TIME,
        SEEK_TO_FORM,
    } kind;
    int64_t time_ms;
    const struct seek_form *form; /* one of the source's own seek_forms */
    const char *text;             /* these two are the form's value */
    uint64_t number;
};

/* The lag of the reader and of the cursor, and how near the cursor is to being purged. A number is
 * -1 if it is not known. */
struct backlog {
    int64_t unread_bytes;     /* from the read position to the log's end */
    int64_t unacked_bytes;    /* from the cursor to the log's end */
    int64_t margin_bytes;     /* from the start of the oldest file to the cursor */
    int64_t margin_files;     /* files older than the cursor's */
    int64_t margin_seconds;   /* until the source's retention may remove the cursor's file */
    int64_t room_bytes;       /* that may be logged before a limit on its size removes that file */
    int64_t unarchived_bytes; /* at the log's end, which the source cannot hand out yet */
    struct error unarchived;  /* why, if there are any */
    bool retention_unknown;   /* the source removes files, and does not say when */
    struct error restart;     /* the fatal error that a restart would meet; no code if none */
};

static inline struct backlog backlog_unknown(void)
{
    return (struct backlog){ .unread_bytes = -1, -1, -1, -1, -1, -1, -1 };
}

/* A request of canalctl schema. */
struct schema_override {
    enum {
        SCHEMA_SHOW,
        SCHEMA_REREAD,
        SCHEMA_DEFINE,
        SCHEMA_SKIP
    } action;
    struct table_name name;
    const char *sql; /* the CREATE TABLE of SCHEMA_DEFINE */
};

/* A position in the terms of canal's cursor in ZooKeeper. */
struct canal_position {
    struct buf journal_name, gtid;
    uint64_t offset;
    int64_t timestamp_ms, server_id; /* -1: left out */
    bool standby;                    /* it is of the server at standby.address */
};

/* A command of canalctl that has the source's name, and runs without a daemon. */
struct source_tool {
    const char *usage; /* its lines in canalctl --help */
    /* argv[0] is the source's name, and conf_dir may be NULL. Returns the exit code. */
    int (*run)(const char *conf_dir, int argc, char **argv);
};

/* skipped says that the table's state is TABLE_SKIPPED. */
typedef void source_table_fn(void *arg, const struct column_filter_table *table, bool skipped);

/* Required: config, title, open, run, close, preflight and preflight_first_start. Any other member
 * may be NULL, and its comment says what that means. */
struct source_ops {
    struct config_module config; /* first, for source_ops_of; its name is canald.source's value */
    const char *title;           /* the database's name in messages */
    bool backslash_escapes;      /* in the string literals of its SQL */
    bool reads_canal_cursors;    /* a cursor that canal stored can stand for one of its positions */
    const struct seek_form *seek_forms; /* ends with { 0 }; NULL if there are none */
    /* NULL if there is none. Declare it weak and list its file in canalctl_SOURCES, so that canald
     * is linked without it. */
    const struct source_tool *tool;

    /* Returns the source that run and close get. Does no I/O and cannot fail. */
    void *(*open)(const struct source_context *context);
    /* Connects, checks the preconditions and feeds the emitter from position on, until it fails.
     * position is the one last committed to the emitter, and the history is as of that position. If
     * position is NULL, or came from locate, the history is empty: the source finds where to start,
     * loads its catalog, and calls emitter_start. If the run is cancelled, err may be left unset.
     * run is called again after a transient error or a cancellation. */
    void (*run)(void *source, const char *position, struct error *err);
    void (*close)(void *source);
    /* Tells the source that position has been acknowledged and stored: synced to the state file
     * and, in a cluster, to ZooKeeper. No restart will need the log before it, so the database may
     * discard that. Not every position is told, but the latest always is, also after each open.
     * It is called on the event loop, perhaps while run is under way, and must not wait.
     * NULL if the database keeps its log regardless of its readers. */
    void (*durable)(void *source, const char *position);

    /* These read positions. They do no I/O, and may run on any thread. */

    /* Tells a seek whether it skips changes. NULL only if locate is. */
    enum position_order (*compare)(const char *a, const char *b);
    /* Appends a short form for people. Returns false, and appends nothing, if position is not this
     * source's. NULL if positions are short already. */
    bool (*shorten_position)(const char *position, struct buf *text);
    /* The time of the last change before position, or 0. NULL if positions have no time. */
    int64_t (*position_time)(const char *position);
    /* Returns false if position is not this source's. out starts empty, with its -1s set.
     * NULL if canal's tools could make nothing of a position. */
    bool (*to_canal_position)(const char *position, struct canal_position *out);
    /* How position compares with the target of a SEEK_TO_FORM. Among checkpoints, take the first
     * that is not POSITION_BEFORE. If it is POSITION_SAME, locate would go there. If it is
     * POSITION_AFTER, it has passed a change that the seek is to deliver, so locate would go to the
     * checkpoint before it. NULL if such a seek needs the source. */
    enum position_order (*compare_form)(const char *position, const struct seek *seek);
    /* Appends the same position as locate would give it, which run accepts with an empty history.
     * NULL if every seek needs the source. */
    void (*mark_seek)(const char *position, struct buf *out);

    /* These read the schema history for source/replay.h. They do no I/O. */

    /* Visits each table. visit may change the field filters' records. NULL only if
     * update_column_filter and override_schema are. */
    void (*each_table)(struct history *h, source_table_fn *visit, void *arg);
    /* Applies to context->history those overrides of override_schema that are due at position, as
     * run would. NULL only if override_schema is. */
    void (*apply_overrides)(const struct source_context *context, const char *position);

    /* The rest make their own connection and may run on any thread. */

    /* Tests every precondition. cursor may be NULL. */
    void (*preflight)(const struct source_context *context, const char *cursor,
                      struct check_report *report);
    /* For an instance without a cursor: appends to text where it will begin. Unless that is the end
     * of the log, fails if the source does not have the position. */
    bool (*preflight_first_start)(const struct source_context *context, struct buf *text,
                                  struct error *err);
    /* Finds the position for a seek, and says in effect, as a sentence, what going there from
     * cursor (which may be NULL) would skip or repeat. If NULL, canalctl seek is refused. */
    bool (*locate)(const struct source_context *context, const char *cursor,
                   const struct seek *seek, struct buf *position, struct buf *effect,
                   struct error *err);
    /* Adds to tables, as SCHEMA NUL TABLE, the included tables whose definition would be unknown
     * after a seek to position. context->history is a scratch copy of the schema history as that
     * seek would leave it: the table definitions are gone, and undo_log_find can still find those
     * of the cursor and of earlier positions. If NULL, the seek says that it cannot tell. */
    bool (*list_unknown)(const struct source_context *context, const char *position,
                         struct map *tables, struct error *err);
    /* Measures the log from the reader's position `read` and from cursor; either may be NULL. A
     * negative unacked_bytes says that the source no longer has the cursor's position. If backlog
     * is NULL, the status has "not known" for these figures, and every seek counts as a skip. */
    bool (*backlog)(const struct source_context *context, const char *read, const char *cursor,
                    struct backlog *backlog, struct error *err);
    /* Sets *time_ms to the time of the first transaction after position, or to 0 if there is none
     * yet. position is one for which backlog has just found unread bytes. If NULL, the age of the
     * unread changes is not known while the reader is not reading. */
    bool (*next_change_time)(const struct source_context *context, const char *position,
                             int64_t *time_ms, struct error *err);
    /* Brings the field filters' records in context->history (state/history_copy.h) to the
     * end of the log. Fails with the fatal error that a name in those filters would cause.
     * By setting this, a source promises that run hides columns as schema/column_filter.h says. If
     * NULL, a configuration with a field filter is refused. */
    bool (*update_column_filter)(const struct source_context *context, struct error *err);
    /* Called while run is not; context->history is as of position, and is not to be changed.
     * Describes the table in text. An override is returned in changes (base/write_batch.h), which
     * the caller applies to the history and stores at once, beside a cursor that may be older than
     * position: so the records must say from which position on they apply. If NULL, canalctl
     * schema is refused. */
    bool (*override_schema)(const struct source_context *context, const char *position,
                            const struct schema_override *request, struct buf *text,
                            struct buf *changes, struct error *err);

    /* If NULL, canald.snapshot=initial, canalctl snapshot and canalctl verify are refused. */
    const struct table_reader_ops *table_reader;
};

/* Call it after step 3 of schema/column_filter.h, so that the reader can go back to the change log
 * although the source is idle. Returns false as emitter_commit does. */
MUST_CHECK bool source_commit_column_filter(const struct source_context *context);

/* A position as people are shown it. The caller frees it. */
char *source_shorten_position(const struct instance_settings *settings, const char *position);

/* The name of a required member that source lacks, or NULL. */
const char *source_missing_member(const struct source_ops *source);

/* Calls column_filter_validate_all for the field filters in `records`, with the tables that
 * source_ops.each_table finds in context->history. */
bool source_validate_column_filter(const struct source_context *context, struct history *records,
                                   struct error *err);

/* Refuses the settings that need a member which the instance's source lacks. */
extern const struct config_module source_support_config;

static inline const struct source_ops *source_ops_of(const struct instance_settings *settings)
{
    return (const struct source_ops *)settings->source;
}
