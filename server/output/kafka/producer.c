/* Messages wait in one list, in the order in which they were added, until they and all before them
 * are confirmed. librdkafka borrows their bytes.
 *
 * The library itself outlasts a broker that is down. For what it does give up, such as a topic
 * that is missing or forbidden, its handle is replaced after a pause. The new one sends each
 * partition's messages from the first unconfirmed one on, so a partition that works sees no repeats
 * while another is stuck, and none ends on an older message than it has had.
 *
 * A broker checks sequence numbers only for a producer that it knows on that partition. Until then,
 * a second request would overtake a first that had failed. So one message, the probe, is sent
 * alone, and the partition's others are deferred until it is delivered.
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

#include <inttypes.h>
#include <stdlib.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "output/kafka/client.h"
#include "protocol/alloc.h"

enum {
    LIBRARY_BYTES = 200, /* about what librdkafka keeps for a message */
    LAST_REPORTS_MS = 2000,
    FIRST_BACKOFF_MS = 100,
    LAST_BACKOFF_MS = 5000,
    KNOWN_MS = 60 * 1000, /* by default a broker forgets an idle producer after a day */
    CALL_MS = 100,        /* the longest wait in a call of the library that can be resumed */
    ABORT_MS = 500,
    SENDING_MS = 100,   /* for how long a transaction takes more messages */
    DELIVERY_MS = 1000, /* how long after that a commit is tried although reports are missing */
    COORDINATOR_MS = 10 * 1000, /* brokers create their transaction log on first use */
};

enum transaction_phase {
    PHASE_NO_TRANSACTIONS,
    PHASE_INITIALIZING,
    PHASE_READY,
    PHASE_SENDING,
    PHASE_COMMITTING,
};

struct kafka_topic {
    rd_kafka_topic_t *handle;
    struct map partitions;
    char name[];
};

/* A partition of a topic, as the present librdkafka handle knows it. */
struct kafka_partition {
    struct kafka_topic *topic;
    int32_t number;
    int64_t known_until_ms; /* until then its broker is taken to know this producer */
    struct kafka_message *probe, *last_deferred; /* the deferred messages follow the probe */
    bool resend; /* for plan_resending: it has an unconfirmed message */
};

struct kafka_message {
    struct kafka_message *next, *next_deferred;
    struct kafka_partition *partition;
    int64_t ends_batch;          /* the id of the batch that it completes, or 0 */
    rd_kafka_headers_t *headers; /* or NULL */
    size_t size;
    bool reducible, delivered, confirmed;
    uint8_t data[];
};

struct kafka_producer {
    struct mq_producer_setup setup;
    char *transactional_id; /* NULL for no transactions */
    struct mq_producer_report report;
    struct map topics;
    struct kafka_message *first, *last, *unsent;

    rd_kafka_t *handle;
    size_t in_flight;       /* messages for which the handle has yet to give a delivery report */
    bool failed, permanent; /* the handle is to be closed; and no other is to be opened */
    bool may_reorder;       /* the library may send later messages of the failed partition */
    int64_t due_ms;         /* to close a failed handle, or to open the next */
    int64_t backoff_ms;
    size_t batch_bytes; /* 0 until a batch has been refused for its size */

    enum transaction_phase phase;
    int64_t phase_end_ms; /* of SENDING; in INITIALIZING, when the wait becomes a failure */
    const struct kafka_partition *only_partition; /* of this transaction, or NULL for all */
    /* The bytes sent in this transaction, and the limit for any. The limit keeps a slow network
     * from making each transaction outlast its timeout. */
    uint64_t sent_bytes, max_transaction_bytes;
    bool fenced;             /* the brokers have ended this handle's epoch */
    uint64_t isolated_until; /* in confirmed_messages: one partition to a transaction till then */
};

static const char *instance_name(const struct kafka_producer *p)
{
    return p->setup.settings->name;
}

static void record_failure(struct kafka_producer *p, const struct error *err)
{
    struct output_status *s = &p->report.status;
    s->errors++;
    if (err->transient && strcmp(s->failure.cause, err->cause) != 0)
        log_failure(LOG_LEVEL_WARNING, instance_name(p), "will keep trying", err);
    s->failure = *err;
}

/* Has the handle closed. Only the first error is kept, since later ones are its effects. */
static void fail(struct kafka_producer *p, const struct error *err)
{
    if (p->failed)
        return;
    record_failure(p, err);
    p->failed = true;
    p->permanent = !err->transient;
    p->due_ms = clock_ms() + LAST_REPORTS_MS;
}

/* m was refused for its size. Returns true if a smaller batch may get it through. */
static bool reduce_size(struct kafka_producer *p, const struct kafka_message *m)
{
    size_t batch_bytes = kafka_client_batch_bytes(p->handle);
    bool alone = m->partition->probe == m || m->size >= batch_bytes;
    if (!alone)
        p->batch_bytes = batch_bytes / 2;
    else if (m->reducible)
        p->report.reducible_bytes = m->size;
    return !alone;
}

static void fail_message(struct kafka_producer *p, const struct kafka_message *m,
                         rd_kafka_resp_err_t code)
{
    struct error err;
    char *what =
        xasprintf("Kafka does not take a message for partition %d of %s: %s",
                  (int)m->partition->number, m->partition->topic->name, rd_kafka_err2str(code));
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
    p->may_reorder |= m->partition->probe != m;
    p->fenced |= kafka_is_fenced(code);
    fail(p, &err);
}

static rd_kafka_resp_err_t produce(struct kafka_producer *p, struct kafka_message *m)
{
    rd_kafka_topic_t *topic = m->partition->topic->handle;
    if (!m->headers) {
        int result = rd_kafka_produce(topic, m->partition->number, 0, m->data, m->size, NULL, 0, m);
        return result == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error();
    }
    rd_kafka_headers_t *headers = rd_kafka_headers_copy(m->headers);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        p->handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(m->partition->number),
        RD_KAFKA_V_VALUE(m->data, m->size), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(m),
        RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

static void send_message(struct kafka_producer *p, struct kafka_message *m)
{
    struct kafka_topic *t = m->partition->topic;
    if (!t->handle)
        t->handle = rd_kafka_topic_new(p->handle, t->name, NULL);
    rd_kafka_resp_err_t code = t->handle ? produce(p, m) : rd_kafka_last_error();
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        p->in_flight++;
    else if (code == RD_KAFKA_RESP_ERR__STATE)
        p->phase = PHASE_COMMITTING; /* the transaction has failed, and the commit will say why */
    else if (code != RD_KAFKA_RESP_ERR__FATAL)
        fail_message(p, m, code);
}

static void send_or_defer(struct kafka_producer *p, struct kafka_message *m)
{
    struct kafka_partition *partition = m->partition;
    m->next_deferred = NULL;
    if (partition->probe) {
        partition->last_deferred->next_deferred = m;
        partition->last_deferred = m;
        return;
    }
    if (clock_ms() >= partition->known_until_ms)
        partition->probe = partition->last_deferred = m;
    send_message(p, m);
}

static void record_delivery(struct kafka_producer *p, struct kafka_message *m)
{
    m->partition->known_until_ms = clock_ms() + KNOWN_MS;
    if (m->partition->probe != m)
        return;
    m->partition->probe = NULL;
    while ((m = m->next_deferred) && !p->failed && p->phase != PHASE_COMMITTING)
        send_message(p, m);
}

static void on_delivery_report(rd_kafka_t *handle, const rd_kafka_message_t *report, void *arg)
{
    struct kafka_producer *p = arg;
    struct kafka_message *m = report->_private;
    (void)handle;
    p->in_flight--;
    m->delivered = report->err == RD_KAFKA_RESP_ERR_NO_ERROR;
    m->confirmed = m->delivered && p->phase == PHASE_NO_TRANSACTIONS;
    if (m->delivered)
        record_delivery(p, m);
    else if (report->err != RD_KAFKA_RESP_ERR__PURGE_QUEUE &&
             report->err != RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)
        fail_message(p, m, report->err);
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
    record_failure(p, &err);
}

/* Whether a line of librdkafka's log is worth repeating.
 * Failures come through the other callbacks too. A new broker is always loading for a moment, and
 * initialize() reports a coordinator that stays away. */
static bool is_worth_logging(const char *facility, const char *text)
{
    return !strstr("FAIL FATAL TXNERR ERROR TERMINATE", facility) &&
           !strstr(text, "load in progress") &&
           !strstr(text, "Failed to acquire transactional PID") &&
           !strstr(text, "enable.gapless.guarantee is experimental");
}

/* On the library's threads. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    const char *name = instance_name(rd_kafka_opaque(handle));
    if (level == LOG_DEBUG)
        log_info(name, "librdkafka: %s: %s", facility, text);
    else if (level <= LOG_WARNING && is_worth_logging(facility, text))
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
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery_report);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_log_cb(conf, on_log);
    p->handle = kafka_client_open(kafka_settings_of(p->setup.settings), p->transactional_id,
                                  p->batch_bytes, conf, &err);
    p->phase = p->transactional_id ? PHASE_INITIALIZING : PHASE_NO_TRANSACTIONS;
    p->phase_end_ms = clock_ms() + COORDINATOR_MS;
    if (p->handle)
        watch_events(p, true);
    else
        record_failure(p, &err);
    p->report.refused = !p->handle;
}

static void close_topic(struct kafka_topic *t)
{
    if (t->handle)
        rd_kafka_topic_destroy(t->handle);
    t->handle = NULL;
    for (struct map_walk w = { 0 }; map_next(&t->partitions, &w);) {
        struct kafka_partition *partition = w.value;
        *partition = (struct kafka_partition){ .topic = t, .number = partition->number };
    }
}

static void free_topic(void *topic)
{
    map_clear(&((struct kafka_topic *)topic)->partitions, free);
    free(topic);
}

static void close_handle(struct kafka_producer *p)
{
    if (!p->handle)
        return;
    p->failed = true; /* so that errors of the closing are not reported */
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
    p->in_flight = 0;
    p->report.fencings += p->fenced && p->transactional_id;
    p->failed = p->may_reorder = p->fenced = false;
}

static void *producer_open(const struct mq_producer_setup *setup)
{
    struct kafka_producer *p = xcalloc(1, sizeof *p);
    p->setup = *setup;
    if (kafka_settings_of(setup->settings)->transactions) {
        char *suffix = xasprintf("%" PRId64, setup->cluster_id);
        p->transactional_id = kafka_transactional_id(setup->settings, suffix);
        free(suffix);
        log_info(instance_name(p), "publishing with the transactional id %s", p->transactional_id);
    }
    p->backoff_ms = FIRST_BACKOFF_MS;
    p->max_transaction_bytes = UINT64_MAX;
    return p;
}

static void remove_first(struct kafka_producer *p)
{
    struct kafka_message *m = p->first;
    p->first = m->next;
    p->last = p->first ? p->last : NULL;
    p->unsent = p->unsent == m ? m->next : p->unsent;
    p->report.status.waiting_messages--;
    p->report.status.waiting_bytes -= m->size;
    if (m->headers)
        rd_kafka_headers_destroy(m->headers);
    free(m);
}

static void producer_reset(void *producer)
{
    struct kafka_producer *p = producer;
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

static void producer_free(void *producer)
{
    struct kafka_producer *p = producer;
    producer_reset(p);
    free(p->transactional_id);
    free(p);
}

static bool producer_has_room(const void *producer, size_t size)
{
    const struct kafka_producer *p = producer;
    const struct output_status *s = &p->report.status;
    uint64_t used = s->waiting_bytes + s->waiting_messages * (sizeof *p->first + LIBRARY_BYTES);
    return !p->first || used + size <= (uint64_t)kafka_settings_of(p->setup.settings)->buffer_bytes;
}

static struct kafka_topic *find_topic(struct kafka_producer *p, const char *name)
{
    if (p->last && strcmp(p->last->partition->topic->name, name) == 0)
        return p->last->partition->topic;
    struct kafka_topic *t = map_get(&p->topics, span_of(name));
    if (!t) {
        t = xcalloc(1, sizeof *t + strlen(name) + 1);
        memcpy(t->name, name, strlen(name) + 1);
        map_put(&p->topics, span_of(name), t);
    }
    return t;
}

static struct kafka_partition *find_partition(struct kafka_topic *t, int32_t number)
{
    struct span key = { (const uint8_t *)&number, sizeof number };
    struct kafka_partition *partition = map_get(&t->partitions, key);
    if (!partition) {
        partition = xmalloc(sizeof *partition);
        *partition = (struct kafka_partition){ .topic = t, .number = number };
        map_put(&t->partitions, key, partition);
    }
    return partition;
}

static uint8_t *producer_add(void *producer, const struct mq_envelope *to, size_t size)
{
    struct kafka_producer *p = producer;
    struct kafka_message *m = xmalloc(sizeof *m + size);
    m->next = NULL;
    m->partition = find_partition(find_topic(p, to->topic), to->partition);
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

static void producer_end_batch(void *producer, int64_t batch_id)
{
    struct kafka_producer *p = producer;
    *(p->last ? &p->last->ends_batch : &p->report.confirmed_batch) = batch_id;
}

static void poll_reports(struct kafka_producer *p)
{
    char why[512];
    rd_kafka_poll(p->handle, 0);
    rd_kafka_resp_err_t code = rd_kafka_fatal_error(p->handle, why, sizeof why);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || p->failed)
        return;
    /* The delivery report that was fatal says more, and may still be on its way. */
    rd_kafka_flush(p->handle, LAST_REPORTS_MS);
    struct error err;
    kafka_explain_error(code, why, &err);
    p->fenced |= kafka_is_fenced(code);
    fail(p, &err);
}

static void remove_confirmed(struct kafka_producer *p)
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
        log_info(instance_name(p), "Kafka confirms messages again");
        s->failure.cause[0] = '\0';
    }
}

/* Has each partition sent again from its first unconfirmed message. */
static void plan_resending(struct kafka_producer *p)
{
    for (struct kafka_message *m = p->first; m; m = m->next) {
        m->partition->resend |= !m->confirmed;
        m->delivered = m->confirmed = !m->partition->resend;
    }
    p->unsent = p->first;
}

/* Closes a failed handle. Requests that are under way get a little time first,
 * or their messages would be repeated. */
static void close_failed_handle(struct kafka_producer *p)
{
    if (p->may_reorder)
        rd_kafka_purge(p->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
    if (p->in_flight > 0 && clock_ms() < p->due_ms)
        return;
    if (p->fenced && p->phase != PHASE_NO_TRANSACTIONS)
        p->max_transaction_bytes = p->sent_bytes / 2 + 1;
    else
        p->isolated_until = p->report.status.confirmed_messages + p->report.status.waiting_messages;
    close_handle(p);
    remove_confirmed(p);
    plan_resending(p);
    p->report.refused = p->permanent;
    p->due_ms = clock_ms() + p->backoff_ms;
    p->backoff_ms = p->backoff_ms < LAST_BACKOFF_MS / 2 ? p->backoff_ms * 2 : LAST_BACKOFF_MS;
}

static void send_unsent(struct kafka_producer *p)
{
    for (; p->unsent && !p->failed && p->phase != PHASE_COMMITTING; p->unsent = p->unsent->next) {
        if (p->sent_bytes >= p->max_transaction_bytes)
            break;
        if (p->unsent->confirmed ||
            (p->only_partition && p->unsent->partition != p->only_partition))
            continue;
        p->sent_bytes += p->unsent->size;
        send_or_defer(p, p->unsent);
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
        kafka_explain_no_transactions(code, p->transactional_id, &err);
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
                                      p->transactional_id, &err);
        record_failure(p, &err);
        p->phase_end_ms = INT64_MAX;
    }
}

/* What was deferred or passed over goes into the next transaction. */
static void commit(struct kafka_producer *p)
{
    if (!check_call(p, rd_kafka_commit_transaction(p->handle, CALL_MS)) || p->failed)
        return;
    for (struct kafka_message *m = p->first; m != p->unsent; m = m->next)
        m->confirmed = m->delivered;
    p->unsent = p->first;
    p->phase = PHASE_READY;
    if (clock_ms() < p->phase_end_ms + DELIVERY_MS && p->max_transaction_bytes <= UINT64_MAX / 2)
        p->max_transaction_bytes *= 2;
}

/* Some failures of a transaction leave its messages without a delivery report, and show only in a
 * commit. Returns when the next step is due. */
static int64_t step_transaction(struct kafka_producer *p)
{
    if (p->phase == PHASE_INITIALIZING) {
        initialize(p);
        return 0; /* before sending, the runner checks that this server still leads */
    }
    if (p->phase == PHASE_READY && p->first &&
        check_call(p, rd_kafka_begin_transaction(p->handle))) {
        p->phase = PHASE_SENDING;
        p->phase_end_ms = clock_ms() + SENDING_MS;
        p->sent_bytes = 0;
        p->only_partition =
            p->report.status.confirmed_messages < p->isolated_until ? p->first->partition : NULL;
        send_unsent(p);
    } else if (p->phase == PHASE_SENDING && clock_ms() < p->phase_end_ms) {
        send_unsent(p);
    }
    rd_kafka_poll(p->handle, 0);
    if (p->phase == PHASE_SENDING &&
        (p->in_flight == 0 || clock_ms() >= p->phase_end_ms + DELIVERY_MS))
        p->phase = PHASE_COMMITTING;
    if (p->phase == PHASE_COMMITTING && !p->failed)
        commit(p);
    if (p->phase == PHASE_SENDING)
        return p->phase_end_ms + DELIVERY_MS;
    return p->first ? 0 : INT64_MAX;
}

static int64_t producer_step(void *producer)
{
    struct kafka_producer *p = producer;
    int64_t due_ms = INT64_MAX;
    if (!p->handle && !p->report.refused && clock_ms() >= p->due_ms)
        open_handle(p);
    if (p->handle) {
        if (p->phase == PHASE_NO_TRANSACTIONS)
            send_unsent(p);
        else if (!p->failed)
            due_ms = step_transaction(p);
        poll_reports(p);
        remove_confirmed(p);
    }
    if (p->failed)
        close_failed_handle(p);
    if (p->report.refused)
        return INT64_MAX;
    return p->handle && !p->failed ? due_ms : p->due_ms;
}

static const struct mq_producer_report *producer_report(const void *producer)
{
    const struct kafka_producer *p = producer;
    return &p->report;
}

const struct mq_producer_ops kafka_producer_ops = {
    .open = producer_open,
    .reset = producer_reset,
    .free = producer_free,
    .has_room = producer_has_room,
    .add = producer_add,
    .end_batch = producer_end_batch,
    .step = producer_step,
    .report = producer_report,
};
