#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    MAX_FILE_MIB = 16,
    READ_BYTES = 4096,
    MAX_QUOTED_PATH = 256, /* leaves room for the rest of the command in an error's remedy */
};

static bool read_all(int fd, const char *path, struct buf *out, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st) != 0 || !S_ISREG(st.st_mode))
        return error_set(err, "%s is not a regular file", path);
    while (out->size <= MAX_FILE_MIB << 20) {
        ssize_t got = read(fd, buf_reserve(out, READ_BYTES), READ_BYTES);
        if (got == 0)
            return true;
        if (got > 0)
            out->size += (size_t)got;
        else if (errno != EINTR)
            return error_set(err, "cannot read %s: %s", path, strerror(errno));
    }
    return error_set(err, "%s is larger than %d MiB", path, MAX_FILE_MIB);
}

bool text_read_file(const char *path, struct buf *out, bool *missing, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a FIFO must not block */
    if (missing)
        *missing = fd < 0 && (errno == ENOENT || errno == ENOTDIR);
    if (fd < 0 && errno == EACCES) {
        error_set(err, "cannot read %s: %s", path, strerror(errno));
        return error_hint(err,
                          "Let canald's user read it, and give commands as that user or as root.");
    }
    if (fd < 0)
        return (missing && *missing) || error_set(err, "cannot read %s: %s", path, strerror(errno));
    bool done = read_all(fd, path, out, err);
    close(fd);
    return done;
}

struct span text_without_bom(struct span text)
{
    while (text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0)
        text = span_from(text, 3);
    return text;
}

/* The command keeps the file's owner and mode, makes no copy of its secrets, and changes nothing if
 * iconv fails. A path that would not reach the user whole and unchanged is left for them to type.
 */
static bool hint_conversion(const char *path, const char *condition, const char *encoding,
                            struct error *err)
{
    struct buf quoted = { 0 }, printable = { 0 };
    for (const char *at = path; *at; at++) {
        if (*at == '\'')
            buf_add_text(&quoted, "'\\''");
        else
            buf_add_byte(&quoted, (uint8_t)*at);
    }
    utf8_add_printable(&printable, buf_span(&quoted));
    bool usable = printable.size == quoted.size && quoted.size <= MAX_QUOTED_PATH;
    error_hint(err,
               "Save the file as UTF-8. %s, run: f='%s'; t=$(iconv -f %s -t UTF-8 <\"$f\") && "
               "printf '%%s\\n' \"$t\" >\"$f\"",
               condition, usable ? buf_text(&quoted) : "FILE", encoding);
    buf_free(&quoted);
    buf_free(&printable);
    return false;
}

bool text_validate_not_utf16(const char *path, struct span text, struct error *err)
{
    if (text.size >= 2 &&
        (memcmp(text.data, "\xFF\xFE", 2) == 0 || memcmp(text.data, "\xFE\xFF", 2) == 0)) {
        error_set(err, "%s is in UTF-16", path);
        return hint_conversion(path, "To convert it", "UTF-16", err);
    }
    if (text.size == 0 || !memchr(text.data, '\0', text.size))
        return true;
    error_set(err, "%s holds zero bytes, as UTF-16 and binary files do", path);
    return hint_conversion(path, "If it is in UTF-16", text.data[0] ? "UTF-16LE" : "UTF-16BE", err);
}

bool text_validate_utf8(const char *path, size_t first_line, struct span text, struct error *err)
{
    for (size_t line = first_line; text.size > 0;) {
        uint32_t c;
        size_t size = utf8_decode(text, &c);
        if (size == 0) {
            error_set(err, "%s:%zu: the line is not UTF-8", path, line);
            return hint_conversion(path, "If all of it is in GBK (else name its encoding after -f)",
                                   "GB18030", err);
        }
        line += c == '\n';
        text = span_from(text, size);
    }
    return true;
}

struct span text_trim_ascii(struct span text)
{
    while (text.size > 0 && text.data[0] <= ' ')
        text = span_from(text, 1);
    while (text.size > 0 && text.data[text.size - 1] <= ' ')
        text.size--;
    return text;
}

struct span text_trim(struct span text)
{
    static const char *const spaces[] = { "\u00A0", "\u200B", "\u202F", "\u3000" };
    for (size_t before = 0; before != text.size;) {
        before = text.size;
        text = text_trim_ascii(text);
        for (size_t i = 0; i < COUNT_OF(spaces); i++) {
            size_t size = strlen(spaces[i]);
            if (text.size >= size && memcmp(text.data, spaces[i], size) == 0)
                text = span_from(text, size);
            if (text.size >= size && memcmp(text.data + text.size - size, spaces[i], size) == 0)
                text.size -= size;
        }
    }
    return text;
}

bool text_next_item(struct span *rest, char separator, struct span *item)
{
    while (rest->size > 0) {
        const uint8_t *end = memchr(rest->data, separator, rest->size);
        size_t size = end ? (size_t)(end - rest->data) : rest->size;
        size_t used = size + (end != NULL);
        *item = text_trim((struct span){ rest->data, size });
        *rest = span_from(*rest, used);
        if (item->size > 0)
            return true;
    }
    return false;
}

char *text_copy(struct span text)
{
    return xstrndup((const char *)text.data, text.size);
}

void text_replace(char **text, const char *value)
{
    char *copy = xstrdup(value);
    free(*text);
    *text = copy;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_accept(const char **at, char expected)
{
    if (**at != expected)
        return false;
    ++*at;
    return true;
}

size_t text_distance(const char *a, const char *b)
{
    size_t size = strlen(b), *row = xcalloc(size + 1, sizeof *row);
    for (size_t i = 0; i <= size; i++)
        row[i] = i;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            size_t replaced = diagonal + (strncasecmp(a, &b[i - 1], 1) != 0);
            size_t shifted = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = MIN(replaced, shifted);
        }
    }
    size_t distance = row[size];
    free(row);
    return distance;
}

char *text_path(const char *dir, const char *path)
{
    return path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", dir, path);
}
