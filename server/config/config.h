/* config.h: reads a configuration directory that is laid out as canal's conf/.
 * These calls read files, and log their warnings. An error names file, line and key.
 * One thread at a time may use a config. The modules (config/module.h) are added first. */
#pragma once

#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

struct config;

/* Reads DIR/canal.properties. A NULL dir means the system's. */
struct config *config_load(const char *dir, struct error *err);
/* As config_load, but neither this call nor later ones with its result log warnings. */
struct config *config_load_quietly(const char *dir, struct error *err);
void config_free(struct config *c);
const struct server_settings *config_server(const struct config *c);

/* Reads canal.properties again, quietly, and applies canal.destinations* and canal.auto.scan*.
 * Appends the names of the changed server keys to `applied` or to need_restart, as comma lists.
 * After a failure c is as it was. */
MUST_CHECK bool config_reload(struct config *c, struct buf *applied, struct buf *need_restart,
                              struct error *err);

/* The state directory alone, whatever else is wrong or unreadable. The caller frees it. */
char *config_state_dir(const char *dir, struct error *err);

/* The instances that should run now, sorted: those listed and, with auto scan, each folder that
 * holds an instance.properties. Free the result with config_free_names. */
char **config_instance_names(const struct config *c, size_t *count);
void config_free_names(char **names, size_t count);

/* Reads the instance's keys afresh from both files. A follower gets its upstream's source keys,
 * and filters that include the upstream's. The result may outlive c. */
struct instance_settings *config_load_instance(const struct config *c, const char *name,
                                               struct error *err);
void config_free_instance(struct instance_settings *s);
/* Appends the keys whose values differ, as a comma list. */
void config_list_changes(const struct instance_settings *a, const struct instance_settings *b,
                         struct buf *changed);
/* A number that changes whenever canal.properties, the instance's file or its upstream's does; 0 if
 * the instance has no file. */
uint64_t config_instance_stamp(const struct config *c, const char *name);

/* Append the effective settings as key=value lines, secrets masked. A comment names an instance. */
void config_print_server(const struct config *c, struct buf *out);
void config_print_instance(const struct instance_settings *s, struct buf *out);
