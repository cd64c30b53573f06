#include "state/records.h"

#include <stdlib.h>

#include "base/write_batch.h"
#include "protocol/alloc.h"

#define AFTER_ALL_KEYS span_of("\xff") /* they begin with a letter */

static bool sorts_before(struct span a, struct span b)
{
    int sign = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return sign < 0 || (sign == 0 && a.size < b.size);
}

static bool is_within(struct key_range keys, struct span key)
{
    return !sorts_before(key, keys.first) && sorts_before(key, keys.end);
}

static void load_record(void *history, struct span key, struct span value)
{
    history_restore(history, key, value);
}

static bool load_stored(struct records r, struct key_range keys, struct history *h,
                        struct error *err)
{
    return r.forget || state_file_records(r.file, r.instance, keys, load_record, h, err);
}

bool records_load_steps(struct records r, struct key_range keys, struct history *h,
                        struct error *err)
{
    bool good = load_stored(r, keys, h, err);
    struct span key, value;
    for (struct input c = input_over(r.changes); write_batch_next(&c, &key, &value);) {
        if (is_within(keys, key))
            history_restore(h, key, value);
    }
    return good;
}

bool records_load_history(struct records r, struct history *h, struct buf *plain, struct error *err)
{
    struct key_range steps = RECORDS_ALL_STEPS;
    if (!load_stored(r, (struct key_range){ span_of(""), steps.first }, h, err) ||
        !load_stored(r, (struct key_range){ steps.end, AFTER_ALL_KEYS }, h, err))
        return false;
    struct span key, value;
    for (struct input c = input_over(r.changes); write_batch_next(&c, &key, &value);) {
        if (key.size == 0) {
            char *cursor = xstrndup((const char *)value.data, value.size);
            undo_log_leave(h, cursor[0] ? cursor : NULL);
            if (plain)
                history_changes(h, plain);
            history_commit(h);
            free(cursor);
            continue;
        }
        if (plain)
            write_batch_add(plain, key, value);
        if (!is_within(steps, key))
            history_restore(h, key, value);
    }
    return true;
}
