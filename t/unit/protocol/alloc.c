/* What outlives the work that alloc_guard abandons stays whole. */
#include "protocol/alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/map.h"
#include "schema/history.h"
#include "t/unit/tap.h"

enum {
    LARGE_BYTES = 2 << 20,
    SPARE_BYTES = 16 << 20, /* enough for a sanitizer, and less than a large request must leave */
    KEYS = 1 << 16,         /* with one more, a map's table grows to 1 MiB */
};

static rlim_t mapped_bytes(void)
{
    char pages[32];
    FILE *statm = fopen("/proc/self/statm", "re");
    if (!statm || !fgets(pages, sizeof pages, statm) || fclose(statm) != 0)
        abort();
    return strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
}

static bool is_abandoned(void (*work)(void *arg), void *arg)
{
    struct rlimit usual;
    if (getrlimit(RLIMIT_AS, &usual) != 0 ||
        setrlimit(RLIMIT_AS, &(struct rlimit){ mapped_bytes() + SPARE_BYTES, usual.rlim_max }) != 0)
        abort();
    size_t refused = alloc_guard(work, arg);
    if (setrlimit(RLIMIT_AS, &usual) != 0)
        abort();
    return refused > 0;
}

static void put_large_value(void *history)
{
    static uint8_t large[LARGE_BYTES];
    history_put(history, span_of("key"), (struct span){ large, sizeof large });
}

static void test_history(void)
{
    struct history *h = history_new();
    history_put(h, span_of("key"), span_of("settled"));
    history_commit(h);
    ok(is_abandoned(put_large_value, h), "a large value for the history is refused");
    ok(!history_pending(h), "which leaves no change pending");
    history_revert(h);
    ok(span_equal(history_get(h, span_of("key")), span_of("settled")), "and the former value");
    history_free(h);
}

static struct span key_of(const uint32_t *number)
{
    return (struct span){ (const uint8_t *)number, sizeof *number };
}

static void put_one_more(void *map)
{
    map_put(map, span_of("one more"), map);
}

static void test_map(void)
{
    struct map map = { 0 };
    for (uint32_t n = 0; n < KEYS; n++)
        map_put(&map, key_of(&n), &map);
    ok(is_abandoned(put_one_more, &map), "room for more keys in a map is refused");
    bool all = true;
    for (uint32_t n = 0; n < KEYS; n++)
        all = all && map_get(&map, key_of(&n));
    ok(all, "and the others are still there");
    map_clear(&map, NULL);
}

int main(void)
{
    test_history();
    test_map();
    return done_testing();
}
