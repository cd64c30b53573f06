/* layout.h: what a new server holds. */
#pragma once

#include "store.h"

void layout_create(struct session *s); /* between db_begin and write_end */
