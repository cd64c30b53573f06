#include "admin/seek_audit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "protocol/alloc.h"

#define OFFLINE_SEEKS_FILE "seeks.jsonl"

static const char *text_of(const json_t *seek, const char *key)
{
    const char *text = control_get_text(seek, key);
    return text ? text : "";
}

static void log_seek(const json_t *seek, const char *who)
{
    log_warning(text_of(seek, "instance"), "seek by %s: %s The cursor was \"%s\" and is \"%s\"",
                who, text_of(seek, "effect"), text_of(seek, "from"), text_of(seek, "to"));
}

void seek_audit_record(struct instance *i, const json_t *seek, const char *who)
{
    log_seek(seek, who);
    consumer_stats(instance_consumer(i))->seeks++;
    instance_stats(i)->backlog.asked_ms = 0;
    consumer_stats(instance_consumer(i))->skipping_seeks += control_get_flag(seek, "skips");
}

bool seek_audit_save_offline(const char *state_dir, json_t *seek, uid_t who, struct error *err)
{
    json_t *record = control_pack("{sO sI}", "move", seek, "uid", (json_int_t)who);
    char *path = xasprintf("%s/" OFFLINE_SEEKS_FILE, state_dir),
         *line = xcheck(json_dumps(record, 0));
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool good = fd >= 0 && dprintf(fd, "%s\n", line) > 0 && fsync(fd) == 0;
    if (!good)
        error_set(err, "cannot write %s: %m", path);
    if (fd >= 0)
        close(fd);
    free(line);
    free(path);
    json_decref(record);
    return good;
}

static void load_line(const char *line, struct registry *registry)
{
    json_t *record = control_parse_message(span_of(line));
    const json_t *seek = json_object_get(record, "move");
    struct instance *i = registry_find(registry, text_of(seek, "instance"));
    char *who =
        xasprintf("uid %lld while canald was down", (long long)control_get_count(record, "uid"));
    if (i)
        seek_audit_record(i, seek, who);
    else if (seek)
        log_seek(seek, who);
    else
        log_warning(NULL, "a line of " OFFLINE_SEEKS_FILE " cannot be understood: %s", line);
    free(who);
    json_decref(record);
}

void seek_audit_load_offline(const char *state_dir, struct registry *registry)
{
    char *path = xasprintf("%s/" OFFLINE_SEEKS_FILE, state_dir), *line = NULL;
    FILE *file = fopen(path, "re");
    if (file) {
        for (size_t room = 0; getline(&line, &room, file) > 0;)
            load_line(line, registry);
        fclose(file);
        unlink(path);
    }
    free(line);
    free(path);
}
