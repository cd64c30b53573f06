/* Binary log events and row images, through the whole reader. The input is an option byte and the
 * events of a log file. The link is a stand-in that the linker puts in the session's place; it
 * fixes each checksum, so that mutations reach the parsers behind it. */
#include <stdlib.h>

#include <zlib.h>

#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/dm8/tools/pipeline.h"
#include "source/mysql/settings.h"
#include "source/mysql/stream.h"

enum {
    SQL_VALUES = 4,
    WITH_GTIDS = 8,
    KEEP_CHECKSUMS = 16,
    SIZE_AT = 9,
};

static _Thread_local struct {
    const struct mysql_conn_params *conn_params; /* set until the one session is opened */
    struct mysql_conn_params opened;
    struct input events;
    struct buf packet;
    bool fix_checksums;
} stand_in;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define WRAPPED(name) __typeof__(name) __wrap_##name
WRAPPED(mysql_session_open);
WRAPPED(mysql_session_open_bare);
WRAPPED(mysql_session_close);
WRAPPED(mysql_session_leave_quota);
WRAPPED(mysql_session_params);
WRAPPED(mysql_session_errno);
WRAPPED(mysql_session_query);
WRAPPED(mysql_session_send);
WRAPPED(mysql_session_receive);

struct mysql_session *__wrap_mysql_session_open(const struct mysql_conn_params *conn_params,
                                                struct error *err)
{
    (void)conn_params;
    error_retry(err, "a fuzzer connects to nothing");
    return NULL;
}

struct mysql_session *__wrap_mysql_session_open_bare(const struct mysql_conn_params *conn_params,
                                                     struct error *err)
{
    if (!stand_in.conn_params)
        return __wrap_mysql_session_open(conn_params, err);
    stand_in.opened = *stand_in.conn_params;
    stand_in.conn_params = NULL;
    return (struct mysql_session *)&stand_in;
}

void __wrap_mysql_session_close(struct mysql_session *s)
{
    (void)s;
}

void __wrap_mysql_session_leave_quota(struct mysql_session *s)
{
    (void)s;
}

const struct mysql_conn_params *__wrap_mysql_session_params(const struct mysql_session *s)
{
    (void)s;
    return &stand_in.opened;
}

unsigned __wrap_mysql_session_errno(const struct mysql_session *s)
{
    (void)s;
    return 0;
}

bool __wrap_mysql_session_query(struct mysql_session *s, const char *sql, mysql_session_row_fn *row,
                                void *arg, struct error *err)
{
    (void)s, (void)sql, (void)row, (void)arg, (void)err;
    return true;
}

bool __wrap_mysql_session_send(struct mysql_session *s, unsigned command, struct span arguments,
                               struct error *err)
{
    (void)s, (void)command, (void)arguments, (void)err;
    return true;
}

bool __wrap_mysql_session_receive(struct mysql_session *s, struct span *packet, struct error *err)
{
    struct input head = stand_in.events;
    struct span event;
    uint64_t size;
    (void)s;
    if (!input_skip(&head, SIZE_AT) || !input_le(&head, 4, &size) || size < 4 ||
        !input_span(&stand_in.events, size, &event))
        return error_retry(err, "the input has ended");
    struct buf *p = &stand_in.packet;
    buf_free(p);
    *p = (struct buf){ xcalloc(1, size + 1), size + 1, size + 1 };
    memcpy(p->data + 1, event.data, size);
    uint32_t sum = htole32((uint32_t)crc32(0, event.data, (uInt)size - 4));
    if (stand_in.fix_checksums)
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

void fuzz_binlog(struct input input)
{
    unsigned options = take_options(&input);
    const struct mysql_server_info *server = server_for(options);
    struct mysql_settings mysql = { .gtid_on = options & WITH_GTIDS };
    struct instance_settings settings = {
        .name = (char *)"fuzz",
        .master.host = (char *)"stand-in",
        .timezone = (char *)"+08:00",
        .timeout_seconds = 30,
        .sql_values = options & SQL_VALUES,
        .source_settings = &mysql,
        .filter = { .system_schemas = mysql_system_schemas,
                    .druid_ddl = true,
                    .max_length = 1000,
                    .max_steps = 10000 },
        .max_json_depth = 150,
        .max_event_bytes = 1 << 20,
        .max_inflated_bytes = 1 << 20,
    };
    struct error err = { 0 };
    struct dm8_pipeline *output =
        xcheck(dm8_pipeline_new(&settings, require_sound_entry, NULL, &err));
    const struct source_context *context = dm8_pipeline_context(output);
    struct mysql_conn_params conn_params = { .settings = &settings,
                                             .endpoint = &settings.master,
                                             .cancel = context->cancel };
    struct mysql_position at = { .server = "1", .pos = { "bin.000001", BINLOG_FIRST_OFFSET } };
    struct mysql_xa prepared = { 0 };
    at.gtids = mysql_gtids_parse("", server->mariadb);
    stand_in.conn_params = &conn_params;
    stand_in.events = input;
    stand_in.fix_checksums = !(options & KEEP_CHECKSUMS);

    mysql_stream_run(&(struct mysql_stream_setup){ context, &conn_params, server, &prepared, 1,
                                                   tick, NULL, NULL,
                                                   &(struct mysql_recent_commits){ 0 } },
                     &at, &err);
    require(err.cause[0] != '\0', "a stream that ends says why");
    struct mysql_position again = { 0 };
    mysql_position_text(&at);
    require(mysql_position_parse(&again, buf_text(&at.text), &err), "a position can be read back");

    mysql_position_clear(&again);
    mysql_position_clear(&at);
    mysql_xa_clear(&prepared, context);
    buf_free(&stand_in.packet);
    dm8_pipeline_free(output);
}
