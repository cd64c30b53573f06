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

static void pause_for(int64_t ms)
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

/* The lag is the age of the oldest change that is not acknowledged. It takes a quiet source to have
 * nothing new, which is only sure up to the source's last word. */
static bool has_passed(const json_t *status, int64_t age_ms)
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
    for (int64_t began = clock_ms();; pause_for(POLL_MS)) {
        int64_t waited = clock_ms() - began;
        json_t *status = repair_instance_status(o);
        const char *state = control_get_text(status, "state");
        bool there = !state || strcmp(state, "lazy") == 0 || has_passed(status, waited);
        bool hopeless = !there && (waited >= o->wait_ms || is_halted(state));
        if (hopeless) {
            verify_report_hide();
            print_note("the instance is %s and has not caught up, so lag cannot be told from "
                       "damage. See canalctl status.",
                       state);
        }
        json_decref(status);
        if (there)
            pause_for(o->settle_ms);
        if (there || hopeless)
            return there;
    }
}

static bool can_repair(const struct table_pair *p)
{
    return p->key_count > 0 && !p->other_key;
}

/* The scratch database gets the normalized key and the source's text of it, as two values. A key
 * with a NULL is no key of the source's. */
bool repair_add_key(const struct verify *v, const struct table_pair *p,
                    const struct verify_difference *d, struct error *err)
{
    if (!can_repair(p) || d->verdict == VERDICT_UNSETTLED || d->verdict == VERDICT_COLLISION)
        return true;
    struct buf key = { 0 };
    struct span rest = buf_span(&d->candidate->key);
    bool whole = true;
    tuple_add(&key, (struct db_value){ DB_VALUE_BYTES, rest });
    size_t begun = tuple_begin(&key);
    buf_add_span(&key, buf_span(&d->candidate->key_text[SOURCE]));
    for (size_t i = 0; d->candidate->key_text[SOURCE].size == 0 && i < p->key_count; i++) {
        struct db_value value = tuple_take(&rest);
        whole &= value.form != DB_VALUE_NULL;
        normalize_add_text_form(&key, &p->normalizers[i], SOURCE, value, 0);
    }
    tuple_end(&key, begun, DB_VALUE_BYTES);
    bool good = !whole || scratch_db_add_repair(v->scratch_db, (size_t)(p - v->pairs),
                                                d->rows[SOURCE] > 0, buf_span(&key), err);
    buf_free(&key);
    return good;
}

struct repair_batch {
    const struct verify_options *options;
    struct other_tables *others;
    struct table_pair *pair;
    struct key_location *keys; /* room for REPAIR_KEYS */
    size_t count, bytes;
    struct control_client control;
    uint64_t spared;               /* keys that are not deleted, since another table has them */
    const struct db_table *holder; /* one of those tables */
};

static bool await_repair(struct repair_batch *e, int64_t id, struct error *err)
{
    json_t *request = request_for(e->options, "snapshot");
    control_set(request, "action", control_text("wait"));
    control_set(request, "id", control_count(id));
    control_client_drop(&e->control);
    bool good = control_client_ask(&e->control, e->options->conf_dir, request);
    while (good && !control_get_flag(e->control.reply, "ended"))
        good = control_client_receive(&e->control);
    json_decref(request);
    const char *state = good ? control_get_text(e->control.reply, "state") : NULL;
    if (!good || (state && strcmp(state, "done") == 0))
        return good;
    const json_t *failure = json_object_get(e->control.reply, "trouble");
    const char *cause = control_get_text(failure, "cause"),
               *remedy = control_get_text(failure, "remedy");
    error_set(err, "the repair of %s.%s has not been carried out: %s",
              e->pair->tables[SOURCE].def.schema, e->pair->tables[SOURCE].def.name,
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
            value.data =
                db_held_text(shard->conns[SOURCE], shard->columns[SOURCE][i], value.data, &scratch);
        text.size = 0;
        (value.form == DB_VALUE_BYTES ? hex_add : utf8_add_repaired)(&text, value.data);
        control_append(values, json_stringn(buf_text(&text), text.size));
    }
    buf_free(&text);
    buf_free(&scratch);
    return values;
}

/* Sends, as rows of `table`, the keys whose shard is found_in. That is NULL for those in none. */
static bool send_keys(struct repair_batch *e, const struct table_pair *table,
                      const struct table_pair *found_in, struct error *err)
{
    json_t *request = request_for(e->options, "repair");
    json_t *columns = control_pack("[]"), *keys = control_pack("[]");
    for (size_t i = 0; i < table->key_count; i++)
        control_append(columns, control_text(table->columns[SOURCE][i]->name));
    for (const struct key_location *k = e->keys; k < e->keys + e->count; k++) {
        if (k->shard == found_in)
            control_append(keys, key_as_json(table, buf_span(&k->candidate.key_text[SOURCE])));
    }
    control_set(request, "schema", control_text(table->tables[SOURCE].def.schema));
    control_set(request, "table", control_text(table->tables[SOURCE].def.name));
    control_set(request, "columns", columns);
    control_set(request, "keys", keys);
    control_client_drop(&e->control);
    bool good = json_array_size(keys) == 0 ||
                (control_client_ask(&e->control, e->options->conf_dir, request) &&
                 await_repair(e, control_get_count(e->control.reply, "snapshot"), err));
    json_decref(request);
    return good;
}

/* Keeps only the keys that are no longer where they were. */
static bool keep_moved_keys(struct repair_batch *e, struct error *err)
{
    struct key_location *before = xcalloc(e->count, sizeof *before);
    memcpy(before, e->keys, e->count * sizeof *before);
    bool good = recheck_locate_keys(e->pair, e->keys, e->count, err);
    size_t kept = 0;
    for (size_t i = 0; i < e->count; i++) {
        if (e->keys[i].shard != before[i].shard)
            e->keys[kept++] = e->keys[i];
        else
            recheck_candidate_free(&e->keys[i].candidate);
    }
    e->count = kept;
    free(before);
    return good;
}

/* A paused or stopped instance would store the request, and carry it out when nobody checks. */
static bool check_running(const struct repair_batch *e, struct error *err)
{
    json_t *status = repair_instance_status(e->options);
    const char *state = control_get_text(status, "state");
    bool halted = state && is_halted(state);
    if (halted) {
        error_set(err, "shards are not repaired while the instance is %s", state);
        error_hint(err, "Run canalctl resume %s, and then this command again.",
                   e->options->instance);
    }
    json_decref(status);
    return !halted;
}

/* The daemon reads a key in one table, and sends a DELETE if it is not there. If another shard has
 * got the key meanwhile, the copy loses a row. So each key is sought again afterwards, and sent
 * once more if it has moved. */
static bool send_to_shards(struct repair_batch *e, struct error *err)
{
    if (!check_running(e, err) || !recheck_locate_keys(e->pair, e->keys, e->count, err))
        return false;
    for (int round = 0; round < REPAIR_ROUNDS && e->count > 0; round++) {
        bool good = send_keys(e, e->pair, NULL, err) && send_keys(e, e->pair, e->pair, err);
        for (const struct table_pair *shard = e->pair; good && (shard = shard->next_shard);)
            good = send_keys(e, shard, shard, err);
        if (!good || !keep_moved_keys(e, err))
            return false;
    }
    if (e->count == 0)
        return true;
    error_set(err, "keys keep moving between the shards of %s", e->pair->tables[TARGET].def.name);
    return error_hint(err, "Run canalctl verify --repair again when they are at rest.");
}

static void drop_keys(struct repair_batch *e)
{
    while (e->count > 0)
        recheck_candidate_free(&e->keys[--e->count].candidate);
    e->bytes = 0;
}

/* Drops the keys whose DELETE might remove the row of a shard that was not compared. */
static bool spare_other_shards(struct repair_batch *e, struct error *err)
{
    if (e->pair->verdicts[VERDICT_EXTRA] == 0)
        return true;
    const struct db_table **holders = xcalloc(e->count, sizeof(struct db_table *));
    bool good = other_tables_search(e->others, e->pair, e->keys, e->count, holders, err) &&
                recheck_locate_keys(e->pair, e->keys, e->count, err);
    size_t kept = 0;
    for (size_t i = 0; i < e->count; i++) {
        if (holders[i] && !e->keys[i].shard) {
            e->holder = holders[i];
            e->spared += good;
            recheck_candidate_free(&e->keys[i].candidate);
        } else {
            e->keys[kept] = e->keys[i];
            e->keys[kept++].shard = NULL;
        }
    }
    e->count = kept;
    free(holders);
    return good;
}

static void note_spared(const struct repair_batch *e)
{
    const struct table *t = &e->holder->def;
    const char *copy = e->pair->tables[TARGET].def.name;
    print_note(
        "%" PRIu64 " of the extra rows of %s are not deleted, since a table that may be one of "
        "its shards has their keys, such as %s.%s. If it is one, name it too, and give it that "
        "copy with --map. If not, leave it out with --map %s.%s=",
        e->spared, copy, t->schema, t->name, t->schema, t->name);
}

static bool flush_keys(struct repair_batch *e, struct error *err)
{
    bool good = spare_other_shards(e, err);
    size_t count = e->count;
    good =
        good && (e->pair->next_shard ? send_to_shards(e, err) : send_keys(e, e->pair, NULL, err));
    e->pair->resent += good ? count : 0;
    drop_keys(e);
    return good;
}

static bool add_key(void *batch, struct span noted, struct error *err)
{
    struct repair_batch *e = batch;
    struct key_location *k = &e->keys[e->count++];
    *k = (struct key_location){ 0 };
    buf_add_span(&k->candidate.key, tuple_take(&noted).data);
    buf_add_span(&k->candidate.key_text[SOURCE], tuple_take(&noted).data);
    e->bytes += k->candidate.key_text[SOURCE].size;
    return (e->count < REPAIR_KEYS && e->bytes < REPAIR_BYTES) || flush_keys(e, err);
}

static int repair_table(const struct verify_options *o, struct verify *v, size_t index)
{
    struct error err;
    struct repair_batch e = { .options = o,
                              .others = &v->others,
                              .pair = &v->pairs[index],
                              .keys = xcalloc(REPAIR_KEYS, sizeof *e.keys) };
    bool good = scratch_db_repairs(v->scratch_db, index, add_key, &e, &err) &&
                (e.count == 0 || flush_keys(&e, &err));
    if (e.spared > 0)
        note_spared(&e);
    int status = good || e.control.error ? control_client_close(&e.control)
                                         : print_fail(EX_UNAVAILABLE, &err);
    control_client_drop(&e.control);
    drop_keys(&e);
    free(e.keys);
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
