#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/datetime.h"
#include "source/dm8/logminer/unarchived.h"

#include "t/unit/tap.h"

static struct dm8_archives a;

/* Each file is first, last, previous and the number of its folder. A zero ends the list. */
static void list(const uint64_t *n)
{
    dm8_archives_free(&a);
    for (; n[0] > 0; n += 4) {
        a.files = xrealloc(a.files, a.count + 1, sizeof *a.files);
        a.files[a.count] = (struct dm8_archive){ .path = xasprintf("/%d/%zu", (int)n[3], a.count),
                                                 .first = n[0],
                                                 .last = n[1],
                                                 .previous = n[2],
                                                 .bytes = 100 };
        a.count++;
    }
    dm8_archives_normalize(&a);
}

static void covers(uint64_t from, bool whole, uint64_t reach, const char *name)
{
    struct error err = { 0 };
    uint64_t got;
    bool good = dm8_archives_cover(&a, from, &got, &err);
    ok(good == whole && got == reach && (good || strcmp(err.code, "position-purged") == 0), "%s",
       name);
}

static void continuity(void)
{
    list((uint64_t[]){ 40, 49, 29, 4, 10, 19, 7, 1, 19, 29, 19, 2, 50, 59, 49, 5, 0 });
    covers(10, true, 59, "files may touch, share an LSN, or leave a hole that PREV_LSN explains");
    covers(35, true, 59, "a position may lie in such a hole");
    covers(8, true, 59, "also before the oldest file");
    covers(7, false, 0, "but not in a file that is gone");
    covers(70, true, 59, "it may lie ahead of the archives");
    is_number((long long)dm8_archives_run_end(&a, 19, 1), 29, "a window always makes headway");
    is_number((long long)dm8_archives_run_end(&a, 12, 250), 49, "and ends with a file");
    is_number((long long)dm8_archives_before(&a, 55, 3), 19, "a search goes back file by file");
    is_number((long long)dm8_archives_before(&a, 10, 3), 10, "as far as there are any");
    ok(dm8_archives_sealed(&a, 49) && !dm8_archives_sealed(&a, 19) && !dm8_archives_sealed(&a, 59),
       "an LSN is sealed only by a later file that does not share it");

    list((uint64_t[]){ 10, 19, 0, 1, 30, 39, 29, 3, 0 });
    covers(10, false, 19, "a missing file is a gap, and what precedes it can be read");
    covers(25, false, 0, "a position in it is lost");
    covers(30, true, 39, "a gap behind the position does not matter");
    is_number((long long)dm8_archives_before(&a, 35, 9), 30, "a search does not cross it");

    list((uint64_t[]){ 10, 19, 0, 1, 50, 55, 49, 3, 50, 49, 19, 2, 70, 69, 55, 4, 0 });
    covers(10, true, 55, "an empty file links its neighbours");
    ok(dm8_archives_sealed(&a, 55), "and seals the one before it");
    list((uint64_t[]){ 10, 19, 0, 1, 30, 29, 19, 1, 40, 39, 29, 1, 39, 45, 39, 1, 0 });
    covers(10, true, 45, "so do several, before a file that shares their LSN");
    list((uint64_t[]){ 70, 69, 55, 4, 0 });
    covers(56, true, 0, "it is enough for a reader that has read all else");
    covers(55, false, 0, "and shows the gap to any other");
}

static void copies(void)
{
    list((uint64_t[]){ 10, 19, 0, 1, 10, 19, 0, 2, 20, 25, 19, 1, 20, 24, 19, 2, 0 });
    ok(a.count == 2 && a.files[1].last == 25, "of two copies the fuller is kept");
    list((uint64_t[]){ 10, 10, 0, 1, 10, 19, 10, 1, 10, 10, 0, 2, 10, 19, 10, 2, 0 });
    ok(a.count == 2 && a.files[0].last == 10, "a file of one LSN is no copy of the next");
    list(
        (uint64_t[]){ 10, 19, 0, 1, 20, 39, 19, 1, 10, 14, 0, 2, 15, 29, 14, 2, 30, 39, 29, 2, 0 });
    ok(a.count == 3 && a.files[1].first == 15, "destinations that cut differently give one chain");
    list(
        (uint64_t[]){ 10, 39, 0, 1, 40, 45, 39, 1, 10, 29, 0, 2, 30, 49, 29, 2, 50, 59, 49, 2, 0 });
    covers(10, true, 59, "a destination that is behind hides nothing of one that is not");
    ok(a.count == 3 && a.files[0].last == 29, "and is not mined");
    list(
        (uint64_t[]){ 10, 19, 0, 1, 20, 29, 19, 1, 30, 31, 29, 1, 10, 19, 0, 2, 30, 39, 29, 2, 0 });
    covers(10, true, 39, "except for a file that the other has lost");
}

enum {
    RECORDS = 40
};

/* The LSNs of a log, and the records of it that each file holds. A path ends in that index. */
static struct {
    uint64_t lsn[RECORDS];
    struct {
        size_t begin, end;
    } held[3 * RECORDS];
} model;

static size_t roll(size_t sides)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 33) % sides;
}

/* A destination with a file size of its own, which has been purged and may be behind. Returns a bit
 * for each record that it has. */
static uint64_t add_destination(int folder, bool with_unlogged)
{
    size_t size = 2 + roll(12), purged = roll(25), written = RECORDS - roll(2) * 2 * roll(4);
    uint64_t records = 0;
    for (size_t begin = 0, end; begin < written; begin = end) {
        end = begin + size < written ? begin + size : written;
        if (end <= purged || (with_unlogged && roll(10) == 0))
            continue;
        model.held[a.count].begin = begin;
        model.held[a.count].end = end;
        a.files = xrealloc(a.files, a.count + 1, sizeof *a.files);
        a.files[a.count] = (struct dm8_archive){ .path = xasprintf("/%d/%zu", folder, a.count),
                                                 .first = model.lsn[begin],
                                                 .last = model.lsn[end - 1],
                                                 .previous = begin ? model.lsn[begin - 1] : 0 };
        a.count++;
        records |= (UINT64_C(1) << end) - (UINT64_C(1) << begin);
    }
    return records;
}

/* Counts how often the runs for a range give each record. */
static void mine(uint64_t from, uint64_t to, int *times)
{
    for (uint64_t end; from <= to; from = end + 1) {
        struct dm8_archives part;
        end = dm8_archives_part(&a, from, &part);
        end = end < to ? end : to;
        for (size_t i = 0; i < part.count; i++) {
            const struct dm8_archive *f = &part.files[i];
            size_t n = strtoul(f->path + strlen("/1/"), NULL, 10);
            for (size_t r = model.held[n].begin; r < model.held[n].end; r++)
                times[r] += dm8_archive_overlaps(f, from, end) && model.lsn[r] >= from &&
                            model.lsn[r] <= end;
        }
    }
}

static void overlaps(void)
{
    int twice = 0, lost = 0;
    for (int trial = 0; trial < 20000; trial++) {
        bool with_unlogged = roll(2); /* or else with LSNs that two records share */
        for (size_t r = 0; r < RECORDS; r++) {
            bool shares = !with_unlogged && r % 2 == 1 && roll(2);
            model.lsn[r] = r == 0 ? 10 : model.lsn[r - 1] + (shares ? 0 : 1 + roll(3));
        }
        dm8_archives_free(&a);
        uint64_t held = 0, from = 10 + roll(40);
        for (int folder = 1; folder <= 2 + trial % 2; folder++)
            held |= add_destination(folder, with_unlogged);
        dm8_archives_normalize(&a);
        int times[RECORDS] = { 0 };
        mine(from, dm8_archives_end(&a), times);
        for (size_t r = 0; r < RECORDS; r++) {
            twice += times[r] > 1;
            lost += times[r] == 0 && model.lsn[r] >= from && (held >> r & 1);
        }
    }
    is_number(twice, 0, "destinations with different file sizes give no record twice");
    is_number(lost, 0, "and give each that any of them has");
}

static void unarchived(void)
{
    struct dm8_unarchived u = { 0 };
    list((uint64_t[]){ 10, 20, 0, 1, 0 });
    dm8_unarchived_update(&u, (struct dm8_flush){ 20, 1, 2 }, &a);
    ok(u.count == 0 && dm8_unarchived_bytes(&a, 20) == 0, "what is archived does not wait");
    for (int64_t n = 21; n <= 1000; n++)
        dm8_unarchived_update(&u, (struct dm8_flush){ (uint64_t)n, n - 1, n }, &a);
    is_number(u.flushes[0].seen_ms, 21, "the oldest of many flushes keeps its time");
    list((uint64_t[]){ 10, 995, 0, 1, 0 });
    dm8_unarchived_update(&u, (struct dm8_flush){ 1000, 1000, 1001 }, &a);
    is_number(u.flushes[0].seen_ms, 996, "until the archives have it");
    list((uint64_t[]){ 10, 995, 0, 1, 2001, 2000, 995, 1, 0 });
    dm8_unarchived_update(&u, (struct dm8_flush){ 2000, 1001, 1002 }, &a);
    ok(u.count == 0 && dm8_unarchived_bytes(&a, 2000) == 0, "a jump of the LSN is no log");
    dm8_unarchived_update(&u, (struct dm8_flush){ 3000, 1002, 1003 }, &a);
    dm8_unarchived_update(&u, (struct dm8_flush){ 995, 1003, 1004 }, &a);
    is_number((long long)u.count, 0, "nor is what a crash or a restore has taken back");
}

static void positions(void)
{
    static const char stored[] = "magic=-77 scn=52 xids=9,4 restart=40";
    struct dm8_position p;
    struct error err;
    struct buf line = { 0 };
    ok(dm8_position_parse(&p, stored, &err), "a stored position is read");
    ok(dm8_position_covers(&p, 51, 1) && dm8_position_covers(&p, 52, 4) &&
           !dm8_position_covers(&p, 52, 5) && !dm8_position_covers(&p, 53, 9),
       "at its own SCN it covers only the commits that it lists");
    dm8_position_advance(&p, 52, 5, 52);
    dm8_position_format(&p, &line);
    is_text(buf_text(&line), "magic=-77 scn=52 xids=9,4,5 restart=52", "they add up");
    dm8_position_advance(&p, 60, 6, 55);
    dm8_position_format(&p, &line);
    is_text(buf_text(&line), "magic=-77 scn=60 xids=6 restart=55", "until the SCN moves on");
    dm8_position_free(&p);
    ok(dm8_position_parse(&p, "magic=1 scn=52 restart=52 sealed=1", &err) && p.sealed &&
           dm8_position_covers(&p, 52, 5),
       "without a list it covers them all");
    ok(!dm8_position_parse(&p, "file=binlog.000001 offset=4", &err), "MySQL's is refused");
    buf_free(&line);
}

static void moments(void)
{
    struct error err;
    struct time_zone *zone = timezone_open("+08:00", &err);
    int64_t moment = dm8_datetime_parse(span_of("2024-02-29 08:00:01.25"));
    is_number(dm8_datetime_to_utc(zone, moment), 1709164801250, "a time is read in the given zone");
    is_number(dm8_datetime_from_utc(zone, 1709164801250), moment, "and back");
    is_number(dm8_datetime_parse(span_of("2024-02-29")), 0, "half a time is not known");
    timezone_free(zone);
}

int main(void)
{
    continuity();
    copies();
    overlaps();
    unarchived();
    positions();
    moments();
    dm8_archives_free(&a);
    return done_testing();
}
