#include "config/module.h"

#include <strings.h>

#include "protocol/alloc.h"

static const struct config_module **modules;
static size_t module_count;

void config_add_module(const struct config_module *module)
{
    modules = xrealloc(modules, module_count + 1, sizeof(const struct config_module *));
    modules[module_count++] = module;
    keys_add(module->keys);
    /* Canal's keys for a message queue are ignored only while canald has no output to it. */
    if (module->kind == CONFIG_OUTPUT)
        keys_stop_ignoring(module->name);
}

size_t config_module_count(void)
{
    return module_count;
}

const struct config_module *config_module_at(size_t index)
{
    return modules[index];
}

const struct config_module *config_module_find(enum config_module_kind kind, const char *name)
{
    for (size_t i = 0; i < module_count; i++) {
        if (modules[i]->kind == kind && strcasecmp(modules[i]->name, name) == 0)
            return modules[i];
    }
    return NULL;
}
