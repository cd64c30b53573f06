/* source_ops.compare of each source: every pair is compared both ways. Also compare_form and
 * mark_seek. */
#include "source/dm8/dm8.h"
#include "source/mysql/mysql.h"
#include "t/unit/tap.h"

#define A "aaaaaaaa-1111-1111-1111-111111111111"
#define B "bbbbbbbb-2222-2222-2222-222222222222"
#define AT(server, created, file, offset)                                                          \
    "server=" server " born=" #created " file=" file " offset=" #offset " time=1"

struct position_pair {
    const char *a, *b;
    enum position_order order;
    const char *name;
};

static const struct position_pair mysql_pairs[] = {
    { AT("1", 10, "bin.000001", 4), AT("1", 10, "bin.000001", 4), POSITION_SAME, "one position" },
    { AT("1", 10, "bin.000001", 90), AT("1", 10, "bin.000001", 100), POSITION_BEFORE,
      "two offsets" },
    { AT("1", 10, "bin.000001", 900), AT("1", 10, "bin.000002", 4), POSITION_BEFORE,
      "two files of one second" },
    { AT("1", 10, "bin.999999", 900), AT("1", 20, "bin.1000000", 4), POSITION_BEFORE,
      "a file number that gains a digit" },
    { AT("1", 10, "bin.000001", 4), AT("1", 20, "bin.000001", 90), POSITION_INCOMPARABLE,
      "a file and its later namesake" },
    { AT("1", 20, "bin.000001", 4), AT("1", 10, "bin.000007", 4), POSITION_INCOMPARABLE,
      "files on both sides of a reset" },
    { AT("1", 10, "bin.000001", 4), AT("2", 10, "bin.000001", 4), POSITION_INCOMPARABLE,
      "two servers without GTIDs" },
    { AT(A, 10, "bin.000009", 4) " gtid=" A ":1-5",
      AT(B, 10, "bin.000001", 4) " gtid=" A ":1-5," B ":1", POSITION_BEFORE,
      "two servers, one with more GTIDs" },
    { AT(A, 10, "bin.000009", 4) " gtid=" A ":1-5", AT(B, 10, "bin.000001", 4) " gtid=" A ":1-5",
      POSITION_SAME, "two servers with one GTID set" },
    { AT(A, 10, "bin.000001", 4) " gtid=" A ":1-6",
      AT(B, 10, "bin.000001", 4) " gtid=" A ":1-5," B ":1", POSITION_INCOMPARABLE,
      "diverged GTID sets" },
    { AT(A, 10, "bin.000001", 4) " gtid=", AT(B, 10, "bin.000001", 4) " gtid=" B ":1",
      POSITION_INCOMPARABLE, "another server's empty GTID set" },
    { AT(A, 10, "bin.000001", 90) " by_gtid=1 gtid=" A ":1-2",
      AT(A, 10, "bin.000001", 4) " by_gtid=1 gtid=" A ":1-3", POSITION_BEFORE,
      "by GTID, the set outranks the offset" },
    { AT(A, 10, "bin.000001", 90) " by_gtid=1 gtid=" A ":1-2",
      AT(A, 20, "bin.000002", 4) " by_gtid=1 gtid=" A ":1-2", POSITION_BEFORE,
      "but the offset decides between equal sets" },
    { AT(A, 20, "bin.000001", 4) " by_gtid=1 gtid=" A ":1",
      AT(A, 10, "bin.000001", 90) " by_gtid=1 gtid=" A ":1-9", POSITION_INCOMPARABLE,
      "GTIDs that a reset has given out again" },
    { "server=" B " born=0 offset=0 time=1 gtid=" A ":1-2",
      AT(B, 10, "bin.000001", 4) " gtid=" A ":1-3", POSITION_BEFORE,
      "a position without a file, after a failover" },
    { AT("1", 10, "bin.000009", 4) " mariadb_gtid=0-1-5",
      AT("2", 10, "bin.000001", 4) " mariadb_gtid=0-2-6", POSITION_BEFORE,
      "MariaDB's GTIDs in one domain" },
    { AT("1", 10, "bin.000001", 4) " mariadb_gtid=0-1-5",
      AT("2", 10, "bin.000001", 4) " mariadb_gtid=0-2-5", POSITION_INCOMPARABLE,
      "one number from two MariaDB servers" },
    { AT("1", 10, "bin.000001", 4) " mariadb_gtid=0-1-5,1-1-2",
      AT("2", 10, "bin.000001", 4) " mariadb_gtid=0-1-4,1-1-3", POSITION_INCOMPARABLE,
      "domains that disagree" },
    { AT("1", 10, "bin.000001", 4) " mariadb_gtid=0-1-5",
      AT(B, 10, "bin.000001", 4) " gtid=" B ":1-5", POSITION_INCOMPARABLE,
      "MariaDB's GTIDs and MySQL's" },
    { AT("1", 10, "bin.000001", 4), "magic=7 scn=5 restart=5", POSITION_INCOMPARABLE,
      "another source's position" },
};

static const struct position_pair dm8_pairs[] = {
    { "magic=7 scn=5 restart=5", "magic=7 scn=5 restart=2", POSITION_SAME,
      "one SCN, wherever mining resumes" },
    { "magic=7 scn=9 restart=9", "magic=7 scn=10 restart=2", POSITION_BEFORE, "two SCNs" },
    { "magic=7 scn=5 xids=1 restart=5", "magic=7 scn=5 restart=5", POSITION_BEFORE,
      "some commits of an SCN, and all" },
    { "magic=7 scn=4 restart=4", "magic=7 scn=5 xids=1 restart=4", POSITION_BEFORE,
      "an SCN, and some commits of the next" },
    { "magic=7 scn=5 xids=2 restart=5", "magic=7 scn=5 xids=1,2 restart=5", POSITION_BEFORE,
      "fewer commits of one SCN" },
    { "magic=7 scn=5 xids=2,1 restart=5", "magic=7 scn=5 xids=1,2 restart=5", POSITION_SAME,
      "the same commits in another order" },
    { "magic=7 scn=5 xids=1 restart=5", "magic=7 scn=5 xids=2 restart=5", POSITION_INCOMPARABLE,
      "different commits of one SCN" },
    { "magic=7 scn=5 restart=5", "magic=8 scn=5 restart=5", POSITION_INCOMPARABLE,
      "two databases" },
    { "magic=7 scn=5 restart=5", AT("1", 10, "bin.000001", 4), POSITION_INCOMPARABLE,
      "another source's position" },
};

static void check(const struct source_ops *source, const struct position_pair *pairs, size_t count)
{
    for (const struct position_pair *p = pairs; p < pairs + count; p++) {
        enum position_order reverse = p->order == POSITION_BEFORE ? POSITION_AFTER : p->order;
        ok(source->compare(p->a, p->b) == p->order && source->compare(p->b, p->a) == reverse,
           "%s: %s", source->config.name, p->name);
    }
}

static enum position_order to_form(const struct source_ops *source, size_t form,
                                   const char *position, const char *text, uint64_t number)
{
    struct seek seek = { SEEK_TO_FORM, 0, &source->seek_forms[form], text, number };
    return source->compare_form(position, &seek);
}

static void check_seeks(void)
{
    const struct source_ops *m = &mysql_source, *d = &dm8_source;
    const char *at = AT(A, 10, "bin.000002", 90) " gtid=" A ":1-5";
    is_number(to_form(m, 0, at, A ":1-6", 0), POSITION_BEFORE, "a larger GTID set");
    is_number(to_form(m, 0, at, A ":1-5", 0), POSITION_SAME, "the same");
    is_number(to_form(m, 0, at, "0-1-5", 0), POSITION_INCOMPARABLE, "one of the other kind");
    is_number(to_form(m, 1, at, "bin.000002", 90), POSITION_SAME, "the same offset");
    is_number(to_form(m, 1, at, "bin.000002", 80), POSITION_AFTER, "an earlier one");
    is_number(to_form(m, 1, at, "bin.000003", 4), POSITION_BEFORE, "a later file");
    is_number(to_form(m, 1, at, "other.000002", 90), POSITION_INCOMPARABLE, "another series");
    is_number(to_form(d, 0, "magic=7 scn=5 restart=5", NULL, 6), POSITION_SAME, "the next SCN");
    is_number(to_form(d, 0, "magic=7 scn=5 xids=1 restart=5", NULL, 6), POSITION_BEFORE,
              "some commits of the SCN before");
    is_number(to_form(d, 0, "magic=7 scn=5 xids=1 restart=5", NULL, 5), POSITION_AFTER,
              "some of the SCN itself");

    struct buf marked = { 0 };
    m->mark_seek(at, &marked);
    ok(strstr(buf_text(&marked), "fresh=1") && m->compare(at, buf_text(&marked)) == POSITION_SAME,
       "a seek's position asks for the schema load, and is the same");
    buf_free(&marked);
}

int main(void)
{
    check(&mysql_source, mysql_pairs, COUNT_OF(mysql_pairs));
    check(&dm8_source, dm8_pairs, COUNT_OF(dm8_pairs));
    check_seeks();
    return done_testing();
}
