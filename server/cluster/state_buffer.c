#include "cluster/state_buffer.h"

#include <stdlib.h>

#include "protocol/alloc.h"

static void set_text(char **text, const char *to)
{
    free(*text);
    *text = xstrdup(to);
}

void parcel_add(struct parcel *p, const struct stored_instance *write)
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

struct stored_instance parcel_view(const struct parcel *p)
{
    return (struct stored_instance){ .source = p->source,
                                     .cursor = p->cursor,
                                     .filter = p->filter,
                                     .batch_limit = p->batch_limit,
                                     .paused = p->paused,
                                     .clients = buf_span(&p->clients),
                                     .forget = p->forget,
                                     .changes = buf_span(&p->changes) };
}

void parcel_delivered(struct parcel *p)
{
    p->filled = p->forget = false;
    buf_free(&p->changes);
}

void parcel_free(struct parcel *p)
{
    free(p->source);
    free(p->cursor);
    free(p->filter);
    buf_free(&p->clients);
    buf_free(&p->changes);
    *p = (struct parcel){ 0 };
}
