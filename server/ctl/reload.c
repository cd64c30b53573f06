/* canalctl reload. */
#include <sysexits.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

enum {
    ACTION_WIDTH = 10
};

/* Prints what the reload did about name. Returns false, and prints nothing, if name is
 * unchanged. */
static bool print_change(const char *name, const json_t *item)
{
    const char *action = control_get_text(item, "action");
    const json_t *keys = json_object_get(item, "keys"), *error = json_object_get(item, "error");
    if (!action || strcmp(action, "unchanged") == 0)
        return false;
    if (json_array_size(keys) > 0 || !json_is_object(error)) {
        print_coloured(COLOUR_GREEN, "%-*s", ACTION_WIDTH,
                       json_is_object(error) ? "changed" : action);
        print_add("%s", name);
        for (size_t n = 0; n < json_array_size(keys); n++)
            print_add("%s %s", n > 0 ? "," : ":", json_string_value(json_array_get(keys, n)));
        if (json_array_size(keys) == 0 && strcmp(action, "restarted") == 0)
            print_add(": it had stopped, and tries again with the same settings");
        print_end_line(ACTION_WIDTH);
    }
    if (json_is_object(error)) {
        struct buf text = { 0 };
        print_describe_error(&text, error);
        print_coloured(COLOUR_RED, "%-*s", ACTION_WIDTH, action);
        print_add("%s: %s", name, buf_text(&text));
        print_end_line(ACTION_WIDTH);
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
        changed |= print_change(control_get_text(item, "name"), item);
    }
    if (!control_get_flag(result, "in_force"))
        print_add("What is refused is not in force: canald continues with the former settings.");
    else
        print_add("The configuration is in force%s.", changed ? "" : "; nothing had to change");
    print_end_line(0);
}

int ctl_reload(const struct ctl_arguments *a)
{
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    bool answered = control_client_ask(&client, a->conf_dir, request);
    json_decref(request);
    if (!answered)
        return control_client_close(&client);
    if (print_is_json())
        print_json_line(client.reply);
    else
        print_result(client.reply);
    int status = control_get_flag(client.reply, "in_force") ? EX_OK : EX_CONFIG;
    control_client_drop(&client);
    return status;
}
