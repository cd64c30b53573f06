#include "admin/role.h"

json_t *role_describe(const struct instance *i)
{
    const struct leadership *leadership = instance_leadership(i);
    if (!leadership)
        return json_null();
    return control_pack(
        "{ss so}", "role", consumer_serving(instance_consumer(i)) ? "active" : "standby",
        "active_server", control_text(leadership->holder[0] ? leadership->holder : NULL));
}

bool role_require_leader(const struct instance *i, struct error *err)
{
    if (consumer_serving(instance_consumer(i)))
        return true;
    const char *holder = instance_leadership(i)->holder;
    error_set(err, "this server is a standby for the instance, so nothing was changed");
    if (holder[0])
        return error_hint(err, "Give the command on the active server, %s.", holder);
    return error_hint(err, "No server is known to be active: see canalctl status.");
}

bool role_confirm_leader(const struct instance *i, struct error *err)
{
    if (consumer_serving(instance_consumer(i)))
        return true;
    error_set(err, "this server's term ended or the instance was reloaded, so the order may not "
                   "have reached ZooKeeper");
    return error_hint(err, "See canalctl status on the active server.");
}
