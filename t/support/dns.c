/* A stand-in for DNS, loaded with LD_PRELOAD. It asks no real resolver for a name.
 *
 * CANALD_DNS_DIR names a directory of symbolic links, each called as a host. A link's text is
 * "ADDRESS MILLISECONDS": the answer, and how long it takes. The address "-" is a failure, and so
 * is a name without a link. */
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    char link[PATH_MAX], reply[128] = "";
    __typeof__(getaddrinfo) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    snprintf(link, sizeof link, "%s/%s", getenv("CANALD_DNS_DIR"), name ? name : "");
    char *blank = readlink(link, reply, sizeof reply - 1) > 0 ? strchr(reply, ' ') : NULL;
    if (blank) {
        *blank = '\0';
        poll(NULL, 0, (int)strtol(blank + 1, NULL, 10));
    }
    struct addrinfo hints = req ? *req : (struct addrinfo){ 0 };
    hints.ai_flags |= AI_NUMERICHOST;
    return real(blank ? reply : name, service, &hints, pai);
}
