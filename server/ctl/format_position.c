#include "ctl/format_position.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/kvline.h"
#include "ctl/print.h"

/* Any other word is shown as it is. These are shown in another form, or only tell logs apart. */
static bool is_left_out(const char *word)
{
    static const char *const keys[] = {
        "file=",    "offset=",      "time=",      "server=",   "born=",   "magic=",
        "fresh=",   "by_gtid=",     "last=",      "crc=",      "booted=", "resets=",
        "applied=", "rows_server=", "rows_time=", "prepared=", "needed="
    };
    for (size_t n = 0; n < COUNT_OF(keys); n++) {
        if (strncmp(word, keys[n], strlen(keys[n])) == 0)
            return true;
    }
    return false;
}

void format_position(const char *position)
{
    struct buf text = { 0 };
    char *file = kvline_get(position, "file"), when[32];
    uint64_t offset, seconds;
    struct tm local;
    if (file && kvline_get_number(position, "offset", &offset))
        buf_printf(&text, " %s:%" PRIu64, file, offset);
    if (kvline_get_number(position, "time", &seconds) && seconds > 0 &&
        localtime_r(&(time_t){ (time_t)seconds }, &local) &&
        strftime(when, sizeof when, "%F %T", &local) > 0)
        buf_printf(&text, " (%s)", when);
    for (const char *word = position; *word; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (!is_left_out(word))
            buf_printf(&text, " %.*s", (int)size, word);
        word += size;
    }
    print_add("%s", text.size > 0 ? buf_text(&text) + 1 : position);
    buf_free(&text);
    free(file);
}
