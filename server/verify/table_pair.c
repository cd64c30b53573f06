#include "verify/table_pair.h"

#include <ctype.h>
#include <stdlib.h>

#include <openssl/evp.h>

#include "db/dialect.h"
#include "protocol/alloc.h"

enum {
    LONGEST_IN_KEY = 128 /* of a value in a table without a key */
};

bool table_pair_prefix_error(enum verify_role role, struct error *err)
{
    return error_prefix(err, role == SOURCE ? "the source" : "the target");
}

static char *in_case(const char *name, int (*fold)(int))
{
    char *folded = xstrdup(name);
    for (char *at = folded; at && *at; at++)
        *at = (char)(*at & 0x80 ? *at : fold(*at));
    return folded;
}

/* Most databases fold a name that was not quoted, to one case or to the other. */
static bool describe_target(struct db_conn *conn, struct verify_table *shape, struct error *err)
{
    static int (*const folds[])(int) = { tolower, toupper };
    if (conn->ops->describe(conn, shape, err))
        return true;
    for (size_t i = 0; i < COUNT_OF(folds) * 2 && !err->transient; i++) {
        struct error ignored;
        int (*fold)(int) = folds[i / 2];
        struct verify_table other = { .schema = i % 2 ? in_case(shape->schema, fold)
                                                      : xstrdup(shape->schema),
                                      .name = in_case(shape->name, fold) };
        bool found = conn->ops->describe(conn, &other, &ignored);
        verify_table_clear(found ? shape : &other);
        if (found) {
            *shape = other;
            return true;
        }
    }
    if (!err->transient && !err->remedy[0])
        error_hint(err, "If the copy has another name, give it with --map.");
    return table_pair_prefix_error(TARGET, err);
}

bool table_pair_identify_copy(const struct table_pair *p, struct buf *identity, struct error *err)
{
    struct verify_table copy = { .schema = xstrdup(p->tables[TARGET].schema),
                                 .name = xstrdup(p->tables[TARGET].name) };
    bool found = describe_target(p->conns[TARGET], &copy, err) &&
                 dialect_add_identity(identity, p->conns[TARGET], &copy, err);
    verify_table_clear(&copy);
    return found || !err->transient;
}

static bool take_given_key(struct table_pair *p, const struct mapping *mapping,
                           struct table_name name, struct error *err)
{
    struct verify_table *source = &p->tables[SOURCE];
    char **names;
    size_t count = mapping_key(mapping, name, &names), own_count = source->key_count;
    if (count == 0)
        return true;
    p->other_key = count != own_count;
    source->key_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct verify_column *c = verify_table_find_column(source, names[i]);
        if (!c)
            return error_set(err, "--key names %s, which is no column of the source", names[i]);
        p->other_key |= count == own_count && c != &source->columns[source->key[i]];
        for (size_t k = 0; k < i; k++) {
            if (c == &source->columns[source->key[k]])
                return error_set(err, "--key names %s twice", names[i]);
        }
        if (count == own_count)
            source->key[source->key_count++] = (size_t)(c - source->columns);
        else
            verify_table_add_key(source, c);
    }
    return true;
}

struct matching {
    struct table_pair *pair;
    struct mapping *mapping;
    struct history *column_filter;
    const struct normalize_options *value_options;
    struct table_name name;
};

static bool match_column(const struct matching *m, size_t index, bool in_key, struct error *err)
{
    struct table_pair *p = m->pair;
    const struct verify_column *source = &p->tables[SOURCE].columns[index];
    char *name = mapping_column(m->mapping, m->name, source->name);
    bool wanted = name && column_filter_delivers(m->column_filter, m->name, source->name);
    const struct verify_column *target =
        wanted ? verify_table_find_column(&p->tables[TARGET], name) : NULL;
    if (target) {
        p->columns[SOURCE][p->count] = source;
        p->columns[TARGET][p->count] = target;
        p->normalizers[p->count++] = (struct normalizer){ { source, target }, m->value_options };
    } else if (wanted) {
        error_set(err, "the target has no column %s", name);
        error_hint(err, "Give its name with --map %s.%s.%s=COLUMN, or no name to leave it out.",
                   m->name.schema, m->name.table, source->name);
    } else if (in_key) {
        error_set(err, "the column %s is left out, but it is part of the key", source->name);
        error_hint(err, "Name other columns that tell the rows apart, with --key.");
    }
    free(name);
    return target || (!wanted && !in_key);
}

static bool match_columns(const struct matching *m, struct error *err)
{
    struct table_pair *p = m->pair;
    const struct verify_table *source = &p->tables[SOURCE];
    p->normalizers = xcalloc(source->count + 1, sizeof *p->normalizers);
    for (enum verify_role role = SOURCE; role < ROLES; role++)
        p->columns[role] = xcalloc(source->count + 1, sizeof(struct verify_column *));
    for (p->key_count = 0; p->key_count < source->key_count; p->key_count++) {
        if (!match_column(m, source->key[p->key_count], true, err))
            return false;
    }
    for (size_t i = 0; i < source->count; i++) {
        bool in_key = false;
        for (size_t k = 0; k < source->key_count; k++)
            in_key |= source->key[k] == i;
        if (!in_key && !match_column(m, i, false, err))
            return false;
    }
    return p->count > 0 || error_set(err, "every column is left out");
}

static bool match_shard(struct table_pair *p, struct mapping *mapping,
                        struct history *column_filter,
                        const struct normalize_options *value_options, struct error *err)
{
    struct verify_table *source = &p->tables[SOURCE];
    struct matching m = {
        p, mapping, column_filter, value_options, { source->schema, source->name }
    };
    if (!p->conns[SOURCE]->ops->describe(p->conns[SOURCE], source, err))
        return table_pair_prefix_error(SOURCE, err);
    if (!describe_target(p->conns[TARGET], &p->tables[TARGET], err))
        return false;
    for (enum verify_role role = SOURCE; role < ROLES; role++)
        verify_table_reinterpret(&p->tables[role], value_options->latin1);
    return take_given_key(p, mapping, m.name, err) && match_columns(&m, err) &&
           mapping_check_columns(mapping, m.name, err);
}

static void swap_columns(struct table_pair *p, size_t a, size_t b)
{
    struct normalizer canon = p->normalizers[a];
    p->normalizers[a] = p->normalizers[b];
    p->normalizers[b] = canon;
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        p->columns[role][a] = p->normalizers[a].columns[role];
        p->columns[role][b] = p->normalizers[b].columns[role];
    }
}

static bool is_same_column(const struct normalizer *a, const struct normalizer *b)
{
    return strcmp(a->columns[TARGET]->name, b->columns[TARGET]->name) == 0 &&
           a->columns[SOURCE]->kind == b->columns[SOURCE]->kind &&
           a->columns[SOURCE]->held == b->columns[SOURCE]->held;
}

/* Puts the shard's columns in the first's order. Returns false if the two do not have the same. */
static bool align_columns(const struct table_pair *first, struct table_pair *shard)
{
    if (shard->count != first->count || shard->key_count != first->key_count)
        return false;
    for (size_t i = 0; i < first->count; i++) {
        size_t found = i, end = i < first->key_count ? i + 1 : first->count;
        while (found < end && !is_same_column(&first->normalizers[i], &shard->normalizers[found]))
            found++;
        if (found == end)
            return false;
        swap_columns(shard, i, found);
    }
    return true;
}

bool table_pair_match(struct table_pair *p, struct mapping *mapping, struct history *column_filter,
                      const struct normalize_options *value_options, struct error *err)
{
    const struct verify_table *first = &p->tables[SOURCE];
    for (struct table_pair *shard = p; shard; shard = shard->next_shard) {
        const struct verify_table *own = &shard->tables[SOURCE];
        if (!match_shard(shard, mapping, column_filter, value_options, err))
            return p->next_shard && error_prefix(err, "%s.%s", own->schema, own->name);
        if (!align_columns(p, shard)) {
            error_set(err,
                      "%s.%s and %s.%s both have their copy in %s, but differ in their keys, "
                      "columns or types",
                      first->schema, first->name, own->schema, own->name, p->tables[TARGET].name);
            return error_hint(err, "With --map, give each its own copy or leave out the columns "
                                   "that differ. --key gives them one key.");
        }
        p->other_key |= shard->other_key;
    }
    return true;
}

static void clear_shard(struct table_pair *p)
{
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        verify_table_clear(&p->tables[role]);
        free(p->columns[role]);
    }
    free(p->normalizers);
    free(p->failure);
}

void table_pair_clear(struct table_pair *p)
{
    for (struct table_pair *shard = p->next_shard, *next; shard; shard = next) {
        next = shard->next_shard;
        clear_shard(shard);
        free(shard);
    }
    clear_shard(p);
}

void table_pair_add_key(const struct table_pair *p, enum verify_role role,
                        const struct db_value *row, struct buf *key)
{
    for (size_t i = 0; i < table_pair_key_width(p); i++) {
        size_t start = key->size;
        normalize_value(key, &p->normalizers[i], role, row[i]);
        struct db_value whole = tuple_take(&(struct span){ key->data + start, key->size - start });
        if (p->key_count || whole.data.size <= LONGEST_IN_KEY)
            continue;
        uint64_t digest = table_pair_digest(whole.data);
        size_t begun = (size_t)(whole.data.data - key->data);
        key->size = begun + LONGEST_IN_KEY;
        buf_add(key, &digest, sizeof digest);
        tuple_end(key, begun, whole.form);
    }
}

uint64_t table_pair_digest(struct span bytes)
{
    static EVP_MD_CTX *context; /* kept, since finding the algorithm costs more than a row */
    const EVP_MD *algorithm = context ? NULL : EVP_sha256();
    uint64_t words[EVP_MAX_MD_SIZE / sizeof(uint64_t)];
    context = context ? context : xcheck(EVP_MD_CTX_new());
    if (!EVP_DigestInit_ex(context, algorithm, NULL) ||
        !EVP_DigestUpdate(context, bytes.data, bytes.size) ||
        !EVP_DigestFinal_ex(context, (uint8_t *)words, NULL))
        abort();
    return words[0];
}
