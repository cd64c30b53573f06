#include "source/dm8/position.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/kvline.h"
#include "base/number.h"
#include "protocol/alloc.h"
#include "source/remedy.h"

static void add_xid(struct dm8_position *p, uint64_t xid)
{
    p->xids = xrealloc(p->xids, p->xid_count + 1, sizeof *p->xids);
    p->xids[p->xid_count++] = xid;
}

struct dm8_position dm8_position_after(const char *magic, uint64_t scn, uint64_t restart)
{
    struct dm8_position p = { .scn = scn, .restart = restart };
    snprintf(p.magic, sizeof p.magic, "%s", magic);
    return p;
}

struct dm8_position dm8_position_copy(const struct dm8_position *p)
{
    struct dm8_position copy = dm8_position_after(p->magic, p->scn, p->restart);
    copy.sealed = p->sealed;
    copy.proof = p->proof;
    for (size_t i = 0; i < p->xid_count; i++)
        add_xid(&copy, p->xids[i]);
    return copy;
}

void dm8_position_free(struct dm8_position *p)
{
    free(p->xids);
    *p = (struct dm8_position){ 0 };
}

static bool parse_xids(struct dm8_position *p, char *list)
{
    for (char *item; (item = strsep(&list, ","));) {
        uint64_t xid;
        if (!number_parse(span_of(item), &xid))
            return false;
        add_xid(p, xid);
    }
    return true;
}

bool dm8_position_parse(struct dm8_position *p, const char *line, struct error *err)
{
    char *magic = kvline_get(line, "magic"), *xids = kvline_get(line, "xids");
    uint64_t sealed;
    *p = dm8_position_after(magic ? magic : "", 0, 0);
    p->sealed = kvline_get_number(line, "sealed", &sealed) && sealed == 1;
    kvline_get_number(line, "proved", &p->proof.proved);
    kvline_get_number(line, "older", &p->proof.older);
    kvline_get_number(line, "since", &p->proof.since);
    kvline_get_number(line, "accepted", &p->proof.accepted);
    bool good = magic && kvline_get_number(line, "scn", &p->scn) &&
                kvline_get_number(line, "restart", &p->restart) && parse_xids(p, xids);
    free(magic);
    free(xids);
    if (good)
        return true;
    dm8_position_free(p);
    error_fatal(err, "source-changed", "the stored position \"%s\" is not a DM8 position", line);
    error_hint(err, "Set canald.source back.");
    return remedy_add_seek(err, NULL, "--end");
}

static void add_unless_zero(struct buf *line, const char *key, uint64_t value)
{
    if (value > 0)
        kvline_add_number(line, key, value);
}

struct span dm8_position_format(const struct dm8_position *p, struct buf *line)
{
    line->size = 0;
    kvline_add(line, "magic", span_of(p->magic));
    kvline_add_number(line, "scn", p->scn);
    for (size_t i = 0; i < p->xid_count; i++) {
        buf_add_text(line, i == 0 ? " xids=" : ",");
        buf_add_number(line, p->xids[i]);
    }
    kvline_add_number(line, "restart", p->restart);
    add_unless_zero(line, "sealed", p->sealed);
    add_unless_zero(line, "proved", p->proof.proved);
    add_unless_zero(line, "older", p->proof.older);
    add_unless_zero(line, "since", p->proof.since);
    add_unless_zero(line, "accepted", p->proof.accepted);
    return buf_span(line);
}

bool dm8_position_covers(const struct dm8_position *p, uint64_t scn, uint64_t xid)
{
    for (size_t i = 0; scn == p->scn && i < p->xid_count; i++) {
        if (p->xids[i] == xid)
            return true;
    }
    return scn < dm8_position_next(p);
}

bool dm8_position_proves(const struct dm8_position *p, uint64_t scn, uint64_t xid)
{
    const struct dm8_proof *proof = &p->proof;
    return proof->proved > 0 && scn >= proof->proved && (proof->older == 0 || xid > proof->older);
}

void dm8_position_add_older(struct dm8_position *p, uint64_t xid)
{
    if (xid > p->proof.older)
        p->proof.older = xid;
}

void dm8_position_advance(struct dm8_position *p, uint64_t scn, uint64_t xid, uint64_t restart)
{
    if (scn != p->scn)
        p->xid_count = 0;
    add_xid(p, xid);
    p->scn = scn;
    p->restart = restart;
    p->sealed = false;
}

uint64_t dm8_position_next(const struct dm8_position *p)
{
    return p->scn + (p->xid_count == 0);
}

uint64_t dm8_position_server_id(const struct dm8_position *p)
{
    return (uint32_t)strtoll(p->magic, NULL, 10);
}

/* Whether a covers every commit that b does. */
static bool covers_all(const struct dm8_position *a, const struct dm8_position *b)
{
    for (size_t i = 0; i < b->xid_count; i++) {
        if (!dm8_position_covers(a, b->scn, b->xids[i]))
            return false;
    }
    return dm8_position_next(a) >= dm8_position_next(b);
}

enum position_order dm8_position_compare(const char *a, const char *b)
{
    struct dm8_position first = { 0 }, second = { 0 };
    struct error unused;
    enum position_order order = POSITION_INCOMPARABLE;
    if (dm8_position_parse(&first, a, &unused) && dm8_position_parse(&second, b, &unused) &&
        strcmp(first.magic, second.magic) == 0) {
        if (covers_all(&first, &second))
            order = covers_all(&second, &first) ? POSITION_SAME : POSITION_AFTER;
        else if (covers_all(&second, &first))
            order = POSITION_BEFORE;
    }
    dm8_position_free(&first);
    dm8_position_free(&second);
    return order;
}
