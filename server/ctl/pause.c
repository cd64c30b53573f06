/* canalctl pause and canalctl resume. */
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
    int64_t snapshot = control_get_count(result, "snapshot");
    bool unnamed = control_get_flag(skipped, "unnamed_tables");
    print_add("%s is resumed, and skips one change: %s.", control_get_text(result, "instance"),
              control_get_text(skipped, "cause"));
    print_end_line(INDENT);
    print_add("Its tables:");
    for (size_t n = 0; n < json_array_size(tables); n++)
        print_add("%s %s.%s", n > 0 ? "," : "",
                  control_get_text(json_array_get(tables, n), "database"),
                  control_get_text(json_array_get(tables, n), "table"));
    if (unnamed)
        print_add(json_array_size(tables) > 0 ? ", and others that are not known" : " not known");
    print_end_line(INDENT);
    if (snapshot < 0)
        print_add("Consumers do not get its rows. canalctl verify --repair corrects a copy.");
    else
        print_add("Snapshot %" PRId64 " sends the present rows of %s. If the change deleted rows "
                  "or changed keys, remove the old rows with canalctl verify --repair.",
                  snapshot, unnamed ? "every table that the filter includes" : "those tables");
    print_end_line(0);
}

static void print_result(const json_t *result)
{
    /* By "paused", and then by "changed". */
    static const char *const sentences[2][2] = {
        { "was not paused.", "is resumed." },
        { "was paused already.", "is paused. Its clients get what has been read, and no more." },
    };
    if (print_is_json()) {
        print_json_line(result);
        return;
    }
    if (json_object_get(result, "skipped")) {
        print_skip(result, json_object_get(result, "skipped"));
        return;
    }
    print_add("%s %s", control_get_text(result, "instance"),
              sentences[control_get_flag(result, "paused")][control_get_flag(result, "changed")]);
    print_end_line(0);
}

int ctl_pause(const struct ctl_arguments *a)
{
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    control_set(request, "skip", json_boolean(a->skip));
    control_set(request, "resend", json_boolean(a->resend));
    if (control_client_ask(&client, a->conf_dir, request))
        print_result(client.reply);
    json_decref(request);
    return control_client_close(&client);
}
