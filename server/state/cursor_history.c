#include "state/cursor_history.h"

static bool drop_if_lasting(void *history, struct span key, struct span value)
{
    (void)value;
    if (history_key_lasts(key))
        history_restore(history, key, (struct span){ 0 });
    return true;
}

struct history *cursor_history_read(struct instance_state *in, struct state_row *row)
{
    struct history *h = history_new();
    struct error ignored; /* the daemon reports a failing disk */
    if (!instance_state_load(in, INSTANCE_STATE_HISTORY, h, row, &ignored)) {
        history_free(h);
        return NULL;
    }
    history_each(h, span_of(""), drop_if_lasting, h);
    return h;
}
