#include "cluster/address.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MOST_INTERFACES = 64
};

/* getifaddrs would need a netlink socket, which the service unit does not allow. */
static bool find_interface(char out[INET_ADDRSTRLEN])
{
    struct ifreq all[MOST_INTERFACES];
    struct ifconf list = { .ifc_len = sizeof all, .ifc_req = all };
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    size_t count = ioctl(fd, SIOCGIFCONF, &list) == 0 ? (size_t)list.ifc_len / sizeof *all : 0;
    bool found = false;
    for (size_t n = 0; n < count && !found; n++) {
        struct sockaddr_in address;
        memcpy(&address, &all[n].ifr_addr, sizeof address);
        found = ioctl(fd, SIOCGIFFLAGS, &all[n]) == 0 &&
                (all[n].ifr_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
                inet_ntop(AF_INET, &address.sin_addr, out, INET_ADDRSTRLEN);
    }
    close(fd);
    return found;
}

bool address_choose(const struct server_settings *s, char out[LEADERSHIP_ADDRESS_SIZE],
                    struct error *err)
{
    char found[INET_ADDRSTRLEN];
    const char *host = s->register_ip ? s->register_ip : s->ip;
    if (!host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        host = find_interface(found) ? found : NULL;
    if (!host) {
        error_set(err, "cannot find an address of this machine to publish in ZooKeeper");
        return error_hint(err, "Set canal.register.ip.");
    }
    snprintf(out, LEADERSHIP_ADDRESS_SIZE, "%.255s:%" PRId64, host, s->port);
    return true;
}
