#include "admin/cmd.h"
#include "base/log.h"
#include "schema/column_filter.h"
#include "state/column_filter_records.h"
#include "state/cursor_history.h"

struct check {
    struct task task;
    json_t *result;
};

static void work(struct task *t)
{
    struct probe probe = command_probe(t);
    struct ledger *ledger = state_ledger(t->desk->daemon.state, probe.settings->name);
    struct buf records = { 0 };
    struct error err;
    if (column_filter_is_set(&probe.settings->filter) &&
        !column_records_export(ledger, &records, &err))
        log_warning(probe.settings->name, "the former names of columns are not known: %s",
                    err.cause);
    probe.column_records = buf_span(&records);
    struct ledger_facts facts = { 0 };
    probe.history = cursor_history_read(ledger, &facts);
    if (probe.history)
        probe.facts = &facts;
    ((struct check *)t)->result = probe_check(&probe);
    history_free(probe.history);
    ledger_facts_free(&facts);
    buf_free(&records);
}

static bool step(struct task *t)
{
    task_finish(t, ((struct check *)t)->result);
    return true;
}

void command_check(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind kind = { "check", sizeof(struct check), 16, work, step };
    struct task *t = task_new(desk, &kind, call, request, i);
    if (t)
        task_start(t);
}
