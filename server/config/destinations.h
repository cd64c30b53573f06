/* destinations.h: lists of instance names. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* A zeroed one is empty. */
struct names {
    char **items;
    size_t count;
};

/* A name must be fit for a folder. */
MUST_CHECK bool names_check(struct span name, struct error *err);
/* Adds the items of a comma list, which may be NULL. With ranges, db{1-2} stands for db1,db2. */
MUST_CHECK bool names_parse(struct names *n, const char *list, bool ranges, struct error *err);
/* Adds the folders of dir that hold an instance.properties. */
MUST_CHECK bool names_scan(struct names *n, const char *dir, struct error *err);
void names_add_all(struct names *n, const struct names *more);
/* Also drops repeats. */
void names_sort(struct names *n);
void names_free(struct names *n);
