#include "ctl/offline.h"

#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "protocol/alloc.h"

int offline_open(struct offline_instance *l, const char *conf_dir, const char *instance,
                 struct error *err)
{
    l->config = config_load_quietly(conf_dir, err);
    l->settings = l->config ? config_load_instance(l->config, instance, err) : NULL;
    if (!l->settings)
        return EX_CONFIG;
    l->state_dir = config_server(l->config)->state_dir;
    l->probe = (struct source_query){ .settings = l->settings,
                                      .facts = &l->facts,
                                      .cancel = cancel_new(),
                                      .server = config_server(l->config) };
    return EX_OK;
}

/* A directory that is yet to be made goes to the owner of its parent. */
static bool find_owner(const char *dir, struct stat *found)
{
    char *copy = xstrdup(dir);
    bool known = stat(dir, found) == 0 || stat(dirname(copy), found) == 0;
    free(copy);
    return known;
}

static bool become(uid_t user, gid_t group)
{
    const struct passwd *account = getpwuid(user);
    if (account)
        group = account->pw_gid;
    return (account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setgid(group) == 0 && setuid(user) == 0;
}

int offline_lock(struct offline_instance *l, struct error *err)
{
    if (config_server(l->config)->zk_servers) {
        error_set(err, "canald is not running here, and the cursor is kept in ZooKeeper");
        error_hint(err, "Give the command on the active server.");
        return EX_UNAVAILABLE;
    }
    struct stat dir;
    bool foreign = find_owner(l->state_dir, &dir) && dir.st_uid != geteuid();
    if (foreign && geteuid() == 0 && !become(dir.st_uid, dir.st_gid)) {
        error_set(err, "cannot become the user %u, who owns %s: %m", dir.st_uid, l->state_dir);
        error_hint(err, "Run canalctl as canald's user.");
        return EX_NOPERM;
    }
    l->state = state_open(l->state_dir, true, err);
    if (!l->state)
        return err->transient ? EX_TEMPFAIL : EX_IOERR;
    l->facts = instance_state_read(state_get_instance(l->state, l->settings->name));
    return EX_OK;
}

void offline_unlock(struct offline_instance *l)
{
    state_free(l->state);
    l->state = NULL;
}

void offline_close(struct offline_instance *l)
{
    offline_unlock(l);
    state_row_free(&l->facts);
    if (l->probe.cancel)
        cancel_free(l->probe.cancel);
    config_free_instance(l->settings);
    config_free(l->config);
}
