#include "ctl/offline.h"

#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "instance/group.h"
#include "protocol/alloc.h"

int offline_open(struct offline_instance *o, const char *conf_dir, const char *instance,
                 struct error *err)
{
    o->config = config_load_quietly(conf_dir, err);
    o->settings = o->config ? config_load_instance(o->config, instance, err) : NULL;
    if (!o->settings)
        return EX_CONFIG;
    o->state_dir = config_server(o->config)->state_dir;
    o->query = (struct source_query){ .settings = o->settings,
                                      .stored = &o->stored,
                                      .cancel = cancel_new(),
                                      .server = config_server(o->config) };
    return EX_OK;
}

/* Stats dir, or its parent if dir does not exist yet. Returns false if neither can be found. */
static bool find_owner(const char *dir, struct stat *found)
{
    char *copy = xstrdup(dir);
    bool known = stat(dir, found) == 0 || stat(dirname(copy), found) == 0;
    free(copy);
    return known;
}

/* group is used only if user has no account. Returns false with errno set. */
static bool switch_user(uid_t user, gid_t group)
{
    const struct passwd *account = getpwuid(user);
    if (account)
        group = account->pw_gid;
    return (account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setgid(group) == 0 && setuid(user) == 0;
}

int offline_lock(struct offline_instance *o, struct error *err)
{
    if (config_server(o->config)->zk_servers) {
        error_set(err, "canald is not running here, and the cursor is kept in ZooKeeper");
        error_hint(err, "Give the command on the active server.");
        return EX_UNAVAILABLE;
    }
    struct stat dir;
    bool foreign = find_owner(o->state_dir, &dir) && dir.st_uid != geteuid();
    if (foreign && geteuid() == 0 && !switch_user(dir.st_uid, dir.st_gid)) {
        error_set(err, "cannot become the user %u, who owns %s: %m", dir.st_uid, o->state_dir);
        error_hint(err, "Run canalctl as canald's user.");
        return EX_NOPERM;
    }
    o->state = state_open(o->state_dir, true, err);
    if (!o->state)
        return err->transient ? EX_TEMPFAIL : EX_IOERR;
    o->stored = instance_state_read(state_get_instance(o->state, o->settings->name));
    o->query.changelog = group_open_changelog(o->state_dir, o->settings);
    return EX_OK;
}

void offline_unlock(struct offline_instance *o)
{
    state_free(o->state);
    o->state = NULL;
}

void offline_close(struct offline_instance *o)
{
    offline_unlock(o);
    changelog_free(o->query.changelog);
    state_row_free(&o->stored);
    if (o->query.cancel)
        cancel_free(o->query.cancel);
    config_free_instance(o->settings);
    config_free(o->config);
}
