#include "store/checkpoints.h"

/* Followed by the position and the changes. */
struct checkpoint_header {
    uint64_t seq;
    size_t position_size, changes_size;
};

static struct checkpoint_header head_at(const struct checkpoints *m, size_t offset)
{
    struct checkpoint_header head;
    memcpy(&head, m->records.data + offset, sizeof head);
    return head;
}

void checkpoints_add(struct checkpoints *m, uint64_t seq, struct span position, struct span changes)
{
    if (checkpoints_size(m) > 0) {
        struct checkpoint_header last = head_at(m, m->last);
        if (last.seq == seq && last.changes_size == 0)
            m->records.size = m->last;
    }
    m->last = m->records.size;
    buf_add(&m->records, &(struct checkpoint_header){ seq, position.size, changes.size },
            sizeof(struct checkpoint_header));
    buf_add_span(&m->records, position);
    buf_add_span(&m->records, changes);
}

void checkpoints_advance(struct checkpoints *m, uint64_t seq,
                         void (*moved)(void *arg, struct span position, struct span changes),
                         void *arg)
{
    while (checkpoints_size(m) > 0 && head_at(m, m->first).seq <= seq) {
        struct checkpoint_header head = head_at(m, m->first);
        const uint8_t *position = m->records.data + m->first + sizeof head;
        m->first += sizeof head + head.position_size + head.changes_size;
        if (head.changes_size > 0 || checkpoints_size(m) == 0 || head_at(m, m->first).seq > seq)
            moved(arg, (struct span){ position, head.position_size },
                  (struct span){ position + head.position_size, head.changes_size });
    }
    if (m->first > checkpoints_size(m)) {
        m->records.size = checkpoints_size(m);
        memmove(m->records.data, m->records.data + m->first, m->records.size);
        m->last = m->records.size > 0 ? m->last - m->first : 0;
        m->first = 0;
    }
}

void checkpoints_trim(struct checkpoints *m)
{
    if (m->records.size < m->records.capacity / 4)
        buf_shrink(&m->records);
}

void checkpoints_free(struct checkpoints *m)
{
    buf_free(&m->records);
    *m = (struct checkpoints){ 0 };
}
