/* Messages wait in one list, in the order in which they were added, until they and all before them
 * are confirmed. librdkafka borrows their bytes.
 *
 * The library itself outlasts a broker that is down. For what it does give up, such as a topic
 * that is missing or forbidden, its handle is replaced after a pause. The new one sends each
 * partition's messages from the first unconfirmed one on, so a partition that works sees no repeats
 * while another is stuck, and none ends on an older message than it has had.
 *
 * A broker checks sequence numbers only for a producer that it knows on that partition. Until then,
 * a second request would overtake a first that had failed. So one message scouts ahead, and the
 * partition's others are held until it is confirmed.
 *
 * A topic's size limit applies to each batch of messages, and only a refusal tells of it. So the
 * next handle gets half the batch.size, until the refused message was alone in its batch.
 *
 * With a transactional id, each new handle gets a new epoch, after which the brokers refuse every
 * earlier one. A message that has been delivered is then confirmed only by its commit:
 *
 *     INITIALIZING --> READY --> SENDING --> COMMITTING --> READY ...
 *
 * A failure aborts the transaction, and all of it is sent again. Consumers that read uncommitted
 * messages would get those repeats for as long as one partition is stuck. So the messages that
 * waited at a failure go in transactions of one partition each. */
#include "output/kafka/producer.h"

#include <stdlib.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "output/kafka/client.h"
#include "protocol/alloc.h"

enum {
    LIBRARY_BYTES = 200, /* about what librdkafka keeps for a message */
    LAST_ANSWERS_MS = 2000,
    FIRST_BACKOFF_MS = 100,
    LAST_BACKOFF_MS = 5000,
    KNOWN_MS = 60 * 1000, /* by default a broker forgets an idle producer after a day */
    CALL_MS = 100,        /* the longest wait in a call of the library that can be resumed */
    ABORT_MS = 500,
    SENDING_MS = 100,   /* for how long a transaction takes more messages */
    DELIVERY_MS = 1000, /* how long after that a commit is tried although answers are missing */
    COORDINATOR_MS = 10 * 1000, /* brokers create their transaction log on first use */
};

enum transaction_phase {
    PHASE_NO_TRANSACTIONS,
    PHASE_INITIALIZING,
    PHASE_READY,
    PHASE_SENDING,
    PHASE_COMMITTING,
};

struct topic {
    rd_kafka_topic_t *handle;
    struct map lanes;
    char name[];
};

/* A partition of a topic, as the present handle knows it. */
struct lane {
    struct topic *topic;
    int32_t partition;
    int64_t known_until_ms;
    struct message *scout, *last_held; /* linked by `held` */
    bool broken;                       /* for plan_resending */
};

struct message {
    struct message *next, *held;
    struct lane *lane;
    int64_t ends_batch;
    rd_kafka_headers_t *headers; /* or NULL */
    size_t size;
    bool reducible, delivered, confirmed;
    uint8_t data[];
};

struct kafka_producer {
    struct kafka_producer_setup setup;
    struct kafka_producer_report report;
    struct map topics;
    struct message *first, *last, *unsent;

    rd_kafka_t *handle;
    size_t lent; /* messages that the handle has yet to answer for */
    bool failed, permanent;
    bool exposed;   /* what failed may have others of its partition behind it in the library */
    int64_t due_ms; /* to close a failed handle, or to open the next */
    int64_t backoff_ms;
    size_t batch_bytes; /* 0 until a batch has been refused for its size */

    enum transaction_phase phase;
    int64_t phase_end_ms;    /* of SENDING; in INITIALIZING, when the wait becomes a failure */
    const struct lane *only; /* the partition of this transaction, or NULL for all */
    /* Of this transaction, and of any. A slow link must not make each outlast its timeout. */
    uint64_t sent_bytes, most_bytes;
    bool fenced;
    uint64_t isolated_until; /* in confirmed_messages: one partition to a transaction till then */
};

static const char *name_of(const struct kafka_producer *p)
{
    return p->setup.settings->name;
}

static void note_failure(struct kafka_producer *p, const struct error *err)
{
    struct output_status *s = &p->report.status;
    s->errors++;
    if (err->transient && strcmp(s->failure.cause, err->cause) != 0)
        log_failure(LOG_LEVEL_WARNING, name_of(p), "will keep trying", err);
    s->failure = *err;
}

/* The first reason counts; what follows are its effects. */
static void fail(struct kafka_producer *p, const struct error *err)
{
    if (p->failed)
        return;
    note_failure(p, err);
    p->failed = true;
    p->permanent = !err->transient;
    p->due_ms = clock_ms() + LAST_ANSWERS_MS;
}

/* m was refused for its size. Returns true if a smaller batch may get it through. */
static bool reduce_size(struct kafka_producer *p, const struct message *m)
{
    size_t batch_bytes = kafka_client_batch_bytes(p->handle);
    bool alone = m->lane->scout == m || m->size >= batch_bytes;
    if (!alone)
        p->batch_bytes = batch_bytes / 2;
    else if (m->reducible)
        p->report.reducible_bytes = m->size;
    return !alone;
}

static void fail_message(struct kafka_producer *p, const struct message *m,
                         rd_kafka_resp_err_t code)
{
    struct error err;
    char *what = xasprintf("Kafka does not take a message for partition %d of %s: %s",
                           (int)m->lane->partition, m->lane->topic->name, rd_kafka_err2str(code));
    bool too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                     code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
    bool halved = too_large && !p->failed && reduce_size(p, m);
    if (!halved && (too_large || code == RD_KAFKA_RESP_ERR_INVALID_RECORD))
        error_fatal(&err, "kafka-refused", "%s", what);
    else
        error_retry(&err, "%s", what);
    error_hint(&err, "%s",
               halved
                   ? "Smaller batches are tried. To start with those, set kafka.batch.size "
                     "below the topic's max.message.bytes, and not to 16384, which is overridden."
                   : kafka_error_remedy(code));
    free(what);
    p->exposed |= m->lane->scout != m;
    p->fenced |= kafka_is_fenced(code);
    fail(p, &err);
}

static rd_kafka_resp_err_t produce(struct kafka_producer *p, struct message *m)
{
    rd_kafka_topic_t *topic = m->lane->topic->handle;
    if (!m->headers) {
        int result = rd_kafka_produce(topic, m->lane->partition, 0, m->data, m->size, NULL, 0, m);
        return result == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error();
    }
    rd_kafka_headers_t *headers = rd_kafka_headers_copy(m->headers);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        p->handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(m->lane->partition),
        RD_KAFKA_V_VALUE(m->data, m->size), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(m),
        RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

static void send_message(struct kafka_producer *p, struct message *m)
{
    struct topic *t = m->lane->topic;
    if (!t->handle)
        t->handle = rd_kafka_topic_new(p->handle, t->name, NULL);
    rd_kafka_resp_err_t code = t->handle ? produce(p, m) : rd_kafka_last_error();
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        p->lent++;
    else if (code == RD_KAFKA_RESP_ERR__STATE)
        p->phase = PHASE_COMMITTING; /* the transaction has failed, and the commit will say why */
    else if (code != RD_KAFKA_RESP_ERR__FATAL)
        fail_message(p, m, code);
}

static void send_or_hold(struct kafka_producer *p, struct message *m)
{
    struct lane *l = m->lane;
    m->held = NULL;
    if (l->scout) {
        l->last_held->held = m;
        l->last_held = m;
        return;
    }
    if (clock_ms() >= l->known_until_ms)
        l->scout = l->last_held = m;
    send_message(p, m);
}

static void note_delivery(struct kafka_producer *p, struct message *m)
{
    m->lane->known_until_ms = clock_ms() + KNOWN_MS;
    if (m->lane->scout != m)
        return;
    m->lane->scout = NULL;
    while ((m = m->held) && !p->failed && p->phase != PHASE_COMMITTING)
        send_message(p, m);
}

static void on_answer(rd_kafka_t *handle, const rd_kafka_message_t *answer, void *arg)
{
    struct kafka_producer *p = arg;
    struct message *m = answer->_private;
    (void)handle;
    p->lent--;
    m->delivered = answer->err == RD_KAFKA_RESP_ERR_NO_ERROR;
    m->confirmed = m->delivered && p->phase == PHASE_NO_TRANSACTIONS;
    if (m->delivered)
        note_delivery(p, m);
    else if (answer->err != RD_KAFKA_RESP_ERR__PURGE_QUEUE &&
             answer->err != RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)
        fail_message(p, m, answer->err);
}

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *arg)
{
    struct kafka_producer *p = arg;
    struct error err;
    (void)handle;
    if (p->failed || code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN ||
        code == RD_KAFKA_RESP_ERR__FATAL)
        return;
    kafka_explain_error(code, reason, &err);
    note_failure(p, &err);
}

/* Failures come through the other callbacks too. A new broker is always loading for a moment, and
 * initialize() reports a coordinator that stays away. */
static bool is_news(const char *facility, const char *text)
{
    return !strstr("FAIL FATAL TXNERR ERROR TERMINATE", facility) &&
           !strstr(text, "load in progress") &&
           !strstr(text, "Failed to acquire transactional PID") &&
           !strstr(text, "enable.gapless.guarantee is experimental");
}

/* On the library's threads. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    const char *name = name_of(rd_kafka_opaque(handle));
    if (level == LOG_DEBUG)
        log_info(name, "librdkafka: %s: %s", facility, text);
    else if (level <= LOG_WARNING && is_news(facility, text))
        log_warning(name, "librdkafka: %s", text);
}

static void on_event(rd_kafka_t *handle, void *arg)
{
    const struct kafka_producer *p = arg;
    (void)handle;
    p->setup.wake(p->setup.arg);
}

static void watch_events(struct kafka_producer *p, bool on)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(p->handle);
    rd_kafka_queue_cb_event_enable(queue, on ? on_event : NULL, p);
    rd_kafka_queue_destroy(queue);
}

static void open_handle(struct kafka_producer *p)
{
    struct error err;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, p);
    rd_kafka_conf_set_dr_msg_cb(conf, on_answer);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_log_cb(conf, on_log);
    p->handle = kafka_client_open(p->setup.settings->kafka, p->setup.transactional_id,
                                  p->batch_bytes, conf, &err);
    p->phase = p->setup.transactional_id ? PHASE_INITIALIZING : PHASE_NO_TRANSACTIONS;
    p->phase_end_ms = clock_ms() + COORDINATOR_MS;
    if (p->handle)
        watch_events(p, true);
    else
        note_failure(p, &err);
    p->report.refused = !p->handle;
}

static void close_topic(struct topic *t)
{
    if (t->handle)
        rd_kafka_topic_destroy(t->handle);
    t->handle = NULL;
    for (struct map_walk w = { 0 }; map_next(&t->lanes, &w);) {
        struct lane *l = w.value;
        *l = (struct lane){ .topic = t, .partition = l->partition };
    }
}

static void free_topic(void *topic)
{
    map_clear(&((struct topic *)topic)->lanes, free);
    free(topic);
}

static void close_handle(struct kafka_producer *p)
{
    if (!p->handle)
        return;
    p->failed = true; /* what goes wrong from here on is no news */
    watch_events(p, false);
    /* An open transaction would hold up those who read committed messages, until its timeout. */
    if (p->phase == PHASE_SENDING || p->phase == PHASE_COMMITTING)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(p->handle, ABORT_MS));
    rd_kafka_purge(p->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(p->handle, 0);
    for (struct map_walk w = { 0 }; map_next(&p->topics, &w);)
        close_topic(w.value);
    rd_kafka_destroy(p->handle);
    p->handle = NULL;
    p->lent = 0;
    p->report.fencings += p->fenced && p->setup.transactional_id;
    p->failed = p->exposed = p->fenced = false;
}

struct kafka_producer *kafka_producer_new(const struct kafka_producer_setup *setup)
{
    struct kafka_producer *p = xcalloc(1, sizeof *p);
    p->setup = *setup;
    p->backoff_ms = FIRST_BACKOFF_MS;
    p->most_bytes = UINT64_MAX;
    return p;
}

static void remove_first(struct kafka_producer *p)
{
    struct message *m = p->first;
    p->first = m->next;
    p->last = p->first ? p->last : NULL;
    p->unsent = p->unsent == m ? m->next : p->unsent;
    p->report.status.waiting_messages--;
    p->report.status.waiting_bytes -= m->size;
    if (m->headers)
        rd_kafka_headers_destroy(m->headers);
    free(m);
}

void kafka_producer_reset(struct kafka_producer *p)
{
    close_handle(p);
    while (p->first)
        remove_first(p);
    map_clear(&p->topics, free_topic);
    p->report.status.failure = (struct error){ 0 };
    p->report.refused = false;
    p->report.reducible_bytes = 0;
    p->due_ms = 0;
    p->isolated_until = 0;
}

void kafka_producer_free(struct kafka_producer *p)
{
    if (p)
        kafka_producer_reset(p);
    free(p);
}

bool kafka_producer_has_room(const struct kafka_producer *p, size_t size)
{
    const struct output_status *s = &p->report.status;
    uint64_t used = s->waiting_bytes + s->waiting_messages * (sizeof *p->first + LIBRARY_BYTES);
    return !p->first || used + size <= (uint64_t)p->setup.settings->kafka->buffer_bytes;
}

static struct topic *find_topic(struct kafka_producer *p, const char *name)
{
    if (p->last && strcmp(p->last->lane->topic->name, name) == 0)
        return p->last->lane->topic;
    struct topic *t = map_get(&p->topics, span_of(name));
    if (!t) {
        t = xcalloc(1, sizeof *t + strlen(name) + 1);
        memcpy(t->name, name, strlen(name) + 1);
        map_put(&p->topics, span_of(name), t);
    }
    return t;
}

static struct lane *find_lane(struct topic *t, int32_t partition)
{
    struct span key = { (const uint8_t *)&partition, sizeof partition };
    struct lane *l = map_get(&t->lanes, key);
    if (!l) {
        l = xmalloc(sizeof *l);
        *l = (struct lane){ .topic = t, .partition = partition };
        map_put(&t->lanes, key, l);
    }
    return l;
}

uint8_t *kafka_producer_add(struct kafka_producer *p, const struct mq_envelope *to, size_t size)
{
    struct message *m = xmalloc(sizeof *m + size);
    m->next = NULL;
    m->lane = find_lane(find_topic(p, to->topic), to->partition);
    m->headers = to->headers ? rd_kafka_headers_new(0) : NULL;
    for (const char *const *text = to->headers; text && *text; text += 2)
        rd_kafka_header_add(m->headers, text[0], -1, text[1], -1);
    m->ends_batch = 0;
    m->size = size;
    m->reducible = to->reducible;
    m->delivered = m->confirmed = false;
    if (!p->first)
        p->report.waiting_since_ms = clock_ms();
    *(p->last ? &p->last->next : &p->first) = m;
    p->last = m;
    p->unsent = p->unsent ? p->unsent : m;
    p->report.status.waiting_messages++;
    p->report.status.waiting_bytes += size;
    return m->data;
}

void kafka_producer_end_batch(struct kafka_producer *p, int64_t batch_id)
{
    *(p->last ? &p->last->ends_batch : &p->report.confirmed_batch) = batch_id;
}

static void take_answers(struct kafka_producer *p)
{
    char why[512];
    rd_kafka_poll(p->handle, 0);
    rd_kafka_resp_err_t code = rd_kafka_fatal_error(p->handle, why, sizeof why);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || p->failed)
        return;
    /* The answer that was fatal says more, and may still be on its way. */
    rd_kafka_flush(p->handle, LAST_ANSWERS_MS);
    struct error err;
    kafka_explain_error(code, why, &err);
    p->fenced |= kafka_is_fenced(code);
    fail(p, &err);
}

static void pass_confirmed(struct kafka_producer *p)
{
    struct output_status *s = &p->report.status;
    if (!p->first || !p->first->confirmed)
        return;
    while (p->first && p->first->confirmed) {
        if (p->first->ends_batch)
            p->report.confirmed_batch = p->first->ends_batch;
        s->confirmed_messages++;
        s->confirmed_bytes += p->first->size;
        remove_first(p);
    }
    p->report.waiting_since_ms = clock_ms();
    p->backoff_ms = FIRST_BACKOFF_MS;
    if (s->failure.cause[0] && !p->failed && p->handle) {
        log_info(name_of(p), "Kafka confirms messages again");
        s->failure.cause[0] = '\0';
    }
}

static void plan_resending(struct kafka_producer *p)
{
    for (struct message *m = p->first; m; m = m->next) {
        m->lane->broken |= !m->confirmed;
        m->delivered = m->confirmed = !m->lane->broken;
    }
    p->unsent = p->first;
}

/* Requests that are under way get a little time, or their messages would be repeated. */
static void wind_down(struct kafka_producer *p)
{
    if (p->exposed)
        rd_kafka_purge(p->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
    if (p->lent > 0 && clock_ms() < p->due_ms)
        return;
    if (p->fenced && p->phase != PHASE_NO_TRANSACTIONS)
        p->most_bytes = p->sent_bytes / 2 + 1;
    else
        p->isolated_until = p->report.status.confirmed_messages + p->report.status.waiting_messages;
    close_handle(p);
    pass_confirmed(p);
    plan_resending(p);
    p->report.refused = p->permanent;
    p->due_ms = clock_ms() + p->backoff_ms;
    p->backoff_ms = p->backoff_ms < LAST_BACKOFF_MS / 2 ? p->backoff_ms * 2 : LAST_BACKOFF_MS;
}

static void send_unsent(struct kafka_producer *p)
{
    for (; p->unsent && !p->failed && p->phase != PHASE_COMMITTING; p->unsent = p->unsent->next) {
        if (p->sent_bytes >= p->most_bytes)
            break;
        if (p->unsent->confirmed || (p->only && p->unsent->lane != p->only))
            continue;
        p->sent_bytes += p->unsent->size;
        send_or_hold(p, p->unsent);
    }
}

/* Takes over the result of a call. Returns whether the call is done, and has worked. */
static bool check_call(struct kafka_producer *p, rd_kafka_error_t *error)
{
    if (!error)
        return true;
    struct error err;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    if (p->phase == PHASE_INITIALIZING && !kafka_is_fenced(code))
        kafka_explain_no_transactions(code, p->setup.transactional_id, &err);
    else
        kafka_explain_error(code, rd_kafka_error_string(error), &err);
    p->fenced |= kafka_is_fenced(code);
    if (!rd_kafka_error_is_retriable(error)) {
        rd_kafka_poll(p->handle, 0); /* a message's own failure says more */
        fail(p, &err);
    }
    rd_kafka_error_destroy(error);
    return false;
}

/* While no broker is known, the failure to connect is the one to report. */
static void initialize(struct kafka_producer *p)
{
    struct error err;
    if (check_call(p, rd_kafka_init_transactions(p->handle, CALL_MS))) {
        p->phase = PHASE_READY;
    } else if (rd_kafka_controllerid(p->handle, 0) < 0) {
        p->phase_end_ms = clock_ms() + COORDINATOR_MS;
    } else if (!p->failed && clock_ms() >= p->phase_end_ms) {
        kafka_explain_no_transactions(RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
                                      p->setup.transactional_id, &err);
        note_failure(p, &err);
        p->phase_end_ms = INT64_MAX;
    }
}

/* What was held or passed over goes into the next transaction. */
static void commit(struct kafka_producer *p)
{
    if (!check_call(p, rd_kafka_commit_transaction(p->handle, CALL_MS)) || p->failed)
        return;
    for (struct message *m = p->first; m != p->unsent; m = m->next)
        m->confirmed = m->delivered;
    p->unsent = p->first;
    p->phase = PHASE_READY;
    if (clock_ms() < p->phase_end_ms + DELIVERY_MS && p->most_bytes <= UINT64_MAX / 2)
        p->most_bytes *= 2;
}

/* Some failures of a transaction leave its messages without an answer, and show only in a commit.
 * Returns when the next step is due. */
static int64_t step_transaction(struct kafka_producer *p)
{
    if (p->phase == PHASE_INITIALIZING) {
        initialize(p);
        return 0; /* whoever steps sees first that this server is still the active one */
    }
    if (p->phase == PHASE_READY && p->first &&
        check_call(p, rd_kafka_begin_transaction(p->handle))) {
        p->phase = PHASE_SENDING;
        p->phase_end_ms = clock_ms() + SENDING_MS;
        p->sent_bytes = 0;
        p->only = p->report.status.confirmed_messages < p->isolated_until ? p->first->lane : NULL;
        send_unsent(p);
    } else if (p->phase == PHASE_SENDING && clock_ms() < p->phase_end_ms) {
        send_unsent(p);
    }
    rd_kafka_poll(p->handle, 0);
    if (p->phase == PHASE_SENDING && (p->lent == 0 || clock_ms() >= p->phase_end_ms + DELIVERY_MS))
        p->phase = PHASE_COMMITTING;
    if (p->phase == PHASE_COMMITTING && !p->failed)
        commit(p);
    if (p->phase == PHASE_SENDING)
        return p->phase_end_ms + DELIVERY_MS;
    return p->first ? 0 : INT64_MAX;
}

int64_t kafka_producer_step(struct kafka_producer *p)
{
    int64_t due_ms = INT64_MAX;
    if (!p->handle && !p->report.refused && clock_ms() >= p->due_ms)
        open_handle(p);
    if (p->handle) {
        if (p->phase == PHASE_NO_TRANSACTIONS)
            send_unsent(p);
        else if (!p->failed)
            due_ms = step_transaction(p);
        take_answers(p);
        pass_confirmed(p);
    }
    if (p->failed)
        wind_down(p);
    if (p->report.refused)
        return INT64_MAX;
    return p->handle && !p->failed ? due_ms : p->due_ms;
}

const struct kafka_producer_report *kafka_producer_report(const struct kafka_producer *p)
{
    return &p->report;
}
