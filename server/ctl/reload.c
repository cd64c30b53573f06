#include <sysexits.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

enum {
    ACTION_WIDTH = 10
};

/* Returns false, and prints nothing, for what is unchanged. */
static bool print_change(const char *name, const json_t *item)
{
    const char *action = message_get_text(item, "action");
    const json_t *keys = json_object_get(item, "keys"), *error = json_object_get(item, "error");
    if (!action || strcmp(action, "unchanged") == 0)
        return false;
    if (json_array_size(keys) > 0 || !json_is_object(error)) {
        output_tinted(TINT_GREEN, "%-*s", ACTION_WIDTH, json_is_object(error) ? "changed" : action);
        output_add("%s", name);
        for (size_t n = 0; n < json_array_size(keys); n++)
            output_add("%s %s", n > 0 ? "," : ":", json_string_value(json_array_get(keys, n)));
        if (json_array_size(keys) == 0 && strcmp(action, "restarted") == 0)
            output_add(": it had stopped, and tries again with the same settings");
        output_end(ACTION_WIDTH);
    }
    if (json_is_object(error)) {
        struct buf text = { 0 };
        output_describe_error(&text, error);
        output_tinted(TINT_RED, "%-*s", ACTION_WIDTH, action);
        output_add("%s: %s", name, buf_text(&text));
        output_end(ACTION_WIDTH);
        buf_free(&text);
    }
    return true;
}

static void print_result(const json_t *result)
{
    const json_t *instances = json_object_get(result, "instances");
    bool changed = print_change("canal.properties", json_object_get(result, "server"));
    for (size_t n = 0; n < json_array_size(instances); n++) {
        const json_t *item = json_array_get(instances, n);
        changed |= print_change(message_get_text(item, "name"), item);
    }
    if (!message_get_flag(result, "in_force"))
        output_add("What is refused is not in force: canald goes on with the former settings.");
    else
        output_add("The configuration is in force%s.", changed ? "" : "; nothing had to change");
    output_end(0);
}

int ctl_reload(const struct arguments *a)
{
    struct link link = { 0 };
    json_t *request = ctl_request(a);
    bool answered = link_ask(&link, a->conf_dir, request);
    json_decref(request);
    if (!answered)
        return link_close(&link);
    (output_is_json() ? output_json : print_result)(link.reply);
    int status = message_get_flag(link.reply, "in_force") ? EX_OK : EX_CONFIG;
    link_drop(&link);
    return status;
}
