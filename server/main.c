/* canald: serves the changes of databases to canal clients, or publishes them. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "admin/source_query.h"
#include "base/log.h"
#include "base/utf8.h"
#include "daemon.h"
#include "modules.h"
#include "source/canal_cursor.h"
#include "state/file.h"

static const char usage[] =
    "Usage: canald [-c DIR] [--check]\n"
    "Serve the row changes of databases to canal clients, or publish them.\n"
    "\n"
    "  -c, --conf DIR  read DIR/canal.properties and DIR/NAME/instance.properties\n"
    "                  (default " SYSCONFDIR "/canald)\n"
    "      --check     check the configuration and each first start, print them and exit\n"
    "  -h, --help      show this text\n"
    "  -V, --version   show the version\n"
    "\n"
    "canald runs in the foreground and logs to standard error. See canald(8).\n";

/* Appends to text where the instance will first start. Returns false if that start is sure to
 * fail. */
static bool check_first_start(const struct instance_settings *settings,
                              const struct canal_cursor *canal_cursor, struct buf *text)
{
    struct error err;
    struct buf start = { 0 };
    struct cancel *cancel = cancel_new();
    bool found = source_query_first_start(settings, canal_cursor, cancel, &start, &err);
    if (!found)
        log_failure(err.transient ? LOG_LEVEL_WARNING : LOG_LEVEL_ERROR, settings->name, NULL,
                    &err);
    buf_add_text(text, "# first start: ");
    utf8_add_printable(text, buf_span(&start));
    buf_add_byte(text, '\n');
    cancel_free(cancel);
    buf_free(&start);
    return found || err.transient;
}

/* Appends to text where the instance will start. Returns false if the start is sure to fail. As in
 * the daemon, canal's meta.dat does not matter once a cursor is stored. */
static bool check_start(const struct server_settings *server,
                        const struct instance_settings *settings, struct buf *text)
{
    struct error err;
    bool stored = false;
    if (!server->zk_servers &&
        !state_file_has_cursor(server->state_dir, settings->name, &stored, &err)) {
        log_failure(LOG_LEVEL_WARNING, settings->name, "the start is not checked", &err);
        return true;
    }
    if (stored) {
        buf_add_text(text, "# start: the stored cursor\n");
        return true;
    }
    struct canal_cursor *canal_cursor;
    bool good = canal_cursor_read(settings->meta_path, &canal_cursor, &err);
    if (!good)
        log_failure(LOG_LEVEL_ERROR, settings->name, NULL, &err);
    else if (server->zk_servers)
        buf_add_text(text, "# start: ZooKeeper may have a cursor; canalctl check asks it\n");
    else if (settings->upstream && !settings->has_start_position && !canal_cursor)
        buf_add_text(text, "# first start: the upstream's newest change\n");
    else
        good = check_first_start(settings, canal_cursor, text);
    canal_cursor_free(canal_cursor);
    return good;
}

/* canald --check. Returns the exit code. */
static int check_config(const struct config *config)
{
    int status = EX_OK;
    size_t count;
    char **names = config_instance_names(config, &count);
    struct buf text = { 0 };
    config_print_server(config, &text);
    for (size_t i = 0; i < count; i++) {
        struct error err;
        struct instance_settings *settings = config_load_instance(config, names[i], &err);
        if (settings)
            config_print_instance(settings, &text);
        else
            log_failure(LOG_LEVEL_ERROR, NULL, NULL, &err);
        if (!settings || !check_start(config_server(config), settings, &text))
            status = EX_CONFIG;
        config_free_instance(settings);
    }
    if (status == EX_OK)
        fputs(buf_text(&text), stdout);
    buf_free(&text);
    config_free_names(names, count);
    return status;
}

static int run(const char *dir, bool only_check)
{
    struct error err;
    modules_register();
    struct config *config = config_load(dir, &err);
    if (!config) {
        log_failure(LOG_LEVEL_ERROR, NULL, NULL, &err);
        return EX_CONFIG;
    }
    int status = only_check ? check_config(config) : daemon_run(config);
    config_free(config);
    return status;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "conf", required_argument, NULL, 'c' },
        { "check", no_argument, NULL, 'k' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },
        { 0 },
    };
    const char *dir = NULL;
    bool only_check = false;
    int option;
    while ((option = getopt_long(argc, argv, "c:hV", options, NULL)) != -1 && option != '?') {
        if (option == 'h' || option == 'V')
            return fputs(option == 'h' ? usage : PACKAGE_STRING "\n", stdout) < 0 ? EX_IOERR
                                                                                  : EX_OK;
        if (option == 'c')
            dir = optarg;
        only_check |= option == 'k';
    }
    if (option == '?' || optind < argc) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    return run(dir, only_check);
}
