/* settings.h: an instance's settings for canal.serverMode=kafka. */
#pragma once

#include "config/module.h"

extern const struct config_module kafka_config;
