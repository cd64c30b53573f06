#include "instance/instance.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/config.h"
#include "instance/durable.h"
#include "instance/scope.h"
#include "protocol/alloc.h"
#include "snapshot/queue.h"

struct instance {
    struct instance_env env;
    struct instance_config config;
    size_t *config_users; /* how many instances share `config` */
    struct leadership *leadership;
    bool passive;
    struct canal_cursor *canal_cursor; /* the cluster's, else the config's */
    struct instance_state *stored;
    struct snapshot_queue *snapshots;
    struct shared_reader *shared;
    struct ring *ring;
    struct reader *reader;
    struct durable *durable; /* NULL unless the reader runs, and its source has a use for it */
    struct consumer *consumer;
    struct instance_stats stats;
    size_t references;
};

static void on_cursor_moved(void *instance, struct span position, struct span changes)
{
    consumer_move_cursor(instance_consumer(instance), position, changes);
}

static void wake_consumer(void *instance)
{
    consumer_wake(instance_consumer(instance));
}

static void start_reader(void *instance)
{
    instance_start(instance);
}

static void store_snapshot_request(void *stored, struct span changes)
{
    instance_state_change(stored, changes);
}

static void enter_election(struct instance *i)
{
    struct election_ops *ops = i->env.election_ops;
    i->leadership = ops ? ops->enter(ops, i->config.settings) : NULL;
    i->passive = i->leadership && !i->leadership->active;
    if (i->passive)
        return;
    if (i->leadership && i->leadership->canal_cursor)
        i->canal_cursor = canal_cursor_copy(i->leadership->canal_cursor);
    else
        i->canal_cursor = canal_cursor_copy(i->config.canal_cursor);
}

static struct instance *create(const struct instance_env *env, struct instance_config config,
                               size_t *config_users, struct shared_reader *shared)
{
    const struct instance_settings *s = config.settings;
    struct instance *i = xcalloc(1, sizeof *i);
    *i = (struct instance){
        .env = *env, .config = config, .config_users = config_users, .shared = shared
    };
    ++*config_users;
    enter_election(i);
    i->stored = state_get_instance(env->state, s->name);
    i->snapshots = snapshot_queue_new(store_snapshot_request, i->stored);
    i->ring = ring_new(&(struct ring_setup){
        .max_entries = (size_t)s->ring_entries,
        .max_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit,
        .moved = on_cursor_moved,
        .ready = wake_consumer,
        .arg = i,
    });
    i->consumer = consumer_new(&(struct consumer_setup){
        .loop = env->loop,
        .settings = s,
        .output = env->output_of ? env->output_of(env->output_arg, s) : NULL,
        .state = env->state,
        .stored = i->stored,
        .source = s->source->name,
        .canal_cursor = i->canal_cursor,
        .leadership = i->leadership,
        .passive = i->passive,
        .ring = i->ring,
        .snapshots = i->snapshots,
        .start_reader = start_reader,
        .arg = i,
    });
    consumer_open_output(i->consumer);
    if (!s->lazy)
        instance_start(i);
    return i;
}

struct instance *instance_new(const struct instance_env *env, struct instance_config config,
                              struct shared_reader *shared)
{
    return create(env, config, xcalloc(1, sizeof(size_t)), shared);
}

struct instance *instance_successor(struct instance *retired)
{
    return create(&retired->env, retired->config, retired->config_users, retired->shared);
}

bool instance_is_paused(const struct instance *i)
{
    struct state_row stored = instance_state_read(i->stored);
    bool paused = stored.paused;
    state_row_free(&stored);
    return paused;
}

void instance_start(struct instance *i)
{
    if (i->reader || i->passive)
        return;
    bool paused = instance_is_paused(i);
    if (paused)
        log_warning(i->config.settings->name,
                    "paused by an operator; run canalctl resume to continue");
    struct reader_setup setup = { .settings = i->config.settings,
                                  .canal_cursor = i->canal_cursor,
                                  .ring = i->ring,
                                  .spool_dir = i->env.state_dir,
                                  .shared = i->shared,
                                  .state = i->env.state,
                                  .instance_state = i->stored,
                                  .snapshots = i->snapshots,
                                  .changed = wake_consumer,
                                  .arg = i };
    i->stats.started_ms = clock_wall_ms();
    i->reader = reader_start(&setup, paused);
    i->durable = durable_new(i->env.loop, i->consumer, i->reader, instance_changelog(i));
    consumer_set_reader(i->consumer, i->reader);
}

void instance_pause(struct instance *i)
{
    instance_state_set_paused(i->stored, true);
    if (i->reader)
        reader_pause(i->reader, true);
    consumer_wake(i->consumer);
}

static bool reader_is_failing(struct reader *reader)
{
    struct reader_status status;
    reader_status(reader, &status);
    return status.state == READER_STOPPED || status.state == READER_RETRYING;
}

/* reader_pause makes a reader connect again, so one that works is left alone. */
void instance_resume(struct instance *i)
{
    bool was_paused = instance_is_paused(i);
    instance_state_set_paused(i->stored, false);
    if (i->reader && (was_paused || reader_is_failing(i->reader)))
        reader_pause(i->reader, false);
    consumer_resume(i->consumer);
    consumer_wake(i->consumer);
}

void instance_retire(struct instance *i)
{
    durable_free(i->durable);
    i->durable = NULL;
    consumer_retire(i->consumer);
    if (i->reader)
        reader_quit(i->reader);
}

bool instance_ended(struct instance *i)
{
    return i->references == 0 && (!i->reader || reader_ended(i->reader)) &&
           consumer_ended(i->consumer);
}

void instance_ref(struct instance *i)
{
    i->references++;
}

void instance_unref(struct instance *i)
{
    i->references--;
}

void instance_free(struct instance *i)
{
    durable_free(i->durable);
    reader_free(i->reader);
    consumer_free(i->consumer);
    free(i->stats.backlog.failure);
    ring_free(i->ring);
    snapshot_queue_free(i->snapshots);
    if (--*i->config_users == 0) {
        config_free_instance(i->config.settings);
        canal_cursor_free(i->config.canal_cursor);
        free(i->config_users);
    }
    canal_cursor_free(i->canal_cursor);
    free(i);
}

const struct leadership *instance_leadership(const struct instance *i)
{
    return i->leadership;
}

bool instance_is_passive(const struct instance *i)
{
    return i->passive;
}

const struct instance_settings *instance_settings(const struct instance *i)
{
    return i->config.settings;
}

struct instance_state *instance_stored_state(const struct instance *i)
{
    return i->stored;
}

struct shared_reader *instance_shared_reader(const struct instance *i)
{
    return i->shared;
}

struct changelog *instance_changelog(const struct instance *i)
{
    return shared_reader_changelog(i->shared);
}

char *instance_scope(const struct instance *i)
{
    struct state_row stored = instance_state_read(i->stored);
    const struct instance_settings *s = i->config.settings;
    char *scope = scope_new(s, stored.filter, s->output_needs.routing);
    state_row_free(&stored);
    return scope;
}

void instance_read_position(const struct instance *i, struct buf *position)
{
    size_t before = position->size;
    ring_last_checkpoint(i->ring, position);
    struct state_row stored = instance_state_read(i->stored);
    if (position->size == before && stored.cursor)
        buf_add_text(position, stored.cursor);
    state_row_free(&stored);
}

bool instance_is_replaying(const struct instance *i)
{
    return i->reader && reader_feed_stats(i->reader)->replaying;
}

void instance_source_position(const struct instance *i, struct buf *position)
{
    char *newest = instance_is_replaying(i) ? changelog_newest(instance_changelog(i), NULL) : NULL;
    if (newest)
        buf_add_text(position, newest);
    else
        instance_read_position(i, position);
    free(newest);
}

void instance_source_stats(const struct instance *i, struct source_stats *out)
{
    static const struct source_stats none;
    const struct source_stats *own = i->reader ? reader_source_stats(i->reader) : &none;
    const struct source_stats *shared = shared_reader_stats(i->shared);
    const struct source_stats *from = instance_is_replaying(i) ? shared : own;
    *out = (struct source_stats){
        .streaming = from->streaming,
        .on_standby = from->on_standby,
        .received_bytes =
            own->received_bytes + (i->config.settings->upstream ? 0 : shared->received_bytes),
        .contact_ms = from->contact_ms,
        .read_until_ms = from->read_until_ms,
        .before_first_change = from->before_first_change,
        .unarchived_ms = from->unarchived_ms,
        .skips = own->skips,
        .statements = own->statements,
        .held = from->held,
        .held_since_ms = from->held_since_ms,
    };
}

struct ring *instance_ring(const struct instance *i)
{
    return i->ring;
}

struct reader *instance_reader(const struct instance *i)
{
    return i->reader;
}

struct consumer *instance_consumer(const struct instance *i)
{
    return i->consumer;
}

struct instance_stats *instance_stats(struct instance *i)
{
    return &i->stats;
}
