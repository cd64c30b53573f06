/* State files keep these records.
 *
 *     "undo/range"    a line of base/kvline.h: see struct undo_range
 *     "undo/step/N"   seek (1) | from, 0 | to, 0 | the values before it, as in base/write_batch.h
 *                     N has a fixed width, so that the keys sort as the numbers do
 *     "undo/left"     such a step with all the records and no `to`, while a seek is under way
 *
 * A numbered step has a patch in place of a list's value (see is_list): how many bytes it shares
 * with the later value at its start (4) and at its end (4) | the bytes between those. */
#include "schema/undo_log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <zlib.h>

#include "base/kvline.h"
#include "base/text.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"

#define RANGE_KEY span_of("undo/range")
#define SAVED_KEY span_of("undo/left")

enum {
    PAGE_STEPS = 512, /* that are in memory at a time */
};

struct undo_range {
    /* The steps from stored to first are pruned, and yet to be removed. */
    uint64_t stored, first, end;
    char *since; /* where the segment of the first step begins */
    /* Of the records after the last step. A release that keeps no steps may have changed them. */
    uint64_t checksum;
};

struct undo_step {
    bool seek;
    const char *from, *to;
    struct span before;
};

struct step_key {
    char text[32];
};

/* Whether the undo log keeps the record. A seek discards schema overrides. Table ids change all the
 * time, and are found again. */
static bool is_logged(struct span key)
{
    return !history_key_lasts(key) && !history_key_starts(key, "id/") &&
           !history_key_starts(key, "order") && !history_key_starts(key, "skip/");
}

/* A table's foreign keys include one for each child, so whole values would take quadratic room. */
static bool is_list(struct span key)
{
    return history_key_starts(key, "foreign-keys/");
}

static void add_patch(struct buf *values, struct span key, struct span before, struct span after)
{
    size_t limit = after.data ? after.size : 0, head = 0, tail = 0;
    if (limit > before.size)
        limit = before.size;
    while (head < limit && before.data[head] == after.data[head])
        head++;
    while (head + tail < limit &&
           before.data[before.size - 1 - tail] == after.data[after.size - 1 - tail])
        tail++;
    struct buf patch = { 0 };
    buf_add_le(&patch, 4, head);
    buf_add_le(&patch, 4, tail);
    buf_add(&patch, before.data + head, before.size - head - tail);
    write_batch_add(values, key, buf_span(&patch));
    buf_free(&patch);
}

static void apply_patch(struct history *h, struct span key, struct span patch)
{
    struct span after = history_get(h, key);
    struct input c = input_over(patch);
    uint64_t head, tail;
    if (!input_le(&c, 4, &head) || !input_le(&c, 4, &tail) || head + tail > after.size)
        return;
    struct buf before = { 0 };
    if (head > 0)
        buf_add(&before, after.data, head);
    buf_add_span(&before, input_rest(&c));
    if (tail > 0)
        buf_add(&before, after.data + after.size - tail, tail);
    history_restore(h, key, buf_span(&before));
    buf_free(&before);
}

static void undo_step(struct history *h, const struct undo_step *step)
{
    struct span key, value;
    for (struct input c = input_over(step->before); write_batch_next(&c, &key, &value);) {
        if (value.data && is_list(key))
            apply_patch(h, key, value);
        else
            history_restore(h, key, value);
    }
}

static struct span step_key(struct step_key *key, uint64_t number)
{
    snprintf(key->text, sizeof key->text, UNDO_LOG_STEPS "%012" PRIu64, number);
    return span_of(key->text);
}

/* Returns false if the log has not been begun. The caller frees r->since. */
static bool range_load(const struct history *h, struct undo_range *r)
{
    struct span value = history_get(h, RANGE_KEY);
    *r = (struct undo_range){ 0 };
    if (!value.data)
        return false;
    char *line = text_copy(value);
    kvline_get_number(line, "stored", &r->stored);
    kvline_get_number(line, "first", &r->first);
    kvline_get_number(line, "end", &r->end);
    kvline_get_number(line, "checksum", &r->checksum);
    r->since = kvline_get(line, "since");
    free(line);
    return true;
}

/* Frees r->since. */
static void range_store(struct history *h, struct undo_range *r)
{
    struct buf line = { 0 };
    kvline_add_number(&line, "stored", r->stored);
    kvline_add_number(&line, "first", r->first);
    kvline_add_number(&line, "end", r->end);
    kvline_add_number(&line, "checksum", r->checksum);
    if (r->since)
        kvline_add(&line, "since", span_of(r->since));
    history_put(h, RANGE_KEY, buf_span(&line));
    buf_free(&line);
    free(r->since);
}

static void range_cut(struct undo_range *r, uint64_t first, const char *since)
{
    text_replace(&r->since, since);
    r->first = first;
}

bool undo_log_has_steps(const struct history *h)
{
    struct undo_range r;
    range_load(h, &r);
    free(r.since);
    return r.first < r.end;
}

bool undo_log_has_saved_state(const struct history *h)
{
    return history_get(h, SAVED_KEY).data != NULL;
}

static void step_add_head(struct buf *value, bool seek, struct span from, struct span to)
{
    buf_add_byte(value, seek);
    buf_add_span(value, from);
    buf_add_byte(value, 0);
    buf_add_span(value, to);
    buf_add_byte(value, 0);
}

static bool take_text(struct input *c, const char **text)
{
    *text = (const char *)c->at;
    return input_skip(c, strnlen(*text, c->left) + 1);
}

/* out points into h. */
static bool step_load(const struct history *h, struct span key, struct undo_step *out)
{
    struct input c = input_over(history_get(h, key));
    uint64_t seek;
    if (!input_le(&c, 1, &seek) || !take_text(&c, &out->from) || !take_text(&c, &out->to))
        return false;
    out->seek = seek != 0;
    out->before = input_rest(&c);
    return true;
}

void undo_log_copy_saved_state(const struct history *h, struct history *to)
{
    struct undo_step saved;
    if (step_load(h, SAVED_KEY, &saved))
        history_apply(to, saved.before);
}

/* A history's checksum is the exclusive or of its records'. */
static uint64_t checksum_of(struct span key, struct span value)
{
    return value.data ? crc32_z(crc32_z(0, key.data, key.size), value.data, value.size) : 0;
}

struct undo_collector {
    const struct history *other;
    struct buf *values; /* may be NULL */
    size_t count;
    uint64_t checksum;
};

static bool collect(void *collector, struct span key, struct span value)
{
    struct undo_collector *c = collector;
    if (!is_logged(key))
        return true;
    if (c->values)
        write_batch_add(c->values, key, value);
    c->count++;
    c->checksum ^= checksum_of(key, value);
    return true;
}

/* Collects a value that c->other does not have under that key, and sums up the difference. */
static bool collect_if_replaced(void *collector, struct span key, struct span value)
{
    struct undo_collector *c = collector;
    struct span now = history_get(c->other, key);
    bool same = now.data && value.data ? span_equal(now, value) : now.data == value.data;
    if (same || !is_logged(key))
        return true;
    c->checksum ^= checksum_of(key, now) ^ checksum_of(key, value);
    c->count++;
    if (value.data && is_list(key))
        add_patch(c->values, key, value, now);
    else
        write_batch_add(c->values, key, value);
    return true;
}

static bool collect_if_new(void *collector, struct span key, struct span value)
{
    const struct undo_collector *c = collector;
    (void)value;
    return history_get(c->other, key).data || collect(collector, key, (struct span){ 0 });
}

static struct undo_collector collect_all(struct history *h, struct buf *values)
{
    struct undo_collector c = { .values = values };
    history_each(h, span_of(""), collect, &c);
    return c;
}

void undo_log_begin(struct history *h, const char *position)
{
    if (history_get(h, RANGE_KEY).data)
        return;
    struct undo_collector all = collect_all(h, NULL);
    if (all.count > 0)
        range_store(h,
                    &(struct undo_range){ .since = xstrdup(position), .checksum = all.checksum });
}

void undo_log_leave(struct history *h, const char *position)
{
    struct buf saved = { 0 };
    step_add_head(&saved, true, span_of(position), span_of(""));
    struct undo_collector all = collect_all(h, &saved);
    if (all.count > 0 && position) {
        struct undo_range r;
        if (!range_load(h, &r) || r.checksum != all.checksum)
            range_cut(&r, r.end, position);
        range_store(h, &r);
        history_put(h, SAVED_KEY, buf_span(&saved));
    } else if (!undo_log_has_saved_state(h)) {
        undo_log_forget(h);
    }
    buf_free(&saved);
    history_reset(h);
}

void undo_log_forget(struct history *h)
{
    struct undo_range r;
    history_drop(h, SAVED_KEY);
    if (!range_load(h, &r))
        return;
    range_cut(&r, r.end, NULL);
    range_store(h, &r);
}

/* Of all the records that a seek saved, the step needs only those that differ now. */
static void add_seek(struct history *h, const struct undo_step *saved, struct span to,
                     struct buf *step)
{
    struct history *before = history_new();
    history_apply(before, saved->before);
    step_add_head(step, true, span_of(saved->from), to);
    history_each(before, span_of(""), collect_if_replaced,
                 &(struct undo_collector){ .other = h, .values = step });
    history_each(h, span_of(""), collect_if_new,
                 &(struct undo_collector){ .other = before, .values = step });
    history_free(before);
}

void undo_log_commit(struct history *h, struct span from, struct span to, struct buf *changes)
{
    struct undo_range r;
    struct undo_step saved;
    struct step_key key;
    struct buf step = { 0 };
    range_load(h, &r);
    if (!r.since) {
        r.since = text_copy(to);
        r.checksum = collect_all(h, NULL).checksum;
    } else if (step_load(h, SAVED_KEY, &saved)) {
        add_seek(h, &saved, to, &step);
        history_drop(h, SAVED_KEY);
        r.checksum = collect_all(h, NULL).checksum;
    } else {
        struct undo_collector replaced = { .other = h, .values = &step };
        step_add_head(&step, false, from, to);
        history_each_pending(h, collect_if_replaced, &replaced);
        r.checksum ^= replaced.checksum;
        if (replaced.count == 0)
            step.size = 0;
    }
    if (step.size > 0)
        write_batch_add(changes, step_key(&key, r.end++), buf_span(&step));
    for (; r.stored < r.first; r.stored++)
        write_batch_add(changes, step_key(&key, r.stored), (struct span){ 0 });
    range_store(h, &r);
    buf_free(&step);
}

struct steps {
    struct undo_log_store store;
    struct history *page;
    uint64_t page_first;
    bool failed;
    struct error *err;
};

/* out is valid until the next call. A step that waits for an acknowledgement is not stored yet. */
static bool steps_get(struct steps *steps, uint64_t number, struct undo_step *out)
{
    struct step_key key, end;
    uint64_t first = number - number % PAGE_STEPS;
    if (!steps->failed && (!steps->page || first != steps->page_first)) {
        history_free(steps->page);
        steps->page = history_new();
        steps->page_first = first;
        steps->failed =
            !steps->store.load(steps->store.arg, step_key(&key, first),
                               step_key(&end, first + PAGE_STEPS), steps->page, steps->err);
    }
    return !steps->failed && step_load(steps->page, step_key(&key, number), out);
}

/* The steps [first, end) lead from start to finish. */
struct undo_segment {
    uint64_t first, end;
    char *start, *finish;
};

static void set_start(struct undo_segment *s, const char *start)
{
    text_replace(&s->start, start);
}

/* Completes the segment that ends with s->end and s->finish. Returns the finish of the one before
 * it, or NULL. The log begins after any step that is not stored. */
static char *find_start(struct steps *steps, const struct undo_range *r, struct undo_segment *s)
{
    struct undo_step step;
    set_start(s, s->finish);
    for (s->first = s->end; s->first > r->first; s->first--) {
        if (!steps_get(steps, s->first - 1, &step))
            return NULL;
        set_start(s, step.seek ? step.to : step.from);
        if (step.seek)
            return xstrdup(step.from);
    }
    if (r->since)
        set_start(s, r->since);
    return NULL;
}

/* The newest comes first. */
static struct undo_segment *list_segments(struct steps *steps, const struct undo_range *r,
                                          const char *last, size_t *count)
{
    struct undo_segment *list = NULL;
    uint64_t end = r->end;
    *count = 0;
    for (char *finish = xstrdup(last); finish;) {
        list = xrealloc(list, *count + 1, sizeof *list);
        struct undo_segment *s = &list[(*count)++];
        *s = (struct undo_segment){ .end = end, .finish = finish };
        finish = find_start(steps, r, s);
        end = s->first - 1;
    }
    return list;
}

/* Newer segments come first, since an operator may have corrected a definition in them. */
static void choose_better_segment(const struct undo_log_search *search,
                                  const struct undo_segment *s, struct undo_segment *best,
                                  struct undo_log_match *m)
{
    void *arg = search->arg;
    unsigned kind = search->reached(arg, search->target, NULL, s->finish)  ? UNDO_MATCH_EARLIER
                    : search->reached(arg, search->target, NULL, s->start) ? UNDO_MATCH_EXACT
                                                                           : UNDO_MATCH_LATER;
    bool better = kind > m->kind;
    if (kind == m->kind)
        better = kind == UNDO_MATCH_LATER ? !search->reached(arg, s->start, NULL, best->start)
                                          : !search->reached(arg, best->finish, NULL, s->finish);
    if (better && search->in_log(arg, s->finish)) {
        *best = *s;
        m->kind = kind;
    }
}

static void visit_values(const struct undo_log_search *search, struct span values)
{
    struct span key, value;
    for (struct input c = input_over(values); write_batch_next(&c, &key, &value);) {
        if (value.data && !is_list(key))
            search->visit(search->arg, key, value);
    }
}

/* Visits what was replaced after the target. saved is the step that ends the newest segment, and
 * NULL for any other. */
static void visit_segment(struct steps *steps, const struct undo_segment *s,
                          const struct undo_step *saved, const struct undo_log_search *search)
{
    struct undo_step step;
    if (search->reached(search->arg, search->target, NULL, s->finish) ||
        !search->in_log(search->arg, s->finish))
        return;
    if (saved)
        visit_values(search, saved->before);
    else if (steps_get(steps, s->end, &step))
        visit_values(search, step.before);
    for (uint64_t n = s->end; n > s->first && steps_get(steps, n - 1, &step) &&
                              !search->reached(search->arg, search->target, NULL, step.to);
         n--)
        visit_values(search, step.before);
}

/* m->history is the state after the step before `end`. */
static void rewind_to(struct steps *steps, uint64_t end, const struct undo_segment *s,
                      const struct undo_log_search *search, struct undo_log_match *m)
{
    struct undo_step step;
    for (; end > s->end && steps_get(steps, end - 1, &step); end--)
        undo_step(m->history, &step);
    if (m->kind == UNDO_MATCH_EARLIER) {
        m->position = xstrdup(s->finish);
        return;
    }
    history_each(m->history, span_of(""), search->visit, search->arg);
    for (; end > s->first && steps_get(steps, end - 1, &step); end--) {
        if (search->reached(search->arg, search->target, step.from, step.to)) {
            m->kind = UNDO_MATCH_EXACT;
            break;
        }
        undo_step(m->history, &step);
    }
    if (m->kind == UNDO_MATCH_LATER)
        m->position = xstrdup(s->start);
}

bool undo_log_find(const struct history *h, struct undo_log_store store,
                   const struct undo_log_search *search, struct undo_log_match *out,
                   struct error *err)
{
    struct undo_step saved;
    struct undo_range r;
    *out = (struct undo_log_match){ 0 };
    if (!store.load || !step_load(h, SAVED_KEY, &saved))
        return true;
    range_load(h, &r);
    struct steps steps = { .store = store, .err = err };
    size_t count;
    struct undo_segment *segments = list_segments(&steps, &r, saved.from, &count), best = { 0 };
    for (size_t i = 0; i < count && out->kind != UNDO_MATCH_EXACT; i++)
        choose_better_segment(search, &segments[i], &best, out);
    if (out->kind != UNDO_MATCH_NONE) {
        for (size_t i = count; i-- > 0;)
            visit_segment(&steps, &segments[i], i == 0 ? &saved : NULL, search);
        out->history = history_new();
        history_apply(out->history, saved.before);
        rewind_to(&steps, r.end, &best, search, out);
    }
    for (size_t i = 0; i < count; i++) {
        free(segments[i].start);
        free(segments[i].finish);
    }
    free(segments);
    history_free(steps.page);
    free(r.since);
    return !steps.failed;
}

void undo_log_match_clear(struct undo_log_match *m)
{
    history_free(m->history);
    free(m->position);
    *m = (struct undo_log_match){ 0 };
}

/* A seek's step leads back to the segment before it, and any other to the positions before its own.
 */
bool undo_log_prune(struct history *h, struct undo_log_store store,
                    bool (*purged)(void *arg, const char *position), void *arg, struct error *err)
{
    if (!store.load || !undo_log_has_steps(h))
        return true;
    struct undo_range r;
    struct undo_step step;
    struct steps steps = { .store = store, .err = err };
    range_load(h, &r);
    while (r.first < r.end && steps_get(&steps, r.first, &step) &&
           purged(arg, step.seek ? step.from : step.to))
        range_cut(&r, r.first + 1, step.to);
    range_store(h, &r);
    history_free(steps.page);
    return !steps.failed;
}
