/* canalctl schema: shows or overrides a table's definition. */
#include <sysexits.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

/* Advances *text past a name that is quoted as in SQL, or that runs up to one of the characters in
 * ends. Returns false if the name is empty or lacks its closing quote. */
static bool parse_name(const char **text, const char *ends, struct buf *name)
{
    const char *at = *text;
    if (*at != '`' && *at != '"') {
        buf_add(name, at, strcspn(at, ends));
        *text += name->size;
        return name->size > 0;
    }
    for (char quote = *at++; *at; at++) {
        if (*at == quote && *++at != quote) {
            *text = at;
            return name->size > 0;
        }
        buf_add_byte(name, (uint8_t)*at);
    }
    return false;
}

bool ctl_parse_table(json_t *object, const char *database_key, const char *text, struct error *err)
{
    struct buf database = { 0 }, table = { 0 };
    const char *at = text;
    bool good =
        parse_name(&at, ".", &database) && *at++ == '.' && parse_name(&at, "", &table) && !*at;
    control_set(object, database_key, control_text(buf_text(&database)));
    control_set(object, "table", control_text(buf_text(&table)));
    buf_free(&database);
    buf_free(&table);
    if (!good)
        return error_set(err, "\"%s\" is not DATABASE.TABLE", text);
    return true;
}

static bool add_action(json_t *request, const struct ctl_arguments *a, struct error *err)
{
    const char *action = a->reread ? "reread" : a->define ? "define" : a->skip ? "skip" : "show";
    control_set(request, "action", control_text(action));
    control_set(request, "sql", control_text(a->define));
    if (!!a->reread + !!a->define + !!a->skip > 1)
        return error_set(err, "give only one of --reread, --define and --skip");
    return true;
}

static void print_result(const json_t *result)
{
    if (print_is_json()) {
        print_json_line(result);
        return;
    }
    for (const char *text = control_get_text(result, "text"); *text;) {
        size_t size = strcspn(text, "\n");
        print_add("%.*s", (int)size, text);
        print_end_line(4);
        text += size + (text[size] != '\0');
    }
}

int ctl_schema(const struct ctl_arguments *a)
{
    struct error err;
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    bool usable =
        ctl_parse_table(request, "database", a->table, &err) && add_action(request, a, &err);
    if (usable && control_client_ask(&client, a->conf_dir, request))
        print_result(client.reply);
    json_decref(request);
    return usable ? control_client_close(&client) : print_fail(EX_USAGE, &err);
}
