/* temporary.c: each temporary table has an empty record, whose key is "temporary/" THREAD "/" and
 * the table's key. The server logs a DROP for the table when its session ends. */
#include "source/mysql/ddl/temporary.h"

#include <inttypes.h>

#include "source/mysql/ddl/name.h"

static const char exclusion_prefix[] = "temporary/marked/";

static struct buf table_key(const struct mysql_ddl *p, struct table_name name)
{
    struct buf key = { 0 };
    buf_printf(&key, "temporary/%" PRIu64 "/", p->in->query->thread_id);
    mysql_name_add_table_key(&key, p->in->server, name);
    return key;
}

bool mysql_temporary_exists(const struct mysql_ddl *p, const struct history *h,
                            struct table_name name)
{
    struct buf key = table_key(p, name);
    bool exists = history_get(h, buf_span(&key)).data != NULL;
    buf_free(&key);
    return exists;
}

void mysql_temporary_set(const struct mysql_ddl *p, struct history *h, struct table_name name,
                         bool exists)
{
    struct buf key = table_key(p, name);
    if (exists)
        history_put(h, buf_span(&key), span_of(""));
    else
        history_drop(h, buf_span(&key));
    buf_free(&key);
}

void mysql_temporary_drop_all(struct history *h)
{
    history_drop_all(h, span_of("temporary/"));
}

static struct buf exclusion_key(const struct mysql_ddl *p, struct table_name name)
{
    struct buf key = { 0 };
    buf_add_text(&key, exclusion_prefix);
    mysql_name_add_table_key(&key, p->in->server, name);
    return key;
}

void mysql_temporary_exclude_rename(const struct mysql_ddl *p, struct history *h,
                                    struct table_name name)
{
    struct buf key = exclusion_key(p, name);
    history_put(h, buf_span(&key), span_of(""));
    buf_free(&key);
}

void mysql_temporary_clear_exclusions(struct history *h)
{
    history_drop_all(h, span_of(exclusion_prefix));
}

static bool is_excluded(const struct mysql_ddl *p, const struct history *h, struct table_name name)
{
    struct buf key = exclusion_key(p, name);
    bool excluded = history_get(h, buf_span(&key)).data != NULL;
    buf_free(&key);
    return excluded;
}

static const struct table_name *temporary_renames(const struct mysql_ddl *p, size_t *count)
{
    *count = p->temporary_renames.size / sizeof(struct table_name);
    return (const void *)p->temporary_renames.data;
}

/* Whether the name is a temporary table's after the renames that have been resolved so far. */
static bool exists_after_renames(const struct mysql_ddl *p, const struct history *h,
                                 struct table_name name)
{
    size_t count;
    const struct table_name *names = temporary_renames(p, &count);
    while (count-- > 0) {
        if (mysql_table_name_equal(p->in->server, names[count], name))
            return count % 2 == 1;
    }
    return mysql_temporary_exists(p, h, name);
}

static void resolve_renames(struct mysql_ddl *p, const struct history *h)
{
    size_t kept = 0;
    for (size_t i = 0; i + 1 < p->table_count; i += 2) {
        if (exists_after_renames(p, h, p->tables[i])) {
            buf_add(&p->temporary_renames, &p->tables[i], 2 * sizeof *p->tables);
        } else if (!is_excluded(p, h, p->tables[i])) {
            p->tables[kept++] = p->tables[i];
            p->tables[kept++] = p->tables[i + 1];
        }
    }
    p->table_count = kept;
    p->temporary = kept == 0;
}

/* MySQL's RENAME TABLE always means the real table. MariaDB's may mean a temporary one, yet its
 * event lacks the flag thread_specific. Nor is that flag enough for other statements: in a stored
 * routine it stays set for the later ones. */
void mysql_temporary_resolve(struct mysql_ddl *p, const struct history *h)
{
    if (p->kind != MYSQL_STATEMENT_TABLE || p->table_count == 0)
        return;
    if (p->verb == MYSQL_DDL_RENAME && p->in->server->mariadb)
        resolve_renames(p, h);
    else if (p->verb == MYSQL_DDL_ALTER || p->event == EVENT_TRUNCATE)
        p->temporary = p->in->query->thread_specific && mysql_temporary_exists(p, h, p->tables[0]);
}

void mysql_temporary_apply(const struct mysql_ddl *p, struct history *h)
{
    size_t count;
    const struct table_name *renames = temporary_renames(p, &count);
    for (size_t i = 0; i < count; i++)
        mysql_temporary_set(p, h, renames[i], i % 2 == 1);
    if (!p->temporary)
        return;
    if (p->verb == MYSQL_DDL_CREATE) {
        mysql_temporary_set(p, h, p->tables[0], true);
    } else if (p->second == MYSQL_SECOND_TABLE_NEW_NAME) {
        mysql_temporary_set(p, h, p->tables[0], false);
        mysql_temporary_set(p, h, p->tables[1], true);
    }
    for (size_t i = 0; p->verb == MYSQL_DDL_DROP && i < p->table_count; i++)
        mysql_temporary_set(p, h, p->tables[i], false);
}
