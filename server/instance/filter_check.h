/* filter_check.h: finds out whether the filter of a subscription or of canalctl tail is valid,
 * without making the event loop wait for PCRE2's compiler. Event loop only. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

enum {
    FILTER_CHECK_POLL_MS = 5,
};

enum filter_check_result {
    FILTER_CHECK_RUNNING, /* poll again in FILTER_CHECK_POLL_MS */
    FILTER_CHECK_VALID,
    FILTER_CHECK_REFUSED,
};

struct filter_check;
/* Copies text, and what it needs of settings. */
struct filter_check *filter_check_new(const struct filter_settings *settings, const char *text);
/* A short filter has its result at the first call. Sets err for FILTER_CHECK_REFUSED. */
enum filter_check_result filter_check_poll(struct filter_check *check, struct error *err);
/* Takes NULL. Does not wait for the compiler. */
void filter_check_free(struct filter_check *check);
