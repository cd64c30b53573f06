#include "admin/backlog.h"

#include <stdlib.h>

#include "admin/cmd.h"
#include "admin/health.h"
#include "base/clock.h"
#include "base/map.h"
#include "instance/sources.h"
#include "protocol/alloc.h"

enum {
    AT_ONCE = 16,      /* many instances may share one server */
    OVERDUE_MS = 1500, /* after this, nobody waits for it */
    GIVE_UP_MS = 10 * 1000,
    /* For the sake of health: how often, and from what lag a cursor counts as held back. */
    HELD_BACK_EVERY_MS = 5000,
    CAUGHT_UP_EVERY_MS = 60 * 1000,
    FAILING_EVERY_MS = 60 * 1000,
    HELD_BACK_LAG_MS = 1000,
};

static const char no_answer[] = "the source has not answered";

struct surveyor {
    struct task task;
    struct buf read;
    uint64_t seeks_before;
    struct survey result;
    bool reading; /* if not, unread is brought up to date */
    struct unread_note unread;
    struct error err;
    bool good;
};

/* The oldest unread change stays the same while the position does, so it is looked for only once.
 */
static void find_oldest_unread(struct surveyor *s, const struct probe *probe, int64_t began_ms)
{
    struct unread_note *unread = &s->unread;
    int64_t bytes = s->good ? s->result.unread_bytes : -1;
    if (unread->oldest_ms > 0)
        return;
    if (bytes <= 0) {
        unread->empty = bytes == 0;
    } else if ((bytes != unread->bytes || !unread->empty) && clock_ms() >= unread->retry_ms) {
        struct source_context context = { .settings = probe->settings, .stop = probe->stop };
        struct error unused;
        int64_t time_ms;
        bool asked = sources_for(probe->settings)
                         ->next_change_time(&context, buf_text(&s->read), &time_ms, &unused);
        unread->oldest_ms = asked ? time_ms : 0;
        unread->empty = asked && time_ms == 0;
        unread->retry_ms = asked ? 0 : clock_ms() + FAILING_EVERY_MS;
    }
    unread->bytes = bytes;
    if (unread->empty)
        unread->empty_at_ms = began_ms;
}

static void work(struct task *t)
{
    struct surveyor *s = (struct surveyor *)t;
    struct probe probe = command_probe(t);
    const char *read = s->read.size > 0 ? buf_text(&s->read) : t->facts.cursor;
    int64_t began_ms = clock_wall_ms();
    s->good = probe_survey(&probe, read, &s->result, &s->err);
    if (!s->reading)
        find_oldest_unread(s, &probe, began_ms);
    if (!s->good && stop_requested(t->stop))
        error_set(&s->err, no_answer);
}

static void start_next(struct desk *desk);

static bool step(struct task *t)
{
    struct surveyor *s = (struct surveyor *)t;
    struct notes *notes = instance_notes(t->instance);
    free(notes->survey.failure);
    if (!s->good) /* no news is no cure */
        s->result.restart =
            notes->survey.asked_ms ? notes->survey.result.restart : (struct error){ 0 };
    notes->survey = (struct survey_note){
        .asked_ms = notes->seeks == s->seeks_before ? notes->survey.running_since_ms : 0,
        .result = s->result,
        .misses_cursor = s->good && t->facts.cursor && s->result.unacked_bytes < 0,
        .failure = s->good ? NULL : xstrdup(s->err.cause),
    };
    notes->unread = s->unread;
    buf_free(&s->read);
    t->desk->surveys--;
    start_next(t->desk);
    return true;
}

static void note_position(struct surveyor *s, struct instance *i)
{
    struct vitals v;
    vitals_take(i, VITALS_STALL_MS, &v);
    s->reading = !vitals_resume_position(i, &v, &s->read);
    if (s->reading)
        ring_last_mark(instance_ring(i), &s->read);
    else
        s->unread.position_hash = map_hash(buf_span(&s->read));
    if (s->unread.position_hash == instance_notes(i)->unread.position_hash)
        s->unread = instance_notes(i)->unread;
}

static void start(struct desk *desk, struct instance *i)
{
    static const struct task_kind kind = { "survey", sizeof(struct surveyor), SIZE_MAX, work,
                                           step };
    struct notes *notes = instance_notes(i);
    struct surveyor *s = task_new(desk, &kind, NULL, NULL, i);
    desk->surveys++;
    desk->survey_started_ms = notes->survey.running_since_ms = clock_ms();
    notes->survey.queued_since_ms = 0;
    s->seeks_before = notes->seeks;
    error_set(&s->err, "no thread could be started");
    note_position(s, i);
    task_nudge_in(&s->task, GIVE_UP_MS);
    task_start(&s->task);
}

static void start_next(struct desk *desk)
{
    struct instance *next = NULL;
    int64_t earliest_ms = INT64_MAX;
    for (size_t n = 0; !desk->closing && n < fleet_count(desk->daemon.fleet); n++) {
        struct instance *i = fleet_at(desk->daemon.fleet, n);
        int64_t queued_ms = instance_notes(i)->survey.queued_since_ms;
        if (queued_ms != 0 && queued_ms < earliest_ms) {
            next = i;
            earliest_ms = queued_ms;
        }
    }
    if (next)
        start(desk, next);
}

static bool has_cursor(struct instance *i)
{
    if (instance_standby(i))
        return false;
    struct ledger_facts facts = ledger_read(instance_ledger(i));
    bool stored = facts.cursor != NULL;
    ledger_facts_free(&facts);
    return stored;
}

bool survey_refresh(struct desk *desk, struct instance *i, int64_t since_ms)
{
    struct survey_note *note = &instance_notes(i)->survey;
    if ((note->asked_ms != 0 && note->asked_ms >= since_ms) ||
        (!instance_reader(i) && !has_cursor(i)))
        return false;
    if (note->running_since_ms != 0)
        return clock_ms() - note->running_since_ms < OVERDUE_MS;
    if (desk->surveys < AT_ONCE)
        start(desk, i);
    else if (note->queued_since_ms == 0)
        note->queued_since_ms = clock_ms();
    return clock_ms() - desk->survey_started_ms < OVERDUE_MS;
}

/* Without a client, not even filtered work may move the cursor. */
bool survey_refresh_health(struct desk *desk, struct instance *i)
{
    struct vitals v;
    vitals_take(i, VITALS_STALL_MS, &v);
    if (v.state == VITALS_STOPPED || v.state == VITALS_RETRYING) {
        /* The verdict is certain, so this one is only for the lag. A stop asks for a new one. */
        int64_t failed_ms = clock_wall_ms() - v.reader.failed_at_ms;
        bool is_new = v.state == VITALS_STOPPED && failed_ms >= 0 && failed_ms < FAILING_EVERY_MS;
        survey_refresh(desk, i, clock_ms() - (is_new ? failed_ms : FAILING_EVERY_MS));
        return false;
    }
    bool served = instance_settings(i)->kafka || !LIST_EMPTY(&instance_notes(i)->visitors);
    bool caught_up = v.state == VITALS_STREAMING && served && !v.trouble &&
                     v.lag_ms < HELD_BACK_LAG_MS && v.progress->held == 0;
    return survey_refresh(desk, i,
                          clock_ms() - (caught_up ? CAUGHT_UP_EVERY_MS : HELD_BACK_EVERY_MS));
}

static bool is_recent(const struct survey_note *note)
{
    return note->asked_ms != 0 && clock_ms() - note->asked_ms < VITALS_SURVEY_MS;
}

struct survey survey_recent(struct instance *i)
{
    const struct survey_note *note = &instance_notes(i)->survey;
    return is_recent(note) && !note->failure ? note->result : survey_unknown();
}

bool survey_misses_cursor(struct instance *i)
{
    const struct survey_note *note = &instance_notes(i)->survey;
    return is_recent(note) && note->misses_cursor;
}

const char *survey_failure(struct instance *i)
{
    const struct survey_note *note = &instance_notes(i)->survey;
    if (note->running_since_ms != 0 && clock_ms() - note->running_since_ms >= OVERDUE_MS)
        return no_answer;
    return is_recent(note) ? note->failure : NULL;
}
