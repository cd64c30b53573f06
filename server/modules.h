/* modules.h: the parts of canald that bring settings of their own (config/module.h). */
#pragma once

/* Makes them known to config/. Call it once, before the configuration is read. */
void modules_register(void);
