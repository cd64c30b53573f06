/* canalctl: shows and controls a canald. This file parses the command line; each command has a file
 * of its own (command.h). */
#include <getopt.h>
#include <stdlib.h>
#include <sysexits.h>

#include "base/number.h"
#include "ctl/command.h"
#include "ctl/print.h"
#include "ctl/verify.h"
#include "instance/sources.h"
#include "modules.h"
#include "protocol/alloc.h"

/* The three %s are the sources' seek options, the sources' tools and SYSCONFDIR. */
static const char usage[] =
    "Usage: canalctl [-c DIR] [--json] COMMAND\n"
    "Show and control the canald that runs on the configuration directory DIR.\n"
    "\n"
    "  status [INSTANCE] [--watch] [--stall SECONDS]\n"
    "        is it healthy, how far behind, and why\n"
    "  tail INSTANCE [--filter REGEX] [-n, --count COUNT] [--transactions]\n"
    "        show changes as they happen; the consumers are not disturbed\n"
    "  check INSTANCE\n"
    "        test the source's connection, grants, settings and tables\n"
    "  seek INSTANCE --time TIME | %s--oldest | --end\n"
    "        move the cursor, after asking; -y, --yes does not ask; --dry-run changes nothing.\n"
    "        TIME is like 2026-03-01, '2026-03-01 09:30' or '2 hours ago'\n"
    "  pause INSTANCE\n"
    "  resume INSTANCE [--skip | --resend]\n"
    "        stop reading the source, and continue; resume also retries a stopped instance.\n"
    "        --skip skips a change without rows, and --resend also snapshots its tables\n"
    "  reload\n"
    "        read the configuration again, and report what changed or was refused\n"
    "  schema INSTANCE DATABASE.TABLE [--reread | --define SQL | --skip]\n"
    "        show a table's definition at the reader's position, or override it\n"
    "  snapshot INSTANCE DATABASE.TABLE... [--where SQL] [--create] [--rate ROWS] [--wait]\n"
    "        send the tables' existing rows in the stream; a name may have wildcards\n"
    "  snapshot INSTANCE [--id ID] [--pause | --resume | --cancel] [--wait]\n"
    "        list the snapshots, or control them\n"
    "  verify INSTANCE [DATABASE.TABLE...] --target TARGET ...\n"
    "        compare a copy with the source, and repair it; see canalctl verify --help\n"
    "%s"
    "\n"
    "  -c, --conf DIR  (default %s/canald)\n"
    "      --json      print JSON\n"
    "  -h, --help      show this text\n"
    "  -V, --version   show the version\n"
    "\n"
    "check and seek also work while canald is down. See canalctl(1).\n";

static const struct ctl_command {
    const char *name, *operands;
    int min_operands, max_operands;
    int (*run)(const struct ctl_arguments *a);
} commands[] = {
    { "status", "one INSTANCE at most", 0, 1, ctl_status },
    { "tail", "INSTANCE", 1, 1, ctl_tail },
    { "check", "INSTANCE", 1, 1, ctl_check },
    { "seek", "INSTANCE", 1, 1, ctl_seek },
    { "pause", "INSTANCE", 1, 1, ctl_pause },
    { "resume", "INSTANCE", 1, 1, ctl_pause },
    { "reload", "no operand", 0, 0, ctl_reload },
    { "schema", "INSTANCE DATABASE.TABLE", 2, 2, ctl_schema },
    { "snapshot", "INSTANCE, and any DATABASE.TABLE", 1, INT32_MAX, ctl_snapshot },
};

#define FIELD(name) offsetof(struct ctl_arguments, name)

static const struct ctl_option {
    const char *command, *name;
    bool has_value;
    char letter;
    size_t field; /* the offset of its member in struct ctl_arguments */
} command_options[] = {
    { "status", "watch", false, 'w', FIELD(watch) },
    { "status", "stall", true, 0, FIELD(stall) },
    { "tail", "filter", true, 0, FIELD(filter) },
    { "tail", "count", true, 'n', FIELD(count) },
    { "tail", "transactions", false, 0, FIELD(transactions) },
    { "seek", "time", true, 0, FIELD(time) },
    { "seek", "oldest", false, 0, FIELD(oldest) },
    { "seek", "end", false, 0, FIELD(end) },
    { "seek", "yes", false, 'y', FIELD(yes) },
    { "seek", "dry-run", false, 0, FIELD(dry_run) },
    { "resume", "skip", false, 0, FIELD(skip) },
    { "resume", "resend", false, 0, FIELD(resend) },
    { "schema", "reread", false, 0, FIELD(reread) },
    { "schema", "define", true, 0, FIELD(define) },
    { "schema", "skip", false, 0, FIELD(skip) },
    { "snapshot", "where", true, 0, FIELD(where) },
    { "snapshot", "create", false, 0, FIELD(create) },
    { "snapshot", "rate", true, 0, FIELD(rate) },
    { "snapshot", "wait", false, 0, FIELD(wait) },
    { "snapshot", "id", true, 0, FIELD(id) },
    { "snapshot", "pause", false, 0, FIELD(pause) },
    { "snapshot", "resume", false, 0, FIELD(resume) },
    { "snapshot", "cancel", false, 0, FIELD(cancel) },
};

static const struct option common_options[] = {
    { "conf", required_argument, NULL, 'c' },
    { "json", no_argument, NULL, 'j' },
    { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'V' },
};

enum {
    KEEP_PARSING = -1,
    FIRST_LONG_ONLY =
        256, /* getopt_long returns this + n for command_options[n] without a letter */
    FIRST_SEEK_FORM = 512, /* and this + n for ctl_seek_form(n) */
};

/* Returns false if out cannot be written. */
static bool print_usage(FILE *out)
{
    struct buf forms = { 0 }, tools = { 0 };
    for (size_t i = 0; ctl_seek_form(i); i++)
        buf_printf(&forms, "--%s %s | ", ctl_seek_form(i)->option, ctl_seek_form(i)->value);
    for (const struct source_ops *const *source = sources; *source; source++) {
        if ((*source)->tool)
            buf_add_text(&tools, (*source)->tool->usage);
    }
    bool written = fprintf(out, usage, buf_text(&forms), buf_text(&tools), SYSCONFDIR) >= 0;
    buf_free(&forms);
    buf_free(&tools);
    return written;
}

json_t *ctl_request_new(const struct ctl_arguments *a)
{
    return control_pack("{ss so}", "command", a->command, "instance", control_text(a->instance));
}

bool ctl_parse_number(const char *option, const char *text, int64_t min, int64_t max, int64_t *out,
                      struct error *err)
{
    uint64_t number;
    if (!number_parse(span_of(text), &number) || number < (uint64_t)min || number > (uint64_t)max)
        return error_set(err, "--%s takes a whole number from %lld to %lld, not \"%s\"", option,
                         (long long)min, (long long)max, text);
    *out = (int64_t)number;
    return true;
}

static int usage_error(struct error *err)
{
    error_hint(err, "See canalctl --help.");
    return print_fail(EX_USAGE, err);
}

static int getopt_key(const struct ctl_option *c)
{
    return c->letter ? c->letter : FIRST_LONG_ONLY + (int)(c - command_options);
}

static bool command_has_option(const struct ctl_option *c, const struct ctl_arguments *a)
{
    return a->command && strcmp(c->command, a->command) == 0;
}

/* Stores the option for which getopt_long returned key. word is the option as it was typed. Returns
 * KEEP_PARSING or an exit code. */
static int set_option(struct ctl_arguments *a, int key, const char *word)
{
    struct error err;
    for (const struct ctl_option *c = command_options;
         c < command_options + COUNT_OF(command_options); c++) {
        if (!command_has_option(c, a) || key != getopt_key(c))
            continue;
        const char **field = (const char **)(void *)((char *)a + c->field);
        if (*field) {
            error_set(&err, "--%s is given twice", c->name);
            return usage_error(&err);
        }
        *field = c->has_value ? optarg : "";
        return KEEP_PARSING;
    }
    if (key == ':')
        error_set(&err, "%s needs a value", word);
    else
        error_set(&err, "%s is not an option of %s", word, a->command ? a->command : "canalctl");
    return usage_error(&err);
}

static void set_seek_form(struct ctl_arguments *a, int key)
{
    a->seek_form = ctl_seek_form((size_t)(key - FIRST_SEEK_FORM));
    a->seek_value = optarg;
    a->seek_form_count++;
}

/* Lists the common options and those of a->command. The caller frees the result. */
static struct option *build_getopt_table(const struct ctl_arguments *a)
{
    size_t form_count = 0, count = COUNT_OF(common_options);
    while (a->command && strcmp(a->command, "seek") == 0 && ctl_seek_form(form_count))
        form_count++;
    struct option *options =
        xcalloc(count + COUNT_OF(command_options) + form_count + 1, sizeof *options);
    memcpy(options, common_options, sizeof common_options);
    for (const struct ctl_option *c = command_options;
         c < command_options + COUNT_OF(command_options); c++) {
        if (command_has_option(c, a))
            options[count++] = (struct option){ c->name, c->has_value, NULL, getopt_key(c) };
    }
    for (size_t i = 0; i < form_count; i++)
        options[count++] = (struct option){ ctl_seek_form(i)->option, required_argument, NULL,
                                            FIRST_SEEK_FORM + (int)i };
    return options;
}

/* Parses the options before the command while a->command is NULL, and otherwise all those after it.
 * Returns KEEP_PARSING or an exit code. */
static int parse_options(struct ctl_arguments *a, int argc, char **argv)
{
    struct option *options = build_getopt_table(a);
    int status = KEEP_PARSING;
    optind = 0;
    while (status == KEEP_PARSING) {
        int key = getopt_long(argc, argv, a->command ? ":c:hVwn:y" : "+:c:hV", options, NULL);
        if (key == -1)
            break;
        if (key == 'h')
            status = !print_usage(stdout);
        else if (key == 'V')
            status = fputs("canalctl " PACKAGE_VERSION "\n", stdout) < 0;
        else if (key == 'c')
            a->conf_dir = optarg;
        else if (key == 'j')
            print_set_json();
        else if (key >= FIRST_SEEK_FORM)
            set_seek_form(a, key);
        else
            status = set_option(a, key, argv[optind - (optarg == argv[optind - 1] ? 2 : 1)]);
    }
    free(options);
    return status;
}

static int run_command(struct ctl_arguments *a, int argc, char **argv)
{
    struct error err;
    const struct ctl_command *c = commands;
    while (c < commands + COUNT_OF(commands) && strcmp(c->name, argv[0]) != 0)
        c++;
    if (c == commands + COUNT_OF(commands)) {
        error_set(&err, "there is no command \"%s\"", argv[0]);
        return usage_error(&err);
    }
    a->command = c->name;
    int status = parse_options(a, argc, argv), operands = argc - optind;
    if (status != KEEP_PARSING)
        return status;
    if (operands < c->min_operands || operands > c->max_operands) {
        error_set(&err, "%s takes %s", c->name, c->operands);
        return usage_error(&err);
    }
    a->instance = operands > 0 ? argv[optind] : NULL;
    a->table = operands > 1 ? argv[optind + 1] : NULL;
    a->tables = argv + optind + (operands > 0);
    a->table_count = operands > 1 ? (size_t)operands - 1 : 0;
    return c->run(a);
}

static int run(int argc, char **argv)
{
    struct ctl_arguments a = { 0 };
    int status = parse_options(&a, argc, argv);
    if (status != KEEP_PARSING)
        return status;
    if (optind >= argc) {
        print_usage(stderr);
        return EX_USAGE;
    }
    for (const struct source_ops *const *source = sources; *source; source++) {
        if ((*source)->tool && strcmp(argv[optind], (*source)->config.name) == 0)
            return (*source)->tool->run(a.conf_dir, argc - optind, argv + optind);
    }
    if (strcmp(argv[optind], "verify") == 0)
        return ctl_verify(a.conf_dir, argc - optind, argv + optind);
    return run_command(&a, argc - optind, argv + optind);
}

int main(int argc, char **argv)
{
    modules_register();
    int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    print_note("cannot write the output: %m");
    return status == EX_OK ? EX_IOERR : status;
}
