/* A follower's settings: what it has of its upstream's, and what is refused. */
#include "config/config.h"
#include "config/module.h"
#include "fixture.h"
#include "modules.h"
#include "source/dm8/settings.h"
#include "source/mysql/settings.h"

#define IN "canal.instance."
#define FILTER IN "filter."
#define LISTED "canal.destinations=up,one,two\n"

static struct error err;
static struct instance_settings *s;

static struct config *write_files(const char *server, const char *upstream, const char *follower)
{
    char *up = xasprintf(IN "master.address=db\n%s", upstream);
    char *one = xasprintf("canald.upstream=up\n%s", follower);
    put_file("c/canal.properties", server);
    put_file("c/up/instance.properties", up);
    put_file("c/one/instance.properties", one);
    free(up);
    free(one);
    struct config *c = config_load_quietly("c", &err);
    need(c != NULL, err.cause);
    return c;
}

/* Sets s to the follower's settings, or to NULL. Each text starts on line 2 of its file. */
static void try_load(const char *server, const char *upstream, const char *follower)
{
    struct config *c = write_files(server, upstream, follower);
    config_free_instance(s);
    s = config_load_instance(c, "one", &err);
    config_free(c);
}

static void load(const char *upstream, const char *follower)
{
    try_load(LISTED, upstream, follower);
    need(s != NULL, err.cause);
}

static void refuses(const char *server, const char *upstream, const char *follower,
                    const char *part)
{
    try_load(server, upstream, follower);
    if (!ok(!s && strstr(err.cause, part) && err.remedy[0], "refused: %s", part))
        printf("# %s\n", s ? "accepted" : err.cause);
}

static void test_source_keys(void)
{
    put_file("c/up/secret", "hunter2");
    load(IN "dbUsername=${who}\nwho=reader\ncanald.values=sql\n" IN "gtidon=true\n" IN
            "mysql.slaveId=7\ncanald.password.file=${canal.instance.destination}/secret\n"
            "canald.changelog.bytes=0\ncanald.output=none\ncanald.snapshot.rate=5\n" IN
            "master.journal.name=log.1\n" IN "master.timestamp=1700000000000\n",
         "who=other\n" IN "master.address=\n");
    const struct mysql_settings *mysql = mysql_settings_of(s);
    ok(strcmp(s->master.host, "db") == 0 && s->master.port == 3306 && s->sql_values &&
           mysql->gtid_on && s->changelog_bytes == 0,
       "a follower has its upstream's source keys, and may leave one blank");
    is_text(s->username, "reader", "their references are the upstream's");
    is_text(s->password, "hunter2", "also that to the destination's name");
    ok(mysql->slave_id == 0, "it has no slaveId");
    ok(!s->has_start_position && !mysql->master.journal_name, "nor the upstream's start position");
    ok(strcmp(s->output->name, "tcp") == 0 && !s->output_needs.discards && s->snapshot.rate == 0,
       "nor its output or its snapshot keys");
    struct buf printed = { 0 };
    config_print_instance(s, &printed);
    ok(strstr(buf_text(&printed), "canald.upstream=up\n") && !strstr(buf_text(&printed), "hunter2"),
       "it is printed without the password");
    buf_free(&printed);

    uint64_t with_gtids = s->entry_options;
    load("", IN "master.journal.name=log.2\n" IN "master.position=4");
    ok(s->has_start_position && mysql_settings_of(s)->master.position == 4, "a start of its own");
    ok(s->entry_options != with_gtids, "gtidon changes the entries");
    ok(s->changelog_bytes == INT64_C(10) << 30 && s->changelog_keep_hours == 0, "the defaults");
    load("canald.source=dm8\ncanald.dm8.start.scn=5\ncanald.dm8.read.lobs=false", "");
    uint64_t without_lobs = s->entry_options;
    ok(!s->has_start_position && !dm8_settings_of(s)->read_lobs, "likewise on DM8");
    load("canald.source=dm8", "canald.dm8.start.scn=9");
    ok(dm8_settings_of(s)->start_scn == 9 && s->entry_options != without_lobs, "in both ways");
}

static void test_upstreams_keys(void)
{
    static const char *const keys[] = {
        "canald.source",
        IN "master.address",
        IN "standby.address",
        IN "dbPassword",
        "canald.password.file",
        "canald.tls.ca",
        IN "mysql.slaveId",
        IN "gtidon",
        "canald.values",
        "canald.timezone",
        "canald.dm8.dsn",
        "canald.limit.event.bytes",
        FILTER "druid.ddl",
        "canald.changelog.bytes",
        "canald.changelog.keep.hours",
        "canal.auto.reset.latest.pos.mode",
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *line = xasprintf("%s=1", keys[i]);
        char *location = xasprintf("c/one/instance.properties:2: %s: ", keys[i]);
        refuses(LISTED, "", line, location);
        free(line);
        free(location);
    }
}

static void test_refusals(void)
{
    put_file("c/two/instance.properties", "canald.upstream=up");
    refuses(LISTED, "", "canald.upstream=gone", ":2: canald.upstream: ");
    refuses(LISTED, "", "canald.upstream=one", ":2: canald.upstream: ");
    refuses(LISTED, "", "canald.upstream=two", ":2: canald.upstream: \"two\"");
    refuses(LISTED, "", "canald.upstream=../c/up", ":2: canald.upstream: ");
    refuses(LISTED, "canald.upstream=one", "", ":1: canald.upstream: \"up\"");
    refuses("canal.destinations=one", "", "", ":1: canald.upstream: ");
    try_load("canal.auto.scan=true", "", "");
    ok(s != NULL, "auto scan finds an upstream that is not listed");
    refuses(LISTED, "", "canald.output=x", ":2: canald.output: ");
    refuses(LISTED, "canald.values=x", "", "canald.upstream: c/up/instance.properties:2: ");
    refuses(LISTED, "canald.changelog.bytes=1048575", "", ":2: canald.changelog.bytes: ");
    refuses(LISTED, "", "canald.output=none", ":2: canald.output: ");
    refuses(LISTED "canal.withoutNetty=true", "", "canald.output=tcp", ":2: canald.output: ");
    refuses(LISTED, FILTER "regex=shop\\\\..*", FILTER "regex=crm.users", ":2: " FILTER "regex: ");
    refuses(LISTED, FILTER "black.regex=shop.cards", FILTER "regex=shop\\\\.cards",
            ":2: " FILTER "regex: ");
    refuses(LISTED, FILTER "field=a.b:x/y", FILTER "field=A.B:z", ":2: " FILTER "field: ");

    struct config *c = write_files(LISTED "canald.upstream=two", "", "");
    ok(!config_load_instance(c, "up", &err) &&
           strstr(err.cause, "c/canal.properties:2: canald.upstream: "),
       "canald.upstream is refused in canal.properties");
    config_free(c);
    put_file("c/canal.properties", "canal.serverMode=none");
    ok(!config_load_quietly("c", &err) && strstr(err.cause, ":1: canal.serverMode: "),
       "none is not a value of canal.serverMode");
}

#define UPSTREAM_FILTERS                                                                           \
    FILTER "regex=shop.a , mysql.user\n" FILTER "black.regex=shop.x , shop.y\n" FILTER             \
           "field=shop.a : id/n/m , shop.b:id\n" FILTER "black.field=shop.c : p/q\n"               \
           "canald.missing.rows.ignore=shop.m , shop.n\n" FILTER "dml.delete=true\n" FILTER        \
           "druid.ddl=false\n"

static void has_upstreams_texts(const char *name)
{
    const struct filter_settings *f = &s->filter;
    char *texts = xasprintf("%s|%s|%s|%s|%s|%s", f->regex, f->upstream_regex, f->black_regex,
                            f->field, f->black_field, f->missing_rows_ignore);
    is_text(texts,
            "shop.a , mysql.user|shop.a , mysql.user|shop.x , shop.y|shop.a : id/n/m , shop.b:id|"
            "shop.c : p/q|shop.m , shop.n",
            name);
    free(texts);
}

static void test_filters(void)
{
    load(UPSTREAM_FILTERS, "");
    has_upstreams_texts("a follower without filters has its upstream's, byte for byte");
    load(UPSTREAM_FILTERS, FILTER "regex=mysql.user,.*\n" FILTER "black.regex=shop.y\n" FILTER
                                  "field=SHOP.A:M/id/n/more\n" FILTER "black.field=shop.c:Q\n"
                                  "canald.missing.rows.ignore=shop.m\n");
    has_upstreams_texts("so has one whose filters add nothing");

    load(UPSTREAM_FILTERS,
         FILTER "regex=shop.a\n" FILTER "black.regex=shop.y,shop.z\n" FILTER
                "field=shop.a:m,shop.d:k,shop.a:id/N/more\n" FILTER "black.field=shop.c:q/r,d.e:f\n"
                "canald.missing.rows.ignore=shop.o\n" FILTER "dml.delete=false\n" FILTER
                "query.ddl=true\n" FILTER "table.error=true\n");
    const struct filter_settings *f = &s->filter;
    is_text(f->regex, "shop.a", "a narrower white list is kept");
    is_text(f->upstream_regex, "shop.a , mysql.user", "beside the upstream's");
    is_text(f->black_regex, "shop.x , shop.y,shop.z", "black lists are joined");
    is_text(f->missing_rows_ignore, "shop.m , shop.n,shop.o", "so is missing.rows.ignore");
    is_text(f->black_field, "shop.c : p/q,shop.c:r,d.e:f", "hidden columns add up");
    is_text(f->field, "shop.a : id/n/m , shop.b:id,shop.a:id/n,shop.d:k",
            "a table's last white item has the columns that both list");
    ok(f->dml_delete && f->query_ddl && f->table_error && !f->dml_insert && !f->druid_ddl,
       "a switch is on if either has it on");
    load("", "");
    ok(!s->filter.black_regex && !s->filter.field && !s->filter.black_field, "unset stays unset");
}

static void test_changes(void)
{
    struct buf changed = { 0 };
    load(FILTER "regex=shop.a,shop.b", FILTER "regex=shop.a");
    struct config *c = config_load_quietly("c", &err);
    uint64_t stamp = config_instance_stamp(c, "one");
    put_file("c/two/instance.properties", "");
    ok(stamp == config_instance_stamp(c, "one"), "another destination's file leaves the stamp");
    put_file("c/up/instance.properties", IN "master.address=db\n" FILTER "regex=shop.a,shop.cc");
    ok(stamp != config_instance_stamp(c, "one"), "the upstream's moves it");
    struct instance_settings *after = config_load_instance(c, "one", &err);
    need(after != NULL, err.cause);
    config_list_changes(s, after, &changed);
    is_text(buf_text(&changed), FILTER "regex", "the upstream's white list counts as a change");
    config_free_instance(after);
    config_free(c);
    buf_free(&changed);
}

int main(void)
{
    modules_register();
    char *scratch = enter_scratch();
    test_source_keys();
    test_upstreams_keys();
    test_refusals();
    test_filters();
    test_changes();
    config_free_instance(s);
    leave_scratch(scratch);
    return done_testing();
}
