/* canalctl tail: prints the entries that the daemon sends (admin/cmd_tail.c), as text or as flat
 * JSON. */
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"
#include "protocol/flat.h"
#include "protocol/render.h"
#include "protocol/view.h"

struct tail_printer {
    unsigned options;
    int64_t left;  /* changes to show */
    int64_t batch; /* flat JSON's id */
    struct buf text;
};

/* Appends entry to t->text. Returns false if entry cannot be decoded. */
static bool add_entry(struct tail_printer *t, struct span entry)
{
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    /* The text that a source logs ahead of a statement's rows is not a change of its own. */
    t->left -= e.type == ENTRY_ROWDATA && (e.event != EVENT_QUERY || e.is_ddl == FLAG_TRUE);
    if (!print_is_json())
        return render_entry(&t->text, entry, t->options);
    if (!flat_append(&t->text, entry, t->batch, clock_wall_ms()))
        return false;
    if (e.type == ENTRY_ROWDATA)
        buf_add_byte(&t->text, '\n');
    return true;
}

/* JSON may hold DEL and the C1 control characters unescaped, but a terminal would act on them. */
static void escape_controls(struct buf *json)
{
    struct buf escaped = { 0 };
    for (size_t at = 0; at < json->size; at++) {
        bool c1 = json->data[at] == 0xC2 && at + 1 < json->size && json->data[at + 1] <= 0x9F;
        at += c1;
        if (c1 || json->data[at] == 0x7F)
            buf_printf(&escaped, "\\u%04x", json->data[at]);
        else
            buf_add_byte(&escaped, json->data[at]);
    }
    buf_free(json);
    *json = escaped;
}

/* Returns an exit code. */
static int print_entries(struct tail_printer *t, struct span entries)
{
    struct view_list list = view_entries(entries);
    bool good = true;
    t->batch++;
    for (struct span entry; good && t->left > 0 && view_next(&list, &entry);)
        good = add_entry(t, entry);
    if (print_is_json() && isatty(STDOUT_FILENO))
        escape_controls(&t->text);
    bool written =
        fwrite(buf_text(&t->text), 1, t->text.size, stdout) == t->text.size && fflush(stdout) == 0;
    buf_clear(&t->text);
    if (good && !list.broken)
        return written ? EX_OK : EX_IOERR;
    struct error err;
    error_set(&err, "canald has sent an entry that cannot be decoded");
    return print_fail(EX_PROTOCOL, &err);
}

static void print_reader_state(const char *instance, const json_t *message)
{
    struct buf why = { 0 };
    print_describe_error(&why, json_object_get(message, "retrying"));
    if (control_get_flag(message, "following"))
        print_note("following %s", instance);
    else
        print_note("will keep trying: %s", buf_text(&why));
    buf_free(&why);
}

static int follow(const struct ctl_arguments *a, struct tail_printer *t)
{
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    control_set(request, "filter", control_text(a->filter));
    bool open = control_client_open(&client, a->conf_dir, request);
    json_decref(request);
    int status = EX_OK;
    while (open && status == EX_OK && t->left > 0 && control_client_receive(&client)) {
        if (client.reply)
            print_reader_state(a->instance, client.reply);
        else
            status = print_entries(t, client.entries);
    }
    int client_status = control_client_close(&client);
    return status != EX_OK ? status : client_status;
}

int ctl_tail(const struct ctl_arguments *a)
{
    struct error err;
    struct tail_printer t = { .left = INT64_MAX };
    if (a->count && !ctl_parse_number("count", a->count, 1, INT64_MAX, &t.left, &err))
        return print_fail(EX_USAGE, &err);
    if (a->transactions && print_is_json()) {
        error_set(&err, "flat JSON has no form for --transactions");
        return print_fail(EX_USAGE, &err);
    }
    t.options =
        (print_has_colour() ? RENDER_COLOUR : 0) | (a->transactions ? RENDER_TRANSACTIONS : 0);
    int status = follow(a, &t);
    buf_free(&t.text);
    return status;
}
