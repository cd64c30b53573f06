/* Fragments are joined as bytes, since one may end inside a character. */
#include "source/dm8/logminer/fragments.h"

#include <inttypes.h>

#include "source/remedy.h"

enum {
    MAX_STATEMENT_BYTES = 256 << 20
};

static bool fragment_error(const struct dm8_fragments *f, struct error *err)
{
    return error_retry(
        err, "the fragments of a statement do not join up at SCN %" PRIu64 ", XID %016" PRIX64,
        f->row.scn, f->row.xid);
}

bool dm8_fragments_add(struct dm8_fragments *f, const struct dm8_row *row,
                       const struct dm8_row **whole, struct error *err)
{
    *whole = row;
    if (f->count == 0) {
        if (!row->continued && row->fragment == 0)
            return true;
        f->row = *row;
        buf_clear(&f->text);
        f->rs_id.size = 0;
        buf_add_span(&f->rs_id, row->rs_id);
    }
    if (row->fragment != f->count || row->scn != f->row.scn || row->xid != f->row.xid ||
        row->code != f->row.code || !span_equal(row->rs_id, buf_span(&f->rs_id)))
        return fragment_error(f, err);
    if (f->text.size > MAX_STATEMENT_BYTES) {
        error_fatal(err, "limit-exceeded", "a statement at SCN %" PRIu64 " is longer than %d bytes",
                    row->scn, MAX_STATEMENT_BYTES);
        return remedy_add_seek(err, NULL, "--scn SCN_AFTER_ITS_COMMIT");
    }
    buf_add_span(&f->text, row->text);
    f->count = row->continued ? f->count + 1 : 0;
    f->row.undone |= row->undone;
    f->row.text = buf_span(&f->text);
    f->row.rs_id = row->rs_id; /* the first row's spans may point into an earlier fetch */
    f->row.row_id = row->row_id;
    f->row.time = row->time;
    f->row.owner = row->owner;
    *whole = row->continued ? NULL : &f->row;
    return true;
}

bool dm8_fragments_end(const struct dm8_fragments *f, struct error *err)
{
    return f->count == 0 || fragment_error(f, err);
}

void dm8_fragments_free(struct dm8_fragments *f)
{
    buf_free(&f->text);
    buf_free(&f->rs_id);
}
