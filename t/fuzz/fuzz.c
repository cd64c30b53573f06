#include "fuzz.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "protocol/flat.h"

const struct fuzz_target fuzz_targets[] = {
    { "binlog", fuzz_binlog },   { "capture", fuzz_capture },
    { "control", fuzz_control }, { "ddl", fuzz_ddl },
    { "frames", fuzz_frames },   { "gtids", fuzz_gtids },
    { "json", fuzz_json },       { "meta", fuzz_meta },
    { "notes", fuzz_notes },     { "properties", fuzz_properties },
    { "redo", fuzz_redo },
};
const size_t fuzz_target_count = COUNT_OF(fuzz_targets);

void require(bool holds, const char *promise)
{
    if (holds)
        return;
    printf("Bail out! broken promise: %s\n", promise);
    fflush(stdout);
    abort();
}

bool require_sound_entry(void *unused, struct span entry)
{
    struct buf json = { 0 };
    (void)unused;
    require(flat_append(&json, entry, 1, 0), "an entry can be decoded");
    require(utf8_valid(buf_span(&json)), "an entry's texts are UTF-8");
    buf_free(&json);
    return true;
}

unsigned take_options(struct input *input)
{
    uint64_t options;
    return input_le(input, 1, &options) ? (unsigned)options : 0;
}

struct span take_part(struct input *input, const char *separator)
{
    size_t size = strlen(separator);
    const uint8_t *end = input->left ? memmem(input->at, input->left, separator, size) : NULL;
    struct span part = { input->at, end ? (size_t)(end - input->at) : input->left };
    require(input_skip(input, part.size + (end ? size : 0)), "a part lies within its input");
    return part;
}

const struct mysql_server_info *server_for(unsigned options)
{
    static struct mysql_server_info servers[] = { { .version = 80402 },
                                                  { .version = 101119, .mariadb = true },
                                                  { .version = 50720, .lower_case_table_names = 1 },
                                                  { .version = 90600 } };
    static const struct {
        unsigned id;
        const char *charset;
    } collations[] = { { 1, "big5" },     { 8, "latin1" }, { 13, "sjis" },    { 28, "gbk" },
                       { 33, "utf8mb3" }, { 35, "ucs2" },  { 45, "utf8mb4" }, { 46, "utf8mb4" },
                       { 54, "utf16" },   { 60, "utf32" }, { 63, "binary" },  { 248, "gb18030" },
                       { 255, "utf8mb4" } };
    struct mysql_server_info *s = &servers[options % COUNT_OF(servers)];
    for (size_t i = s->collation_count ? COUNT_OF(collations) : 0; i < COUNT_OF(collations); i++)
        mysql_server_add_collation(s, collations[i].id, collations[i].charset);
    return s;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    (void)st, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch_dir(), remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_dir(void)
{
    static char *dir;
    if (!dir) {
        dir = xasprintf("%s/canald-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        require(mkdtemp(dir) != NULL, "there is a scratch directory");
        atexit(remove_scratch);
    }
    return dir;
}

const char *scratch_file(const char *name, struct span bytes)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", scratch_dir(), name);
    for (char *slash = path + strlen(scratch_dir()); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    require(file && (bytes.size == 0 || fwrite(bytes.data, bytes.size, 1, file) == 1) &&
                fclose(file) == 0,
            "a scratch file can be written");
    return path;
}
