/* feed_error.h: the errors for changes that neither the source nor the change log can give. */
#pragma once

#include "config/settings.h"
#include "store/changelog_reader.h"

/* Whether err says that the source does not have the position. */
bool feed_error_is_gap(const struct error *err);
/* err is such an error. Replaces it, or adds to it, if the change log explains more. undecoded is
 * why the change log's next rows were not decoded, or NULL. */
void feed_error_explain_gap(const struct instance_settings *settings,
                            const struct changelog_query *query, const char *position,
                            const struct error *undecoded, struct error *err);
