#include "source/dm8/dm8.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/admin.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/rewind.h"
#include "source/dm8/lag.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/table_reader.h"
#include "source/dm8/stream.h"

struct source {
    struct source_context context;
    struct dm8_stream_state memory;
};

static struct source *open_source(const struct source_context *context)
{
    struct source *source = xmalloc(sizeof *source);
    *source = (struct source){ .context = *context };
    return source;
}

static void run_source(struct source *source, const char *position, struct error *err)
{
    dm8_stream_run(&source->context, &source->memory, position, err);
}

static void close_source(struct source *source)
{
    free(source);
}

const struct source_ops dm8_source = {
    .name = "dm8",
    .open = open_source,
    .run = run_source,
    .close = close_source,
    .preflight = dm8_preflight,
    .preflight_first_start = dm8_admin_check_first_start,
    .locate = dm8_admin_locate,
    .list_unknown = dm8_list_unknown,
    .backlog = dm8_admin_backlog,
    .next_change_time = dm8_next_change_time,
    .update_column_filter = dm8_column_filter_update,
    .schema = dm8_admin_override_schema,
    .table_reader = &dm8_table_reader_ops,
};
