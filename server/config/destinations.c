#include "config/destinations.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    MAX_LISTED = 10000
};

static void add_name(struct destinations *names, struct span name)
{
    names->items = xrealloc(names->items, names->count + 1, sizeof *names->items);
    names->items[names->count++] = text_copy(name);
}

bool destinations_validate_name(struct span name, struct error *err)
{
    bool valid = name.size > 0 && name.size <= NAME_MAX && name.data[0] != '.' && utf8_valid(name);
    for (size_t i = 0; valid && i < name.size; i++)
        valid = name.data[i] >= ' ' && name.data[i] != 0x7F && name.data[i] != '/';
    if (valid)
        return true;
    error_set(err, "\"%.*s\" cannot name an instance", name.size < 80 ? (int)name.size : 80,
              (const char *)name.data);
    return error_hint(err,
                      "An instance is a folder: its name has 1 to %d bytes of UTF-8, no slash or "
                      "control character, and no dot at its start.",
                      NAME_MAX);
}

static bool add_listed(struct destinations *names, struct span name, struct error *err)
{
    if (names->count == MAX_LISTED)
        return error_set(err, "it names more than %d instances", MAX_LISTED);
    if (!destinations_validate_name(name, err))
        return false;
    add_name(names, name);
    return true;
}

static bool number_between(const char *start, const char *end, uint64_t *out)
{
    return number_parse(text_trim((struct span){ (const uint8_t *)start, (size_t)(end - start) }),
                        out);
}

static bool add_range(struct destinations *names, const char *item, struct error *err)
{
    const char *open = strchr(item, '{');
    const char *dash = open ? strchr(open, '-') : NULL;
    const char *close = dash ? strchr(dash, '}') : NULL;
    uint64_t first, last;
    if (!strpbrk(item, "{}"))
        return add_listed(names, span_of(item), err);
    if (!close || strpbrk(close + 1, "{}") || !number_between(open + 1, dash, &first) ||
        !number_between(dash + 1, close, &last) || first > last)
        return error_set(err, "\"%.200s\" is not a name with one range, such as db{1-3}", item);
    for (uint64_t i = first;; i++) {
        char *name = xasprintf("%.*s%" PRIu64 "%s", (int)(open - item), item, i, close + 1);
        bool added = add_listed(names, span_of(name), err);
        free(name);
        if (!added || i == last)
            return added;
    }
}

bool destinations_parse(struct destinations *names, const char *list, bool ranges,
                        struct error *err)
{
    bool added = true;
    for (struct span rest = span_of(list), item; added && text_next_item(&rest, ',', &item);) {
        char *text = text_copy(item);
        added = ranges ? add_range(names, text, err) : add_listed(names, item, err);
        free(text);
    }
    return added;
}

bool destinations_is_folder(const char *dir, const char *name)
{
    if (name[0] == '.' || strcmp(name, "spring") == 0 || strcmp(name, "lost+found") == 0)
        return false;
    struct stat st;
    char *path = xasprintf("%s/%s/instance.properties", dir, name);
    bool found = stat(path, &st) == 0 || (errno != ENOENT && errno != ENOTDIR);
    free(path);
    return found;
}

bool destinations_add_folders(struct destinations *names, const char *dir, struct error *err)
{
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, NULL);
    if (count < 0)
        return error_set(err, "cannot list %s: %s", dir, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (destinations_is_folder(dir, entries[i]->d_name))
            add_name(names, span_of(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return true;
}

void destinations_add_all(struct destinations *names, const struct destinations *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_name(names, span_of(more->items[i]));
}

bool destinations_contain(const struct destinations *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0)
            return true;
    }
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void destinations_sort(struct destinations *names)
{
    if (names->count == 0)
        return;
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++) {
        if (strcmp(names->items[i], names->items[kept - 1]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
}

void destinations_free(struct destinations *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (struct destinations){ 0 };
}
