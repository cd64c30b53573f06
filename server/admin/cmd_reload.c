/* The command "reload", which collects the results of one reload_request and sends them. */
#include <stdlib.h>

#include "admin/cmd.h"
#include "base/log.h"
#include "protocol/alloc.h"

struct pending_reload {
    struct reload_observer observer;
    struct control_conn *conn;
    json_t *result;
};

static json_t *split_keys(const char *list)
{
    json_t *keys = control_pack("[]");
    for (size_t size; (size = strcspn(list, ", ")) > 0; list += size + strspn(list + size, ", "))
        control_append(keys, json_stringn(list, size));
    return keys;
}

static void add_result(void *pending, const struct reload_result *r)
{
    static const char *const actions[] = {
        [RELOAD_UNCHANGED] = "unchanged", [RELOAD_CHANGED] = "changed",
        [RELOAD_ADDED] = "added",         [RELOAD_RESTARTED] = "restarted",
        [RELOAD_REMOVED] = "removed",     [RELOAD_REFUSED] = "refused",
    };
    json_t *result = ((struct pending_reload *)pending)->result;
    json_t *item =
        control_pack("{ss so so}", "action", actions[r->action], "keys", split_keys(r->keys),
                     "error", r->error ? control_error(r->error) : json_null());
    if (r->error)
        control_set(result, "in_force", json_false());
    if (r->instance) {
        control_set(item, "name", control_text(r->instance));
        control_append(json_object_get(result, "instances"), item);
    } else {
        control_set(result, "server", item);
    }
}

static void send_result(void *pending)
{
    struct pending_reload *p = pending;
    control_conn_finish(p->conn, p->result);
    free(p);
}

static void on_conn_event(void *pending, enum control_event event)
{
    struct pending_reload *p = pending;
    if (event != CONTROL_GONE)
        return;
    reload_detach(&p->observer);
    json_decref(p->result);
    free(p);
}

void cmd_reload(struct admin_context *context, struct control_conn *conn, json_t *request,
                struct instance *i)
{
    (void)request;
    (void)i;
    struct pending_reload *p = xmalloc(sizeof *p);
    *p = (struct pending_reload){
        .observer = { .result = add_result, .done = send_result, .arg = p },
        .conn = conn,
        .result = control_pack("{sb sn s[]}", "in_force", true, "server", "instances"),
    };
    log_info(NULL, "reloading the configuration for %s", control_conn_peer(conn));
    control_conn_listen(conn, on_conn_event, p);
    reload_request(context->daemon.reload, &p->observer);
}
