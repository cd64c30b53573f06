#include "verify/mapping.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

/* A * that is not quoted, since no name can hold this byte. */
#define STAR "\xFF"

enum rule_kind {
    RULE_TABLE,
    RULE_COLUMN,
    RULE_KEY,
    RULE_CHOICE,
};

struct mapping_names {
    char **at;
    size_t count;
};

struct mapping_rule {
    enum rule_kind kind;
    char *text;
    struct mapping_names from, to;
    bool table_seen, column_seen;
};

static bool read_name(const char **at, char separator, struct buf *name)
{
    const char *p = *at + strspn(*at, " \t");
    char quote = *p == '"' || *p == '`' ? *p++ : '\0';
    for (; quote && *p && (*p != quote || p[1] == quote); p += *p == quote ? 2 : 1)
        buf_add_byte(name, (uint8_t)*p);
    if (quote && *p++ != quote)
        return false;
    for (; !quote && *p && *p != separator && *p != '='; p++)
        buf_add_byte(name, (uint8_t)(*p == '*' ? *STAR : *p));
    while (!quote && name->size > 0 && strchr(" \t", name->data[name->size - 1]))
        name->size--;
    *at = p + strspn(p, " \t");
    return name->size > 0;
}

static bool read_names(const char **at, char separator, struct mapping_names *names)
{
    for (;; ++*at) {
        struct buf name = { 0 };
        bool good = read_name(at, separator, &name);
        names->at = xrealloc(names->at, names->count + 1, sizeof *names->at);
        names->at[names->count++] = buf_to_string(&name);
        if (!good || **at != separator)
            return good;
    }
}

/* Returns NULL unless the whole text is read. */
static struct mapping_rule *read_rule(struct mapping *m, enum rule_kind kind, const char *text)
{
    m->rules = xrealloc(m->rules, m->count + 1, sizeof *m->rules);
    struct mapping_rule *r = &m->rules[m->count++];
    *r = (struct mapping_rule){ .kind = kind, .text = xstrdup(text) };
    if (!read_names(&text, '.', &r->from) || (kind != RULE_CHOICE && *text++ != '='))
        return NULL;
    text += strspn(text, " \t");
    if (*text && kind != RULE_CHOICE && !read_names(&text, kind == RULE_KEY ? ',' : '.', &r->to))
        return NULL;
    return *text ? NULL : r;
}

bool mapping_add(struct mapping *m, const char *rule, struct error *err)
{
    struct mapping_rule *r = read_rule(m, RULE_TABLE, rule);
    if (r && r->from.count == 2 && r->to.count <= 2)
        return true;
    if (r && r->from.count == 3 && r->to.count <= 1) {
        r->kind = RULE_COLUMN;
        return true;
    }
    return error_set(err,
                     "\"%s\" is neither DATABASE.TABLE=[SCHEMA.]TABLE nor "
                     "DATABASE.TABLE.COLUMN=COLUMN",
                     rule);
}

bool mapping_add_key(struct mapping *m, const char *rule, struct error *err)
{
    const struct mapping_rule *r = read_rule(m, RULE_KEY, rule);
    return (r && r->from.count == 2 && r->to.count > 0) ||
           error_set(err, "\"%s\" is not DATABASE.TABLE=COLUMN,...", rule);
}

bool mapping_add_choice(struct mapping *m, const char *name, struct error *err)
{
    const struct mapping_rule *r = read_rule(m, RULE_CHOICE, name);
    return (r && r->from.count == 2) ||
           error_set(err, "a table is not written as DATABASE.TABLE or DATABASE.*");
}

static void free_names(struct mapping_names *names)
{
    while (names->count > 0)
        free(names->at[--names->count]);
    free(names->at);
}

void mapping_clear(struct mapping *m)
{
    for (size_t i = 0; i < m->count; i++) {
        free(m->rules[i].text);
        free_names(&m->rules[i].from);
        free_names(&m->rules[i].to);
    }
    free(m->rules);
    *m = (struct mapping){ 0 };
}

/* Whether name matches pattern. The text between two stars is matched at its first occurrence,
 * which leaves the most for the rest. */
static bool glob_matches(const char *pattern, const char *name,
                         int (*compare)(const char *, const char *, size_t))
{
    size_t size = strcspn(pattern, STAR);
    if (compare(pattern, name, size + !pattern[size]) != 0)
        return false;
    while (pattern[size]) {
        pattern += size + 1;
        name += size;
        size = strcspn(pattern, STAR);
        for (; compare(pattern, name, size + !pattern[size]) != 0; name++) {
            if (!*name)
                return false;
        }
    }
    return true;
}

static bool rule_matches(const struct mapping_rule *r, struct table_name name)
{
    return glob_matches(r->from.at[0], name.schema, strncmp) &&
           glob_matches(r->from.at[1], name.table, strncmp);
}

static const struct mapping_rule *find_rule(const struct mapping *m, enum rule_kind kind,
                                            struct table_name name)
{
    for (size_t i = 0; i < m->count; i++) {
        if (m->rules[i].kind == kind && rule_matches(&m->rules[i], name))
            return &m->rules[i];
    }
    return NULL;
}

static char *expand(const char *pattern, const char *name)
{
    const char *star = strchr(pattern, *STAR);
    return star ? xasprintf("%.*s%s%s", (int)(star - pattern), pattern, name, star + 1)
                : xstrdup(pattern);
}

bool mapping_has_choices(const struct mapping *m)
{
    for (size_t i = 0; i < m->count; i++) {
        if (m->rules[i].kind == RULE_CHOICE)
            return true;
    }
    return false;
}

bool mapping_chooses(const struct mapping *m, struct table_name source)
{
    return find_rule(m, RULE_CHOICE, source);
}

bool mapping_has_rule(const struct mapping *m, struct table_name source)
{
    return find_rule(m, RULE_TABLE, source);
}

bool mapping_table(const struct mapping *m, struct table_name source, char **schema, char **table)
{
    const struct mapping_rule *r = find_rule(m, RULE_TABLE, source);
    if (r && r->to.count == 0)
        return false;
    *schema = r && r->to.count == 2 ? expand(r->to.at[0], source.schema) : NULL;
    *table = expand(r ? r->to.at[r->to.count - 1] : STAR, source.table);
    return true;
}

char *mapping_column(struct mapping *m, struct table_name source, const char *column)
{
    const struct mapping_rule *first = NULL;
    for (size_t i = 0; i < m->count; i++) {
        struct mapping_rule *r = &m->rules[i];
        if (r->kind != RULE_COLUMN || !rule_matches(r, source) ||
            !glob_matches(r->from.at[2], column, strncasecmp))
            continue;
        r->column_seen = true;
        first = first ? first : r;
    }
    return first && first->to.count == 0 ? NULL : expand(first ? first->to.at[0] : STAR, column);
}

size_t mapping_key(const struct mapping *m, struct table_name source, char ***columns)
{
    const struct mapping_rule *r = find_rule(m, RULE_KEY, source);
    *columns = r ? r->to.at : NULL;
    return r ? r->to.count : 0;
}

void mapping_record_table(struct mapping *m, struct table_name source)
{
    for (size_t i = 0; i < m->count; i++)
        m->rules[i].table_seen |= rule_matches(&m->rules[i], source);
}

bool mapping_check_tables(const struct mapping *m, struct error *err)
{
    for (size_t i = 0; i < m->count; i++) {
        if (m->rules[i].table_seen)
            continue;
        error_set(err, "\"%s\" names no table of the source", m->rules[i].text);
        return error_hint(err, "Check its spelling and case, that it is no view, and that the "
                               "account has SELECT on it. The instance's filter must spell out the "
                               "name of a system schema.");
    }
    return true;
}

bool mapping_check_columns(const struct mapping *m, struct table_name source, struct error *err)
{
    for (size_t i = 0; i < m->count; i++) {
        const struct mapping_rule *r = &m->rules[i];
        if (r->kind == RULE_COLUMN && !r->column_seen && rule_matches(r, source) &&
            !strchr(r->from.at[0], *STAR) && !strchr(r->from.at[1], *STAR))
            return error_set(err, "\"%s\" names no column of the source", r->text);
    }
    return true;
}
