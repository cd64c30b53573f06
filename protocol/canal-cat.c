/* canal-cat: a whole consumer, as small as one can be. A batch is acknowledged only once it has
 * been written out, so a change may be printed twice but is never lost. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#include "protocol/client.h"
#include "protocol/flat.h"
#include "protocol/render.h"

enum {
    BATCH_SIZE = 1000,
    WAIT_MS = 100,
};

static const char usage[] =
    "Usage: canal-cat [OPTION]... HOST PORT DESTINATION [FILTER]\n"
    "Print the changes of a canald or canal destination, and acknowledge them.\n"
    "What it prints is consumed: the destination's other clients will not get it.\n"
    "\n"
    "  --rows N          end after the batch that brings the Nth row\n"
    "  --idle SECONDS    end when nothing has come for this long\n"
    "  --json            print canal's flat JSON instead of a diff\n"
    "  --transactions    print BEGIN and COMMIT too\n"
    "  --user NAME       log in as NAME, with the password in CANAL_PASSWORD\n"
    "  --help            print this text\n";

struct options {
    const char *host, *port, *destination, *filter, *user;
    uint64_t rows, idle_s; /* 0 for no limit */
    bool json;
    unsigned render;
};

static bool parse_count(const char *option, const char *text, uint64_t *count)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    *count = (uint64_t)value;
    if (errno == 0 && *end == '\0' && value > 0)
        return true;
    fprintf(stderr, "canal-cat: %s needs a whole number above 0\n", option);
    return false;
}

static bool apply_option(struct options *o, int option)
{
    switch (option) {
    case 'r':
        return parse_count("--rows", optarg, &o->rows);
    case 'i':
        return parse_count("--idle", optarg, &o->idle_s);
    case 'j':
        o->json = true;
        return true;
    case 't':
        o->render |= RENDER_TRANSACTIONS;
        return true;
    case 'u':
        o->user = optarg;
        return true;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    default:
        return false;
    }
}

static bool parse_options(struct options *o, int argc, char **argv)
{
    static const struct option known[] = {
        { "rows", required_argument, NULL, 'r' },
        { "idle", required_argument, NULL, 'i' },
        { "json", no_argument, NULL, 'j' },
        { "transactions", no_argument, NULL, 't' },
        { "user", required_argument, NULL, 'u' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    *o = (struct options){ .user = "" };
    if (isatty(STDOUT_FILENO) && !getenv("NO_COLOR"))
        o->render = RENDER_COLOUR;
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;)
        if (!apply_option(o, option))
            return false;
    int count = argc - optind;
    if (count != 3 && count != 4)
        return false;
    o->host = argv[optind];
    o->port = argv[optind + 1];
    o->destination = argv[optind + 2];
    o->filter = count == 4 ? argv[optind + 3] : "";
    return true;
}

static int64_t now_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool format_batch(struct buf *text, struct client_batch *batch, const struct options *o,
                         uint64_t *rows)
{
    for (struct span entry; view_next(&batch->entries, &entry);) {
        struct entry e;
        if (!view_entry(entry, &e))
            return false;
        *rows += e.row_count;
        if (o->json ? !flat_append(text, entry, batch->id, now_ms(CLOCK_REALTIME))
                    : !render_entry(text, entry, o->render))
            return false;
        if (o->json && e.type == ENTRY_ROWDATA)
            buf_add_byte(text, '\n');
    }
    return !batch->entries.broken;
}

/* Returns NULL, or why it could not go on. */
static const char *print_changes(struct client *c, const struct options *o, struct buf *text)
{
    uint64_t rows = 0;
    int64_t last_ms = now_ms(CLOCK_MONOTONIC);
    while (o->rows == 0 || rows < o->rows) {
        struct client_batch batch;
        if (!client_get(c, BATCH_SIZE, WAIT_MS, &batch))
            return client_error(c);
        if (batch.id <= 0) {
            if (o->idle_s > 0 && (uint64_t)(now_ms(CLOCK_MONOTONIC) - last_ms) / 1000 >= o->idle_s)
                break;
            continue;
        }
        buf_clear(text);
        if (!format_batch(text, &batch, o, &rows))
            return "the server sent an entry that cannot be decoded";
        if (fwrite(buf_text(text), 1, text->size, stdout) != text->size || fflush(stdout) != 0)
            return "cannot write to standard output; the last batch was not acknowledged";
        if (!client_ack(c, batch.id))
            return client_error(c);
        last_ms = now_ms(CLOCK_MONOTONIC);
    }
    return NULL;
}

static bool subscribe(struct client *c, const struct options *o)
{
    const char *password = getenv("CANAL_PASSWORD");
    return client_connect(c, o->host, o->port, o->user, password ? password : "") &&
           client_subscribe(c, o->filter) && client_rollback(c);
}

int main(int argc, char **argv)
{
    struct options o;
    if (!parse_options(&o, argc, argv)) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    struct buf text = { 0 };
    struct client *c = client_new(o.destination);
    const char *failure = subscribe(c, &o) ? print_changes(c, &o, &text) : client_error(c);
    if (failure)
        fprintf(stderr, "canal-cat: %s port %s: %s\n", o.host, o.port, failure);
    client_free(c);
    buf_free(&text);
    return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}
