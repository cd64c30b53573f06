#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/status_text.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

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
    json_t *rates = message_pack("{}");
    for (size_t n = 0; n < COUNT_OF(keys); n++) {
        int64_t growth = message_get_count(json_object_get(instance, "totals"), keys[n]) -
                         message_get_count(json_object_get(before, "totals"), keys[n]);
        message_set(rates, keys[n],
                    message_count(growth < 0 ? -1 : (growth * 1000 + elapsed_ms / 2) / elapsed_ms));
    }
    message_set(instance, "per_second", rates);
}

static void compare(json_t *status, const json_t *previous)
{
    int64_t elapsed_ms =
        message_get_count(status, "time_ms") - message_get_count(previous, "time_ms");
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
    if (output_is_json())
        output_json(status);
    else
        board_print(status);
}

/* It waits out a restart of the daemon, but not a mistake in the command. */
static int watch(const struct arguments *a, json_t *request)
{
    bool redraws = isatty(STDOUT_FILENO) && !output_is_json();
    json_t *previous = NULL;
    int status = EX_OK;
    for (bool first = true; status == EX_OK; first = false) {
        struct link link = { 0 };
        bool answered = link_ask(&link, a->conf_dir, request);
        if (!answered && first)
            return link_close(&link);
        if (!output_is_json())
            fputs(redraws ? "\033[H\033[J" : first ? "" : "\n", stdout);
        if (answered) {
            compare(link.reply, previous);
            print(link.reply);
        }
        json_decref(previous);
        previous = answered ? json_incref(link.reply) : NULL;
        link_close(&link);
        if (fflush(stdout) == 0)
            sleep(1);
        else
            status = EX_IOERR;
    }
    json_decref(previous);
    return status;
}

static int look_once(const struct arguments *a, json_t *request)
{
    struct link link = { 0 };
    if (!link_ask(&link, a->conf_dir, request))
        return link_close(&link);
    bool healthy = message_get_flag(link.reply, "healthy");
    print(link.reply);
    link_drop(&link);
    return healthy ? EX_OK : EXIT_FAILURE;
}

int ctl_status(const struct arguments *a)
{
    struct error err;
    int64_t stall = -1;
    if (a->stall && !ctl_number("stall", a->stall, INT32_MAX, &stall, &err))
        return output_fail(EX_USAGE, &err);
    json_t *request = ctl_request(a);
    message_set(request, "stall_ms", message_count(stall * 1000));
    message_set(request, "watch", json_boolean(a->watch));
    int status = a->watch ? watch(a, request) : look_once(a, request);
    json_decref(request);
    return status;
}
