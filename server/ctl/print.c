#include "ctl/print.h"

#include <locale.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/utf8.h"
#include "instance/sources.h"

enum {
    ESCAPE = 033,
    MIN_FOLD_COLUMNS = 40,
};

static bool json;
static struct buf line;

void print_set_json(void)
{
    json = true;
}

bool print_is_json(void)
{
    return json;
}

bool print_has_colour(void)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(no_colour && no_colour[0]) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

/* The terminal columns of the character that starts at text, or 0 for a continuation byte. The
 * output is UTF-8 whatever the locale. */
static size_t columns_at(const char *text)
{
    static locale_t utf8;
    if ((*text & 0xC0) != 0xC0)
        return (*text & 0xC0) != 0x80;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t previous = uselocale(utf8);
    wchar_t character = L'?';
    mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){ 0 });
    int columns = wcwidth(character);
    uselocale(previous);
    return columns < 0 ? 1 : (size_t)columns;
}

size_t print_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += columns_at(text);
    return width;
}

__attribute__((format(printf, 2, 0))) static void add_printable(struct buf *to, const char *format,
                                                                va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        abort();
    utf8_add_printable(to, span_of(text));
    free(text);
}

void print_add(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_printable(&line, format, args);
    va_end(args);
}

void print_coloured(enum colour colour, const char *format, ...)
{
    bool coloured = colour != COLOUR_NONE && print_has_colour();
    if (coloured)
        buf_printf(&line, "%c[%dm", ESCAPE, (int)colour);
    va_list args;
    va_start(args, format);
    add_printable(&line, format, args);
    va_end(args);
    if (coloured)
        buf_printf(&line, "%c[m", ESCAPE);
}

/* Every source is asked, since a stored cursor may be of another source than the instance's. */
void print_position(const char *position)
{
    struct buf text = { 0 };
    for (const struct source_ops *const *source = sources; *source; source++) {
        if ((*source)->shorten_position && (*source)->shorten_position(position, &text))
            break;
    }
    print_add("%s", text.size > 0 ? buf_text(&text) : position);
    buf_free(&text);
}

/* Where to break text: after the last word that fits in columns, but not within the first
 * min_columns. Colour codes take no room. */
static const char *fold_point(const char *text, size_t columns, size_t min_columns)
{
    const char *blank = NULL;
    for (size_t used = 0; *text; text++) {
        if (*text == ESCAPE) {
            text = strchr(text, 'm');
            continue;
        }
        if (*text == ' ' && used > min_columns)
            blank = text;
        used += columns_at(text);
        if (used > columns && blank)
            return blank;
    }
    return text;
}

void print_end_line(size_t indent)
{
    struct winsize window;
    bool folds = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 &&
                 window.ws_col >= indent + MIN_FOLD_COLUMNS;
    const char *text = buf_text(&line);
    for (size_t margin = 0;; margin = indent) {
        const char *end =
            fold_point(text, folds ? window.ws_col - margin : SIZE_MAX, indent - margin);
        printf("%*s%.*s\n", (int)margin, "", (int)(end - text), text);
        if (!*end)
            break;
        text = end + 1;
    }
    buf_free(&line);
}

void print_json_line(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
}

void print_note(const char *format, ...)
{
    struct buf text = { 0 };
    va_list args;
    va_start(args, format);
    add_printable(&text, format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "canalctl: %s\n", buf_text(&text));
    buf_free(&text);
}

void print_describe_error(struct buf *text, const json_t *error)
{
    const char *remedy = control_get_text(error, "remedy"), *code = control_get_text(error, "code");
    buf_add_span(text, span_of(control_get_text(error, "cause")));
    if (remedy)
        buf_printf(text, ". %s", remedy);
    if (code)
        buf_printf(text, " [%s]", code);
}

int print_fail_json(int status, json_t *error)
{
    struct buf text = { 0 };
    print_describe_error(&text, error);
    print_note("%s", buf_text(&text));
    buf_free(&text);
    if (json) {
        json_t *result = control_pack("{sO}", "error", error);
        print_json_line(result);
        json_decref(result);
    }
    return status;
}

int print_fail(int status, const struct error *err)
{
    json_t *error = control_error(err);
    print_fail_json(status, error);
    json_decref(error);
    return status;
}
