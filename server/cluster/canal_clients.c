#include "cluster/canal_clients.h"

#include <stdlib.h>

#include "protocol/alloc.h"

enum {
    USUAL_ID = 1001, /* every published client's, and that of canal's own MQ producer */
    MAX_IDS = 16,
    MAX_BYTES = 576 * 1024, /* of all their nodes, which share a transaction with `position` */
};

struct client_ids {
    int16_t ids[MAX_IDS];
    size_t count;
};

static struct canal_client *add_client(struct canal_clients *c, int16_t id)
{
    c->at = xrealloc(c->at, c->count + 1, sizeof *c->at);
    c->at[c->count] = (struct canal_client){ .id = id };
    return &c->at[c->count++];
}

static void drop_client(struct canal_clients *c, size_t index)
{
    buf_free(&c->at[index].cursor.data);
    buf_free(&c->at[index].filter.data);
    c->at[index] = c->at[--c->count];
}

void canal_clients_clear(struct canal_clients *c)
{
    while (c->count > 0)
        drop_client(c, c->count - 1);
    free(c->at);
    c->at = NULL;
}

static bool read_child(const struct canal_clients *c, int16_t id, const char *name,
                       struct zk_node *out, struct error *err)
{
    char *path = xasprintf("%s/%d/%s", c->path, id, name);
    bool good = zk_read(c->fence->zk, path, out, err);
    free(path);
    return good;
}

bool canal_clients_read(struct canal_clients *c, struct error *err)
{
    struct buf numbers = { 0 };
    canal_clients_clear(c);
    bool good = zk_numbers(c->fence->zk, c->path, &numbers, err);
    for (size_t at = 0; good && at < numbers.size; at += sizeof(int64_t)) {
        int64_t id;
        memcpy(&id, numbers.data + at, sizeof id);
        if (id > INT16_MAX)
            continue;
        struct canal_client *n = add_client(c, (int16_t)id);
        good = read_child(c, n->id, "cursor", &n->cursor, err) &&
               read_child(c, n->id, "filter", &n->filter, err);
    }
    buf_free(&numbers);
    return good;
}

/* A node with a child cannot be deleted, so it is emptied instead: see acl.h. */
static bool is_kept(const struct zk_node *node)
{
    return node->children > 0;
}

void canal_clients_list_ids(const struct canal_clients *c, struct buf *out)
{
    for (const struct canal_client *n = c->at; n < c->at + c->count; n++) {
        if (!is_kept(&n->cursor) || n->cursor.data.size > 0 || n->filter.data.size > 0)
            buf_add(out, &n->id, sizeof n->id);
    }
}

const char *canal_clients_filter(struct canal_clients *c)
{
    struct zk_node *last = NULL;
    for (size_t n = 0; n < c->count; n++) {
        struct zk_node *filter = &c->at[n].filter;
        if (filter->data.size > 0 && (!last || filter->written > last->written))
            last = filter;
    }
    return last ? buf_text(&last->data) : NULL;
}

/* The cursor is written even if nobody has subscribed. A negative id is no subscription to canal.
 */
static struct client_ids choose_ids(const struct canal_clients_update *update)
{
    struct client_ids chosen = { { USUAL_ID }, 0 };
    size_t each = span_of(update->cursor).size + span_of(update->filter).size;
    for (size_t at = 0; at < update->ids.size && chosen.count < MAX_IDS; at += sizeof(int16_t)) {
        int16_t id;
        memcpy(&id, update->ids.data + at, sizeof id);
        if (id >= 0 && (chosen.count == 0 || (chosen.count + 1) * each <= MAX_BYTES))
            chosen.ids[chosen.count++] = id;
    }
    chosen.count += chosen.count == 0;
    return chosen;
}

static bool is_listed(const struct client_ids *chosen, int16_t id)
{
    for (size_t n = 0; n < chosen->count; n++) {
        if (chosen->ids[n] == id)
            return true;
    }
    return false;
}

static bool make_client(struct canal_clients *c, int16_t id, struct error *err)
{
    for (size_t n = 0; n < c->count; n++) {
        if (c->at[n].id == id)
            return true;
    }
    char *path = xasprintf("%s/%d", c->path, add_client(c, id)->id);
    bool good = zk_make(c->fence->zk, path, err);
    free(path);
    return good;
}

/* A text of NULL removes the node. */
static void put_child(const struct canal_clients *c, int16_t id, const char *name,
                      struct zk_node *node, const char *text, struct zk_batch *b)
{
    if (!text && is_kept(node))
        text = "";
    if (text ? node->exists && span_equal(buf_span(&node->data), span_of(text)) : !node->exists)
        return;
    enum zk_action action = node->exists ? ZK_SET : ZK_CREATE;
    zk_add(b, text ? action : ZK_DELETE, ZK_ANY, span_of(text), "%s/%d/%s", c->path, id, name);
    node->exists = text != NULL;
    node->data.size = 0;
    buf_add_text(&node->data, text ? text : "");
}

/* The client's own node stays while it has other children, such as the client's `running`. */
static bool remove_client(struct canal_clients *c, size_t index, struct error *err)
{
    struct canal_client *n = &c->at[index];
    struct zk_batch b = { 0 };
    put_child(c, n->id, "cursor", &n->cursor, NULL, &b);
    put_child(c, n->id, "filter", &n->filter, NULL, &b);
    if (b.count > 0 && !zk_commit_fenced(c->fence, &b, err))
        return false;
    if (is_kept(&n->cursor))
        return true;
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), "%s/%d", c->path, n->id);
    drop_client(c, index);
    return zk_commit_fenced(c->fence, &b, err) || err->transient;
}

bool canal_clients_commit(struct canal_clients *c, const struct canal_clients_update *update,
                          struct zk_batch *b, struct error *err)
{
    struct client_ids chosen = choose_ids(update);
    bool good = true;
    for (size_t n = 0; good && n < chosen.count; n++)
        good = make_client(c, chosen.ids[n], err);
    if (!good) {
        zk_discard(b);
        return false;
    }
    for (struct canal_client *n = c->at; n < c->at + c->count; n++) {
        if (!is_listed(&chosen, n->id))
            continue;
        if (update->cursor)
            put_child(c, n->id, "cursor", &n->cursor, update->cursor, b);
        put_child(c, n->id, "filter", &n->filter, update->filter, b);
    }
    good = zk_commit_fenced(c->fence, b, err);
    for (size_t n = c->count; good && update->cursor && n-- > 0;)
        good = is_listed(&chosen, c->at[n].id) || remove_client(c, n, err);
    return good;
}
