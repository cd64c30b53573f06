/* GTID sets: text, growth, differences and MySQL's binary form. */
#include <stdlib.h>

#include "source/mysql/binlog/gtid.h"
#include "t/unit/tap.h"

#define A "0a0a0a0a-0000-0000-0000-00000000000a"
#define B "0b0b0b0b-0000-0000-0000-00000000000b"

static const char *text_of(struct mysql_gtids *set)
{
    return set ? (const char *)mysql_gtids_text(set).data : NULL;
}

static void test_parse(const char *text, bool mariadb, const char *expected)
{
    struct mysql_gtids *set = mysql_gtids_parse(text, mariadb);
    is_text(text_of(set), expected,
            expected ? "a set takes its usual form" : "a wrong set is refused");
    if (set && !mariadb) {
        struct buf bytes = { 0 };
        struct mysql_gtids *again = mysql_gtids_parse("", false);
        mysql_gtids_encode(set, &bytes);
        ok(mysql_gtids_add_listed(again, &(struct binlog_event){ .body = buf_span(&bytes) }) &&
               span_equal(mysql_gtids_text(again), mysql_gtids_text(set)),
           "and survives the binary form");
        mysql_gtids_free(again);
        buf_free(&bytes);
    }
    mysql_gtids_free(set);
}

static void test_lacking(const char *have, const char *want, bool mariadb, const char *expected)
{
    struct mysql_gtids *a = mysql_gtids_parse(have, mariadb), *b = mysql_gtids_parse(want, mariadb);
    struct mysql_gtids *lacking = mysql_gtids_lacking(a, b);
    is_text(text_of(lacking), expected, "what one set lacks of another");
    mysql_gtids_free(a);
    mysql_gtids_free(b);
    mysql_gtids_free(lacking);
}

/* The text is counted up in place; a set that is asked only at the end writes it afresh. */
static void test_growth(bool mariadb)
{
    struct mysql_gtids *kept = mysql_gtids_parse("", mariadb);
    struct mysql_gtid ids[1500], id = { .server_id = mariadb };
    unsigned seed = 3;
    bool same = true;
    for (size_t n = 0; n < COUNT_OF(ids); n++) {
        int dice = rand_r(&seed) % 100;
        id.number = dice == 0 ? (uint64_t)rand_r(&seed) % 1100 + 1 : id.number + 1;
        if (dice == 1 && mariadb)
            id.origin.domain ^= 1;
        else if (dice == 1)
            id.origin.uuid[0] ^= 1;
        mysql_gtids_add(kept, &id);
        ids[n] = id;
        struct mysql_gtids *fresh = mysql_gtids_parse("", mariadb);
        for (size_t i = 0; i <= n; i++)
            mysql_gtids_add(fresh, &ids[i]);
        struct mysql_gtids *reread = mysql_gtids_parse(text_of(kept), mariadb);
        same &= span_equal(mysql_gtids_text(kept), mysql_gtids_text(fresh)) &&
                span_equal(mysql_gtids_text(kept), mysql_gtids_text(reread));
        mysql_gtids_free(fresh);
        mysql_gtids_free(reread);
    }
    ok(same, "the kept text is the plain one after every id (%s)", mariadb ? "MariaDB" : "MySQL");
    mysql_gtids_free(kept);
}

int main(void)
{
    test_parse("", false, "");
    test_parse(B ":3,\n" A ":7-9:1-5:6", false, A ":1-9," B ":3");
    test_parse(A ":Web:4:1-2," A ":9:batch:1", false, A ":9:batch:1:web:1-2:4");
    test_parse(A ":only:1", false, A ":only:1");
    test_parse("1-2-30, 0-1-5", true, "0-1-5,1-2-30");
    static const char *const wrong[] = { A,        A ":",   A ":0",  A ":5-4",
                                         A ":tag", A ":1;", "0-1-5", A ":9223372036854775808" };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        test_parse(wrong[i], false, NULL);
    test_parse("0-1", true, NULL);
    test_lacking(A ":3-4:8", A ":1-9:t:1," B ":2", false, A ":1-2:5-7:9:t:1," B ":2");
    test_lacking(A ":1-9", A ":2-3:9", false, "");
    test_lacking("0-2-9,1-1-4", "0-1-8,1-1-5,2-1-1", true, "1-1-5,2-1-1");
    test_growth(false);
    test_growth(true);
    return done_testing();
}
