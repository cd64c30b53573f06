/* LogMiner mines whatever files it is given and reports no gap between them, so this list is the
 * only evidence that nothing is missing. Adjacent files may share their boundary LSN, or skip some
 * numbers, which PREV_LSN then shows to be unused. Each local archive destination (a folder) lists
 * its own copy of every file. */
#include "source/dm8/logminer/archives.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "source/dm8/datetime.h"
#include "source/remedy.h"

#define LIST_FILES_SQL                                                                             \
    "SELECT PATH, ARCH_LSN, CLSN, PREV_LSN, LEN, FREE, CREATE_TIME, STATUS, DB_MAGIC FROM "        \
    "V$ARCH_FILE"

struct dm8_archive_listing {
    struct dm8_archives *archives;
    const char *magic;
};

static uint64_t non_negative(const struct odbc_value *cell)
{
    return cell->number > 0 ? (uint64_t)cell->number : 0;
}

static bool add_file(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    const struct dm8_archive_listing *l = arg;
    struct dm8_archives *a = l->archives;
    struct dm8_archive f = { .first = non_negative(&row[1]),
                             .last = non_negative(&row[2]),
                             .previous = non_negative(&row[3]),
                             .bytes = non_negative(&row[4]),
                             .fill = non_negative(&row[5]),
                             .created = dm8_datetime_parse(row[6].text),
                             .active = strcmp(odbc_value_text(&row[7]), "ACTIVE") == 0 };
    if (!row[8].null && strcmp(odbc_value_text(&row[8]), l->magic) != 0)
        return true; /* left over from before a restore */
    f.path = xstrdup(odbc_value_text(&row[0]));
    a->files = xrealloc(a->files, a->count + 1, sizeof f);
    a->files[a->count++] = f;
    return true;
}

static bool is_empty(const struct dm8_archive *f)
{
    return f->last < f->first || f->last == 0;
}

static int compare_files(const void *left, const void *right)
{
    const struct dm8_archive *a = left, *b = right;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    if (a->previous != b->previous)
        return a->previous < b->previous ? -1 : 1;
    if (a->last != b->last)
        return a->last < b->last ? -1 : 1;
    if (a->fill != b->fill)
        return a->fill < b->fill ? -1 : 1;
    return strcmp(a->path, b->path);
}

/* Whether f continues, with no gap, a file that ends at the LSN `last`. */
static bool follows(const struct dm8_archive *f, uint64_t last)
{
    return f->first <= last + 1 || (f->previous > 0 && f->previous <= last);
}

/* An empty file is about to be dropped, so the files that follow it take over its PREV_LSN. */
static void bypass_empty(struct dm8_archives *a, const struct dm8_archive *empty)
{
    for (size_t i = 0; empty->previous > 0 && empty->previous < empty->last && i < a->count; i++) {
        if (a->files[i].previous == empty->last)
            a->files[i].previous = empty->previous;
    }
}

static size_t folder_length(const char *path)
{
    size_t size = strlen(path);
    while (size > 0 && path[size - 1] != '/' && path[size - 1] != '\\')
        size--;
    return size;
}

static bool same_folder(const struct dm8_archive *a, const struct dm8_archive *b)
{
    size_t size = folder_length(a->path);
    return size == folder_length(b->path) && memcmp(a->path, b->path, size) == 0;
}

/* The file to mine before f, or NULL. It is in f's folder, unless it has been purged from there. */
static struct dm8_archive *predecessor(struct dm8_archives *a, const struct dm8_archive *f)
{
    struct dm8_archive *furthest = NULL;
    for (size_t i = (size_t)(f - a->files); i-- > 0;) {
        struct dm8_archive *p = &a->files[i];
        if (same_folder(p, f) && p->last <= f->first && follows(f, p->last))
            return p;
        bool has_earlier =
            p->first < f->first || (p->previous < f->first && f->previous == f->first);
        if (has_earlier && (!furthest || p->last > furthest->last))
            furthest = p;
    }
    return furthest;
}

/* Whether the next file in p's folder shows that p has the end of its last LSN. */
static bool has_whole_last_lsn(const struct dm8_archives *a, const struct dm8_archive *p)
{
    const struct dm8_archive *next = p + 1, *end = a->files + a->count;
    while (next < end && !same_folder(p, next))
        next++;
    return next < end && next->first > p->last && next->previous == p->last;
}

/* Shortens p, the predecessor of f, where the two overlap: destinations may divide the redo into
 * files differently. The LSN at which f begins is left to p if p has the rest of that LSN, since f
 * may have shared it with a purged file. */
static void clip(const struct dm8_archives *a, struct dm8_archive *p, const struct dm8_archive *f)
{
    if (p->last > f->first || (p->last == f->first && has_whole_last_lsn(a, p))) {
        p->last = f->first;
        p->clipped = true;
    } else if (p->last == f->first && !same_folder(p, f) && f->previous > 0 &&
               f->previous < f->first) {
        p->last--;
        p->clipped = true;
    }
}

/* Keeps one chain of files, which ends in the one that reaches furthest: a destination with a flush
 * buffer, or one that has failed, falls behind the others. */
static void keep_one_copy(struct dm8_archives *a)
{
    struct dm8_archive *f = a->files;
    for (size_t i = 1; i < a->count; i++)
        f = a->files[i].last >= f->last ? &a->files[i] : f;
    bool *used = xcalloc(a->count, sizeof *used);
    for (struct dm8_archive *p; f; f = p) {
        used[f - a->files] = true;
        if ((p = predecessor(a, f)))
            clip(a, p, f);
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->count; i++) {
        if (used[i])
            a->files[kept++] = a->files[i];
        else
            free(a->files[i].path);
    }
    a->count = kept;
    free(used);
}

void dm8_archives_normalize(struct dm8_archives *a)
{
    if (a->count > 0)
        qsort(a->files, a->count, sizeof *a->files, compare_files);
    for (size_t i = 0; i < a->count; i++) {
        if (is_empty(&a->files[i]))
            bypass_empty(a, &a->files[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < a->count; i++) {
        if (is_empty(&a->files[i])) {
            a->fresh = a->files[i];
            free(a->fresh.path);
        } else {
            a->files[kept++] = a->files[i];
        }
    }
    a->count = kept;
    if (a->count > 0)
        keep_one_copy(a);
    a->fresh.path = NULL;
    if (a->fresh.first <= dm8_archives_end(a))
        a->fresh = (struct dm8_archive){ 0 };
}

bool dm8_archives_list(struct dm8_archives *a, struct dm8_session *s, struct error *err)
{
    dm8_archives_free(a);
    if (!dm8_session_query(s, LIST_FILES_SQL,
                           ODBC_COLUMNS(ODBC_NAME, ODBC_INT64, ODBC_INT64, ODBC_INT64, ODBC_INT64,
                                        ODBC_INT64, ODBC_WORD, ODBC_WORD, ODBC_WORD),
                           add_file, &(struct dm8_archive_listing){ a, s->magic }, err))
        return false;
    dm8_archives_normalize(a);
    return true;
}

void dm8_archives_free(struct dm8_archives *a)
{
    for (size_t i = 0; i < a->count; i++)
        free(a->files[i].path);
    free(a->files);
    *a = (struct dm8_archives){ 0 };
}

uint64_t dm8_archives_part(const struct dm8_archives *a, uint64_t from, struct dm8_archives *part)
{
    *part = *a;
    for (size_t i = 0, first = 0; i < a->count; i++) {
        const struct dm8_archive *f = &a->files[i];
        if (f->clipped && f->last < from)
            first = i + 1;
        *part = (struct dm8_archives){ .files = a->files + first, .count = i + 1 - first };
        if (f->clipped && f->last >= from)
            return f->last;
    }
    return UINT64_MAX;
}

uint64_t dm8_archives_end(const struct dm8_archives *a)
{
    return a->count > 0 ? a->files[a->count - 1].last : 0;
}

bool dm8_archives_reached(const struct dm8_archives *a, uint64_t lsn)
{
    return lsn <= dm8_archives_end(a) || lsn < a->fresh.first;
}

uint64_t dm8_archives_stamp(const struct dm8_archives *a)
{
    const struct dm8_archive *f = a->count > 0 ? &a->files[a->count - 1] : &a->fresh;
    uint64_t fields[] = { f->first, f->last, f->bytes, f->fill, f->active, a->fresh.first };
    return map_hash((struct span){ (const uint8_t *)fields, sizeof fields });
}

static bool gap_error(uint64_t from, const struct dm8_archive *next, struct error *err)
{
    error_fatal(err, "position-purged",
                "there is a gap in the archives: no file holds SCN %" PRIu64 " to %" PRIu64, from,
                next->first - 1);
    error_hint(err, "Put the missing archive files back.");
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, next->first);
}

/* Whether f, or the unused numbers just before it, begin at or before lsn. */
static bool starts_by(const struct dm8_archive *f, uint64_t lsn)
{
    return f->first <= lsn || (f->previous > 0 && f->previous < lsn);
}

bool dm8_archives_cover(const struct dm8_archives *a, uint64_t from, uint64_t *reach,
                        struct error *err)
{
    size_t i = 0;
    while (i < a->count && a->files[i].last < from)
        i++;
    if (i < a->count && !starts_by(&a->files[i], from)) {
        *reach = 0;
        return gap_error(from, &a->files[i], err);
    }
    *reach = i < a->count ? a->files[i].last : dm8_archives_end(a);
    while (++i < a->count) {
        if (!follows(&a->files[i], *reach))
            return gap_error(*reach + 1, &a->files[i], err);
        *reach = a->files[i].last;
    }
    from = from > *reach ? from : *reach + 1;
    if (a->fresh.previous < from || starts_by(&a->fresh, from))
        return true;
    return gap_error(from, &a->fresh, err);
}

uint64_t dm8_archives_run_end(const struct dm8_archives *a, uint64_t from, uint64_t bytes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < a->count; i++) {
        if (a->files[i].last > from && (sum += a->files[i].bytes) >= bytes)
            return a->files[i].last;
    }
    return dm8_archives_end(a);
}

uint64_t dm8_archives_before(const struct dm8_archives *a, uint64_t lsn, size_t count)
{
    for (size_t i = a->count; i > 0 && count > 0; i--) {
        const struct dm8_archive *f = &a->files[i - 1];
        if (f->first >= lsn)
            continue;
        if (f->last + 1 < lsn && i < a->count && !follows(f + 1, f->last))
            break;
        lsn = f->first;
        count--;
    }
    return lsn;
}

/* Only the first archive has no PREV_LSN, unless this build shows none at all. */
bool dm8_archives_none_before(const struct dm8_archives *a, uint64_t lsn)
{
    const struct dm8_archive *f = a->files;
    return a->count > 0 && lsn <= f[0].first && f[0].previous == 0 &&
           (a->count == 1 || f[1].previous > 0);
}

bool dm8_archives_sealed(const struct dm8_archives *a, uint64_t lsn)
{
    for (size_t i = a->count; i > 0; i--) {
        const struct dm8_archive *f = &a->files[i - 1];
        if (f->first <= lsn)
            return f->last == lsn && !f->active && (i < a->count || a->fresh.first > lsn);
    }
    return false;
}

uint64_t dm8_archives_offset(const struct dm8_archives *a, uint64_t lsn)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < a->count && a->files[i].first <= lsn; i++) {
        const struct dm8_archive *f = &a->files[i];
        uint64_t bytes = f->active && f->fill > 0 && f->fill < f->bytes ? f->fill : f->bytes;
        double share = lsn >= f->last ? 1 : (double)(lsn - f->first) / (double)(f->last - f->first);
        sum += (uint64_t)(share * (double)bytes);
    }
    return sum;
}
