/* Binary log events and row images, through the whole reader. The input is an option byte and the
 * events of a log file. The link is a stand-in that the linker puts in the session's place; it
 * mends each checksum, so that mutations reach the parsers behind it. */
#include <stdlib.h>

#include <zlib.h>

#include "source/dm8/tools/pipeline.h"
#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/mysql/stream.h"

enum {
    SQL_VALUES = 4,
    WITH_GTIDS = 8,
    KEEP_CHECKSUMS = 16,
    SIZE_AT = 9,
};

static _Thread_local struct {
    const struct route *route; /* set until the one session is opened */
    struct route opened;
    struct cursor events;
    struct buf packet;
    bool mend;
} stand_in;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define WRAPPED(name) __typeof__(name) __wrap_##name
WRAPPED(session_open);
WRAPPED(session_open_bare);
WRAPPED(session_close);
WRAPPED(session_leave_quota);
WRAPPED(session_route);
WRAPPED(session_errno);
WRAPPED(session_query);
WRAPPED(session_send);
WRAPPED(session_receive);

struct session *__wrap_session_open(const struct route *route, struct error *err)
{
    (void)route;
    error_retry(err, "a fuzzer connects to nothing");
    return NULL;
}

struct session *__wrap_session_open_bare(const struct route *route, struct error *err)
{
    if (!stand_in.route)
        return __wrap_session_open(route, err);
    stand_in.opened = *stand_in.route;
    stand_in.route = NULL;
    return (struct session *)&stand_in;
}

void __wrap_session_close(struct session *s)
{
    (void)s;
}

void __wrap_session_leave_quota(struct session *s)
{
    (void)s;
}

const struct route *__wrap_session_route(const struct session *s)
{
    (void)s;
    return &stand_in.opened;
}

unsigned __wrap_session_errno(const struct session *s)
{
    (void)s;
    return 0;
}

bool __wrap_session_query(struct session *s, const char *sql, session_row_fn *row, void *arg,
                          struct error *err)
{
    (void)s, (void)sql, (void)row, (void)arg, (void)err;
    return true;
}

bool __wrap_session_send(struct session *s, unsigned command, struct span arguments,
                         struct error *err)
{
    (void)s, (void)command, (void)arguments, (void)err;
    return true;
}

bool __wrap_session_receive(struct session *s, struct span *packet, struct error *err)
{
    struct cursor head = stand_in.events;
    struct span event;
    uint64_t size;
    (void)s;
    if (!cursor_skip(&head, SIZE_AT) || !cursor_le(&head, 4, &size) || size < 4 ||
        !cursor_span(&stand_in.events, size, &event))
        return error_retry(err, "the input has ended");
    struct buf *p = &stand_in.packet;
    buf_free(p);
    *p = (struct buf){ xcalloc(1, size + 1), size + 1, size + 1 };
    memcpy(p->data + 1, event.data, size);
    uint32_t sum = htole32((uint32_t)crc32(0, event.data, (uInt)size - 4));
    if (stand_in.mend)
        memcpy(p->data + 1 + size - 4, &sum, 4);
    *packet = buf_span(p);
    return true;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static bool tick(void *arg, struct error *err)
{
    (void)arg, (void)err;
    return true;
}

void fuzz_binlog(struct cursor input)
{
    unsigned options = take_options(&input);
    const struct server *server = server_for(options);
    struct instance_settings settings = {
        .name = (char *)"fuzz",
        .master.host = (char *)"stand-in",
        .timezone = (char *)"+08:00",
        .timeout_seconds = 30,
        .sql_values = options & SQL_VALUES,
        .gtid_on = options & WITH_GTIDS,
        .filter = { .druid_ddl = true, .max_length = 1000, .max_steps = 10000 },
        .max_json_depth = 150,
        .max_event_bytes = 1 << 20,
        .max_inflated_bytes = 1 << 20,
    };
    struct error err = { 0 };
    struct dm8_outlet *outlet = xcheck(dm8_outlet_new(&settings, require_sound_entry, NULL, &err));
    const struct source_context *context = dm8_outlet_context(outlet);
    struct route route = { .settings = &settings,
                           .endpoint = &settings.master,
                           .stop = context->stop };
    struct position at = { .server = "1", .place = { "bin.000001", LOG_FIRST_OFFSET } };
    struct prepared prepared = { 0 };
    at.gtids = gtids_parse("", server->mariadb);
    stand_in.route = &route;
    stand_in.events = input;
    stand_in.mend = !(options & KEEP_CHECKSUMS);

    stream_run(&(struct stream_setup){ context, &route, server, &prepared, 1, tick, NULL, NULL,
                                       &(struct passage){ 0 } },
               &at, &err);
    require(err.cause[0] != '\0', "a stream that ends says why");
    struct position again = { 0 };
    position_text(&at);
    require(position_parse(&again, buf_text(&at.text), &err), "a position can be read back");

    position_clear(&again);
    position_clear(&at);
    prepared_clear(&prepared, context);
    buf_free(&stand_in.packet);
    dm8_outlet_free(outlet);
}
