/* mining.h: the package DBMS_LOGMNR, and the run that it sets up for a session. */
#pragma once

#include "lexer.h"

enum mining_option {
    COMMITTED_DATA_ONLY = 2,
    DICT_FROM_ONLINE_CATALOG = 16,
    NO_SQL_DELIMITER = 64,
    NO_ROWID_IN_STMT = 2048,
};

struct mining_file {
    int64_t number, destination;
    int64_t length, last_lsn; /* as of START_LOGMNR */
};

struct mining {
    struct mining_file *files; /* ascending */
    size_t count;
    bool started;
    int64_t first_lsn, last_lsn, first_time, last_time, options;
    bool read_to_end;
};

void mining_call(struct lexer *l); /* after "DBMS_LOGMNR ." */
bool mining_started(const struct session *s);
void mining_clear(struct session *s);
