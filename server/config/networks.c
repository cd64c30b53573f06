/* Every address is kept as IPv6, and an IPv4 address in its mapped form, ::ffff:A.B.C.D. */
#include "config/networks.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"

enum {
    ADDRESS_BITS = 128,
    MAPPED_BITS = 96, /* of the ::ffff: before an IPv4 address */
    IPV4_LOOPBACK_NET = 127,
};

struct network {
    struct in6_addr address;
    unsigned bits;
};

static struct in6_addr map_ipv4(struct in_addr v4)
{
    struct in6_addr mapped = { .s6_addr = { [10] = 0xFF, [11] = 0xFF } };
    memcpy(mapped.s6_addr + MAPPED_BITS / 8, &v4, sizeof v4);
    return mapped;
}

static bool parse_address(const char *text, struct in6_addr *out)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, out) == 1;
    *out = map_ipv4(v4);
    return true;
}

static struct in6_addr ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return map_ipv4(((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static bool parse_network(struct span item, struct network *out)
{
    const uint8_t *slash = memchr(item.data, '/', item.size);
    size_t size = slash ? (size_t)(slash - item.data) : item.size;
    struct span host = text_trim((struct span){ item.data, size });
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct span){ host.data + 1, host.size - 2 };
    char *text = text_copy(host);
    bool good = parse_address(text, &out->address);
    unsigned implied = strchr(text, ':') ? 0 : MAPPED_BITS;
    free(text);
    uint64_t bits = ADDRESS_BITS - implied;
    if (slash && !number_parse(text_trim((struct span){ slash + 1, item.size - size - 1 }), &bits))
        return false;
    out->bits = implied + (unsigned)bits;
    return good && bits <= ADDRESS_BITS - implied;
}

bool networks_parse(struct networks *n, const char *list, struct error *err)
{
    for (struct span rest = span_of(list), item; text_next_item(&rest, ',', &item);) {
        struct network network;
        if (!parse_network(item, &network)) {
            error_set(err, "\"%.*s\" is not an IP address or a network",
                      item.size < 80 ? (int)item.size : 80, (const char *)item.data);
            return error_hint(err, "Write a comma list such as 10.0.0.0/8, 192.0.2.7, fd00::/8. "
                                   "Host names are not looked up.");
        }
        n->items = xrealloc(n->items, n->count + 1, sizeof *n->items);
        n->items[n->count++] = network;
    }
    return true;
}

static bool network_contains(const struct network *n, const struct in6_addr *ip)
{
    if (IN6_IS_ADDR_V4MAPPED(ip) && n->bits < MAPPED_BITS)
        return false;
    unsigned whole = n->bits / 8, rest = n->bits % 8;
    return memcmp(ip, &n->address, whole) == 0 &&
           (rest == 0 || (ip->s6_addr[whole] ^ n->address.s6_addr[whole]) >> (8 - rest) == 0);
}

bool networks_contain(const struct networks *n, const struct sockaddr *address)
{
    struct in6_addr ip = ip_of(address);
    for (size_t i = 0; i < n->count; i++) {
        if (network_contains(&n->items[i], &ip))
            return true;
    }
    return false;
}

void networks_free(struct networks *n)
{
    free(n->items);
    *n = (struct networks){ 0 };
}

static bool is_loopback(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[MAPPED_BITS / 8] == IPV4_LOOPBACK_NET);
}

bool address_is_loopback(const struct sockaddr *address)
{
    struct in6_addr ip = ip_of(address);
    return is_loopback(&ip);
}

bool host_is_loopback(const char *host)
{
    struct in6_addr ip;
    return parse_address(host, &ip) ? is_loopback(&ip) : strcasecmp(host, "localhost") == 0;
}
