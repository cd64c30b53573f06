#include "store/checkpoints.h"

/* Followed by the position and the changes. */
struct head {
    uint64_t seq;
    size_t position_size, changes_size;
};

static struct head head_at(const struct marks *m, size_t offset)
{
    struct head head;
    memcpy(&head, m->records.data + offset, sizeof head);
    return head;
}

void marks_add(struct marks *m, uint64_t seq, struct span position, struct span changes)
{
    if (marks_size(m) > 0) {
        struct head last = head_at(m, m->last);
        if (last.seq == seq && last.changes_size == 0)
            m->records.size = m->last;
    }
    m->last = m->records.size;
    buf_add(&m->records, &(struct head){ seq, position.size, changes.size }, sizeof(struct head));
    buf_add_span(&m->records, position);
    buf_add_span(&m->records, changes);
}

void marks_pass(struct marks *m, uint64_t seq,
                void (*moved)(void *arg, struct span position, struct span changes), void *arg)
{
    while (marks_size(m) > 0 && head_at(m, m->first).seq <= seq) {
        struct head head = head_at(m, m->first);
        const uint8_t *position = m->records.data + m->first + sizeof head;
        m->first += sizeof head + head.position_size + head.changes_size;
        if (head.changes_size > 0 || marks_size(m) == 0 || head_at(m, m->first).seq > seq)
            moved(arg, (struct span){ position, head.position_size },
                  (struct span){ position + head.position_size, head.changes_size });
    }
    if (m->first > marks_size(m)) {
        m->records.size = marks_size(m);
        memmove(m->records.data, m->records.data + m->first, m->records.size);
        m->last = m->records.size > 0 ? m->last - m->first : 0;
        m->first = 0;
    }
}

void marks_trim(struct marks *m)
{
    if (m->records.size < m->records.capacity / 4)
        buf_shrink(&m->records);
}

void marks_free(struct marks *m)
{
    buf_free(&m->records);
    *m = (struct marks){ 0 };
}
