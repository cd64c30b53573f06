/* A capture is one mining run. If a commit in the range began before it, the run is repeated from
 * the earliest such start, so the rows wait in a temporary file until that is known. */
#include "source/dm8/tools/capture.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/parser.h"
#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/preflight.h"
#include "source/dm8/settings.h"
#include "source/dm8/start.h"
#include "source/dm8/tools/capture_format.h"

/* A table made by CREATE TABLE AS SELECT, whose DDL does not list its columns. */
struct query_table {
    uint64_t id, scn;
};

struct capture {
    struct dm8_session session;
    struct dm8_position start;
    uint64_t from, to, count, last_scn;
    struct dm8_proof proof; /* set only if a bare commit may lack it */
    struct dm8_schema *tables;
    struct query_table *query_tables;
    size_t query_table_count;
    FILE *rows;
    struct buf ddl; /* the fragments so far of the current DDL statement */
};

/* Writes value as one line, and releases it. A failure shows in ferror. */
static void write_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_COMPACT);
    putc('\n', out);
    json_decref(value);
}

/* Returns the text to record for row, a fragment of DDL. A secret may span fragments, so the last
 * fragment gets the whole statement without its secrets, and the others are empty. */
static struct span redact_ddl(struct capture *c, const struct dm8_row *row)
{
    if (row->fragment == 0)
        c->ddl.size = 0;
    buf_add_span(&c->ddl, row->text);
    if (row->continued)
        return span_of("");
    struct dm8_ddl d;
    dm8_ddl_mask_keys(&c->ddl, c->session.syntax);
    dm8_ddl_parse(&d, buf_span(&c->ddl), c->session.syntax);
    struct span text = d.kind != DM8_DDL_SECRET   ? buf_span(&c->ddl)
                       : d.unlogged || d.unparsed ? span_of("/* withheld */")
                                                  : span_of("/* withheld */ IDENTIFIED");
    if (d.from_query && row->object) {
        c->query_tables =
            xrealloc(c->query_tables, c->query_table_count + 1, sizeof *c->query_tables);
        c->query_tables[c->query_table_count++] = (struct query_table){ row->object, row->scn };
    }
    dm8_ddl_free(&d);
    return text;
}

/* For dm8_poll.tap. A NULL row discards all that has been recorded. */
static bool record_row(void *arg, const struct dm8_row *row, struct error *err)
{
    struct capture *c = arg;
    if (!row) {
        c->count = c->query_table_count = 0;
        rewind(c->rows);
        return ftruncate(fileno(c->rows), 0) == 0 || error_set(err, "cannot start over: %m");
    }
    struct dm8_row shown = *row;
    if (row->code == DM8_DDL)
        shown.text = redact_ddl(c, row);
    write_json(c->rows, json_pack("{so}", "row", dm8_row_to_json(&shown)));
    c->count++;
    c->last_scn = row->scn;
    return !ferror(c->rows) || error_set(err, "cannot write to a temporary file: %m");
}

/* The first LSN of the newest files up to lsn that together have about `bytes` bytes. */
static uint64_t start_of_newest(const struct dm8_archives *a, uint64_t lsn, uint64_t bytes)
{
    uint64_t from = lsn + 1, earlier;
    while ((earlier = dm8_archives_before(a, from, 1)) < from) {
        from = earlier;
        if (dm8_archives_offset(a, lsn) - dm8_archives_offset(a, from) >= bytes)
            break;
    }
    return from;
}

static bool choose_range(struct capture *c, struct error *err)
{
    struct dm8_archives a = { 0 };
    bool good = dm8_archives_list(&a, &c->session, err);
    uint64_t end = dm8_archives_end(&a);
    if (c->to == 0 || c->to > end)
        c->to = end;
    if (c->from == 0) {
        const struct dm8_settings *dm8 = dm8_settings_of(c->session.settings);
        c->from = start_of_newest(&a, c->to, (uint64_t)dm8->window_bytes);
        if (c->from < (uint64_t)dm8->start_scn && (uint64_t)dm8->start_scn <= c->to)
            c->from = (uint64_t)dm8->start_scn;
    }
    dm8_archives_free(&a);
    if (good && c->from > c->to)
        return error_set(err, "the archives hold nothing in that range; they end at SCN %" PRIu64,
                         end);
    return good && dm8_start_at_scn(&c->session, c->from, &c->start, err);
}

/* An error that would stop an instance is only a warning here, since such rows are what a capture
 * is most needed for. */
static bool record_rows(struct capture *c, struct error *err)
{
    struct dm8_poll poller = { .session = &c->session,
                               .spool = dm8_memory_spool(),
                               .keep = DM8_KEEP_NOTHING,
                               .run_bytes = UINT64_MAX,
                               .limit = c->to,
                               .at = dm8_position_copy(&c->start),
                               .tap = record_row,
                               .arg = c };
    bool good = dm8_poll_catch_up(&poller, err);
    if (!good && error_has_code(err, "dm8-start-missing"))
        c->proof = poller.at.proof;
    if (!good && err->code) {
        log_failure(LOG_LEVEL_WARNING, c->session.settings->name, "an instance would stop here",
                    err);
        good = true;
    }
    if (good && poller.earliest > 0) {
        struct dm8_scn_range range = { poller.earliest, c->last_scn, false };
        good = record_row(c, NULL, err) &&
               dm8_logminer_run(&c->session, &poller.archives, range, record_row, c, err);
    }
    spool_free(poller.spool);
    dm8_poll_free(&poller);
    return good;
}

/* Adds the tables of c->query_tables from the catalog, as an instance would. Each is named by its
 * id until its statement is replayed. */
static bool load_query_tables(struct capture *c, struct error *err)
{
    for (size_t i = 0; i < c->query_table_count; i++) {
        const struct query_table *query_table = &c->query_tables[i];
        struct dm8_position at =
            dm8_position_after(c->session.magic, query_table->scn, query_table->scn + 1);
        struct dm8_table *t = NULL;
        if (!dm8_schema_get(c->tables, query_table->id) &&
            !dm8_catalog_table_at(&c->session, &at, query_table->id, &t, err))
            return false;
        if (t) {
            free(t->def.name);
            t->def.name = xasprintf("OBJ# %" PRIu64, t->id);
            dm8_schema_put(c->tables, t);
        }
    }
    return true;
}

static void write_table(void *out, const struct dm8_table *t)
{
    write_json(out, json_pack("{so}", "table", dm8_table_to_json(t)));
}

static bool write_lines(struct capture *c, FILE *out)
{
    const struct dm8_session *s = &c->session;
    json_t *head = dm8_header_to_json(s->syntax);
    json_object_update_new(head, json_pack("{sI sI sb}", "from_scn", (json_int_t)c->from, "to_scn",
                                           (json_int_t)c->to, "has_seq", !s->lacks_seq));
    if (c->proof.proved > 0)
        json_object_update_new(head, json_pack("{sI sI}", "proved_scn", (json_int_t)c->proof.proved,
                                               "older_xid", (json_int_t)c->proof.older));
    write_json(out, head);
    dm8_schema_each(c->tables, write_table, out);
    if (fseek(c->rows, 0, SEEK_SET) != 0)
        return false;
    char block[BUFSIZ];
    while (!feof(c->rows) && !ferror(c->rows) && !ferror(out))
        fwrite(block, 1, fread(block, 1, sizeof block, c->rows), out);
    return !ferror(c->rows) && !ferror(out);
}

/* A capture has the data of every table, so only its owner may read it, even if the file exists
 * already. */
static int create_private(const char *path)
{
    struct stat file;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || (fstat(fd, &file) == 0 && (!S_ISREG(file.st_mode) || fchmod(fd, 0600) == 0)))
        return fd;
    close(fd);
    return -1;
}

static bool write_file(struct capture *c, const char *path, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO) : create_private(path);
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!out)
        return error_set(err, "cannot create %s: %m", path);
    bool written = write_lines(c, out);
    if (fclose(out) != 0 || !written)
        return error_set(err, "cannot write %s: %m", path);
    fprintf(stderr,
            "Captured %" PRIu64 " rows for the commits from SCN %" PRIu64 " to %" PRIu64
            ". They hold the data of every table that changed.\n",
            c->count, c->from, c->to);
    return true;
}

bool dm8_capture(const struct instance_settings *settings, uint64_t from, uint64_t to,
                 const char *path, struct error *err)
{
    struct capture c = { .from = from, .to = to, .rows = tmpfile() };
    if (!c.rows)
        return error_set(err, "cannot create a temporary file: %m");
    struct cancel *cancel = cancel_new();
    bool good = dm8_session_open(&c.session, settings, cancel, err) &&
                dm8_preflight_encoding(&c.session, err) && choose_range(&c, err);
    c.tables = dm8_schema_new(c.session.syntax);
    good = good && dm8_catalog_at(&c.session, &c.start, c.tables, &(bool){ false }, err) &&
           record_rows(&c, err) && load_query_tables(&c, err) && write_file(&c, path, err);
    dm8_schema_free(c.tables);
    dm8_session_close(&c.session);
    cancel_free(cancel);
    free(c.query_tables);
    buf_free(&c.ddl);
    fclose(c.rows);
    return good;
}
