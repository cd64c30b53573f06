#include "ctl/format_position.h"

#include "ctl/print.h"
#include "instance/sources.h"

/* Every source is asked, since a stored cursor may be of another source than the instance's. */
void format_position(const char *position)
{
    struct buf text = { 0 };
    for (const struct source_ops *const *source = sources; *source; source++) {
        if ((*source)->shorten_position && (*source)->shorten_position(position, &text))
            break;
    }
    print_add("%s", text.size > 0 ? buf_text(&text) : position);
    buf_free(&text);
}
