#include "ctl/verify_repair.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>
#include <time.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/utf8.h"
#include "ctl/control_client.h"
#include "ctl/print.h"
#include "ctl/verify_report.h"
#include "protocol/alloc.h"

enum {
    POLL_MS = 100,
    REPAIR_KEYS = 1000,
    REPAIR_ROUNDS = 10,                     /* for keys that move between shards */
    REPAIR_BYTES = CONTROL_MAX_REQUEST / 8, /* JSON may take six bytes for one */
};

static void sleep_ms(int64_t ms)
{
    nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

static json_t *request_for(const struct verify_options *o, const char *command)
{
    return control_pack("{ss so}", "command", command, "instance", control_text(o->instance));
}

/* "watch" spares the source a backlog query for each question. */
json_t *repair_instance_status(const struct verify_options *o)
{
    struct control_client control = { 0 };
    json_t *request = request_for(o, "status"), *status = NULL;
    control_set(request, "watch", json_true());
    if (control_client_ask(&control, o->conf_dir, request))
        status = json_incref(json_array_get(json_object_get(control.reply, "instances"), 0));
    control_client_drop(&control);
    json_decref(request);
    return status;
}

/* Whether all changes older than age_ms are acknowledged. lag_ms is the age of the oldest change
 * that is not. A quiet source counts as having nothing new, which is certain only up to the last
 * contact with it. */
static bool has_caught_up(const json_t *status, int64_t age_ms)
{
    int64_t silence_ms = control_get_count(json_object_get(status, "source"), "contact_age_ms");
    return control_get_count(status, "lag_ms") <= age_ms && silence_ms >= 0 &&
           silence_ms + control_get_count(status, "read_lag_ms") <= age_ms;
}

static bool is_halted(const char *state)
{
    return strcmp(state, "paused") == 0 || strcmp(state, "stopped") == 0;
}

bool repair_wait_for_stream(const struct verify_options *o)
{
    for (int64_t began = clock_ms();; sleep_ms(POLL_MS)) {
        int64_t waited = clock_ms() - began;
        json_t *status = repair_instance_status(o);
        const char *state = control_get_text(status, "state");
        bool caught_up = !state || strcmp(state, "lazy") == 0 || has_caught_up(status, waited);
        bool gave_up = !caught_up && (waited >= o->wait_ms || is_halted(state));
        if (gave_up) {
            verify_report_erase_progress();
            print_note("the instance is %s and has not caught up, so lag cannot be told from "
                       "damage. See canalctl status.",
                       state);
        }
        json_decref(status);
        if (caught_up)
            sleep_ms(o->settle_ms);
        if (caught_up || gave_up)
            return caught_up;
    }
}

static bool can_repair(const struct table_pair *p)
{
    return p->key_count > 0 && !p->other_key;
}

/* The scratch database gets the normalized key and the source's text of it, as two values. Without
 * a text, one is made from the normalized key. A key with a NULL is no key of the source's. */
static bool store_key(const struct verify *v, const struct table_pair *p,
                      const struct verify_difference *d, struct span text, struct error *err)
{
    struct buf key = { 0 };
    struct span rest = buf_span(&d->candidate->key);
    bool has_no_null = true;
    tuple_add(&key, (struct db_value){ DB_VALUE_BYTES, rest });
    size_t data_start = tuple_begin(&key);
    buf_add_span(&key, text);
    for (size_t i = 0; text.size == 0 && i < p->key_count; i++) {
        struct db_value value = tuple_take(&rest);
        has_no_null &= value.form != DB_VALUE_NULL;
        normalize_add_text_form(&key, &p->normalizers[i], SOURCE, value, 0);
    }
    tuple_end(&key, data_start, DB_VALUE_BYTES);
    bool good = !has_no_null || scratch_db_add_repair(v->scratch_db, (size_t)(p - v->pairs),
                                                      d->rows[SOURCE] > 0, buf_span(&key), err);
    buf_free(&key);
    return good;
}

bool repair_add_key(const struct verify *v, const struct table_pair *p,
                    const struct verify_difference *d, struct error *err)
{
    if (!can_repair(p) || d->verdict == VERDICT_UNSETTLED || d->verdict == VERDICT_COLLISION)
        return true;
    if (d->rows[SOURCE] <= 1)
        return store_key(v, p, d, buf_span(&d->candidate->key_text[SOURCE]), err);
    for (struct span rest = d->source_keys; rest.size > 0;) {
        struct span text = rest;
        for (size_t i = 0; i < p->key_count; i++)
            tuple_take(&rest);
        text.size -= rest.size;
        if (!store_key(v, p, d, text, err))
            return false;
    }
    return true;
}

struct repair_batch {
    const struct verify_options *options;
    struct other_tables *others;
    struct table_pair *pair;
    struct key_location *keys; /* room for REPAIR_KEYS */
    size_t count, bytes;
    struct control_client control;
    uint64_t spared;              /* keys that are not deleted, since another table has them */
    const struct db_table *owner; /* one of those tables */
};

static bool await_repair(struct repair_batch *batch, int64_t id, struct error *err)
{
    json_t *request = request_for(batch->options, "snapshot");
    control_set(request, "action", control_text("wait"));
    control_set(request, "id", control_count(id));
    control_client_drop(&batch->control);
    bool good = control_client_ask(&batch->control, batch->options->conf_dir, request);
    while (good && !control_get_flag(batch->control.reply, "ended"))
        good = control_client_receive(&batch->control);
    json_decref(request);
    const char *state = good ? control_get_text(batch->control.reply, "state") : NULL;
    if (!good || (state && strcmp(state, "done") == 0))
        return good;
    const json_t *failure = json_object_get(batch->control.reply, "trouble");
    const char *cause = control_get_text(failure, "cause"),
               *remedy = control_get_text(failure, "remedy");
    error_set(err, "the repair of %s.%s has not been carried out: %s",
              batch->pair->tables[SOURCE].def.schema, batch->pair->tables[SOURCE].def.name,
              cause ? cause : "it was cancelled");
    return error_hint(err, "%s", remedy ? remedy : "");
}

static json_t *key_as_json(const struct table_pair *shard, struct span key)
{
    json_t *values = control_pack("[]");
    struct buf text = { 0 }, scratch = { 0 };
    for (size_t i = 0; key.size > 0; i++) {
        struct db_value value = tuple_take(&key);
        if (value.form == DB_VALUE_TEXT)
            value.data = db_actual_text(shard->conns[SOURCE], shard->columns[SOURCE][i], value.data,
                                        &scratch);
        text.size = 0;
        (value.form == DB_VALUE_BYTES ? hex_add : utf8_add_repaired)(&text, value.data);
        control_append(values, json_stringn(buf_text(&text), text.size));
    }
    buf_free(&text);
    buf_free(&scratch);
    return values;
}

/* Has the daemon repair, as rows of `table`, the keys whose shard is found_in, and waits for
 * that. found_in is NULL for the keys that no shard has. */
static bool send_keys(struct repair_batch *batch, const struct table_pair *table,
                      const struct table_pair *found_in, struct error *err)
{
    json_t *request = request_for(batch->options, "repair");
    json_t *columns = control_pack("[]"), *keys = control_pack("[]");
    for (size_t i = 0; i < table->key_count; i++)
        control_append(columns, control_text(table->columns[SOURCE][i]->name));
    for (const struct key_location *k = batch->keys; k < batch->keys + batch->count; k++) {
        if (k->shard == found_in)
            control_append(keys, key_as_json(table, buf_span(&k->candidate.key_text[SOURCE])));
    }
    control_set(request, "schema", control_text(table->tables[SOURCE].def.schema));
    control_set(request, "table", control_text(table->tables[SOURCE].def.name));
    control_set(request, "columns", columns);
    control_set(request, "keys", keys);
    control_client_drop(&batch->control);
    bool good = json_array_size(keys) == 0 ||
                (control_client_ask(&batch->control, batch->options->conf_dir, request) &&
                 await_repair(batch, control_get_count(batch->control.reply, "snapshot"), err));
    json_decref(request);
    return good;
}

/* Locates the keys of batch again, and keeps only those that are now in another shard. */
static bool keep_moved_keys(struct repair_batch *batch, struct error *err)
{
    struct key_location *before = xcalloc(batch->count, sizeof *before);
    memcpy(before, batch->keys, batch->count * sizeof *before);
    bool good = recheck_locate_keys(batch->pair, batch->keys, batch->count, err);
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->keys[i].shard != before[i].shard)
            batch->keys[kept++] = batch->keys[i];
        else
            recheck_candidate_free(&batch->keys[i].candidate);
    }
    batch->count = kept;
    free(before);
    return good;
}

/* Fails if the instance is paused or stopped. It would store the request and carry it out later,
 * when nothing checks whether the keys have moved. */
static bool check_running(const struct repair_batch *batch, struct error *err)
{
    json_t *status = repair_instance_status(batch->options);
    const char *state = control_get_text(status, "state");
    bool halted = state && is_halted(state);
    if (halted) {
        error_set(err, "shards are not repaired while the instance is %s", state);
        error_hint(err, "Run canalctl resume %s, and then this command again.",
                   batch->options->instance);
    }
    json_decref(status);
    return !halted;
}

/* The daemon reads a key in one table, and sends a DELETE if it is not there. If another shard has
 * got the key meanwhile, the copy loses a row. So each key is sought again afterwards, and sent
 * once more if it has moved. */
static bool send_to_shards(struct repair_batch *batch, struct error *err)
{
    struct table_pair *first = batch->pair;
    if (!check_running(batch, err) || !recheck_locate_keys(first, batch->keys, batch->count, err))
        return false;
    for (int round = 0; round < REPAIR_ROUNDS && batch->count > 0; round++) {
        bool good = send_keys(batch, first, NULL, err);
        for (const struct table_pair *shard = first; good && shard; shard = shard->next_shard)
            good = send_keys(batch, shard, shard, err);
        if (!good || !keep_moved_keys(batch, err))
            return false;
    }
    if (batch->count == 0)
        return true;
    error_set(err, "keys keep moving between the shards of %s", first->tables[TARGET].def.name);
    return error_hint(err, "Run canalctl verify --repair again when they are at rest.");
}

static void drop_keys(struct repair_batch *batch)
{
    while (batch->count > 0)
        recheck_candidate_free(&batch->keys[--batch->count].candidate);
    batch->bytes = 0;
}

/* Drops the keys whose DELETE might remove the row of a shard that was not compared. */
static bool spare_other_shards(struct repair_batch *batch, struct error *err)
{
    if (batch->pair->verdicts[VERDICT_EXTRA] == 0)
        return true;
    const struct db_table **owners = xcalloc(batch->count, sizeof(struct db_table *));
    bool good =
        other_tables_search(batch->others, batch->pair, batch->keys, batch->count, owners, err) &&
        recheck_locate_keys(batch->pair, batch->keys, batch->count, err);
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (owners[i] && !batch->keys[i].shard) {
            batch->owner = owners[i];
            batch->spared += good;
            recheck_candidate_free(&batch->keys[i].candidate);
        } else {
            batch->keys[kept] = batch->keys[i];
            batch->keys[kept++].shard = NULL;
        }
    }
    batch->count = kept;
    free(owners);
    return good;
}

static void print_spared(const struct repair_batch *batch)
{
    const struct table *t = &batch->owner->def;
    const char *copy = batch->pair->tables[TARGET].def.name;
    print_note(
        "%" PRIu64 " of the extra rows of %s are not deleted, since a table that may be one of "
        "its shards has their keys, such as %s.%s. If it is one, name it too, and give it that "
        "copy with --map. If not, leave it out with --map %s.%s=",
        batch->spared, copy, t->schema, t->name, t->schema, t->name);
}

static bool flush_keys(struct repair_batch *batch, struct error *err)
{
    bool good = spare_other_shards(batch, err);
    size_t count = batch->count;
    if (good && batch->pair->next_shard)
        good = send_to_shards(batch, err);
    else if (good)
        good = send_keys(batch, batch->pair, NULL, err);
    batch->pair->resent += good ? count : 0;
    drop_keys(batch);
    return good;
}

static bool add_key(void *arg, struct span stored, struct error *err)
{
    struct repair_batch *batch = arg;
    struct key_location *k = &batch->keys[batch->count++];
    *k = (struct key_location){ 0 };
    buf_add_span(&k->candidate.key, tuple_take(&stored).data);
    buf_add_span(&k->candidate.key_text[SOURCE], tuple_take(&stored).data);
    batch->bytes += k->candidate.key_text[SOURCE].size;
    if (batch->count < REPAIR_KEYS && batch->bytes < REPAIR_BYTES)
        return true;
    return flush_keys(batch, err);
}

static int repair_table(const struct verify_options *o, struct verify *v, size_t index)
{
    struct error err;
    struct repair_batch batch = { .options = o,
                                  .others = &v->others,
                                  .pair = &v->pairs[index],
                                  .keys = xcalloc(REPAIR_KEYS, sizeof *batch.keys) };
    bool good = scratch_db_repairs(v->scratch_db, index, add_key, &batch, &err) &&
                (batch.count == 0 || flush_keys(&batch, &err));
    if (batch.spared > 0)
        print_spared(&batch);
    int status = good || batch.control.error ? control_client_close(&batch.control)
                                             : print_fail(EX_UNAVAILABLE, &err);
    control_client_drop(&batch.control);
    drop_keys(&batch);
    free(batch.keys);
    return status;
}

int repair_resend(const struct verify_options *o, struct verify *v)
{
    int status = EX_OK;
    for (size_t i = 0; i < v->count; i++) {
        const struct table_pair *p = &v->pairs[i];
        int own = repair_table(o, v, i);
        status = status == EX_OK ? own : status;
        if (can_repair(p) && p->verdicts[VERDICT_COLLISION])
            print_note("the keys that are in several shards of %s are not repaired: make them "
                       "unique in the source",
                       p->tables[TARGET].def.name);
        if (!can_repair(p) && table_pair_differs(p))
            print_note("%s.%s is not repaired, since %s", p->tables[SOURCE].def.schema,
                       p->tables[SOURCE].def.name,
                       p->key_count ? "it was not compared by its own key" : "it has no key");
    }
    return status;
}
