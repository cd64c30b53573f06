/* Replays t/fuzz/corpus through every target, as TAP. Built for libFuzzer by t/fuzz/run, it fuzzes
 * the target that CANALD_FUZZ_TARGET names instead. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>

#include "fuzz.h"
#include "modules.h"
#include "protocol/alloc.h"

#ifdef WITH_LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct fuzz_target *target;
    if (!target)
        modules_register();
    for (size_t i = 0; !target && i < fuzz_target_count; i++) {
        const char *name = getenv("CANALD_FUZZ_TARGET");
        target = name && strcmp(name, fuzz_targets[i].name) == 0 ? &fuzz_targets[i] : NULL;
        signal(SIGPIPE, SIG_IGN);
    }
    require(target != NULL, "CANALD_FUZZ_TARGET names a target");
    target->run((struct input){ data, size });
    return 0;
}
#else
#include "t/unit/tap.h"

/* The input is given in memory of exactly its size, so that a sanitizer sees a read beyond it. */
static bool replay(const struct fuzz_target *target, const char *path)
{
    FILE *file = fopen(path, "r");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    uint8_t *bytes = xmalloc((size_t)size);
    bool good =
        size > 0 && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, (size_t)size, 1, file) == 1;
    printf("# %s\n", path);
    fflush(stdout);
    if (good)
        target->run((struct input){ bytes, (size_t)size });
    if (file)
        fclose(file);
    free(bytes);
    return good;
}

int main(void)
{
    const char *top = getenv("srcdir") ? getenv("srcdir") : ".";
    modules_register();
    signal(SIGPIPE, SIG_IGN);
    stderr = xcheck(fopen("/dev/null", "w")); /* the log's; sanitizers write to the descriptor */
    for (size_t t = 0; t < fuzz_target_count; t++) {
        char *pattern = xasprintf("%s/t/fuzz/corpus/%s/*", top, fuzz_targets[t].name);
        glob_t found = { 0 };
        bool good = glob(pattern, 0, NULL, &found) == 0;
        for (size_t i = 0; i < found.gl_pathc; i++)
            good &= replay(&fuzz_targets[t], found.gl_pathv[i]);
        ok(good, "%s keeps its promises on %zu inputs", fuzz_targets[t].name, found.gl_pathc);
        globfree(&found);
        free(pattern);
    }
    return done_testing();
}
#endif
