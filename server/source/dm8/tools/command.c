/* command.c: canalctl dm8. These commands run in canalctl itself, and need no daemon. */
#include <stdlib.h>
#include <sysexits.h>

#include "base/number.h"
#include "base/utf8.h"
#include "config/config.h"
#include "source/dm8/dm8.h"
#include "source/dm8/tools/capture.h"
#include "source/dm8/tools/replay.h"
#include "source/dm8/tools/selftest.h"

#define PASSWORD_VARIABLE "CANALD_DM8_PASSWORD"

static const char usage[] =
    "Usage: canalctl [-c DIR] dm8 capture INSTANCE FILE [--from SCN] [--to SCN]\n"
    "       canalctl dm8 replay FILE\n"
    "       canalctl [-c DIR] dm8 selftest INSTANCE SCHEMA [--user NAME] [--report FILE] [--all]\n"
    "\n"
    "capture   records mined rows and table definitions; by default, the newest archives\n"
    "replay    prints a capture's changes as flat JSON, with no server or configuration\n"
    "selftest  writes to a scratch schema, mines that, and compares it with SELECT.\n"
    "          The password of --user is taken from " PASSWORD_VARIABLE ".\n"
    "          --report writes a file for a bug report, with none of your names or data.\n"
    "          --all adds changes without rows, which can stop the server's instances\n"
    "\n"
    "FILE may be - for standard output or input. See canald-dm8(7).\n";

struct dm8_command_args {
    const char *words[3]; /* the command first */
    size_t count;
    const char *from, *to, *user, *report;
    bool all;
};

static int fail(int code, const struct error *err)
{
    struct buf line = { 0 };
    utf8_add_printable(&line, span_of(err->cause));
    buf_add_text(&line, err->remedy[0] ? ". " : "");
    utf8_add_printable(&line, span_of(err->remedy));
    if (err->code)
        buf_printf(&line, " [%s]", err->code);
    fflush(stdout);
    fprintf(stderr, "canalctl: %s\n", buf_text(&line));
    buf_free(&line);
    return code;
}

static int usage_error(const struct error *err)
{
    fail(EX_USAGE, err);
    fputs(usage, stderr);
    return EX_USAGE;
}

/* If **argv is the option `name`, as "NAME VALUE" or "NAME=VALUE", sets *value, leaves *argv at its
 * last word and returns true. The arguments end with NULL. */
static bool parse_option(char ***argv, const char *name, const char **value)
{
    const char *word = **argv;
    size_t size = strlen(name);
    if (strncmp(word, name, size) != 0 || (word[size] ? word[size] != '=' : !(*argv)[1]))
        return false;
    *value = word[size] ? word + size + 1 : *++*argv;
    return true;
}

static bool is_command(const struct dm8_command_args *a, const char *name, size_t operands)
{
    return a->count == operands + 1 && strcmp(a->words[0], name) == 0;
}

static bool parse(struct dm8_command_args *a, char **argv, struct error *err)
{
    while (*++argv) {
        if (parse_option(&argv, "--from", &a->from) || parse_option(&argv, "--to", &a->to) ||
            parse_option(&argv, "--user", &a->user) || parse_option(&argv, "--report", &a->report))
            continue;
        if (strcmp(*argv, "--all") == 0)
            a->all = true;
        else if ((argv[0][0] == '-' && argv[0][1]) || a->count == COUNT_OF(a->words))
            return error_set(err, "\"%s\" is not expected, or lacks its value", *argv);
        else
            a->words[a->count++] = *argv;
    }
    bool range = a->from || a->to, for_selftest = a->user || a->report || a->all;
    return (is_command(a, "capture", 2) && !for_selftest) ||
           (is_command(a, "selftest", 2) && !range) ||
           (is_command(a, "replay", 1) && !range && !for_selftest) ||
           error_set(err, "dm8 takes one of these forms");
}

static bool parse_scn(const char *text, uint64_t *scn, struct error *err)
{
    *scn = 0;
    return !text || (number_parse(span_of(text), scn) && *scn > 0 && *scn <= INT64_MAX) ||
           error_set(err, "\"%s\" is not an SCN", text);
}

static int replay(const char *path)
{
    struct error err;
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!in) {
        error_set(&err, "cannot open %s: %m", path);
        return fail(EXIT_FAILURE, &err);
    }
    bool good = dm8_replay(in, stdout, &err) || error_prefix(&err, "%s", path);
    if (in != stdin)
        fclose(in);
    return good ? EXIT_SUCCESS : fail(EXIT_FAILURE, &err);
}

static struct instance_settings *load_instance(const char *conf_dir, const char *name,
                                               struct error *err)
{
    struct config *config = config_load(conf_dir, err);
    if (!config)
        return NULL;
    struct instance_settings *settings = config_load_instance(config, name, err);
    config_free(config);
    if (!settings || source_ops_of(settings) == &dm8_source)
        return settings;
    config_free_instance(settings);
    error_set(err, "the instance %s does not read DM8", name);
    error_hint(err, "Name one that has canald.source=dm8.");
    return NULL;
}

static int run_selftest(const char *conf_dir, const struct dm8_command_args *a,
                        struct dm8_report *report, const char **ending, struct error *err)
{
    struct dm8_selftest plan = { .schema = a->words[2], .all = a->all };
    *ending = "the configuration cannot be used";
    struct instance_settings *settings = load_instance(conf_dir, a->words[1], err);
    if (!settings)
        return EX_CONFIG;
    struct instance_settings writer = *settings;
    if (a->user) {
        writer.username = (char *)a->user;
        writer.password = getenv(PASSWORD_VARIABLE);
    }
    plan.reader = settings;
    plan.writer = &writer;
    int code = EX_USAGE;
    *ending = "--user has no password";
    if (a->user && !writer.password)
        error_set(err, "--user needs its password in the environment, as " PASSWORD_VARIABLE);
    else
        code = dm8_selftest(&plan, report, ending, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    config_free_instance(settings);
    return code;
}

static int selftest(const char *conf_dir, const struct dm8_command_args *a)
{
    struct dm8_report report;
    struct error failure, err;
    const char *ending;
    if (!dm8_report_open(&report, a->report, &err))
        return fail(EXIT_FAILURE, &err);
    int code = run_selftest(conf_dir, a, &report, &ending, &failure);
    if (code != EXIT_SUCCESS)
        fail(code, &failure);
    if (!dm8_report_close(&report, ending, code != EXIT_SUCCESS ? &failure : NULL, &err))
        return fail(EXIT_FAILURE, &err);
    return code;
}

/* Returns 0 for success, 1 for a failure, EX_USAGE or EX_CONFIG. */
static int run_command(const char *conf_dir, int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[argc - 1], "--help") == 0) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    struct dm8_command_args a = { 0 };
    struct error err;
    uint64_t from, to;
    if (!parse(&a, argv, &err) || !parse_scn(a.from, &from, &err) || !parse_scn(a.to, &to, &err))
        return usage_error(&err);
    if (to > 0 && from > to) {
        error_set(&err, "--from lies after --to");
        return usage_error(&err);
    }
    if (is_command(&a, "replay", 1))
        return replay(a.words[1]);
    if (is_command(&a, "selftest", 2))
        return selftest(conf_dir, &a);
    struct instance_settings *settings = load_instance(conf_dir, a.words[1], &err);
    if (!settings)
        return fail(EX_CONFIG, &err);
    int code = EXIT_SUCCESS;
    if (!dm8_capture(settings, from, to, a.words[2], &err))
        code = fail(EXIT_FAILURE, &err);
    config_free_instance(settings);
    return code;
}

const struct source_tool dm8_tool = {
    .usage = "  dm8 capture | replay | selftest ...\n"
             "        see canalctl dm8 --help\n",
    .run = run_command,
};
