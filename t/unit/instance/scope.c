/* Which records of the change log a consumer may replay. */
#include <stdlib.h>

#include "config/module.h"
#include "instance/scope.h"
#include "t/unit/tap.h"

#define FILTER(...) ((struct instance_settings){ .filter = { __VA_ARGS__ } })

static bool covers_for(struct instance_settings made, const char *made_client,
                       struct instance_settings wanted, const char *wanted_client)
{
    static const struct config_module source = { .name = "mysql" };
    static const char *const system_schemas[] = { "mysql", NULL };
    made.source = wanted.source = &source;
    made.filter.system_schemas = wanted.filter.system_schemas = system_schemas;
    char *a = scope_new(&made, made_client, made.output_needs.routing);
    char *b = scope_new(&wanted, wanted_client, wanted.output_needs.routing);
    bool result = scope_covers(a, b);
    free(a);
    free(b);
    return result;
}

static bool covers(struct instance_settings made, struct instance_settings wanted)
{
    return covers_for(made, NULL, wanted, NULL);
}

static void is_wider(struct instance_settings wide, struct instance_settings narrow,
                     const char *name)
{
    ok(covers(wide, narrow) && !covers(narrow, wide), "%s", name);
}

int main(void)
{
    struct instance_settings all = FILTER(.regex = (char *)".*\\..*"),
                             shop = FILTER(.regex = (char *)"shop\\..*");
    is_wider(all, shop, "a white list");
    is_wider(FILTER(.regex = (char *)"a\\.a,b\\.b"), FILTER(.regex = (char *)"b\\.b"),
             "a shorter one");
    is_wider(shop, FILTER(.regex = (char *)"shop\\.t", .upstream_regex = (char *)"shop\\..*"),
             "a follower's");
    is_wider(all, FILTER(.black_regex = (char *)"shop\\.t"), "a black list");
    is_wider(all, FILTER(.dml_update = true), "a switch");
    is_wider(FILTER(.dml_update = true), FILTER(.rows = true), "a switch that implies another");
    is_wider(all, FILTER(.transaction_entry = true), "begin and end entries");
    is_wider(FILTER(.black_field = (char *)"s.t:a"), FILTER(.black_field = (char *)"s.t:b/A"),
             "hidden columns");
    is_wider(FILTER(.field = (char *)"s.t:a/b"), FILTER(.field = (char *)"s.t:a,s.u:c"),
             "listed columns");
    is_wider((struct instance_settings){ .output_needs.routing = true }, all, "routing");
    ok(!covers(FILTER(.field = (char *)"s.t:a/b,s.t:c"), FILTER(.field = (char *)"s.t:a")),
       "only a table's last item counts");
    ok(!covers(all, FILTER(.regex = (char *)"mysql\\.user")), "all tables are not the system's");
    ok(!covers_for(all, "a\\.a", all, NULL) && covers_for(all, NULL, all, "a\\.a"),
       "a subscriber's filter counts in place of the file's");
    ok(!covers(all, (struct instance_settings){ .sql_values = true }) &&
           !covers(all, (struct instance_settings){ .timezone = (char *)"UTC" }) &&
           !covers(all, (struct instance_settings){ .entry_options = 1 }),
       "values must have the same form");
    return done_testing();
}
