#include <inttypes.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

enum {
    INDENT = 2
};

static void print_skip(const json_t *result, const json_t *skipped)
{
    const json_t *tables = json_object_get(skipped, "tables");
    int64_t snapshot = message_get_count(result, "snapshot");
    bool unnamed = message_get_flag(skipped, "unnamed_tables");
    output_add("%s is resumed, and skips one change: %s.", message_get_text(result, "instance"),
               message_get_text(skipped, "cause"));
    output_end(INDENT);
    output_add("Its tables:");
    for (size_t n = 0; n < json_array_size(tables); n++)
        output_add("%s %s.%s", n > 0 ? "," : "",
                   message_get_text(json_array_get(tables, n), "database"),
                   message_get_text(json_array_get(tables, n), "table"));
    if (unnamed)
        output_add(json_array_size(tables) > 0 ? ", and others that are not known" : " not known");
    output_end(INDENT);
    if (snapshot < 0)
        output_add("Consumers do not get its rows. canalctl verify --repair corrects a copy.");
    else
        output_add("Snapshot %" PRId64 " sends the present rows of %s. If the change deleted rows "
                   "or changed keys, remove the old rows with canalctl verify --repair.",
                   snapshot, unnamed ? "every table that the filter passes" : "those tables");
    output_end(0);
}

static void print_result(const json_t *result)
{
    static const char *const outcomes[2][2] = {
        { "was not paused.", "is resumed." },
        { "was paused already.", "is paused. Its clients get what has been read, and no more." },
    };
    if (output_is_json()) {
        output_json(result);
        return;
    }
    if (json_object_get(result, "skipped")) {
        print_skip(result, json_object_get(result, "skipped"));
        return;
    }
    output_add("%s %s", message_get_text(result, "instance"),
               outcomes[message_get_flag(result, "paused")][message_get_flag(result, "changed")]);
    output_end(0);
}

int ctl_pause(const struct arguments *a)
{
    struct link link = { 0 };
    json_t *request = ctl_request(a);
    message_set(request, "skip", json_boolean(a->skip));
    message_set(request, "resend", json_boolean(a->resend));
    if (link_ask(&link, a->conf_dir, request))
        print_result(link.reply);
    json_decref(request);
    return link_close(&link);
}
