/* filter_validate.h: the checks of the filter settings that need the patterns compiled. */
#pragma once

#include "config/module.h"

extern const struct config_module filter_config;
