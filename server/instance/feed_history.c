#include "instance/feed_history.h"

#include <stdlib.h>

#include "base/input.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/replay.h"

static bool copy_unless_lasting(void *history, struct span key, struct span value)
{
    if (!history_key_lasts(key))
        history_put(history, key, value);
    return true;
}

bool feed_history_adopt(const struct source_context *context, const struct changelog_reader *r,
                        const char *position, bool with_columns)
{
    struct history *found = history_new();
    bool good = changelog_reader_definitions(r, found);
    if (good) {
        undo_log_leave(context->history, position);
        history_each(found, span_of(""), copy_unless_lasting, context->history);
    }
    if (good && with_columns) {
        history_drop_all(context->history, span_of(COLUMN_FILTER_PREFIX));
        history_copy(found, COLUMN_FILTER_PREFIX, context->history);
    }
    history_free(found);
    return good;
}

/* Appends the DDL notes from position to the end of the change log, or to its first gap. */
static void collect_ddl(const struct changelog_query *query, const char *position,
                        struct cancel *cancel, struct buf *notes)
{
    struct buf at = { 0 };
    struct record record;
    struct error err;
    enum changelog_result result = CHANGELOG_AT_GAP;
    buf_add_text(&at, position);
    for (struct changelog_reader *r;
         result == CHANGELOG_AT_GAP && (r = changelog_open_at(query, buf_text(&at)));) {
        size_t committed = notes->size;
        while ((result = changelog_read(r, &record, &err)) == CHANGELOG_RECORD &&
               !cancel_requested(cancel)) {
            if (record.kind != RECORD_CHECKPOINT && replay_note_is_ddl(record.note))
                buf_add_counted(notes, 4, record.note);
            if (record.kind != RECORD_CHECKPOINT)
                continue;
            committed = notes->size;
            at.size = 0;
            buf_add_span(&at, record.position);
        }
        notes->size = committed;
        changelog_close(r);
    }
    buf_free(&at);
}

void feed_history_update_columns(const struct source_context *context,
                                 const struct changelog_query *query, const char *position)
{
    struct changelog_query any = { .log = query->log };
    struct buf from_records = { 0 }, from_position = { 0 };
    char *cursor = column_filter_cursor(context->history);
    collect_ddl(&any, position, context->cancel, &from_position);
    if (cursor)
        collect_ddl(&any, cursor, context->cancel, &from_records);
    /* If the records' own position is gone, all that is known lies after the reader's. */
    bool known = cursor && changelog_has(query->log, NULL, cursor);
    bool at_end = cursor && !known &&
                  position_is_reached(source_ops_of(context->settings)->compare(cursor, position));
    replay_update_column_filter(context, buf_span(known || at_end ? &from_records : &from_position),
                                buf_span(&from_position));
    buf_free(&from_records);
    buf_free(&from_position);
    free(cursor);
}

struct oldest_position {
    const struct source_ops *source;
    struct buf position;
};

static bool is_purged(void *oldest_position, const char *position)
{
    struct oldest_position *oldest = oldest_position;
    return oldest->source->compare(position, buf_text(&oldest->position)) == POSITION_BEFORE;
}

/* After a failure the steps stay until the next call. */
void feed_history_prune(const struct source_context *context)
{
    struct oldest_position oldest = { .source = source_ops_of(context->settings) };
    struct source_context query = { .settings = context->settings,
                                    .filter = context->filter,
                                    .cancel = context->cancel };
    struct buf effect = { 0 };
    struct error err;
    if (oldest.source->locate && undo_log_has_steps(context->history) &&
        oldest.source->locate(&query, NULL, &(struct seek){ .kind = SEEK_TO_OLDEST },
                              &oldest.position, &effect, &err) &&
        !undo_log_prune(context->history, context->undo_log, is_purged, &oldest, &err))
        log_failure(LOG_LEVEL_WARNING, context->settings->name, NULL, &err);
    buf_free(&oldest.position);
    buf_free(&effect);
}
