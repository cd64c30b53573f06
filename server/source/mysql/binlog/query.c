/* A Query event's body:
 *
 *     thread (4) | seconds (4) | database size (1) | error (2) | status size (2)
 *     status variables | database | 0 | statement
 *
 * The event that ends a LOAD DATA has 13 bytes of its own before the status variables.
 *
 * A status variable is a code and a value whose size only the code tells, so the first unknown
 * code ends the reading. Servers mostly write new variables after the old ones for that reason. */
#include "source/mysql/binlog/query.h"

enum {
    FIXED_SIZE = 13,
    LOAD_FIXED_SIZE = 13,
    Q_FLAGS2 = 0,
    Q_SQL_MODE = 1,
    Q_CHARSETS = 4,
    Q_TIME_ZONE = 5,
    Q_CATALOG = 6,
    Q_DATABASE_COLLATION = 8,
    Q_INVOKER = 11,
    Q_UPDATED_DATABASES = 12,
    Q_EXPLICIT_TIMESTAMPS = 16,
    Q_MARIADB_FLAGS = 130,
    Q_MARIADB_DEFAULT_COLLATIONS = 131, /* a count of 4-byte pairs; it precedes Q_CHARSETS */
    TOO_MANY_DATABASES = 254,
};

/* The sizes of the values that are one number, by code. */
static const uint8_t widths[] = {
    [0] = 4,  [1] = 8,  [3] = 4,  [4] = 6,  [7] = 2,  [8] = 2,   [9] = 8,   [10] = 4,  [13] = 3,
    [16] = 1, [17] = 8, [18] = 2, [19] = 1, [20] = 1, [128] = 3, [129] = 8, [130] = 1,
};

static bool read_databases(struct input *in, struct binlog_query *out)
{
    uint64_t count;
    if (!input_le(in, 1, &count))
        return false;
    struct span rest = input_rest(in);
    out->databases_withheld = count == TOO_MANY_DATABASES;
    for (; count > 0 && !out->databases_withheld; count--) {
        if (!input_skip(in, strnlen((const char *)in->at, in->left) + 1))
            return false;
    }
    out->databases = (struct span){ rest.data, rest.size - in->left };
    return true;
}

static bool read_variable(struct input *in, struct binlog_query *out)
{
    uint64_t code, value;
    struct span text;
    if (!input_le(in, 1, &code))
        return false;
    if (code == Q_TIME_ZONE || code == Q_CATALOG)
        return input_counted(in, 1, &text);
    if (code == Q_INVOKER) {
        struct span host;
        return input_counted(in, 1, &text) && input_counted(in, 1, &host);
    }
    if (code == Q_UPDATED_DATABASES)
        return read_databases(in, out);
    if (code == Q_MARIADB_DEFAULT_COLLATIONS)
        return input_le(in, 1, &value) && input_skip(in, value * 4);
    if (code >= sizeof widths || widths[code] == 0 || !input_le(in, widths[code], &value))
        return false;
    if (code == Q_FLAGS2) {
        out->options = value;
    } else if (code == Q_SQL_MODE) {
        out->sql_mode = value;
    } else if (code == Q_CHARSETS) {
        out->client_collation = value & 0xFFFF;
        out->connection_collation = value >> 16 & 0xFFFF;
        out->server_collation = value >> 32 & 0xFFFF;
    } else if (code == Q_EXPLICIT_TIMESTAMPS) {
        out->explicit_timestamps = value != 0;
    } else if (code == Q_MARIADB_FLAGS) {
        out->mariadb_flags = value;
        return false; /* what follows depends on the flags */
    }
    return true;
}

bool binlog_query_parse(const struct binlog_event *event, unsigned version,
                        struct binlog_query *out)
{
    struct input in = input_over(event->body);
    uint64_t database_size, error_code, status_size;
    struct span status;
    *out = (struct binlog_query){ .explicit_timestamps = -1,
                                  .version = version,
                                  .thread_specific =
                                      event->header.flags & BINLOG_FLAG_THREAD_SPECIFIC };
    if (!input_le(&in, 4, &out->thread_id) || !input_skip(&in, 4) ||
        !input_le(&in, 1, &database_size) || !input_le(&in, 2, &error_code) ||
        !input_le(&in, 2, &status_size) ||
        !input_skip(&in, event->header.type == BINLOG_EXECUTE_LOAD ? LOAD_FIXED_SIZE : 0) ||
        !input_span(&in, status_size, &status) || !input_span(&in, database_size, &out->database) ||
        !input_skip(&in, 1))
        return false;
    out->error_code = (unsigned)error_code;
    out->sql = input_rest(&in);
    for (in = input_over(status); read_variable(&in, out);)
        continue;
    return true;
}

uint32_t binlog_query_seconds(struct span body)
{
    struct input in = input_over(body);
    uint64_t seconds;
    /* It is negative on a replica whose clock is behind its primary's. */
    return input_skip(&in, 4) && input_le(&in, 4, &seconds) && seconds <= INT32_MAX
               ? (uint32_t)seconds
               : 0;
}

size_t binlog_query_text_offset(struct span body)
{
    if (body.size < FIXED_SIZE)
        return 0;
    const uint8_t *b = body.data;
    size_t offset = FIXED_SIZE + (size_t)(b[11] | b[12] << 8) + b[8] + 1;
    return offset <= body.size ? offset : 0;
}

enum binlog_txn_verb binlog_query_verb(struct span body, struct span *argument)
{
    static const struct {
        const char *text;
        size_t size;
        bool has_argument;
    } verbs[] = {
        [BINLOG_TXN_BEGIN] = { "BEGIN", 5, false },
        [BINLOG_TXN_COMMIT] = { "COMMIT", 6, false },
        [BINLOG_TXN_ROLLBACK] = { "ROLLBACK", 8, false },
        [BINLOG_TXN_SAVEPOINT] = { "SAVEPOINT", 9, true },
        [BINLOG_TXN_ROLLBACK_TO] = { "ROLLBACK TO", 11, true },
        [BINLOG_TXN_XA_START] = { "XA START", 8, true },
        [BINLOG_TXN_XA_END] = { "XA END", 6, true },
        [BINLOG_TXN_XA_COMMIT] = { "XA COMMIT", 9, true },
        [BINLOG_TXN_XA_ROLLBACK] = { "XA ROLLBACK", 11, true },
    };
    size_t offset = binlog_query_text_offset(body), size = offset ? body.size - offset : 0;
    const uint8_t *sql = body.data + offset;
    for (size_t v = BINLOG_TXN_BEGIN; v < COUNT_OF(verbs); v++) {
        size_t n = verbs[v].size;
        if ((verbs[v].has_argument ? size > n && sql[n] == ' ' : size == n) &&
            memcmp(sql, verbs[v].text, n) == 0) {
            *argument = (struct span){ sql + n, size - n };
            return (enum binlog_txn_verb)v;
        }
    }
    *argument = (struct span){ sql, size };
    return BINLOG_TXN_OTHER;
}
