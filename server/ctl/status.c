#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"
#include "ctl/status_text.h"

static const json_t *find_instance(const json_t *status, const json_t *name)
{
    const json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; n < json_array_size(instances); n++) {
        if (json_equal(json_object_get(json_array_get(instances, n), "name"), name))
            return json_array_get(instances, n);
    }
    return NULL;
}

/* Totals start again when an instance is reloaded, and a rate is then not known. */
static void add_rates(json_t *instance, const json_t *before, int64_t elapsed_ms)
{
    static const char *const keys[] = { "received_bytes", "read_rows", "read_transactions",
                                        "acknowledged_rows", "acknowledged_transactions" };
    json_t *rates = control_pack("{}");
    for (size_t n = 0; n < COUNT_OF(keys); n++) {
        int64_t growth = control_get_count(json_object_get(instance, "totals"), keys[n]) -
                         control_get_count(json_object_get(before, "totals"), keys[n]);
        control_set(rates, keys[n],
                    control_count(growth < 0 ? -1 : (growth * 1000 + elapsed_ms / 2) / elapsed_ms));
    }
    control_set(instance, "per_second", rates);
}

static void compare(json_t *status, const json_t *previous)
{
    int64_t elapsed_ms =
        control_get_count(status, "time_ms") - control_get_count(previous, "time_ms");
    json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; elapsed_ms > 0 && n < json_array_size(instances); n++) {
        json_t *instance = json_array_get(instances, n);
        const json_t *before = find_instance(previous, json_object_get(instance, "name"));
        if (before)
            add_rates(instance, before, elapsed_ms);
    }
}

static void print(const json_t *status)
{
    if (print_is_json())
        print_json_line(status);
    else
        status_text_print(status);
}

/* It waits out a restart of the daemon, but not a mistake in the command. */
static int watch(const struct ctl_arguments *a, json_t *request)
{
    bool redraws = isatty(STDOUT_FILENO) && !print_is_json();
    json_t *previous = NULL;
    int status = EX_OK;
    for (bool first = true; status == EX_OK; first = false) {
        struct control_client link = { 0 };
        bool answered = control_client_ask(&link, a->conf_dir, request);
        if (!answered && first)
            return control_client_close(&link);
        if (!print_is_json())
            fputs(redraws ? "\033[H\033[J" : first ? "" : "\n", stdout);
        if (answered) {
            compare(link.reply, previous);
            print(link.reply);
        }
        json_decref(previous);
        previous = answered ? json_incref(link.reply) : NULL;
        control_client_close(&link);
        if (fflush(stdout) == 0)
            sleep(1);
        else
            status = EX_IOERR;
    }
    json_decref(previous);
    return status;
}

static int look_once(const struct ctl_arguments *a, json_t *request)
{
    struct control_client link = { 0 };
    if (!control_client_ask(&link, a->conf_dir, request))
        return control_client_close(&link);
    bool healthy = control_get_flag(link.reply, "healthy");
    print(link.reply);
    control_client_drop(&link);
    return healthy ? EX_OK : EXIT_FAILURE;
}

int ctl_status(const struct ctl_arguments *a)
{
    struct error err;
    int64_t stall = -1;
    if (a->stall && !ctl_number("stall", a->stall, INT32_MAX, &stall, &err))
        return print_fail(EX_USAGE, &err);
    json_t *request = ctl_request(a);
    control_set(request, "stall_ms", control_count(stall * 1000));
    control_set(request, "watch", json_boolean(a->watch));
    int status = a->watch ? watch(a, request) : look_once(a, request);
    json_decref(request);
    return status;
}
