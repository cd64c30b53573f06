#include "verify/verify.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/utf8.h"
#include "db/dialect.h"
#include "protocol/alloc.h"
#include "snapshot/table_selection.h"
#include "verify/compare.h"
#include "verify/ranges.h"

/* A table that is to be compared, or that a rule may make a shard of one. */
struct listed_pair {
    struct table_pair pair;
    bool chosen;
    struct buf copy; /* the same for all tables that have that copy */
};

struct pair_list {
    struct verify *verify;
    struct listed_pair *all;
    size_t count;
    struct snapshot_request listed; /* only its tables are used */
};

/* Without a rule or a database in its address, a MySQL target has the source's database names. */
static bool add_source_table(void *listing, struct table_name name, struct error *err)
{
    struct pair_list *l = listing;
    struct verify *v = l->verify;
    const struct db_conn *target = v->conns[TARGET];
    struct table_pair p = { .conns = { v->conns[SOURCE], v->conns[TARGET] },
                            .where = { v->where[SOURCE], v->where[TARGET] } };
    struct table *copy = &p.tables[TARGET].def;
    bool included;
    snapshot_request_add_table(&l->listed, &(struct listed_table){ .name = name });
    if (!filter_table(v->filter, name, &included, err))
        return false;
    if (!included && filter_is_system_schema(v->filter, name.schema))
        return true;
    mapping_record_table(v->mapping, name);
    bool chosen = mapping_has_choices(v->mapping) ? mapping_chooses(v->mapping, name) : included;
    bool has_rule = mapping_has_rule(v->mapping, name);
    if (!chosen && !included && !has_rule)
        return true;
    if (!mapping_table(v->mapping, name, &copy->schema, &copy->name))
        return true;
    if (!copy->schema && target->dialect == DIALECT_MYSQL)
        copy->schema = xstrdup(target->schema ? target->schema : name.schema);
    p.tables[SOURCE] = db_table_named(name.schema, name.table);
    other_tables_add(&v->others, &p, included);
    if (chosen || (included && has_rule)) {
        l->all = xrealloc(l->all, l->count + 1, sizeof *l->all);
        l->all[l->count++] = (struct listed_pair){ .pair = p, .chosen = chosen };
    } else {
        table_pair_clear(&p);
    }
    return true;
}

static bool source_hides(void *conn, struct table_name name, bool *hidden, struct error *err)
{
    return ((struct db_conn *)conn)->ops->hides(conn, name, hidden, err);
}

static bool add_hidden_tables(struct pair_list *l, struct error *err)
{
    struct verify *v = l->verify;
    struct snapshot_request found = { 0 };
    struct hidden_tables hidden = {
        .filter = v->filter,
        .pattern = { "*", "*" },
        .listed = buf_span(&l->listed.tables),
        .hides = source_hides,
        .arg = v->conns[SOURCE],
        .request = &found,
        .warning = &v->warning,
        .subject = "the comparison",
        .command = "compare again",
    };
    bool good = !v->conns[SOURCE]->ops->hides || hidden_tables_find(&hidden, err);
    struct listed_table table;
    for (struct input c = input_over(buf_span(&found.tables));
         good && snapshot_request_next_table(&c, &table);)
        good = add_source_table(l, table.name, err);
    snapshot_request_free(&found);
    return good;
}

static int compare_names(const void *a, const void *b)
{
    const struct table *x = &((const struct listed_pair *)a)->pair.tables[SOURCE].def;
    const struct table *y = &((const struct listed_pair *)b)->pair.tables[SOURCE].def;
    int order = strcmp(x->schema, y->schema);
    return order ? order : strcmp(x->name, y->name);
}

/* Replaces *key by the name of c's copy, without its schema and in lower case. */
static struct span folded_copy_name(const struct listed_pair *c, struct buf *key)
{
    key->size = 0;
    utf8_add_lower(key, c->pair.tables[TARGET].def.name);
    return buf_span(key);
}

/* Sets each table's `copy`. Names that differ only in case or in their schema may be those of
 * one table, so the target is asked about these. */
static bool identify_copies(struct pair_list *l, struct error *err)
{
    struct map latest = { 0 }, ambiguous = { 0 };
    struct buf key = { 0 };
    for (struct listed_pair *c = l->all; c < l->all + l->count; c++) {
        dialect_add_table(&c->copy, c->pair.conns[TARGET], &c->pair.tables[TARGET]);
        const struct listed_pair *same_name = map_put(&latest, folded_copy_name(c, &key), c);
        if (same_name && !span_equal(buf_span(&same_name->copy), buf_span(&c->copy)))
            map_put(&ambiguous, buf_span(&key), c);
    }
    bool good = true;
    for (struct listed_pair *c = l->all; good && c < l->all + l->count; c++) {
        if (!map_get(&ambiguous, folded_copy_name(c, &key)))
            continue;
        key.size = 0;
        good = table_pair_identify_copy(&c->pair, &key, err);
        if (key.size > 0)
            c->copy.size = 0;
        buf_add_span(&c->copy, buf_span(&key));
    }
    map_clear(&latest, NULL);
    map_clear(&ambiguous, NULL);
    buf_free(&key);
    return good;
}

/* Makes each table the next_shard of the one before it that has the same copy. Choosing one
 * shard chooses them all, or the others' rows would count as extra. */
static void link_shards(struct pair_list *l)
{
    struct map later = { 0 }; /* by the copy */
    for (size_t i = l->count; i-- > 0;) {
        struct listed_pair *c = &l->all[i];
        struct listed_pair *next = map_put(&later, buf_span(&c->copy), c);
        buf_free(&c->copy);
        if (!next)
            continue;
        c->pair.next_shard = memcpy(xmalloc(sizeof next->pair), &next->pair, sizeof next->pair);
        c->chosen |= next->chosen;
        *next = (struct listed_pair){ 0 };
    }
    map_clear(&later, NULL);
}

bool verify_plan(struct verify *v, struct error *err)
{
    struct pair_list l = { .verify = v };
    struct db_conn *source = v->conns[SOURCE];
    bool listed =
        source->ops->list(source, add_source_table, &l, err) && add_hidden_tables(&l, err);
    if (!listed)
        table_pair_prefix_error(SOURCE, err);
    snapshot_request_free(&l.listed);
    if (l.count > 0)
        qsort(l.all, l.count, sizeof *l.all, compare_names);
    listed = listed && identify_copies(&l, err);
    link_shards(&l);
    v->pairs = xcalloc(l.count + 1, sizeof *v->pairs);
    for (size_t i = 0; i < l.count; i++) {
        if (l.all[i].chosen)
            v->pairs[v->count++] = l.all[i].pair;
        else
            table_pair_clear(&l.all[i].pair);
    }
    free(l.all);
    if (!listed || !mapping_check_tables(v->mapping, err))
        return false;
    if (v->count > 0)
        return true;
    error_set(err, "there is no table to compare");
    return error_hint(err, "Check the instance's filter, and that its account has SELECT.");
}

static bool try_conditions(const struct table_pair *p, struct error *err)
{
    static const char *const remedies[ROLES] = {
        [SOURCE] = "Write --where as it would follow WHERE on the source, for each table compared.",
        [TARGET] = "Give the condition in the target's SQL and names with --target-where.",
    };
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        for (const struct table_pair *shard = p; shard && p->where[role];
             shard = table_pair_next(shard, role)) {
            if (ranges_try_condition(shard, role, err))
                continue;
            if (!err->transient)
                error_hint(err, "%s", remedies[role]);
            return false;
        }
    }
    return true;
}

static bool first_pass(struct verify *v, struct table_pair *p, struct error *err)
{
    struct compare_pass pass = { p, v->scratch_db, v->on_progress };
    if (v->depth == DEPTH_FULL)
        return compare_all(&pass, err);
    if (!compare_count(&pass, SOURCE, err) || !compare_count(&pass, TARGET, err))
        return false;
    if (v->depth == DEPTH_SAMPLE && p->rows[SOURCE] <= v->sample && p->rows[TARGET] <= v->sample) {
        bool good = compare_all(&pass, err);
        p->sampled = p->rows[SOURCE];
        return good;
    }
    if (p->rows[SOURCE] != p->rows[TARGET])
        p->counts = v->rechecks > 0 ? COUNTS_UNDECIDED : COUNTS_DIFFER;
    return v->depth == DEPTH_COUNT || p->key_count == 0 || compare_sample(&pass, v->sample, err);
}

/* The target's count is taken between two of the source's, and may be anything between those. */
static bool recount(const struct verify *v, struct table_pair *p, bool lagging, struct error *err)
{
    struct compare_pass pass = { p, v->scratch_db, v->on_progress };
    uint64_t before[ROLES] = { p->rows[SOURCE], p->rows[TARGET] };
    if (!compare_count(&pass, TARGET, err) || !compare_count(&pass, SOURCE, err))
        return false;
    uint64_t source = p->rows[SOURCE], target = p->rows[TARGET];
    p->count_repeats =
        source == before[SOURCE] && target == before[TARGET] ? p->count_repeats + 1 : 0;
    if ((target >= before[SOURCE] && target <= source) ||
        (target >= source && target <= before[SOURCE]))
        p->counts = COUNTS_AGREE;
    else if (p->count_repeats >= v->rechecks && !lagging)
        p->counts = COUNTS_DIFFER;
    return true;
}

/* Records err as the failure of one table. Returns false, instead, if the error ends the whole
 * comparison. */
static bool fail_table(struct table_pair *p, const struct error *err)
{
    if (err->transient || err->code)
        return false;
    p->failure = xmalloc(sizeof *p->failure);
    *p->failure = *err;
    p->candidates = 0;
    p->counts = COUNTS_AGREE;
    return true;
}

static uint64_t count_undecided(const struct verify *v)
{
    uint64_t count = 0;
    for (const struct table_pair *p = v->pairs; p < v->pairs + v->count; p++)
        count += p->candidates + (p->counts == COUNTS_UNDECIDED);
    return count;
}

/* A row that changes starts its count of repeats anew, so there are twice v->rechecks rounds. */
static bool recheck_until_decided(struct verify *v, struct recheck *recheck, struct error *err)
{
    for (unsigned round = 1; !recheck->last && count_undecided(v) > 0; round++) {
        recheck->lagging = !v->catch_up(v->arg, count_undecided(v));
        recheck->last = recheck->lagging || round == 2 * v->rechecks;
        for (recheck->pair = v->pairs; recheck->pair < v->pairs + v->count; recheck->pair++) {
            struct table_pair *p = recheck->pair;
            bool good = true;
            if (p->counts == COUNTS_UNDECIDED)
                good = recount(v, p, recheck->lagging, err);
            if (good)
                good = recheck_candidates(recheck, err);
            if (!good && !fail_table(p, err))
                return false;
        }
    }
    return true;
}

bool verify_run(struct verify *v, struct error *err)
{
    v->scratch_db = scratch_db_open(err);
    if (!v->scratch_db)
        return false;
    struct recheck recheck = {
        .scratch_db = v->scratch_db, .repeats = v->rechecks, .report = v->report, .arg = v->arg
    };
    for (recheck.pair = v->pairs; recheck.pair < v->pairs + v->count; recheck.pair++) {
        bool good =
            table_pair_match(recheck.pair, v->mapping, v->column_filter, &v->value_options, err) &&
            try_conditions(recheck.pair, err) && first_pass(v, recheck.pair, err) &&
            recheck_candidates(&recheck, err);
        if (!good && !fail_table(recheck.pair, err))
            return false;
    }
    return recheck_until_decided(v, &recheck, err);
}

void verify_clear(struct verify *v)
{
    while (v->count > 0)
        table_pair_clear(&v->pairs[--v->count]);
    free(v->pairs);
    other_tables_clear(&v->others);
    scratch_db_close(v->scratch_db);
}
