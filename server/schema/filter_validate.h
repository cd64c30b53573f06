/* filter_validate.h: validates the filter settings when the configuration is loaded. That needs the
 * patterns compiled, which config/ cannot do. */
#pragma once

#include "config/module.h"

extern const struct config_module filter_config;
