/* Properties files, and canal's meta.dat. */
#include <stdlib.h>

#include "base/utf8.h"
#include "config/config.h"
#include "config/properties.h"
#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/canal_cursor.h"

static void require_round_trip(const struct property *p)
{
    struct buf line = { 0 };
    struct properties again = { 0 };
    struct error err;
    require(utf8_valid(span_of(p->key)) && utf8_valid(span_of(p->value)), "a property is UTF-8");
    properties_write(&line, p->key, p->value);
    const struct property *same =
        properties_parse(&again, "again", buf_span(&line), &err) ? again.first : NULL;
    require(same && strcmp(same->key, p->key) == 0 && strcmp(same->value, p->value) == 0,
            "a property that is written reads back");
    properties_free(&again);
    buf_free(&line);
}

/* The same bytes serve as the server's file and as the instance's. */
static void load_directory(struct span bytes)
{
    struct error err;
    struct buf text = { 0 };
    char *dir = xasprintf("%s/conf", scratch_dir());
    scratch_file("conf/canal.properties", bytes);
    scratch_file("conf/example/instance.properties", bytes);
    struct config *config = config_load(dir, &err);
    struct instance_settings *s = config ? config_load_instance(config, "example", &err) : NULL;
    if (s) {
        config_print_server(config, &text);
        config_print_instance(s, &text);
        config_free_instance(s);
    }
    if (config)
        config_free(config);
    buf_free(&text);
    free(dir);
}

void fuzz_properties(struct input input)
{
    struct properties p = { 0 };
    struct error err;
    bool parsed = properties_parse(&p, "input", input_rest(&input), &err), reads_files = false;
    for (const struct property *one = p.first; parsed && one; one = one->next) {
        require_round_trip(one);
        reads_files |= strstr(one->key, "canald.password.") || strstr(one->key, ".dir");
    }
    if (parsed && !reads_files) /* they would be other files than the fuzzer's own */
        load_directory(input_rest(&input));
    properties_free(&p);
}

void fuzz_meta(struct input input)
{
    struct canal_cursor *t = NULL;
    struct error err = { 0 };
    require(canal_cursor_read(scratch_file("meta.dat", input_rest(&input)), &t, &err)
                ? t != NULL
                : err.cause[0],
            "a file that is there is taken over, or refused with a reason");
    canal_cursor_free(t);
}
