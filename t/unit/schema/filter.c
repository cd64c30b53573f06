#include "schema/filter.h"
#include "source/dm8/settings.h"
#include "source/mysql/settings.h"
#include "t/unit/config/fixture.h"

static const struct filter_settings limits = { .system_schemas = mysql_system_schemas,
                                               .max_length = 524288,
                                               .max_steps = 10000000 };

static struct filter *make(struct filter_settings s, const char *regex, const char *client,
                           struct error *err)
{
    s.regex = xstrdup(regex);
    struct filter *f = filter_new(&s, client, err);
    free(s.regex);
    return f;
}

static bool passes(const struct filter *f, const char *schema, const char *table)
{
    struct error err;
    bool included;
    need(f && filter_table(f, (struct table_name){ schema, table }, &included, &err), table);
    return included;
}

static void test_patterns(void)
{
    static const struct {
        const char *list, *schema, *table;
        bool included;
    } cases[] = {
        { ".*\\..*", "a", "b\nc", true },
        { "", "a", "b", true },
        { " , ,", "a", "b", true },
        { "*.*", "a", "b", true },
        { "db", "db", "t", false },
        { "db.t", "db", "t", true },
        { "db.t", "db", "t1", false },
        { "db.t", "xdb", "t", false },
        { "d.\\.t", "d中", "t", true },
        { "d..t", "db", "t", true },
        { "db\\.t\\$", "db", "t$", true },
        { "db\\.a\\.b", "db", "a_b", false },
        { "^db\\.t$", "db", "t", true },
        { "a.b, c.d ,\te.f", "c", "d", true },
        { "a.b,\u00A0c.d", "c", "d", true },
        { "db\\.t1|db\\.t10", "db", "t10", true },
        { "db\\.t1+?|x", "db", "t111", true },
        { "db\\.t\\d|x", "db", "t10", false },
        { "db\\.(t1|t10)", "db", "t10", true },
        { "(?:a|b)\\.t(|s)", "b", "t", true },
        { "db\\.t(|s)", "db", "t", true },
        { "db\\.(a|b)?", "db", "c", false },
        { "db\\.(a)|x\\.y", "x", "y", true },
        { "db\\.t\\d{1,2},x.y", "db", "t12", true },
        { "db\\.t\\d{1,2},x.y", "x", "y", true },
        { "db\\.a{,x.y", "x", "y", true },
        { "db\\.[],(]t,x.y", "db", ",t", true },
        { "db\\.[[:digit:],]t,x.y", "db", ",t", true },
        { "db\\.[(]t,x.y", "x", "y", true },
        { "db\\.(a,b|c)", "db", "a,b", true },
        { "db\\.a\\,b", "db", "a,b", true },
        { "db\\.[\\w-$]+", "db", "a-b", true },
        { "(x)y,(\\w)\\.\\1", "a", "a", true },
        { "db\\.(?!tmp).*", "db", "tmp_1", false },
        { "SHOP\\.Orders", "shop", "ORDERS", true },
        { "db\\.ÄЖΣ", "DB", "äжς", true },
        { "db\\.ÄЖΣ+", "DB", "äжς", true },
        { "库\\.\\w+", "库", "订单", true },
        { "db\\..", "db", "\377", true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct filter *f = make(limits, cases[i].list, NULL, &err);
        ok(f && passes(f, cases[i].schema, cases[i].table) == cases[i].included, "case %zu: %s %s",
           i, cases[i].list, cases[i].included ? "matches" : "does not match");
        filter_free(f);
    }
}

static void refuses(struct filter_settings s, const char *client, const char *cause)
{
    struct error err = { 0 };
    filter_free(make(s, NULL, client, &err));
    has_text(err.cause, cause, cause);
}

static void test_refusals(void)
{
    refuses(limits, "a.b,db\\.(t", "\"db\\.(t\" is not a valid pattern: missing closing paren");
    refuses(limits, "a),b", "\"a)\" is not a valid pattern");
    refuses(limits, "a[", "missing terminating ]");
    refuses(limits, "a\\", "\\ at end of pattern");
    refuses(limits, "a.\377", "the filter is not UTF-8");
    refuses((struct filter_settings){ .max_length = 4 }, "a.bcd", "5 bytes, and the limit is 4");
}

static bool renames(const struct filter *f, const char *from, const char *to)
{
    struct error err;
    bool included;
    need(filter_rename(f, (struct table_name){ from, "t" }, (struct table_name){ to, "t" },
                       &included, &err),
         from);
    return included;
}

static void test_lists(void)
{
    struct error err;
    struct filter_settings s = limits;
    s.black_regex = (char[]){ "a\\.secret,black.*" };
    struct filter *f = make(s, "a\\..*,black.*", " ", &err);
    is_text(filter_text(f), "a\\..*,black.*", "a blank client filter leaves the file's");
    ok(passes(f, "a", "t") && !passes(f, "a", "secret"), "the black list wins");
    ok(renames(f, "a", "x") && renames(f, "x", "a") && !renames(f, "x", "y"),
       "a rename needs one name on the white list");
    ok(renames(f, "black", "a") && !renames(f, "black1", "black2"), "and one off the black list");
    filter_free(f);

    f = make(s, "a\\..*", "a.secret,a.t,b.t", &err);
    is_text(filter_text(f), "a.secret,a.t,b.t", "a client's filter is in force");
    ok(passes(f, "b", "t") && !passes(f, "a", "u"), "in place of the file's");
    ok(!passes(f, "a", "secret"), "under the black list");
    filter_free(f);

    s.ceiling = true;
    f = make(s, "a\\..*", "a.t,b.t", &err);
    ok(passes(f, "a", "t") && !passes(f, "b", "t") && !passes(f, "a", "u"),
       "under a ceiling it only narrows");
    filter_free(f);
}

static void test_system_schemas(void)
{
    static const struct {
        const char *list;
        bool included;
    } cases[] = {
        { "", false },
        { ".*", false },
        { ".*\\..*", false },
        { ".*\\.user", false },
        { "m.*\\..*", false },
        { "my.ql\\.user", false },
        { "[a-z]+\\..*", false },
        { "(?!mysql\\.help).*\\..*", false },
        { ".*\\..*,mysql\\.db", false },
        { ".*\\..*,mysql\\.user", true },
        { "mysql.user", true },
        { "MySQL\\..*", true },
        { "mysql.*", true },
        { "(shop.*|mysql)\\..*", true },
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *own = make(limits, cases[i].list, NULL, &err);
        struct filter *clients = make(limits, "", cases[i].list, &err);
        ok(passes(own, "mysql", "user") == cases[i].included &&
               passes(clients, "mysql", "user") == cases[i].included,
           "\"%s\" %s mysql.user", cases[i].list, cases[i].included ? "takes" : "leaves");
        filter_free(own);
        filter_free(clients);
    }
    struct filter_settings s = limits;
    s.ceiling = true;
    struct filter *f = make(s, "", "mysql\\.user", &err);
    ok(!passes(f, "mysql", "user"), "a ceiling must spell the schema out too");
    filter_free(f);
    dm8_settings_complete_filter(&s);
    f = make(s, ".*,SYSJOB\\..*", NULL, &err);
    ok(!passes(f, "SYS", "T") && passes(f, "SYSJOB", "T") && passes(f, "SYSDBA", "T") &&
           passes(f, "mysql", "user"),
       "DM8 has other system schemas");
    ok(!passes(f, "S", "CANALD_SELFTEST") && !passes(f, "S", "CANALD_SELFTEST_2"),
       "the selftest's tables do not pass");
    filter_free(f);
    f = make(s, "S\\.canald_selftest", NULL, &err);
    ok(passes(f, "S", "CANALD_SELFTEST"), "unless the filter names them");
    filter_free(f);
}

static void test_whole_schemas(void)
{
    static const struct {
        const char *white, *black, *schema;
        bool may;
    } cases[] = {
        { "", "", "a", true },
        { ".*\\..*", "", "mysql", false },
        { "mysql\\.u.*", "", "mysql", true },
        { "shop\\.orders", "", "SHOP", true },
        { "shop.orders", "", "shop", true },
        { "shop\\.orders", "", "sho", false },
        { "shop\\.orders", "", "shops", false },
        { "shop_\\d+\\.t\\d", "", "shop_12", true },
        { "shop_\\d+\\.t\\d", "", "shop_x", false },
        { ".*\\.orders", "", "a", true },
        { ".*", "a\\..*", "a", false },
        { ".*", "^(a|b)\\..*$", "b", false },
        { ".*", "a\\.t.*", "a", true },
        { ".*", "a\\.(?!keep).*", "a", true },
        { ".*", "a\\.[^k]*|b.*", "a", true },
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter_settings s = limits;
        s.black_regex = xstrdup(cases[i].black);
        struct filter *f = make(s, cases[i].white, NULL, &err);
        bool may;
        ok(filter_may_match_schema(f, cases[i].schema, &may, &err) && may == cases[i].may,
           "\"%s\" but \"%s\" %s want a table of %s", cases[i].white, cases[i].black,
           cases[i].may ? "may" : "cannot", cases[i].schema);
        filter_free(f);
        free(s.black_regex);
    }
}

/* Too many for one compiled pattern. */
static void test_long_list(const char *head, const char *item, const char *tail)
{
    struct error err;
    struct buf list = { 0 };
    buf_add_text(&list, head);
    for (int i = 0; i < 10000; i++)
        buf_printf(&list, "%s%d", item, i);
    buf_add_text(&list, tail);
    struct filter *f = make(limits, NULL, buf_text(&list), &err);
    ok(f && passes(f, "shop", "orders_0") && passes(f, "SHOP", "orders_9999") &&
           !passes(f, "shop", "orders_10000"),
       "10,000 items like %s%s7%s", head, item, tail);
    filter_free(f);
    buf_free(&list);
}

static bool is_too_costly(const char *list, const char *table)
{
    struct error err = { 0 };
    struct filter_settings s = limits;
    s.max_steps = 200000;
    struct filter *f = make(s, list, NULL, &err);
    bool included, judged = filter_table(f, (struct table_name){ "db", table }, &included, &err);
    filter_free(f);
    return !judged && strcmp(err.code, "filter-too-costly") == 0 &&
           strstr(err.remedy, "canald.limit.filter.steps");
}

static void test_effort(void)
{
    static const char nested[] = "db\\.(a+)+[bc],";
    ok(is_too_costly(nested, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"), "effort is bounded");
    ok(!is_too_costly(nested, "aaaaaaaaaaaa"), "a match may take many steps");
    ok(is_too_costly("db\\.(a+)+[bc],db\\.a+", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"),
       "a match that hits the limit is an error even if a later pattern matches");
}

static void test_shadow_tables(void)
{
    static const char *const shadows[] = { "_cards_gho",
                                           "__cards_new",
                                           "_cards_20260102030405_del",
                                           "__pins_old",
                                           "lhmn_cards",
                                           "lhma_2026_01_02_03_04_05_678_cards_failed",
                                           "lhma_2026_01_02_03_04_05_678_cards",
                                           "__osc_new_cards",
                                           "__osc_chg_cards",
                                           "__osc_old_cards",
                                           "n!cards",
                                           "c!cards",
                                           "o!cards" };
    struct error err;
    struct filter_settings s = limits;
    s.black_regex = (char[]){ "db\\.cards,db\\._pins" };
    struct filter *f = make(s, ".*", NULL, &err);
    for (size_t i = 0; i < COUNT_OF(shadows); i++)
        ok(!passes(f, "db", shadows[i]), "%s is black-listed with its original", shadows[i]);
    ok(passes(f, "db", "cards_new") && passes(f, "db", "_cards") && passes(f, "db", "_pins_old") &&
           passes(f, "db", "_") && passes(f, "db", "lhmn_") && passes(f, "db", "lhmn_cards2") &&
           passes(f, "db", "lhma_2026_cards") && passes(f, "other", "_cards_gho"),
       "other tables are not");
    filter_free(f);
}

#define SIXTY "a_name_that_is_sixty_characters_long_0123456789_0123456789_x"

static void test_cut_shadow_tables(void)
{
    static const char *const lists[] = { "db\\." SIXTY "y", "db\\." SIXTY "yz_\\d" };
    static const char *const by_pt_osc[] = { "_" SIXTY "y_n", "_" SIXTY "yz_" };
    char by_gh_ost[65], by_lhm[65];
    snprintf(by_lhm, sizeof by_lhm, "lhma_2026_01_02_03_04_05_678_%.35s", SIXTY);
    snprintf(by_gh_ost, sizeof by_gh_ost, "_%.59s_gho", SIXTY);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct error err;
        struct filter_settings s = limits;
        s.black_regex = (char *)lists[i];
        struct filter *f = make(s, ".*", NULL, &err);
        ok(!passes(f, "db", by_gh_ost) && !passes(f, "db", by_pt_osc[i]) &&
               !passes(f, "db", by_lhm),
           "shadow tables with cut names are black-listed by %s", lists[i]);
        ok(passes(f, "db", "_" SIXTY "abc") && passes(f, "db", "_" SIXTY) &&
               passes(f, "db", "_a_name_gho"),
           "those of other tables, and shorter names, are not");
        ok(!passes(f, "db", "__osc_chg_online_schema_change_temp_tbl") &&
               passes(f, "other", "__osc_chg_online_schema_change_temp_tbl"),
           "one that has no part of its original's name is hidden in a schema with a black list");
        ok(passes(f, "db", "_" SIXTY "y_o") == (i == 1), "a suffix is cut only after a whole name");
        filter_free(f);
    }
}

static struct filter *make_follower(const char *upstream, const char *black, const char *client)
{
    struct error err;
    struct filter_settings s = limits;
    s.hidden_prefix = "HIDDEN";
    s.upstream_regex = xstrdup(upstream);
    s.black_regex = xstrdup(black);
    struct filter *f = make(s, ".*\\..*", client, &err);
    free(s.upstream_regex);
    free(s.black_regex);
    return f;
}

static void test_upstream_list(void)
{
    struct error err;
    bool yes;
    struct map schemas = { 0 };
    struct filter *f = make_follower("shop\\..*,crm\\.users", NULL, NULL);
    ok(passes(f, "shop", "a") && !passes(f, "crm", "a"), "the upstream's list limits a follower");
    ok(filter_may_match_schema(f, "other", &yes, &err) && !yes, "also for a whole schema");
    ok(filter_rename(f, (struct table_name){ "x", "a" }, (struct table_name){ "x", "b" }, &yes,
                     &err) &&
           !yes,
       "and for a rename");
    ok(filter_requires_logging(f, (struct table_name){ "shop", NULL }, &yes, &err) && yes,
       "a schema that only the upstream spells out must be logged");
    ok(filter_list_schemas(f, &schemas, &err) && schemas.count == 2, "and is listed");
    map_clear(&schemas, NULL);
    filter_free(f);

    f = make_follower("shop\\..*,crm\\.users", NULL, "shop\\.(a|HIDDEN1),other\\.a,mysql\\.user");
    ok(passes(f, "shop", "a") && !passes(f, "shop", "b") && !passes(f, "other", "a") &&
           !passes(f, "mysql", "user") && !passes(f, "shop", "HIDDEN1"),
       "a subscriber cannot widen the upstream's list");
    ok(filter_list_schemas(f, &schemas, &err) && schemas.count == 1 &&
           map_get(&schemas, span_of("shop")),
       "a schema that one of the lists rules out is not listed");
    map_clear(&schemas, NULL);
    filter_free(f);
}

static void test_overlap(void)
{
    static const struct {
        const char *upstream, *black, *client;
        bool accepted;
    } cases[] = {
        { "shop\\..*", NULL, "crm\\..*", false },
        { "shop\\..*", NULL, "shop2\\..*", false },
        { "shop.a,shop.b", NULL, "shop.c", false },
        { "shop\\.a_.*", NULL, "shop\\.b_.*", false },
        { "shop\\.(a|b)", NULL, "shop\\.c.*", false },
        { "(shop|crm)\\..*", NULL, "hr\\..*", false },
        { "shop\\.a", NULL, ".*\\.b", false },
        { "店\\..*", NULL, "厂\\..*", false },
        { ".*\\..*", "shop\\..*", "shop\\.a.*,shop.b", false },
        { "shop.a,crm.a", "shop.a", "shop\\..*", false },
        { "", "shop.a", "shop.a", false },
        { "shop\\..*", NULL, "crm.a,SHOP.a", true },
        { "shop\\..*", NULL, ".*\\.a", true },
        { "shop\\..*", NULL, "crm\\..*|shop\\.a+", true },
        { "shop\\..*", NULL, "a{b|shop\\.c}", true },
        { "shop\\..*", NULL, "x?shop\\.a", true },
        { "shop\\..*", NULL, "店*shop\\.a", true },
        { "shop\\..*", NULL, "x{0}shop\\.a", true },
        { "shop\\..*", NULL, "x\\E?shop\\.a", true },
        { "shop\\..*", NULL, "x(?#)?shop\\.a", true },
        { "shop\\..*", NULL, "x[(]|shop\\.a", true },
        { "shop\\..*", NULL, "sho.\\.a", true },
        { "shop\\..*", NULL, "*.*", true },
        { "(?-i)SHOP\\..*", NULL, "shop.a", true },
        { "shop\\.a_b", NULL, "shop\\.a.b", true },
        { ".*", "(?-i)shop\\..*", "shop.a", true },
        { ".*", "shop\\.a", "shop\\.a.*", true },
        { "", NULL, "shop.a", true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *f = make_follower(cases[i].upstream, cases[i].black, cases[i].client);
        ok((f != NULL) == cases[i].accepted, "%s is %s within \"%s\"", cases[i].client,
           cases[i].accepted ? "accepted" : "refused", cases[i].upstream);
        filter_free(f);
    }
}

static void test_list_texts(void)
{
    static const struct {
        const char *wide, *narrow;
        bool covers;
        const char *both;
    } cases[] = {
        { NULL, NULL, true, "" },
        { ".*", " , ", true, ".*" },
        { NULL, "shop\\..*,systems\\.a,.*\\.history,(a|b)\\..*", true, "" },
        { "a.b , c.d", "c.d", true, "a.b , c.d" },
        { "a.b", NULL, false, "" },
        { "a.b", "c.d,a.b", false, "c.d,a.b" },
        { "a.b,e.f", "c.d,a.b", false, "a.b,e.f,c.d" },
        { "a\\.b{1,2}", "2}", false, "a\\.b{1,2},2}" },
        { NULL, "mysql\\.user", false, ".*\\..*,mysql\\.user" },
        { ".*", "MY(sql|db)\\..*", false, ".*,MY(sql|db)\\..*" },
        { ".*", "s[x-y]s\\..*", false, ".*,s[x-y]s\\..*" },
        { ".*", "a\\.b|sys\\.c", false, ".*,a\\.b|sys\\.c" },
        { ".*", "a\\.hidden_1", false, ".*,a\\.hidden_1" },
        { ".*,mysql.user", "mysql.user,a.b", true, ".*,mysql.user" },
        { "mysql.user", NULL, false, "mysql.user,.*\\..*" },
    };
    struct filter_settings s = limits;
    s.hidden_prefix = "HIDDEN";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *wide = cases[i].wide, *narrow = cases[i].narrow;
        char *both = filter_list_union(&s, wide, narrow);
        ok(filter_list_covers(&s, wide, narrow) == cases[i].covers, "\"%s\" %s \"%s\"",
           wide ? wide : "", cases[i].covers ? "covers" : "may not cover", narrow ? narrow : "");
        is_text(both, cases[i].both, "their union");
        ok(filter_list_covers(&s, both, wide) && filter_list_covers(&s, both, narrow),
           "covers both");
        free(both);
    }
    ok(filter_list_contains("a.b, c.d", "c.d,a.b") && filter_list_contains(NULL, " ") &&
           !filter_list_contains(NULL, "a.b") && !filter_list_contains(".*", "a.b"),
       "a black list contains only its own items");
}

int main(void)
{
    test_upstream_list();
    test_overlap();
    test_list_texts();
    test_cut_shadow_tables();
    test_shadow_tables();
    test_patterns();
    test_refusals();
    test_lists();
    test_system_schemas();
    test_whole_schemas();
    test_long_list("", ",shop\\.orders_", "");
    test_long_list("", ",shop.orders_", "");
    test_long_list("x.y", "|shop.orders_", "");
    test_long_list("shop\\.(x", "|orders_", ")");
    test_long_list("", ",sho\\w\\.orders_", "");
    test_effort();
    return done_testing();
}
