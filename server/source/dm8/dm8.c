#include "source/dm8/dm8.h"

#include <stdlib.h>

#include "base/kvline.h"
#include "protocol/alloc.h"
#include "source/dm8/admin.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/rewind.h"
#include "source/dm8/position.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/table_reader.h"
#include "source/dm8/settings.h"
#include "source/dm8/stream.h"

struct dm8_source_state {
    struct source_context context;
    struct dm8_stream_state stream_state;
};

static void *open_source(const struct source_context *context)
{
    struct dm8_source_state *source = xmalloc(sizeof *source);
    *source = (struct dm8_source_state){ .context = *context };
    return source;
}

static void run_source(void *arg, const char *position, struct error *err)
{
    struct dm8_source_state *source = arg;
    dm8_stream_run(&source->context, &source->stream_state, position, err);
}

static bool shorten_position(const char *position, struct buf *text)
{
    struct dm8_position p;
    if (!dm8_position_parse(&p, position, &(struct error){ 0 }))
        return false;
    kvline_add_others(text, position, (const char *const[]){ "magic", NULL });
    dm8_position_free(&p);
    return true;
}

/* The file and the offset are those in the header of an entry. */
static bool to_canal_position(const char *position, struct canal_position *out)
{
    struct dm8_position p;
    if (!dm8_position_parse(&p, position, &(struct error){ 0 }))
        return false;
    buf_add_text(&out->journal_name, DM8_LOGFILE_NAME);
    out->offset = p.scn;
    dm8_position_free(&p);
    return true;
}

/* A seek to an SCN goes to just before the commits at that SCN. */
static enum position_order compare_form(const char *position, const struct seek *seek)
{
    struct dm8_position p;
    if (!dm8_position_parse(&p, position, &(struct error){ 0 }))
        return POSITION_INCOMPARABLE;
    enum position_order order = p.scn >= seek->number ? POSITION_AFTER : POSITION_BEFORE;
    if (order == POSITION_BEFORE && dm8_position_next(&p) == seek->number)
        order = POSITION_SAME;
    dm8_position_free(&p);
    return order;
}

/* A run loads the catalog whenever the history is empty, whatever its position. */
static void mark_seek(const char *position, struct buf *out)
{
    buf_add_text(out, position);
}

static void apply_overrides(const struct source_context *context, const char *position)
{
    struct dm8_position p;
    struct error unused; /* the next run reports it */
    if (!dm8_position_parse(&p, position, &unused))
        return;
    struct dm8_schema *tables =
        dm8_schema_load(context->history, (struct dm8_syntax){ 0 }, &unused);
    if (tables)
        dm8_schema_apply_overrides(tables, dm8_position_next(&p));
    dm8_schema_free(tables);
    dm8_position_free(&p);
}

static const struct seek_form seek_forms[] = {
    { "scn", "SCN", .number_member = "scn", .plural = "SCNs" },
    { 0 },
};

const struct source_ops dm8_source = {
    .config = {
        .kind = CONFIG_SOURCE,
        .name = "dm8",
        .keys = dm8_keys,
        .size = sizeof(struct dm8_settings),
        .validate_instance = dm8_settings_validate,
        .validate_unused = dm8_settings_validate_unused,
    },
    .title = "DM8",
    .seek_forms = seek_forms,
    .tool = &dm8_tool,
    .open = open_source,
    .run = run_source,
    .close = free,
    .compare = dm8_position_compare,
    .shorten_position = shorten_position,
    .to_canal_position = to_canal_position,
    .compare_form = compare_form,
    .mark_seek = mark_seek,
    .each_table = dm8_column_filter_each_table,
    .apply_overrides = apply_overrides,
    .preflight = dm8_preflight,
    .preflight_first_start = dm8_preflight_first_start,
    .locate = dm8_admin_locate,
    .list_unknown = dm8_list_unknown,
    .backlog = dm8_admin_backlog,
    .next_change_time = dm8_admin_next_change_time,
    .update_column_filter = dm8_column_filter_update,
    .override_schema = dm8_admin_override_schema,
    .table_reader = &dm8_table_reader_ops,
};
