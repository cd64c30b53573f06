#include "source/mysql/binlog/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include <mysqld_error.h>

#include "base/number.h"
#include "source/mysql/binlog/event.h"
#include "source/remedy.h"

uint64_t binlog_file_number(const char *file)
{
    const char *dot = strrchr(file, '.');
    uint64_t number;
    return dot && number_parse(span_of(dot + 1), &number) ? number : 0;
}

int binlog_pos_compare(const struct binlog_pos *a, const struct binlog_pos *b)
{
    uint64_t x = binlog_file_number(a->file), y = binlog_file_number(b->file);
    int by_file = x != y ? (x > y) - (x < y) : strcmp(a->file, b->file);
    return by_file ? by_file : (a->offset > b->offset) - (a->offset < b->offset);
}

bool binlog_file_is_first(const char *file)
{
    return binlog_file_number(file) == 1;
}

bool binlog_file_precedes(const char *file, const char *later)
{
    const char *dot = strrchr(later, '.');
    return dot && strncmp(file, later, (size_t)(dot - later) + 1) == 0 &&
           binlog_file_number(file) > 0 && binlog_file_number(file) < binlog_file_number(later);
}

bool binlog_hint_missing_files(struct mysql_session *s, const char *file, uint64_t number,
                               struct error *err)
{
    const char *dot = strrchr(file, '.');
    error_hint(err, "Put the missing file back and in the server's index, or read from a replica.");
    return remedy_add_seek(err, mysql_session_params(s)->settings->name,
                           "--offset %.*s.%06" PRIu64 ":%d", dot ? (int)(dot - file) : 0, file,
                           number, BINLOG_FIRST_OFFSET);
}

bool binlog_pos_set(struct binlog_pos *pos, struct span file, uint64_t offset)
{
    if (file.size == 0 || file.size >= sizeof pos->file || memchr(file.data, 0, file.size))
        return false;
    memcpy(pos->file, file.data, file.size);
    pos->file[file.size] = '\0';
    pos->offset = offset;
    return true;
}

static bool add_pos_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct binlog_pos pos = { 0 };
    uint64_t offset;
    if (count < 2 || !number_parse(cells[1], &offset) || !binlog_pos_set(&pos, cells[0], offset))
        return error_retry(err, "the source gave a malformed binlog position");
    buf_add(arg, &pos, sizeof pos);
    return true;
}

static bool refuse_binlog_off(struct error *err)
{
    error_retry(err, "the source's binary log is off");
    return error_hint(err,
                      "Set log_bin and server_id in the server's configuration, and restart it.");
}

bool binlog_status(struct mysql_session *s, mysql_session_row_fn *row, void *arg, struct error *err)
{
    return mysql_session_query(s, "SHOW MASTER STATUS", row, arg, err) ||
           (mysql_session_errno(s) == ER_PARSE_ERROR &&
            mysql_session_query(s, "SHOW BINARY LOG STATUS", row, arg, err));
}

bool binlog_end(struct mysql_session *s, struct binlog_pos *end, struct error *err)
{
    struct buf found = { 0 };
    bool good = binlog_status(s, add_pos_row, &found, err);
    if (good && found.size == 0)
        good = refuse_binlog_off(err);
    else if (good)
        memcpy(end, found.data, sizeof *end);
    buf_free(&found);
    return good;
}

static struct binlog_pos *read_index(struct mysql_session *s, size_t *count, struct error *err)
{
    struct buf found = { 0 };
    bool good = mysql_session_query(s, "SHOW BINARY LOGS", add_pos_row, &found, err);
    *count = found.size / sizeof(struct binlog_pos);
    if (good && *count > 0)
        return (struct binlog_pos *)found.data;
    if (good || mysql_session_errno(s) == ER_NO_BINARY_LOGGING)
        refuse_binlog_off(err);
    buf_free(&found);
    return NULL;
}

/* The server gives the size 0 to a file that it cannot find. The newest is the one that it has
 * open. */
static size_t drop_removed(struct binlog_pos *files, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (files[i].offset > 0 || i == count - 1)
            files[kept++] = files[i];
    }
    return kept;
}

struct binlog_pos *binlog_list_files(struct mysql_session *s, size_t *count, struct error *err)
{
    struct binlog_pos *files = read_index(s, count, err);
    if (files)
        *count = drop_removed(files, *count);
    return files;
}

bool binlog_oldest_file(struct mysql_session *s, struct binlog_pos *start, bool *follows_removed,
                        struct error *err)
{
    size_t count;
    struct binlog_pos *files = read_index(s, &count, err);
    if (!files)
        return false;
    *follows_removed = files[0].offset == 0;
    drop_removed(files, count);
    *start = files[0];
    start->offset = BINLOG_FIRST_OFFSET;
    free(files);
    return true;
}
