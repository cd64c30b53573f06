#include "admin/seek_audit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/queue.h"
#include "source/source.h"

#define NOTES_FILE "seeks.jsonl"

static const char *text_of(const json_t *move, const char *key)
{
    const char *text = control_get_text(move, key);
    return text ? text : "";
}

static void log_move(const json_t *move, const char *who)
{
    log_warning(text_of(move, "instance"), "seek by %s: %s The cursor was \"%s\" and is \"%s\"",
                who, text_of(move, "effect"), text_of(move, "from"), text_of(move, "to"));
}

void seek_explain_snapshots(struct instance_state *instance_state, struct buf *effect)
{
    struct buf records = { 0 }, ids = { 0 };
    struct error err;
    if (instance_state_export_lasting(instance_state, &records, &err))
        snapshot_queue_list_stored(buf_span(&records), &ids);
    else
        buf_add_text(effect, " Any unfinished snapshot starts again from its first row.");
    size_t count = ids.size / sizeof(uint64_t);
    for (size_t n = 0; n < count; n++)
        buf_printf(effect, "%s %" PRIu64,
                   n > 0       ? ","
                   : count > 1 ? " Snapshots"
                               : " Snapshot",
                   ((const uint64_t *)(const void *)ids.data)[n]);
    if (count > 0)
        buf_add_text(effect, count > 1 ? " are unfinished, and start again from their first rows."
                                       : " is unfinished, and starts again from its first row.");
    buf_free(&ids);
    buf_free(&records);
}

static bool find_unknown(const struct source_query *p, struct instance_state *instance_state,
                         const char *position, struct map *tables, struct error *err)
{
    struct state_row facts = { 0 };
    struct filter *filter = NULL;
    struct source_context context = { .settings = p->settings,
                                      .cancel = p->cancel,
                                      .history = history_new(),
                                      .undo_log = instance_state_undo_log(instance_state) };
    bool good =
        instance_state_load(instance_state, INSTANCE_STATE_HISTORY, context.history, &facts, err) &&
        (context.filter = filter = filter_new(&p->settings->filter, facts.filter, err));
    undo_log_leave(context.history, facts.cursor);
    good = good && source_ops_of(p->settings)->list_unknown(&context, position, tables, err);
    history_free(context.history);
    filter_free(filter);
    state_row_free(&facts);
    return good;
}

static int by_name(const void *a, const void *b)
{
    const struct table_name *first = a, *second = b;
    int sign = strcmp(first->schema, second->schema);
    return sign != 0 ? sign : strcmp(first->table, second->table);
}

static json_t *describe_unknown(const struct map *tables, struct buf *effect)
{
    struct table_name *names = xcalloc(tables->count + 1, sizeof *names);
    size_t count = 0;
    for (struct map_walk w = { 0 }; map_next(tables, &w);)
        names[count++] = table_name_in_key(w.key);
    qsort(names, count, sizeof *names, by_name);
    json_t *list = control_pack("[]");
    for (size_t n = 0; n < count; n++) {
        buf_printf(effect, "%s %s.%s", n > 0 ? "," : " The structure would be unknown for",
                   names[n].schema, names[n].table);
        control_append(list, control_pack("{so so}", "database", control_text(names[n].schema),
                                          "table", control_text(names[n].table)));
    }
    if (count > 0)
        buf_add_text(effect, ". The instance stops at such a table's rows, until canalctl schema "
                             "is given with --define or --skip.");
    free(names);
    return list;
}

json_t *seek_list_unknown_tables(const struct source_query *p,
                                 struct instance_state *instance_state, const json_t *request,
                                 struct seek_plan *m)
{
    if (!control_get_flag(request, "list_unknown"))
        return json_null();
    struct map tables = { 0 };
    struct error err;
    json_t *list = json_null();
    if (control_get_flag(request, "end") ||
        find_unknown(p, instance_state, buf_text(&m->position), &tables, &err))
        list = describe_unknown(&tables, &m->effect);
    else
        buf_printf(&m->effect, " Whether all tables would be known cannot be told: %s.", err.cause);
    map_clear(&tables, NULL);
    return list;
}

void seek_audit_record(struct instance *i, const json_t *move, const char *who)
{
    log_move(move, who);
    consumer_stats(instance_consumer(i))->seeks++;
    instance_stats(i)->backlog.asked_ms = 0;
    consumer_stats(instance_consumer(i))->skipping_seeks += control_get_flag(move, "skips");
}

bool seek_audit_save_offline(const char *state_dir, json_t *move, uid_t who, struct error *err)
{
    json_t *note = control_pack("{sO sI}", "move", move, "uid", (json_int_t)who);
    char *path = xasprintf("%s/" NOTES_FILE, state_dir), *line = xcheck(json_dumps(note, 0));
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool good = (fd >= 0 && dprintf(fd, "%s\n", line) > 0 && fsync(fd) == 0) ||
                error_set(err, "cannot write %s: %m", path);
    if (fd >= 0)
        close(fd);
    free(line);
    free(path);
    json_decref(note);
    return good;
}

static void collect(const char *line, struct registry *registry)
{
    json_t *note = control_parse_message(span_of(line));
    const json_t *move = json_object_get(note, "move");
    struct instance *i = registry_find(registry, text_of(move, "instance"));
    char *who =
        xasprintf("uid %lld while canald was down", (long long)control_get_count(note, "uid"));
    if (i)
        seek_audit_record(i, move, who);
    else if (move)
        log_move(move, who);
    else
        log_warning(NULL, "a line of " NOTES_FILE " cannot be understood: %s", line);
    free(who);
    json_decref(note);
}

void seek_audit_load_offline(const char *state_dir, struct registry *registry)
{
    char *path = xasprintf("%s/" NOTES_FILE, state_dir), *line = NULL;
    FILE *stats = fopen(path, "re");
    if (stats) {
        for (size_t room = 0; getline(&line, &room, stats) > 0;)
            collect(line, registry);
        fclose(stats);
        unlink(path);
    }
    free(line);
    free(path);
}
