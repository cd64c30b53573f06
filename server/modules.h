/* modules.h: the parts of canald that bring settings of their own (config/module.h). */
#pragma once

/* Passes each module to config_add_module. Call it once, before the configuration is read. */
void modules_register(void);
