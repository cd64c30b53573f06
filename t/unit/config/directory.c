/* Whole directories: which instances they hold, and what changes when they are edited. */
#include "config/config.h"
#include "fixture.h"
#include "modules.h"
#include "source/mysql/settings.h"

#define SOURCE "canal.instance.master.address=db\n"

static struct error err;

static struct config *load(const char *text)
{
    put_file("c/canal.properties", text);
    return config_load_quietly("c", &err);
}

static void runs(const struct config *c, const char *expected, const char *name)
{
    size_t count;
    struct buf got = { 0 };
    need(c != NULL, err.cause);
    char **names = config_instance_names(c, &count);
    for (size_t i = 0; i < count; i++)
        buf_printf(&got, "%s ", names[i]);
    is_text(buf_text(&got), expected, name);
    config_free_names(names, count);
    buf_free(&got);
}

static void lists(const char *text, const char *expected, const char *name)
{
    struct config *c = load(text);
    if (c)
        runs(c, expected, name);
    else
        has_text(err.cause, expected, name);
    config_free(c);
}

static void test_names(void)
{
    lists("", "", "no instances");
    lists("canal.destinations=b, a,,b ,订单", "a b 订单 ", "a list is trimmed and sorted");
    lists("canal.destinations=x\ncanal.destinations.expr=db{9-11},e,{1-1}z", "1z db10 db11 db9 e ",
          "ranges replace the list");
    lists("canal.destinations.expr=db{3-1}", "is not a name with one range", "a backward range");
    lists("canal.destinations.expr=a{1-2}{1-2}", "is not a name with one range", "two ranges");
    lists("canal.destinations.expr=a{0-18446744073709551615}", "more than 10000", "a huge range");
    lists("canal.destinations=a/b", ":1: canal.destinations: \"a/b\" cannot name", "a slash");
    lists("canal.destinations=..", "cannot name an instance", "the parent folder");
    lists("canal.destinations=a\\nb", "cannot name an instance", "a control character");
}

static void test_listing(void)
{
    put_file("c/a/instance.properties", SOURCE);
    put_file("c/spring/instance.properties", SOURCE);
    put_file("c/.hidden/instance.properties", SOURCE);
    put_file("c/b/instance.properties.sample", SOURCE);
    lists("canal.destinations=z", "z ", "without auto scan, folders do not count");
    struct config *c = load("canal.destinations=z,a\ncanal.auto.scan=true");
    put_file("c/d/instance.properties", SOURCE);
    runs(c, "a d z ", "with it they do");
    need(rename("c", "away") == 0, "cannot rename");
    runs(c, "a d z ", "a scan that fails takes no instance away");
    need(rename("away", "c") == 0, "cannot rename");
    remove_tree("c/d");
    runs(c, "a z ", "removing its folder does");

    ok(!config_load_instance(c, "z", &err), "a listed instance without a file is refused");
    is_text(err.cause, "c/z/instance.properties does not exist", "by the file's name");
    ok(!config_load_instance(c, "../c/a", &err), "a name cannot leave the directory");
    mkfifo("c/b/instance.properties", 0600);
    ok(!config_load_instance(c, "b", &err) && strstr(err.cause, "not a regular file"),
       "a FIFO is not waited for");
    remove_tree("c/b");
    config_free(c);
}

static bool is_same_after(const struct config *c, const char *path, const char *text)
{
    struct instance_settings *before = config_load_instance(c, "a", &err);
    put_file(path, text);
    struct instance_settings *after = config_load_instance(c, "a", &err);
    need(before && after, err.cause);
    struct buf changed = { 0 };
    config_list_changes(before, after, &changed);
    bool same = changed.size == 0;
    buf_free(&changed);
    config_free_instance(before);
    config_free_instance(after);
    return same;
}

static void test_changes(void)
{
    static const char own[] = "c/a/instance.properties";
    struct config *c = load("");
    uint64_t first = config_instance_stamp(c, "a");
    ok(first != 0 && first == config_instance_stamp(c, "a"), "a stamp holds while the files do");
    ok(config_instance_stamp(c, "z") == 0, "and is 0 without a file");
    ok(is_same_after(c, own, "# new\ncanal.instance.master.address : db:3306\ncanal.mq.topic=t"),
       "another spelling is no change");
    uint64_t second = config_instance_stamp(c, "a");
    ok(!is_same_after(c, "c/canal.properties", "canald.values=sql"), "a new default is one");
    ok(first != second && second != config_instance_stamp(c, "a"), "either file moves the stamp");
    put_file("c/secret", "old");
    ok(!is_same_after(c, own, SOURCE "canald.password.file=secret") &&
           !is_same_after(c, "c/secret", "new"),
       "a new password is a change");
    config_free(c);
}

static void test_reload(void)
{
    struct buf applied = { 0 }, changed = { 0 };
    struct config *c = load("canal.destinations=x");
    put_file("c/canal.properties", "canal.destinations=y\ncanal.auto.scan=true\ncanal.port=5\n"
                                   "canal.auto.scan.interval=9\ncanal.ip=::1\ncanald.values=sql");
    ok(config_reload(c, &applied, &changed, &err), "a reload");
    is_text(buf_text(&applied), "canal.destinations, canal.auto.scan, canal.auto.scan.interval",
            "names the keys that it applies");
    is_text(buf_text(&changed), "canal.ip, canal.port", "names the keys that need a restart");
    const struct server_settings *s = config_server(c);
    ok(s->port == 11111 && !s->ip && s->auto_scan_seconds == 9, "and applies only the others");
    runs(c, "a y ", "the list among them");
    put_file("c/canal.properties", "canal.destinations=z\ncanal.port=x\ncanald.state.dir=s");
    ok(!config_reload(c, &applied, &changed, &err), "a wrong file is refused");
    runs(c, "a y ", "and changes nothing");
    char *state = config_state_dir("c", &err);
    is_text(state, "c/s", "the state directory is found in spite of it");
    free(state);
    buf_free(&applied);
    config_free(c);
    buf_free(&changed);
}

/* Returns how many lines were logged. */
static long long load_example(const char *tree, const char *path, bool quiet,
                              struct instance_settings **s)
{
    struct buf log = { 0 };
    char *dir = text_path(tree, path);
    int saved = begin_capture();
    struct config *c = quiet ? config_load_quietly(dir, &err) : config_load(dir, &err);
    *s = c ? config_load_instance(c, "example", &err) : NULL;
    end_capture(saved, &log);
    need(*s != NULL, err.cause);
    runs(c, "example ", path);
    ok(!strstr(buf_text(&log), "unknown"), "every key is known");
    long long lines = 0;
    for (size_t i = 0; i < log.size; i++)
        lines += log.data[i] == '\n';
    config_free(c);
    buf_free(&log);
    free(dir);
    return lines;
}

static void test_shipped(const char *tree)
{
    struct instance_settings *s;
    is_number(load_example(tree, "conf", false, &s), 0, "canald's own files get no warning");
    config_free_instance(s);
    is_number(load_example(tree, "t/data/stock", true, &s), 0, "a quiet load logs nothing");
    config_free_instance(s);
    is_number(load_example(tree, "t/data/stock", false, &s), 3,
              "canal's files get one warning each, and one for the open port");
    is_text(s->filter.black_regex, "mysql\\.slave_.*", "their filter is unescaped");
    has_text(s->meta_path, "/t/data/stock/example/meta.dat", "their cursor is found");
    ok(s->master.port == 3306 && mysql_settings_of(s)->detecting_seconds == 3 &&
           !s->connection_charset && !mysql_settings_of(s)->master.journal_name &&
           s->linger_ms == -1 && s->max_spool_bytes == 64LL << 30,
       "values and defaults reach their fields");
    config_free_instance(s);

    struct buf sample = { 0 };
    char *path = text_path(tree, "conf/dm8/instance.properties.sample");
    need(text_read_file(path, &sample, NULL, &err), path);
    put_file("c/dm8/instance.properties", buf_text(&sample));
    struct config *c = load("");
    s = config_load_instance(c, "dm8", &err);
    ok(s && strcmp(s->source->name, "dm8") == 0 && s->master.port == 5236,
       "the DM8 sample loads once copied");
    config_free_instance(s);
    config_free(c);
    buf_free(&sample);
    free(path);
}

int main(void)
{
    modules_register();
    char *tree = source_tree(), *scratch = enter_scratch();
    ok(!config_load("none", &err) && strstr(err.cause, "none/canal.properties does not exist"),
       "a directory without canal.properties is refused");
    test_names();
    test_listing();
    test_changes();
    test_reload();
    test_shipped(tree);
    leave_scratch(scratch);
    free(tree);
    return done_testing();
}
