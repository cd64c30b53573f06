#include "admin/seek_changelog.h"

#include <stdlib.h>

#include "base/kvline.h"
#include "instance/feed.h"
#include "instance/scope.h"
#include "store/changelog_reader.h"

struct form_target {
    const struct source_ops *source;
    const struct seek *seek;
};

static enum position_order compare_with_form(void *form_target, const char *position)
{
    const struct form_target *t = form_target;
    return t->source->compare_form(position, t->seek);
}

static char *scope_of(const struct seek_destination *d)
{
    return scope_new(d->settings, d->stored->filter, d->settings->output_needs.routing);
}

struct kept_target seek_changelog_find(const struct seek_destination *d, const char *cursor,
                                       const struct seek *seek)
{
    const struct source_ops *source = source_ops_of(d->settings);
    struct kept_target kept = { 0 };
    bool by_form = seek->kind == SEEK_TO_FORM;
    if (!d->changelog || !source->mark_seek || seek->kind == SEEK_TO_END ||
        (by_form && !source->compare_form) || !changelog_load(d->changelog, &(struct error){ 0 }))
        return kept;
    /* Entries have whole seconds. */
    struct changelog_target target = { seek->kind == SEEK_TO_TIME ? seek->time_ms / 1000 * 1000 : 0,
                                       by_form ? compare_with_form : NULL,
                                       &(struct form_target){ source, seek } };
    char *scope = scope_of(d);
    kept.position = changelog_locate(&(struct changelog_query){ d->changelog, .wanted = scope },
                                     &target, &kept.exact);
    char *on_disk = kept.position
                        ? changelog_reach(d->changelog, scope, kept.position, CHANGELOG_ON_DISK)
                        : NULL;
    if (kept.position && seek->kind == SEEK_TO_TIME && source->position_time) {
        int64_t time_ms = source->position_time(kept.position);
        kept.exact |= time_ms > 0 && time_ms <= target.time_ms;
    }
    if (seek->kind != SEEK_TO_OLDEST && !kept.exact) { /* a target is met, or refused */
        free(kept.position);
        kept.position = NULL;
    }
    kept.needs_no_source = kept.position && kept.exact && on_disk && cursor &&
                           source->compare(kept.position, cursor) == POSITION_BEFORE;
    free(on_disk);
    free(scope);
    return kept;
}

/* Whether the records that go on from `from` end at the cursor, and short of `to`: a seek there
 * would lead back to the gap at which the destination has stopped. */
static bool leads_to_gap(const struct seek_destination *d, const char *from, const char *to)
{
    const struct source_ops *source = source_ops_of(d->settings);
    char *scope = scope_of(d), *reach = changelog_reach(d->changelog, scope, from, CHANGELOG_ALL);
    const char *end = reach ? reach : from;
    bool stops = !position_is_reached(source->compare(end, to)) && d->stored->cursor &&
                 source->compare(end, d->stored->cursor) == POSITION_SAME;
    free(reach);
    free(scope);
    return stops;
}

bool seek_changelog_is_better(const struct seek_destination *d, const struct kept_target *kept,
                              const char *located)
{
    if (!kept->position || !located)
        return kept->position != NULL;
    return !kept->exact &&
           source_ops_of(d->settings)->compare(kept->position, located) == POSITION_BEFORE &&
           !leads_to_gap(d, kept->position, located);
}

void seek_changelog_plan(const struct seek_destination *d, const char *cursor,
                         const struct kept_target *kept, struct seek_plan *out)
{
    const struct source_ops *source = source_ops_of(d->settings);
    enum position_order order = cursor ? source->compare(kept->position, cursor) : POSITION_SAME;
    out->position.size = out->effect.size = 0;
    source->mark_seek(kept->position, &out->position);
    kvline_add_number(&out->position, FEED_SEEK_WORD, 1);
    out->in_changelog = true;
    out->skips = order == POSITION_AFTER || order == POSITION_INCOMPARABLE;
    buf_add_text(&out->effect, kept->exact
                                   ? "The change log has this position."
                                   : "This is the oldest position that the change log has.");
    if (out->skips)
        buf_add_text(&out->effect, " The changes from the cursor up to it are skipped.");
    else if (order == POSITION_BEFORE)
        buf_add_text(&out->effect, " The changes from there to the cursor are delivered again.");
}
