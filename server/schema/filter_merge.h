/* filter_merge.h: makes a follower's filter settings include its upstream's, so that a follower
 * that reads the source by itself gets nothing that the upstream would have left out. */
#pragma once

#include "config/module.h"

/* Comes after filter_config. A text to which the follower adds nothing becomes the upstream's, byte
 * for byte. Refuses filters that leave no table, or no column of a table. */
extern const struct config_module filter_merge_config;
