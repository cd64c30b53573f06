#include "store/checkpoints.h"

enum {
    PREFETCH_BYTES = 1024, /* each header says where the next is, and another core wrote them */
};

/* Followed by the position and the changes. */
struct checkpoint_header {
    uint64_t seq;
    size_t position_size, changes_size;
};

static struct checkpoint_header header_at(const struct checkpoints *c, size_t offset)
{
    struct checkpoint_header header;
    memcpy(&header, c->records.data + offset, sizeof header);
    return header;
}

void checkpoints_add(struct checkpoints *c, uint64_t seq, struct span position, struct span changes)
{
    if (checkpoints_size(c) > 0) {
        struct checkpoint_header last = header_at(c, c->last);
        if (last.seq == seq && last.changes_size == 0)
            c->records.size = c->last;
    }
    c->last = c->records.size;
    buf_add(&c->records, &(struct checkpoint_header){ seq, position.size, changes.size },
            sizeof(struct checkpoint_header));
    buf_add_span(&c->records, position);
    buf_add_span(&c->records, changes);
}

void checkpoints_advance(struct checkpoints *c, uint64_t seq,
                         void (*moved)(void *arg, struct span position, struct span changes),
                         void *arg)
{
    while (checkpoints_size(c) > 0 && header_at(c, c->first).seq <= seq) {
        struct checkpoint_header header = header_at(c, c->first);
        const uint8_t *position = c->records.data + c->first + sizeof header;
        for (size_t n = 0; n < 3 && checkpoints_size(c) > 2 * PREFETCH_BYTES; n++)
            __builtin_prefetch(position + PREFETCH_BYTES + 64 * n);
        c->first += sizeof header + header.position_size + header.changes_size;
        if (header.changes_size > 0 || checkpoints_size(c) == 0 || header_at(c, c->first).seq > seq)
            moved(arg, (struct span){ position, header.position_size },
                  (struct span){ position + header.position_size, header.changes_size });
    }
    if (c->first > checkpoints_size(c)) {
        c->records.size = checkpoints_size(c);
        memmove(c->records.data, c->records.data + c->first, c->records.size);
        c->last = c->records.size > 0 ? c->last - c->first : 0;
        c->first = 0;
    }
}

void checkpoints_trim(struct checkpoints *c)
{
    if (c->records.size < c->records.capacity / 4)
        buf_shrink(&c->records);
}

void checkpoints_free(struct checkpoints *c)
{
    buf_free(&c->records);
    *c = (struct checkpoints){ 0 };
}
