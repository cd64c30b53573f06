/* destinations.h: lists of instance names. */
#pragma once

#include "base/error.h"
#include "protocol/buf.h"

/* A zeroed one is empty. */
struct destinations {
    char **items;
    size_t count;
};

/* Fails unless name can be the name of a folder. */
MUST_CHECK bool destinations_validate_name(struct span name, struct error *err);
/* Adds the items of a comma list, which may be NULL. With ranges, db{1-2} stands for db1,db2. */
MUST_CHECK bool destinations_parse(struct destinations *names, const char *list, bool ranges,
                                   struct error *err);
/* Whether dir/name has an instance.properties. True too for a folder that cannot be entered, so
 * that reading its file reports why. */
bool destinations_is_folder(const char *dir, const char *name);
/* Adds the folders of dir that hold an instance.properties. */
MUST_CHECK bool destinations_add_folders(struct destinations *names, const char *dir,
                                         struct error *err);
void destinations_add_all(struct destinations *names, const struct destinations *more);
bool destinations_contain(const struct destinations *names, const char *name);
/* Sorts names, and removes duplicates. */
void destinations_sort(struct destinations *names);
void destinations_free(struct destinations *names);
