#include "mining.h"

#include <stdlib.h>
#include <string.h>

#include "catalog.h"

enum file_option {
    NEW = 1,
    REMOVEFILE = 2,
    ADDFILE = 3
};

bool mining_started(const struct session *s)
{
    return s->mining->started;
}

void mining_clear(struct session *s)
{
    free(s->mining->files);
    *s->mining = (struct mining){ 0 };
}

/* Arguments are literals, by position and then by name. One that is not given stays NULL. */
static void parse_arguments(struct lexer *l, const char *const *names, size_t count,
                            const char **values)
{
    if (!lex_accept(l, "(") || lex_accept(l, ")"))
        return;
    size_t next = 0;
    do {
        size_t i = next++;
        if (lex_peek(l)->kind == TOKEN_WORD && strcmp(l->at[1].text, "=>") == 0) {
            for (i = 0, next = count; i < count && !lex_accept(l, names[i]);)
                i++;
            lex_expect(l, "=>");
        }
        if (i >= count || values[i])
            lex_refuse(l);
        else
            values[i] = lex_string(l);
    } while (lex_accept(l, ","));
    lex_expect(l, ")");
}

static int64_t integer_of(struct session *s, const char *text, int64_t otherwise)
{
    if (!text)
        return otherwise;
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end)
        fail(s, DM_BAD_VALUE, "[%s] is not an integer", text);
    return number;
}

static int64_t time_of(struct session *s, const char *text, int64_t otherwise)
{
    if (!text)
        return otherwise;
    struct standin_column type = { .name = "time", .type = "", .kind = KIND_TIMESTAMP, .scale = 6 };
    char *dashed = format(s, "%s", text);
    for (char *slash; (slash = strchr(dashed, '/'));)
        *slash = '-';
    text = type_coerce(s, &type, value_text(dashed)).bytes;
    return db_number(s,
                     "SELECT unixepoch(substr(%Q, 1, 19)) * 1000000 +"
                     " substr(substr(%Q, 21) || '000000', 1, 6)",
                     text, text);
}

static void change_list(struct session *s, const char *path, int64_t option)
{
    struct mining *m = s->mining;
    int64_t number = db_number(s, "SELECT number FROM copy WHERE path = %Q", path);
    if (!number)
        fail(s, DM_NO_FILE, "cannot open [%s]", path ? path : "");
    if (option < NEW || option > ADDFILE)
        fail(s, DM_OTHER, "no such option");
    if (m->started && option != NEW)
        fail(s, DM_ADDED_LATE, "the file list cannot be changed during a run");
    if (failed(s))
        return;
    if (option == NEW)
        mining_clear(s);
    int64_t place = db_number(s, "SELECT place FROM copy WHERE path = %Q", path);
    size_t i = 0;
    while (i < m->count && m->files[i].number < number)
        i++;
    bool listed = i < m->count && m->files[i].number == number &&
                  (m->files[i].destination == place || !setting(s, "JOINED"));
    if (listed != (option == REMOVEFILE)) {
        fail(s, listed ? DM_FILE_LISTED : DM_FILE_NOT_LISTED, "[%s] is %s the list", path,
             listed ? "already in" : "not in");
    } else if (listed) {
        memmove(m->files + i, m->files + i + 1, (--m->count - i) * sizeof *m->files);
    } else {
        m->files = resize(m->files, (m->count + 1) * sizeof *m->files);
        memmove(m->files + i + 1, m->files + i, (m->count++ - i) * sizeof *m->files);
        m->files[i] = (struct mining_file){ .number = number, .destination = place };
    }
    if (setting(s, "JOINED") && number == setting(s, "JOINED") + 2 - place)
        change_list(s, format(s, "%s/arch%lld/ARCHIVE_LOCAL_%06lld.log", s->dir, place, number + 1),
                    option == NEW ? ADDFILE : option);
}

static void start(struct lexer *l)
{
    static const char *const names[] = { "STARTSCN", "ENDSCN",       "STARTTIME",
                                         "ENDTIME",  "DICTFILENAME", "OPTIONS" };
    const char *given[COUNT_OF(names)] = { 0 };
    struct session *s = l->s;
    struct mining m = *s->mining;
    parse_arguments(l, names, COUNT_OF(names), given);
    m.first_lsn = integer_of(s, given[0], 0);
    m.last_lsn = integer_of(s, given[1], 0);
    m.last_lsn = m.last_lsn ? m.last_lsn : INT64_MAX;
    m.first_time = time_of(s, given[2], 0);
    m.last_time = time_of(s, given[3], INT64_MAX);
    m.options = integer_of(s, given[5], 0);
    if (m.started || !m.count)
        fail(s, m.started ? DM_RUN_OPEN : DM_NO_FILES, "mining needs files, and no open run");
    if (given[4] && *given[4])
        fail(s, DM_OTHER, "a dictionary file is not supported");
    for (size_t i = 0; i < m.count; i++) {
        struct rows file =
            db_rows(s, "SELECT length, last_lsn FROM copy WHERE number = %lld AND place = %lld",
                    m.files[i].number, m.files[i].destination);
        m.files[i].length = file.count ? file.cells[0].number : 0;
        m.files[i].last_lsn = file.count ? file.cells[1].number : 0;
    }
    m.started = true;
    if (!failed(s))
        *s->mining = m;
}

static void end(struct lexer *l)
{
    struct session *s = l->s;
    const struct mining *m = s->mining;
    lex_accept(l, "( )");
    if (!m->started && !m->count)
        fail(s, DM_NO_RUN, "no mining run is active");
    if (failed(s))
        return;
    if (m->read_to_end && !s->admin) {
        int64_t last = m->files[m->count - 1].last_lsn;
        store_note(s, "mined", last < m->last_lsn ? last : m->last_lsn);
    }
    mining_clear(s);
}

void mining_call(struct lexer *l)
{
    static const char *const names[] = { "LOGFILENAME", "OPTIONS" };
    const char *given[COUNT_OF(names)] = { 0 };
    struct session *s = l->s;
    if (!setting(s, "PACKAGE"))
        fail(s, DM_NO_PACKAGE, "no package [DBMS_LOGMNR]");
    catalog_require(s, "EXECUTE ON SYS.DBMS_LOGMNR");
    if (l->parameter_count && !setting(s, "BOUND_ARGUMENTS"))
        fail(s, DM_SYNTAX, "bound arguments are not known to work in this package");
    if (lex_accept(l, "ADD_LOGFILE")) {
        parse_arguments(l, names, 2, given);
        change_list(s, given[0], integer_of(s, given[1], ADDFILE));
    } else if (lex_accept(l, "REMOVE_LOGFILE")) {
        parse_arguments(l, names, 1, given);
        change_list(s, given[0], REMOVEFILE);
    } else if (lex_accept(l, "START_LOGMNR")) {
        start(l);
    } else {
        lex_expect(l, "END_LOGMNR");
        end(l);
    }
}
