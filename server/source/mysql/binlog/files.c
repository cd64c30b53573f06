#include "source/mysql/binlog/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include <mysqld_error.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/event.h"
#include "source/remedy.h"

uint64_t logs_file_number(const char *file)
{
    const char *dot = strrchr(file, '.');
    uint64_t number;
    return dot && number_parse(span_of(dot + 1), &number) ? number : 0;
}

int log_place_compare(const struct log_place *a, const struct log_place *b)
{
    uint64_t x = logs_file_number(a->file), y = logs_file_number(b->file);
    int by_file = x != y ? (x > y) - (x < y) : strcmp(a->file, b->file);
    return by_file ? by_file : (a->offset > b->offset) - (a->offset < b->offset);
}

bool logs_is_first(const char *file)
{
    return logs_file_number(file) == 1;
}

bool logs_precedes(const char *file, const char *later)
{
    const char *dot = strrchr(later, '.');
    return dot && strncmp(file, later, (size_t)(dot - later) + 1) == 0 &&
           logs_file_number(file) > 0 && logs_file_number(file) < logs_file_number(later);
}

bool logs_hint_at_missing(struct session *s, const char *file, uint64_t number, struct error *err)
{
    const char *dot = strrchr(file, '.');
    error_hint(err, "Put the missing file back and in the server's index, or read from a replica.");
    return remedy_add_seek(err, session_route(s)->settings->name, "--offset %.*s.%06" PRIu64 ":%d",
                           dot ? (int)(dot - file) : 0, file, number, LOG_FIRST_OFFSET);
}

bool log_place_set(struct log_place *place, struct span file, uint64_t offset)
{
    if (file.size == 0 || file.size >= sizeof place->file || memchr(file.data, 0, file.size))
        return false;
    memcpy(place->file, file.data, file.size);
    place->file[file.size] = '\0';
    place->offset = offset;
    return true;
}

static bool take_place(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct log_place place = { 0 };
    uint64_t offset;
    if (count < 2 || !number_parse(cells[1], &offset) || !log_place_set(&place, cells[0], offset))
        return error_retry(err, "the source gave a malformed log position");
    buf_add(arg, &place, sizeof place);
    return true;
}

static bool refuse_no_log(struct error *err)
{
    error_retry(err, "the source's binary log is off");
    return error_hint(err,
                      "Set log_bin and server_id in the server's configuration, and restart it.");
}

bool logs_status(struct session *s, session_row_fn *row, void *arg, struct error *err)
{
    return session_query(s, "SHOW MASTER STATUS", row, arg, err) ||
           (session_errno(s) == ER_PARSE_ERROR &&
            session_query(s, "SHOW BINARY LOG STATUS", row, arg, err));
}

bool logs_end(struct session *s, struct log_place *end, struct error *err)
{
    struct buf found = { 0 };
    bool good = logs_status(s, take_place, &found, err);
    if (good && found.size == 0)
        good = refuse_no_log(err);
    else if (good)
        memcpy(end, found.data, sizeof *end);
    buf_free(&found);
    return good;
}

static struct log_place *read_index(struct session *s, size_t *count, struct error *err)
{
    struct buf found = { 0 };
    bool good = session_query(s, "SHOW BINARY LOGS", take_place, &found, err);
    *count = found.size / sizeof(struct log_place);
    if (good && *count > 0)
        return (struct log_place *)found.data;
    if (good || session_errno(s) == ER_NO_BINARY_LOGGING)
        refuse_no_log(err);
    buf_free(&found);
    return NULL;
}

/* The server gives the size 0 to a file that it cannot find. The newest is the one that it has
 * open. */
static size_t drop_removed(struct log_place *files, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (files[i].offset > 0 || i == count - 1)
            files[kept++] = files[i];
    }
    return kept;
}

struct log_place *logs_list(struct session *s, size_t *count, struct error *err)
{
    struct log_place *files = read_index(s, count, err);
    if (files)
        *count = drop_removed(files, *count);
    return files;
}

bool logs_oldest(struct session *s, struct log_place *start, bool *follows_removed,
                 struct error *err)
{
    size_t count;
    struct log_place *files = read_index(s, &count, err);
    if (!files)
        return false;
    *follows_removed = files[0].offset == 0;
    drop_removed(files, count);
    *start = files[0];
    start->offset = LOG_FIRST_OFFSET;
    free(files);
    return true;
}
