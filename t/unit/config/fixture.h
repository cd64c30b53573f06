/* fixture.h: a scratch directory to work in, and a look at what was logged. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "t/unit/tap.h"

static inline void need(bool done, const char *what)
{
    if (!done) {
        printf("Bail out! %s\n", what);
        exit(1);
    }
}

/* The source tree, for the caller to free. Ask before enter_scratch. */
static inline char *source_tree(void)
{
    const char *given = getenv("srcdir");
    char *tree = realpath(given ? given : access("conf", F_OK) == 0 ? "." : "..", NULL);
    need(tree != NULL, "cannot find the source tree");
    return tree;
}

static inline int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    (void)st, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Makes a new directory the current one. */
static inline char *enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    char *dir = xasprintf("%s/canald-XXXXXX", parent ? parent : "/tmp");
    need(mkdtemp(dir) && chdir(dir) == 0, "cannot make a scratch directory");
    return dir;
}

static inline void leave_scratch(char *dir)
{
    remove_tree(dir);
    free(dir);
}

/* Makes the directories on the way. */
static inline void put_file(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *parent = xstrndup(path, (size_t)(slash - path));
        mkdir(parent, 0700);
        free(parent);
    }
    FILE *file = fopen(path, "w");
    need(file && fputs(text, file) >= 0 && fclose(file) == 0, path);
}

/* Sends standard error to a file, until the result is given to end_capture. */
static inline int begin_capture(void)
{
    int saved = dup(STDERR_FILENO), file = open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    need(saved >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0, "cannot capture the log");
    close(file);
    return saved;
}

static inline void end_capture(int saved, struct buf *log)
{
    struct error err;
    log->size = 0;
    need(dup2(saved, STDERR_FILENO) >= 0 && text_read_file("log", log, NULL, &err), "no log");
    close(saved);
}

static inline bool has_text(const char *got, const char *part, const char *name)
{
    bool found = strstr(got, part) != NULL;
    if (!ok(found, "%s", name))
        printf("#      got: %s\n# expected: ...%s...\n", got, part);
    return found;
}
