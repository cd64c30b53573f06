#include "base/crash.h"

#ifdef WITH_CRASH_POINTS
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

void crash_point(const char *name)
{
    static atomic_long passes;
    const char *setting = getenv("CANALD_CRASH_AT");
    size_t size = strlen(name);
    if (setting && strncmp(setting, name, size) == 0 && setting[size] == ':' &&
        ++passes == strtol(setting + size + 1, NULL, 10)) {
        log_error(NULL, "crashing at %s", name);
        raise(SIGKILL);
    }
}
#endif
