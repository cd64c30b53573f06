#include "ctl/verify_options.h"

#include <getopt.h>
#include <stdlib.h>

#include "base/text.h"
#include "ctl/command.h"
#include "ctl/print.h"

#define PASSWORD_VARIABLE "CANALD_TARGET_PASSWORD"

const char verify_usage[] =
    "Usage: canalctl [-c DIR] [--json] verify INSTANCE [DATABASE.TABLE...] --target TARGET\n"
    "Compare the instance's tables, or those named, with their copies. The target is only read.\n"
    "\n"
    "  --target mysql://USER@HOST[:PORT][/DATABASE] | odbc:CONNECTION-STRING\n"
    "  --password-file FILE   the target's password; else " PASSWORD_VARIABLE " has it\n"
    "  --depth count | sample | full   row counts, random rows too, or every row (the default)\n"
    "  --sample ROWS          the sample's size on each side (1000); implies --depth sample\n"
    "  --map DATABASE.TABLE=[SCHEMA.]TABLE | DATABASE.TABLE.COLUMN=COLUMN\n"
    "                         the copy's name; * is any text, and no name leaves it out.\n"
    "                         Tables with one copy are its shards, and are compared together\n"
    "  --map-file FILE        such rules, one on each line\n"
    "  --key DATABASE.TABLE=COLUMN,...   what tells the rows apart, if not the table's key\n"
    "  --where SQL            only the rows that meet this condition on either side\n"
    "  --target-where SQL     that condition in the target's SQL; or else which of the copy's\n"
    "                         rows come from this source\n"
    "  --timezone ZONE        in which the copy has TIMESTAMP values (the instance's)\n"
    "  --looks COUNT          how often a row is rechecked before it is called different (3)\n"
    "  --settle SECONDS       the pause before a recheck, once the stream has caught up (5)\n"
    "  --wait SECONDS         the longest wait for the stream to catch up (300)\n"
    "  --timeout SECONDS      the longest wait for a database's answer (300)\n"
    "  --list COUNT           the most keys listed for a table (100), or all\n"
    "  --repair               send the current state of the keys that differ through the stream\n"
    "  --progress             show progress even if standard error is not a terminal\n"
    "  --quiet                print nothing about tables that agree\n"
    "\n"
    "Exits with 0 if all agree, 1 if any differ, and 75 if it cannot tell. See canald-verify(7).\n";

const char *const verify_depths[] = {
    [DEPTH_COUNT] = "count", [DEPTH_SAMPLE] = "sample", [DEPTH_FULL] = "full"
};

enum {
    MAX_SECONDS = 86400,
    MAX_SAMPLE = 100000,
    MAX_RECHECKS = 1000,
};

/* The letters only identify the long options. The only short options are -c and -h. */
static const struct option options[] = {
    { "conf", required_argument, NULL, 'c' },
    { "json", no_argument, NULL, 'j' },
    { "help", no_argument, NULL, 'h' },
    { "target", required_argument, NULL, 't' },
    { "password-file", required_argument, NULL, 'p' },
    { "depth", required_argument, NULL, 'd' },
    { "sample", required_argument, NULL, 's' },
    { "map", required_argument, NULL, 'm' },
    { "map-file", required_argument, NULL, 'M' },
    { "key", required_argument, NULL, 'k' },
    { "where", required_argument, NULL, 'W' },
    { "target-where", required_argument, NULL, 'X' },
    { "timezone", required_argument, NULL, 'z' },
    { "looks", required_argument, NULL, 'l' },
    { "settle", required_argument, NULL, 'S' },
    { "wait", required_argument, NULL, 'w' },
    { "timeout", required_argument, NULL, 'T' },
    { "list", required_argument, NULL, 'L' },
    { "repair", no_argument, NULL, 'r' },
    { "progress", no_argument, NULL, 'P' },
    { "quiet", no_argument, NULL, 'q' },
    { 0 },
};

struct given_options {
    const char *password_file, *depth;
    bool target, sample;
};

static bool parse_seconds(const char *option, int64_t *ms, struct error *err)
{
    char *end;
    double seconds = strtod(optarg, &end);
    if (end == optarg || *end || !(seconds >= 0 && seconds <= MAX_SECONDS))
        return error_set(err, "--%s takes from 0 to %d seconds, not \"%s\"", option, MAX_SECONDS,
                         optarg);
    *ms = (int64_t)(seconds * 1000);
    return true;
}

typedef bool line_fn(struct verify_options *o, const char *line, const char *path, size_t number,
                     struct error *err);

static bool read_lines(struct verify_options *o, const char *path, line_fn *on_line,
                       struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(err, "cannot read %s: %m", path);
    char *line = NULL;
    size_t room, number = 0;
    bool good = true;
    for (ssize_t size; good && (size = getline(&line, &room, file)) > 0;) {
        good = text_validate_not_utf16(path, (struct span){ (uint8_t *)line, (size_t)size }, err);
        line[strcspn(line, "\r\n")] = '\0';
        if (good)
            good =
                on_line(o, (const char *)text_without_bom(span_of(line)).data, path, ++number, err);
    }
    if (good && ferror(file))
        good = error_set(err, "cannot read %s: %m", path);
    free(line);
    fclose(file);
    return good;
}

static bool add_rule_line(struct verify_options *o, const char *line, const char *path,
                          size_t number, struct error *err)
{
    line += strspn(line, " \t");
    if (!*line || *line == '#')
        return true;
    if (!text_validate_utf8(path, number, span_of(line), err))
        return false;
    return mapping_add(&o->mapping, line, err) || error_prefix(err, "%s:%zu", path, number);
}

static bool set_password_line(struct verify_options *o, const char *line, const char *path,
                              size_t number, struct error *err)
{
    bool good = true;
    if (number == 1)
        good = target_set_password(&o->target, line, err);
    else if (*line)
        good = error_set(err, "the password is to be the only line");
    return good || error_prefix(err, "%s:%zu", path, number);
}

static bool set_target(struct verify_options *o, struct given_options *g, struct error *err)
{
    if (g->target)
        return error_set(err, "--target is given twice");
    g->target = true;
    bool good = target_parse(&o->target, optarg, err);
    if (good && o->target.settings.password) {
        memset(optarg, '*', strlen(optarg));
        print_note("other users may have seen the password on the command line: give it with "
                   "--password-file or in " PASSWORD_VARIABLE);
    }
    return good;
}

static bool set_condition(const char *option, const char **condition, struct error *err)
{
    if (*condition)
        return error_set(err, "--%s is given twice", option);
    *condition = optarg;
    return true;
}

static bool apply_option(struct verify_options *o, struct given_options *g, int key,
                         struct error *err)
{
    switch (key) {
    case 't':
        return set_target(o, g, err);
    case 's':
        g->sample = true;
        return ctl_parse_number("sample", optarg, 1, MAX_SAMPLE, &o->sample, err);
    case 'm':
        return mapping_add(&o->mapping, optarg, err);
    case 'M':
        return read_lines(o, optarg, add_rule_line, err);
    case 'k':
        return mapping_add_key(&o->mapping, optarg, err);
    case 'W':
        return set_condition("where", &o->where, err);
    case 'X':
        return set_condition("target-where", &o->target_where, err);
    case 'l':
        return ctl_parse_number("looks", optarg, 0, MAX_RECHECKS, &o->rechecks, err);
    case 'S':
        return parse_seconds("settle", &o->settle_ms, err);
    case 'w':
        return parse_seconds("wait", &o->wait_ms, err);
    case 'T':
        return ctl_parse_number("timeout", optarg, 1, MAX_SECONDS, &o->timeout_seconds, err);
    case 'L':
        o->max_listed = INT64_MAX;
        return strcmp(optarg, "all") == 0 ||
               ctl_parse_number("list", optarg, 0, INT32_MAX, &o->max_listed, err);
    case 'j':
        print_set_json();
        break;
    case 'c':
        o->conf_dir = optarg;
        break;
    case 'z':
        o->timezone = optarg;
        break;
    case 'p':
        g->password_file = optarg;
        break;
    case 'd':
        g->depth = optarg;
        break;
    default:
        o->help |= key == 'h';
        o->repair |= key == 'r';
        o->progress |= key == 'P';
        o->quiet |= key == 'q';
    }
    return true;
}

static bool choose_depth(struct verify_options *o, const struct given_options *g, struct error *err)
{
    const char *name = g->depth ? g->depth : g->sample ? "sample" : "full";
    for (o->depth = DEPTH_COUNT; strcmp(verify_depths[o->depth], name) != 0; o->depth++) {
        if (o->depth == DEPTH_FULL)
            return error_set(err, "--depth takes count, sample or full, not \"%s\"", name);
    }
    if (g->sample && o->depth != DEPTH_SAMPLE)
        return error_set(err, "--sample does not go with --depth %s", name);
    if (o->repair && o->depth == DEPTH_COUNT)
        return error_set(err, "--repair needs keys, which --depth count does not find");
    return true;
}

static bool find_password(struct verify_options *o, const struct given_options *g,
                          struct error *err)
{
    const char *variable = getenv(PASSWORD_VARIABLE);
    if (g->password_file && o->target.settings.password)
        return error_set(err, "the target has a password, and --password-file gives another");
    if (g->password_file)
        return read_lines(o, g->password_file, set_password_line, err);
    if (variable && *variable && !o->target.settings.password)
        return target_set_password(&o->target, variable, err);
    return true;
}

/* An error shows no more of a stray word than its option's name: the rest may be a password. */
bool verify_options_parse(struct verify_options *o, int argc, char **argv, struct error *err)
{
    struct given_options g = { 0 };
    *o = (struct verify_options){ .conf_dir = o->conf_dir,
                                  .sample = 1000,
                                  .rechecks = 3,
                                  .settle_ms = 5000,
                                  .wait_ms = 300000,
                                  .timeout_seconds = 300,
                                  .max_listed = 100 };
    optind = 0;
    for (int key; !o->help && (key = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        if (key == ':')
            return error_set(err, "%s needs a value", word);
        if (key == '?' && optopt && strncmp(word, "--", 2) != 0)
            return error_set(err, "-%c is not an option of verify", optopt);
        if (key == '?')
            return error_set(err, "%.*s is not an option of verify", (int)strcspn(word, "="), word);
        if (!apply_option(o, &g, key, err))
            return false;
    }
    if (o->help)
        return true;
    if (optind == argc || !g.target)
        return error_set(err, "verify takes INSTANCE and --target");
    o->instance = argv[optind];
    while (++optind < argc) {
        if (!mapping_add_choice(&o->mapping, argv[optind], err))
            return false;
    }
    return choose_depth(o, &g, err) && find_password(o, &g, err);
}

void verify_options_clear(struct verify_options *o)
{
    target_clear(&o->target);
    mapping_clear(&o->mapping);
}
