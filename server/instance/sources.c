#include "instance/sources.h"

#include "source/dm8/dm8.h"
#include "source/mysql/mysql.h"

const struct source_ops *const sources[] = {
    &mysql_source,
    &dm8_source,
    NULL,
};
