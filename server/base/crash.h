/* crash.h: points where a test can have the process killed. They exist only in a build that was
 * configured with --enable-crash-points. There, CANALD_CRASH_AT=NAME:N kills the process the Nth
 * time that it passes the point NAME. */
#pragma once

#ifdef WITH_CRASH_POINTS
void crash_point(const char *name);
#else
static inline void crash_point(const char *name)
{
    (void)name;
}
#endif
