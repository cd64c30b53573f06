#include "cluster/state_buffer.h"

#include <stdlib.h>

#include "protocol/alloc.h"

static void set_text(char **text, const char *to)
{
    free(*text);
    *text = xstrdup(to);
}

void state_buffer_add(struct state_buffer *p, const struct state_row *write)
{
    p->filled = true;
    set_text(&p->source, write->source);
    set_text(&p->cursor, write->cursor);
    set_text(&p->filter, write->filter);
    p->batch_limit = write->batch_limit;
    p->paused = write->paused;
    if (write->clients.data) {
        p->clients.size = 0;
        buf_add_span(&p->clients, write->clients);
    }
    if (write->forget)
        p->changes.size = 0;
    p->forget |= write->forget;
    buf_add_span(&p->changes, write->changes);
}

struct state_row state_buffer_view(const struct state_buffer *p)
{
    return (struct state_row){ .source = p->source,
                               .cursor = p->cursor,
                               .filter = p->filter,
                               .batch_limit = p->batch_limit,
                               .paused = p->paused,
                               .clients = buf_span(&p->clients),
                               .forget = p->forget,
                               .changes = buf_span(&p->changes) };
}

void state_buffer_clear_changes(struct state_buffer *p)
{
    p->filled = p->forget = false;
    buf_free(&p->changes);
}

void state_buffer_free(struct state_buffer *p)
{
    free(p->source);
    free(p->cursor);
    free(p->filter);
    buf_free(&p->clients);
    buf_free(&p->changes);
    *p = (struct state_buffer){ 0 };
}
