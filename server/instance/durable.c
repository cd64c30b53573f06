#include "instance/durable.h"

#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/text.h"
#include "protocol/alloc.h"

enum {
    INTERVAL_MS = 100 /* also the least time between two syncs that this module asks for */
};

struct durable {
    struct consumer *consumer;
    struct reader *reader;
    struct changelog *log;
    struct event *timer;
    char *position;     /* the cursor as it was last seen, or NULL */
    uint64_t write_seq; /* of the write that stores position, or a later one */
    bool reported;      /* position has been passed to the source */
    uint64_t restarts;  /* reader_restart_count, when position was seen */
};

/* Replaces *cursor with any earlier one of a follower. Returns false if one cannot be compared. */
static bool go_back_to_slowest(const struct durable *d, char **cursor)
{
    const struct source_ops *source = source_ops_of(consumer_settings(d->consumer));
    size_t count;
    struct changelog_member *members = changelog_members(d->log, &count);
    bool known = count > 0;
    for (const struct changelog_member *m = members; count > 1 && m < members + count; m++) {
        enum position_order order = m->cursor ? source->compare(m->cursor, *cursor) : POSITION_SAME;
        known &= order != POSITION_INCOMPARABLE;
        if (order == POSITION_BEFORE)
            text_replace(cursor, m->cursor);
    }
    changelog_free_members(members, count);
    return known;
}

static void request_write_if_moved(struct durable *d)
{
    struct state_row stored = instance_state_read(consumer_stored_state(d->consumer));
    const char *source = consumer_settings(d->consumer)->source->name;
    bool own = stored.cursor && stored.source && strcmp(stored.source, source) == 0;
    if (own && go_back_to_slowest(d, &stored.cursor) &&
        (!d->position || strcmp(d->position, stored.cursor) != 0)) {
        text_replace(&d->position, stored.cursor);
        d->write_seq = state_request_write(consumer_daemon_state(d->consumer));
        d->reported = false;
    }
    state_row_free(&stored);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct durable *d = arg;
    (void)fd;
    (void)what;
    /* After a seek, the write may hold a cursor that lies before position. */
    if (d->restarts != reader_restart_count(d->reader)) {
        d->restarts = reader_restart_count(d->reader);
        free(d->position);
        d->position = NULL;
    }
    /* A cluster also confirms a write that it has dropped because this server's term is over, so
     * consumer_serving is called after state_has_stored. */
    if (d->position && !d->reported &&
        state_has_stored(consumer_daemon_state(d->consumer), d->write_seq) &&
        consumer_serving(d->consumer))
        d->reported = reader_report_durable(d->reader, d->position);
    if (!d->position || d->reported)
        request_write_if_moved(d);
}

struct durable *durable_new(struct event_base *loop, struct consumer *consumer,
                            struct reader *reader, struct changelog *log)
{
    if (consumer_settings(consumer)->upstream ||
        !source_ops_of(consumer_settings(consumer))->durable)
        return NULL;
    struct durable *d = xmalloc(sizeof *d);
    *d = (struct durable){ .consumer = consumer, .reader = reader, .log = log };
    d->timer = xcheck(event_new(loop, -1, EV_PERSIST, on_timer, d));
    clock_set_timer(d->timer, INTERVAL_MS);
    return d;
}

void durable_free(struct durable *d)
{
    if (!d)
        return;
    event_free(d->timer);
    free(d->position);
    free(d);
}
