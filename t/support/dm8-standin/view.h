/* view.h: V$LOGMNR_CONTENTS, as the virtual tables "mined" and "mined_with_seq". */
#pragma once

#include "store.h"

void view_register(struct session *s, sqlite3 *db);
