#include "db/mysql_session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <errmsg.h>
#include <mysql.h>
#include <mysqld_error.h>

#include "base/clock.h"
#include "base/input.h"
#include "base/number.h"
#include "base/text.h"
#include "config/oversize.h"
#include "db/mysql_login.h"
#include "db/mysql_packets.h"
#include "db/mysql_quota.h"
#include "protocol/alloc.h"

enum {
    MIN_BYTES_PER_MS = 4,
    MAX_COLLATION_ID = 65535,
    PACKET_ERROR = 0xFF,
    HASH_TEXT_SIZE = 3 + 16 + 1,
};

struct mysql_session {
    MYSQL *mysql;
    struct mysql_conn_params conn_params;
    struct mysql_server_info server;
    struct mysql_quota_slot *slot; /* NULL after mysql_session_leave_quota */
    int socket; /* a duplicate, which a cancellation shuts down whatever the library is doing */
    struct cancel_hook hook;
    struct mysql_packets packets; /* in use if it has a timeout */
    int64_t waited_ms;            /* for the current packet, less a credit for the bytes received */
    bool (*keep_waiting)(void *arg);
    void *keep_waiting_arg;
    bool silent; /* the last query timed out */
};

/* The session that this thread reads a dump from, for the library's calls of wait_for_socket. */
static _Thread_local struct mysql_session *receiving;
/* The session for which this thread is inside mysql_session_query, for the same calls. */
static _Thread_local struct mysql_session *querying;

/* No checksum covers a packet's length. If damage raises it, the events and heartbeats that
 * follow are read as the rest of the packet, and could keep it from timing out for days. So data
 * that arrives more slowly than MIN_BYTES_PER_MS counts as silence. */
static int wait_within_packet(struct mysql_session *s, int fd, int timeout_ms)
{
    if (s->waited_ms >= timeout_ms) {
        errno = ETIMEDOUT;
        return 0;
    }
    int64_t began_ms = clock_ms();
    int bytes = 0, ready = mysql_poll_socket(fd, POLLIN, timeout_ms - (int)s->waited_ms, NULL);
    if (ready > 0 && ioctl(fd, FIONREAD, &bytes) == 0) {
        s->waited_ms += clock_ms() - began_ms - bytes / MIN_BYTES_PER_MS;
        s->waited_ms = MAX(s->waited_ms, 0);
    }
    return ready;
}

static int wait_for_socket(my_socket fd, my_bool reading, int timeout_ms)
{
    if (receiving && reading && timeout_ms > 0)
        return wait_within_packet(receiving, fd, timeout_ms);
    const struct mysql_session *s = reading && querying && querying->keep_waiting ? querying : NULL;
    int ready = mysql_poll_socket(fd, reading ? POLLIN : POLLOUT, timeout_ms, NULL);
    /* One more wait follows even after keep_waiting has returned false, since the result may be
     * on its way by then. */
    for (bool waits = s != NULL; ready == 0 && waits;) {
        waits = s->keep_waiting(s->keep_waiting_arg);
        ready = mysql_poll_socket(fd, POLLIN, timeout_ms, NULL);
    }
    if (querying)
        querying->silent = ready == 0;
    return ready;
}

void mysql_session_on_silence(struct mysql_session *s, bool (*keep_waiting)(void *arg), void *arg)
{
    s->keep_waiting = keep_waiting;
    s->keep_waiting_arg = arg;
}

static void shut_down(void *arg)
{
    shutdown(((struct mysql_session *)arg)->socket, SHUT_RDWR);
}

void mysql_session_abort(struct mysql_session *s)
{
    shut_down(s);
}

static bool connect_server(struct mysql_session *s, struct error *err)
{
    s->slot = mysql_quota_acquire(&s->conn_params, err);
    if (!s->slot)
        return false;
    s->mysql = mysql_log_in(&s->conn_params, err);
    if (!s->mysql)
        return false;
    mysql_quota_connected(s->slot);
    mysql_optionsv(s->mysql, MARIADB_OPT_IO_WAIT, wait_for_socket);
    s->socket = fcntl(mysql_get_socket(s->mysql), F_DUPFD_CLOEXEC, 0);
    if (s->socket < 0) {
        error_retry(err, "cannot connect to the source: %s", strerror(errno));
        return error_hint(err, "Raise the limit on open files.");
    }
    s->hook = (struct cancel_hook){ .wake = shut_down, .arg = s };
    if (s->conn_params.cancel)
        cancel_add_hook(s->conn_params.cancel, &s->hook);
    return true;
}

static bool add_to_fingerprint(void *text, const struct span *cells, size_t count,
                               struct error *err)
{
    if (count < 2 || !cells[0].data)
        return error_retry(err, "the source gave a malformed list of variables");
    buf_printf(text, " %s=%s", (const char *)cells[0].data,
               cells[1].data ? (const char *)cells[1].data : "");
    return true;
}

/* Ids are not enough: MariaDB has only server_id, which is 1 unless it is set, and a copy of a
 * MySQL server keeps its server_uuid. A text that is too long ends in the hash of the whole. */
static bool read_fingerprint(struct mysql_session *s, char out[MYSQL_FINGERPRINT_SIZE],
                             struct error *err)
{
    struct buf text = { 0 };
    bool good =
        mysql_session_query(s,
                            "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('datadir', 'hostname', "
                            "'port', 'server_id', 'server_uid', 'server_uuid')",
                            add_to_fingerprint, &text, err);
    if (snprintf(out, MYSQL_FINGERPRINT_SIZE, "%s", buf_text(&text) + (text.size > 0)) >=
        MYSQL_FINGERPRINT_SIZE)
        snprintf(out + MYSQL_FINGERPRINT_SIZE - HASH_TEXT_SIZE, HASH_TEXT_SIZE, "...%016" PRIx64,
                 map_hash(buf_span(&text)));
    buf_free(&text);
    return good;
}

static bool identify_server(struct mysql_session *s, struct error *err)
{
    struct mysql_conn_params *conn_params = &s->conn_params;
    char found[MYSQL_FINGERPRINT_SIZE];
    if (!read_fingerprint(s, found, err))
        return false;
    if (!conn_params->fingerprint[0] || strcmp(found, conn_params->fingerprint) == 0) {
        memcpy(conn_params->fingerprint, found, sizeof found);
        return true;
    }
    error_retry(
        err,
        "a second connection to %s:%" PRId64 " reached another server (%s) than the first (%s)",
        conn_params->endpoint->host, conn_params->endpoint->port, found, conn_params->fingerprint);
    return error_hint(err, "Give the address of one server, and not of a load balancer.");
}

struct mysql_session *mysql_session_open_bare(const struct mysql_conn_params *conn_params,
                                              struct error *err)
{
    struct mysql_session *s = xcalloc(1, sizeof *s);
    s->conn_params = *conn_params;
    s->socket = -1;
    if (connect_server(s, err) && identify_server(s, err))
        return s;
    mysql_session_close(s);
    return NULL;
}

static bool store_variable(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_server_info *server = arg;
    if (count < 2 || !cells[0].data)
        return error_retry(err, "the source gave a malformed list of variables");
    const char *name = (const char *)cells[0].data;
    const char *value = cells[1].data ? (const char *)cells[1].data : "";
    mysql_server_note_host(server, name, value);
    if (strcmp(name, "version") == 0) {
        server->mariadb = strstr(value, "MariaDB") != NULL;
        server->version = mysql_server_parse_version(cells[1]);
    } else if (strcmp(name, "server_id") == 0) {
        server->id = (unsigned)number_or_zero(cells[1]);
    } else if (strcmp(name, "server_uuid") == 0) {
        snprintf(server->identity, sizeof server->identity, "%s", value);
    } else if (strcmp(name, "gtid_mode") == 0) {
        server->has_gtids = strcmp(value, "ON") == 0;
    } else if (strcmp(name, "old_mode") == 0) {
        server->utf8_is_mb4 = !strstr(value, "UTF8_IS_UTF8MB3");
    } else if (strcmp(name, "lower_case_table_names") == 0) {
        server->lower_case_table_names = (unsigned)number_or_zero(cells[1]);
    }
    return true;
}

static bool store_collation(void *arg, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    unsigned id = count == 2 ? (unsigned)number_or_zero(cells[0]) : 0;
    if (id > 0 && id <= MAX_COLLATION_ID && cells[1].data)
        mysql_server_add_collation(arg, id, (const char *)cells[1].data);
    return true;
}

static bool read_server_info(struct mysql_session *s, struct error *err)
{
    struct mysql_server_info *server = &s->server;
    if (!mysql_session_query(
            s,
            "SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00', autocommit = 1, "
            "sql_quote_show_create = 1, sql_select_limit = 18446744073709551615",
            NULL, NULL, err) ||
        !mysql_session_query(
            s,
            "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', "
            "'server_uuid', 'gtid_mode', 'lower_case_table_names', 'basedir', "
            "'aurora_version', 'implicit_primary_key', 'old_mode') OR Variable_name LIKE "
            "'rds\\_%' OR Variable_name LIKE 'polarx\\_%'",
            store_variable, server, err))
        return false;
    server->has_gtids |= server->mariadb;
    if (server->mariadb || !server->identity[0])
        snprintf(server->identity, sizeof server->identity, "%" PRIu64, server->id);
    /* From 10.10 on, a MariaDB collation has an id for each character set that it serves. */
    return mysql_session_query(
        s,
        server->mariadb && server->version >= 101000
            ? "SELECT ID, CHARACTER_SET_NAME FROM "
              "information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
            : "SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS",
        store_collation, server, err);
}

struct mysql_session *mysql_session_open(const struct mysql_conn_params *conn_params,
                                         struct error *err)
{
    struct mysql_session *s = mysql_session_open_bare(conn_params, err);
    if (s && !read_server_info(s, err)) {
        mysql_session_close(s);
        return NULL;
    }
    return s;
}

void mysql_session_close(struct mysql_session *s)
{
    if (!s)
        return;
    if (s->socket >= 0) {
        if (s->conn_params.cancel)
            cancel_remove_hook(s->conn_params.cancel, &s->hook);
        close(s->socket);
    }
    if (s->mysql)
        mysql_close(s->mysql);
    mysql_quota_release(s->slot, s->silent);
    mysql_server_clear(&s->server);
    mysql_packets_free(&s->packets);
    free(s);
}

void mysql_session_idle(struct mysql_session **s)
{
    if (*s && !mysql_quota_change_use((*s)->slot, MYSQL_QUOTA_IDLE)) {
        mysql_session_close(*s);
        *s = NULL;
    }
}

bool mysql_session_allow_long_read(struct mysql_session *s, struct error *err)
{
    if (mysql_quota_change_use(s->slot, MYSQL_QUOTA_LONG_READ))
        return true;
    error_retry(err, "other instances are reading whole tables from the same server");
    return error_hint(err, "This instance continues when one of them has finished.");
}

void mysql_session_leave_quota(struct mysql_session *s)
{
    mysql_quota_release(s->slot, false);
    s->slot = NULL;
}

struct mysql_server_info mysql_session_end(struct mysql_session *s)
{
    struct mysql_server_info server = s->server;
    s->server = (struct mysql_server_info){ 0 };
    mysql_session_close(s);
    return server;
}

const struct mysql_server_info *mysql_session_server(const struct mysql_session *s)
{
    return &s->server;
}

const struct mysql_conn_params *mysql_session_params(const struct mysql_session *s)
{
    return &s->conn_params;
}

const char *mysql_session_cipher(const struct mysql_session *s)
{
    return mysql_get_ssl_cipher(s->mysql);
}

unsigned mysql_session_errno(const struct mysql_session *s)
{
    return mysql_errno(s->mysql);
}

static bool explain_error(const struct mysql_session *s, struct error *err)
{
    const struct endpoint *at = s->conn_params.endpoint;
    unsigned code = mysql_errno(s->mysql);
    /* The library reports a buffer that it cannot grow as a lost connection. */
    if (code == CR_OUT_OF_MEMORY || (code == CR_SERVER_LOST && errno == ENOMEM))
        return oversize_no_memory(0, err);
    if (code == CR_SERVER_LOST || code == CR_SERVER_GONE_ERROR || code == CR_SSL_CONNECTION_ERROR)
        return error_retry(err, "the connection to %s:%" PRId64 " was lost or fell silent",
                           at->host, at->port);
    error_retry(err, "%s:%" PRId64 " answered: %s (error %u)", at->host, at->port,
                mysql_error(s->mysql), code);
    if (code == ER_SPECIFIC_ACCESS_DENIED_ERROR || code == ER_ACCESS_DENIED_ERROR)
        error_hint(err,
                   "On the source, run: GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON "
                   "*.* TO '%s'@'%%';",
                   s->conn_params.settings->username);
    else if (mysql_refusal_remedy(code))
        error_hint(err, "%s", mysql_refusal_remedy(code));
    return false;
}

struct mysql_result_reader {
    MYSQL_RES *result;
    struct span *cells;
    mysql_session_row_fn *row;
    void *arg;
};

static bool read_rows(void *reading, struct error *err)
{
    const struct mysql_result_reader *r = reading;
    size_t count = mysql_num_fields(r->result);
    for (MYSQL_ROW values; (values = mysql_fetch_row(r->result));) {
        const unsigned long *sizes = mysql_fetch_lengths(r->result);
        for (size_t i = 0; i < count; i++)
            r->cells[i] = (struct span){ (const uint8_t *)values[i], sizes[i] };
        if (r->row && !r->row(r->arg, r->cells, count, err))
            return false;
    }
    return true;
}

static bool read_result(struct mysql_session *s, mysql_session_row_fn *row, void *arg,
                        struct error *err)
{
    MYSQL_RES *result = mysql_use_result(s->mysql);
    if (!result)
        return mysql_field_count(s->mysql) == 0 || explain_error(s, err);
    struct span *cells = xcalloc(mysql_num_fields(result), sizeof *cells);
    bool good =
        oversize_guard(read_rows, &(struct mysql_result_reader){ result, cells, row, arg }, err);
    if (good && mysql_errno(s->mysql) != 0)
        good = explain_error(s, err);
    free(cells);
    mysql_free_result(result);
    return good;
}

bool mysql_session_query(struct mysql_session *s, const char *sql, mysql_session_row_fn *row,
                         void *arg, struct error *err)
{
    struct mysql_session *outer = querying;
    querying = s;
    errno = 0;
    bool good = mysql_real_query(s->mysql, sql, strlen(sql)) == 0 ? read_result(s, row, arg, err)
                                                                  : explain_error(s, err);
    while (good && mysql_more_results(s->mysql))
        good = mysql_next_result(s->mysql) == 0 ? read_result(s, row, arg, err)
                                                : explain_error(s, err);
    querying = outer;
    return good;
}

bool mysql_session_allow_multi_statements(struct mysql_session *s, bool allowed, struct error *err)
{
    return mysql_set_server_option(s->mysql, allowed ? MYSQL_OPTION_MULTI_STATEMENTS_ON
                                                     : MYSQL_OPTION_MULTI_STATEMENTS_OFF) == 0 ||
           explain_error(s, err);
}

static bool store_first_cell(void *arg, const struct span *cells, size_t count, struct error *err)
{
    char **value = arg;
    (void)err;
    if (!*value && count > 0)
        *value = text_copy(cells[0]);
    return true;
}

char *mysql_session_value(struct mysql_session *s, const char *sql, struct error *err)
{
    char *value = NULL;
    if (mysql_session_query(s, sql, store_first_cell, &value, err))
        return value ? value : xstrdup("");
    free(value);
    return NULL;
}

bool mysql_session_send(struct mysql_session *s, unsigned command, struct span arguments,
                        struct error *err)
{
    int64_t timeout_ms = mysql_conn_timeout(&s->conn_params) * 1000;
    s->packets.socket = s->socket;
    s->packets.max_event_bytes = (uint64_t)s->conn_params.settings->max_event_bytes;
    if (!mysql_session_cipher(s))
        s->packets.timeout_ms = timeout_ms < INT32_MAX ? (int)timeout_ms : INT32_MAX;
    return s->mysql->methods->db_command(s->mysql, (enum enum_server_command)command,
                                         (const char *)arguments.data, arguments.size, 1,
                                         NULL) == 0 ||
           explain_error(s, err);
}

/* Stores an error packet where libmariadb would have, sets err and returns false. A packet that
 * cannot be parsed stands for a lost connection.
 *
 *     0xFF | number (2) | [# state (5)] | text */
static bool explain_error_packet(struct mysql_session *s, struct span packet, struct error *err)
{
    NET *net = &s->mysql->net;
    struct input c = input_over(packet);
    uint64_t code;
    if (!input_skip(&c, 1) || !input_le(&c, 2, &code) ||
        (c.left > 0 && c.at[0] == '#' && !input_skip(&c, 1 + SQLSTATE_LENGTH)))
        code = CR_SERVER_LOST;
    net->last_errno = (unsigned)code;
    snprintf(net->last_error, sizeof net->last_error, "%.*s", (int)c.left, c.at);
    return explain_error(s, err);
}

bool mysql_session_receive(struct mysql_session *s, struct span *packet, struct error *err)
{
    if (s->packets.timeout_ms > 0) {
        if (!mysql_packets_next(&s->packets, packet))
            return explain_error_packet(s, span_of(""), err);
        return packet->size == 0 || packet->data[0] != PACKET_ERROR ||
               explain_error_packet(s, *packet, err);
    }
    s->waited_ms = 0;
    receiving = s;
    errno = 0;
    unsigned long size = mysql_net_read_packet(s->mysql);
    receiving = NULL;
    if (size == packet_error || size == (unsigned long)-1)
        return explain_error(s, err);
    *packet = (struct span){ s->mysql->net.read_pos, size };
    return true;
}

bool mysql_session_receive_more(struct mysql_session *s, size_t max_bytes, struct span *piece,
                                struct error *err)
{
    return mysql_packets_more(&s->packets, max_bytes, piece) ||
           explain_error_packet(s, span_of(""), err);
}

static void add_quoted(struct buf *sql, char quote, const char *doubled, const char *text)
{
    buf_add_byte(sql, (uint8_t)quote);
    for (; *text; text++) {
        if (strchr(doubled, *text))
            buf_add_byte(sql, (uint8_t)*text);
        buf_add_byte(sql, (uint8_t)*text);
    }
    buf_add_byte(sql, (uint8_t)quote);
}

void mysql_add_string(struct buf *sql, const char *text)
{
    add_quoted(sql, '\'', "'\\", text);
}

void mysql_add_name(struct buf *sql, const char *name)
{
    add_quoted(sql, '`', "`", name);
}

void mysql_add_bytes(struct buf *sql, struct span bytes)
{
    buf_add_text(sql, "X'");
    for (size_t i = 0; i < bytes.size; i++) {
        buf_add_byte(sql, (uint8_t) "0123456789abcdef"[bytes.data[i] >> 4]);
        buf_add_byte(sql, (uint8_t) "0123456789abcdef"[bytes.data[i] & 15]);
    }
    buf_add_byte(sql, '\'');
}
