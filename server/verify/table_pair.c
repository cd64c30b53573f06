#include "verify/table_pair.h"

#include <ctype.h>
#include <stdlib.h>

#include <openssl/evp.h>

#include "db/dialect.h"
#include "protocol/alloc.h"

enum {
    MAX_KEYLESS_VALUE_BYTES = 128 /* a longer value is cut, and followed by its digest */
};

bool table_pair_prefix_error(enum verify_role role, struct error *err)
{
    return error_prefix(err, role == SOURCE ? "the source" : "the target");
}

/* name may be NULL. */
static void fold_case(char *name, int (*fold)(int))
{
    for (char *at = name; at && *at; at++)
        *at = (char)(*at & 0x80 ? *at : fold(*at));
}

/* Describes the copy. Most databases fold a name that was not quoted, so if the name is not
 * found it is tried in lower and in upper case. */
static bool describe_target(struct db_conn *conn, struct db_table *table, struct error *err)
{
    static int (*const folds[])(int) = { tolower, toupper };
    if (conn->ops->describe(conn, table, err))
        return true;
    for (size_t i = 0; i < COUNT_OF(folds) * 2 && !err->transient; i++) {
        struct error ignored;
        int (*fold)(int) = folds[i / 2];
        struct db_table other = db_table_named(table->def.schema, table->def.name);
        fold_case(other.def.name, fold);
        if (i % 2)
            fold_case(other.def.schema, fold);
        bool found = conn->ops->describe(conn, &other, &ignored);
        db_table_clear(found ? table : &other);
        if (found) {
            *table = other;
            return true;
        }
    }
    if (!err->transient && !err->remedy[0])
        error_hint(err, "If the copy has another name, give it with --map.");
    return table_pair_prefix_error(TARGET, err);
}

bool table_pair_identify_copy(const struct table_pair *p, struct buf *identity, struct error *err)
{
    struct db_table copy = db_table_named(p->tables[TARGET].def.schema, p->tables[TARGET].def.name);
    bool found = describe_target(p->conns[TARGET], &copy, err) &&
                 dialect_add_identity(identity, p->conns[TARGET], &copy, err);
    db_table_clear(&copy);
    return found || !err->transient;
}

static bool apply_key_option(struct table_pair *p, const struct mapping *mapping,
                             struct table_name name, struct error *err)
{
    struct db_table *source = &p->tables[SOURCE];
    char **names;
    size_t count = mapping_key(mapping, name, &names);
    if (count == 0)
        return true;
    struct db_key own = source->key;
    source->key = (struct db_key){ 0 };
    p->other_key = count != own.count;
    bool good = true;
    for (size_t i = 0; good && i < count; i++) {
        const struct column *c = db_table_column(source, names[i]);
        if (!c)
            good = error_set(err, "--key names %s, which is no column of the source", names[i]);
        else if (db_key_has(&source->key, c))
            good = error_set(err, "--key names %s twice", names[i]);
        else
            db_key_add(&source->key, c, false);
        p->other_key |= !db_key_has(&own, c);
    }
    db_key_clear(&own);
    return good;
}

struct column_matcher {
    struct table_pair *pair;
    struct mapping *mapping;
    struct history *column_filter;
    const struct normalize_options *value_options;
    struct table_name name;
};

static bool match_column(const struct column_matcher *m, const struct column *source, bool in_key,
                         struct error *err)
{
    struct table_pair *p = m->pair;
    char *name = mapping_column(m->mapping, m->name, source->name);
    bool compared = name && column_filter_delivers(m->column_filter, m->name, source->name);
    const struct column *target = compared ? db_table_column(&p->tables[TARGET], name) : NULL;
    if (target) {
        p->columns[SOURCE][p->count] = source;
        p->columns[TARGET][p->count] = target;
        p->normalizers[p->count++] = normalizer_for(p->conns, source, target, m->value_options);
    } else if (compared) {
        error_set(err, "the target has no column %s", name);
        error_hint(err, "Give its name with --map %s.%s.%s=COLUMN, or no name to leave it out.",
                   m->name.schema, m->name.table, source->name);
    } else if (in_key) {
        error_set(err, "the column %s is left out, but it is part of the key", source->name);
        error_hint(err, "Name other columns that tell the rows apart, with --key.");
    }
    free(name);
    return target || (!compared && !in_key);
}

static bool match_columns(const struct column_matcher *m, struct error *err)
{
    struct table_pair *p = m->pair;
    const struct db_table *source = &p->tables[SOURCE];
    p->normalizers = xcalloc(source->def.column_count + 1, sizeof *p->normalizers);
    for (enum verify_role role = SOURCE; role < ROLES; role++)
        p->columns[role] = xcalloc(source->def.column_count + 1, sizeof(struct column *));
    for (p->key_count = 0; p->key_count < source->key.count; p->key_count++) {
        if (!match_column(m, source->key.parts[p->key_count].column, true, err))
            return false;
    }
    for (size_t i = 0; i < source->def.column_count; i++) {
        const struct column *c = &source->def.columns[i];
        if (!db_key_has(&source->key, c) && !match_column(m, c, false, err))
            return false;
    }
    return p->count > 0 || error_set(err, "every column is left out");
}

static bool match_shard(struct table_pair *p, struct mapping *mapping,
                        struct history *column_filter,
                        const struct normalize_options *value_options, struct error *err)
{
    struct db_table *source = &p->tables[SOURCE];
    struct column_matcher m = {
        p, mapping, column_filter, value_options, { source->def.schema, source->def.name }
    };
    if (!p->conns[SOURCE]->ops->describe(p->conns[SOURCE], source, err))
        return table_pair_prefix_error(SOURCE, err);
    if (!describe_target(p->conns[TARGET], &p->tables[TARGET], err))
        return false;
    return apply_key_option(p, mapping, m.name, err) && match_columns(&m, err) &&
           mapping_check_columns(mapping, m.name, err);
}

static void swap_columns(struct table_pair *p, size_t a, size_t b)
{
    struct normalizer saved = p->normalizers[a];
    p->normalizers[a] = p->normalizers[b];
    p->normalizers[b] = saved;
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        p->columns[role][a] = p->normalizers[a].columns[role];
        p->columns[role][b] = p->normalizers[b].columns[role];
    }
}

static bool is_padded(const struct type *type)
{
    return type->kind == TYPE_CHAR || type->kind == TYPE_BINARY;
}

static bool is_same_column(const struct normalizer *a, const struct normalizer *b)
{
    const struct type *x = &a->columns[SOURCE]->type, *y = &b->columns[SOURCE]->type;
    return strcmp(a->columns[TARGET]->name, b->columns[TARGET]->name) == 0 &&
           value_domain(x) == value_domain(y) && is_padded(x) == is_padded(y) &&
           a->actual[SOURCE] == b->actual[SOURCE];
}

/* Puts the columns of shard in the order of those of first. Returns false if the two tables
 * differ in their keys, columns or types. */
static bool align_columns(const struct table_pair *first, struct table_pair *shard)
{
    if (shard->count != first->count || shard->key_count != first->key_count)
        return false;
    for (size_t i = 0; i < first->count; i++) {
        size_t found = i, end = i < first->key_count ? first->key_count : first->count;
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
    const struct table *first = &p->tables[SOURCE].def;
    for (struct table_pair *shard = p; shard; shard = shard->next_shard) {
        const struct table *own = &shard->tables[SOURCE].def;
        if (!match_shard(shard, mapping, column_filter, value_options, err)) {
            if (p->next_shard)
                error_prefix(err, "%s.%s", own->schema, own->name);
            return false;
        }
        if (!align_columns(p, shard)) {
            error_set(err,
                      "%s.%s and %s.%s both have their copy in %s, but differ in their keys, "
                      "columns or types",
                      first->schema, first->name, own->schema, own->name,
                      p->tables[TARGET].def.name);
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
        db_table_clear(&p->tables[role]);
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
        if (p->key_count || whole.data.size <= MAX_KEYLESS_VALUE_BYTES)
            continue;
        uint64_t digest = table_pair_digest(whole.data);
        size_t data_start = (size_t)(whole.data.data - key->data);
        key->size = data_start + MAX_KEYLESS_VALUE_BYTES;
        buf_add(key, &digest, sizeof digest);
        tuple_end(key, data_start, whole.form);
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
