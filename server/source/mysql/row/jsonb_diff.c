/*   operation (1) | size, path | size, binary value (unless it removes)     ...repeated
 *
 * The document is taken apart only along the paths. Each container on the way becomes a list of
 * nodes, and whatever the changes leave alone is written straight from its binary form. */
#include "source/mysql/row/jsonb_diff.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/input.h"
#include "base/number.h"
#include "base/utf8.h"
#include "source/mysql/row/jsonb.h"

enum operation {
    REPLACE,
    INSERT,
    REMOVE,
};

struct change {
    enum operation operation;
    struct span path;
    struct json_value value;
};

static bool next_change(struct cursor *c, struct change *out)
{
    uint64_t operation, size;
    struct span value = { 0 };
    if (!cursor_le(c, 1, &operation) || operation > REMOVE || !cursor_packed(c, &size) ||
        !cursor_span(c, size, &out->path) ||
        (operation != REMOVE && (!cursor_packed(c, &size) || !cursor_span(c, size, &value))))
        return false;
    out->operation = (enum operation)operation;
    out->value = json_root(value);
    return true;
}

/* Paths, such as $.a."b c"[2][last-1]. */

struct leg {
    bool member;
    struct span key;
    uint64_t index;
    bool from_end;
};

static bool take(struct cursor *path, const char *word)
{
    size_t size = strlen(word);
    return path->left >= size && memcmp(path->at, word, size) == 0 && cursor_skip(path, size);
}

static struct span take_until(struct cursor *path, uint8_t one, uint8_t other)
{
    size_t size = 0;
    while (size < path->left && path->at[size] != one && path->at[size] != other)
        size++;
    struct span taken = { path->at, size };
    *path = (struct cursor){ path->at + size, path->left - size };
    return taken;
}

/* The server writes \u only for control characters. */
static bool take_escape(struct cursor *path, struct buf *key)
{
    static const char letters[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
    struct span s;
    if (take(path, "u00")) {
        if (!cursor_span(path, 2, &s) || !isxdigit(s.data[0]) || !isxdigit(s.data[1]))
            return false;
        utf8_add(key, (uint32_t)strtoul((char[]){ (char)s.data[0], (char)s.data[1], 0 }, NULL, 16));
        return true;
    }
    const char *found =
        cursor_span(path, 1, &s) ? memchr(letters, *s.data, sizeof letters - 1) : NULL;
    if (found)
        buf_add_byte(key, (uint8_t)plain[found - letters]);
    return found != NULL;
}

/* keys has room for all the paths, so what it holds does not move. */
static bool take_key(struct cursor *path, struct buf *keys, struct span *key)
{
    if (!take(path, "\"")) {
        *key = take_until(path, '.', '[');
        return true;
    }
    size_t start = keys->size;
    for (;;) {
        buf_add_span(keys, take_until(path, '"', '\\'));
        *key = (struct span){ keys->data + start, keys->size - start };
        if (take(path, "\""))
            return true;
        if (!take(path, "\\") || !take_escape(path, keys))
            return false;
    }
}

static bool take_leg(struct cursor *path, struct buf *keys, struct leg *leg)
{
    *leg = (struct leg){ .member = take(path, "."), .key = span_of("") };
    if (leg->member)
        return take_key(path, keys, &leg->key);
    if (!take(path, "["))
        return false;
    leg->from_end = take(path, "last");
    if ((!leg->from_end || take(path, "-")) &&
        !number_parse(take_until(path, ']', ']'), &leg->index))
        return false;
    return take(path, "]");
}

/* The document in pieces. Nodes refer to each other by number, and 0, the root's, is none. */

struct node {
    struct span key;
    struct json_value value;
    bool opened, object;
    size_t first, next, count;
};

struct tree {
    struct buf *nodes;
    struct buf keys;
    struct json_writer writer;
};

static struct node *node_at(const struct tree *t, size_t number)
{
    return (struct node *)(void *)t->nodes->data + number;
}

static size_t add_node(struct tree *t, struct span key, struct json_value value, size_t next)
{
    struct node node = { .key = key, .value = value, .next = next };
    buf_add(t->nodes, &node, sizeof node);
    return t->nodes->size / sizeof node - 1;
}

static bool open_node(struct tree *t, size_t number)
{
    struct node node = *node_at(t, number);
    struct json_container c;
    if (node.opened || !json_is_container(node.value))
        return true;
    /* Each member takes some of the input, unless members overlap. */
    if (!json_open(node.value, &c) || t->nodes->size / sizeof node + c.count > t->writer.budget)
        return false;
    for (size_t i = c.count; i-- > 0;) {
        struct span key = { 0 };
        struct json_value member;
        if (!json_member(&c, i, &key, &member))
            return false;
        node.first = add_node(t, key, member, node.first);
    }
    node.opened = true;
    node.object = c.object;
    node.count = c.count;
    *node_at(t, number) = node;
    return true;
}

/* The server keeps keys in order of size, then of bytes. */
static bool key_precedes(struct span a, struct span b)
{
    return a.size != b.size ? a.size < b.size : memcmp(a.data, b.data, a.size) < 0;
}

/* Where a leg leads in a container: to the member after `previous`, or else to the gap there. */
struct place {
    size_t parent, previous, member;
};

static size_t *link_of(const struct tree *t, struct place p)
{
    return p.previous ? &node_at(t, p.previous)->next : &node_at(t, p.parent)->first;
}

static struct place find_place(const struct tree *t, size_t parent, const struct leg *leg)
{
    const struct node *container = node_at(t, parent);
    struct place p = { .parent = parent };
    if (leg->from_end && leg->index >= container->count)
        return p;
    uint64_t index = leg->from_end ? container->count - 1 - leg->index : leg->index;
    size_t at = container->first;
    while (at && (leg->member ? key_precedes(node_at(t, at)->key, leg->key) : index-- > 0)) {
        p.previous = at;
        at = node_at(t, at)->next;
    }
    if (at && (!leg->member || span_equal(node_at(t, at)->key, leg->key)))
        p.member = at;
    return p;
}

static bool change_place(struct tree *t, struct place p, const struct leg *leg,
                         const struct change *change)
{
    if (change->operation == REMOVE && p.member) {
        *link_of(t, p) = node_at(t, p.member)->next;
        node_at(t, p.parent)->count--;
        return true;
    }
    if (change->operation == INSERT && !(leg->member && p.member)) {
        size_t added = add_node(t, leg->key, change->value, *link_of(t, p));
        *link_of(t, p) = added;
        node_at(t, p.parent)->count++;
        return true;
    }
    return false;
}

static bool apply(struct tree *t, const struct change *change)
{
    struct cursor path = cursor_over(change->path);
    size_t at = 0;
    if (!take(&path, "$"))
        return false;
    while (path.left > 0) {
        struct leg leg;
        if (!take_leg(&path, &t->keys, &leg) || !open_node(t, at))
            return false;
        if (!node_at(t, at)->opened || node_at(t, at)->object != leg.member) {
            /* To a path, what is not an array is the only element of one. */
            if (leg.member || leg.index > 0)
                return false;
            continue;
        }
        struct place p = find_place(t, at, &leg);
        if (path.left == 0 && change->operation != REPLACE)
            return change_place(t, p, &leg, change);
        if ((at = p.member) == 0)
            return false;
    }
    struct node *node = node_at(t, at);
    *node = (struct node){ .key = node->key, .value = change->value, .next = node->next };
    return change->operation == REPLACE;
}

static bool write_node(struct tree *t, const struct node *node)
{
    struct json_writer *w = &t->writer;
    if (!node->opened)
        return json_write_value(w, node->value);
    if (!json_descend(w))
        return false;
    buf_add_byte(w->out, node->object ? '{' : '[');
    for (size_t at = node->first; at; at = node_at(t, at)->next) {
        const struct node *member = node_at(t, at);
        if (!json_write_lead(w, at == node->first, node->object ? &member->key : NULL) ||
            !write_node(t, member))
            return false;
    }
    buf_add_byte(w->out, node->object ? '}' : ']');
    w->depth--;
    return true;
}

static bool unfit(struct error *err)
{
    return error_stop(err, "value-malformed", "a partial JSON update is damaged, or does not fit");
}

bool patch_apply(struct buf *out, struct span document, struct span changes,
                 const struct style *style, struct buf *work, struct error *err)
{
    if (changes.size == 0)
        return json_write_document(out, document, style, err);
    struct tree t = {
        .nodes = work,
        .writer = { .out = out, .style = style, .budget = document.size + changes.size },
    };
    work->size = 0;
    add_node(&t, (struct span){ 0 }, json_root(document), 0);
    buf_reserve(&t.keys, changes.size + 4);
    bool done = true;
    for (struct cursor c = cursor_over(changes); done && c.left > 0;) {
        struct change change;
        done = (next_change(&c, &change) && apply(&t, &change)) || unfit(err);
    }
    done = done && (write_node(&t, node_at(&t, 0)) || json_failure(&t.writer, err));
    buf_free(&t.keys);
    return done;
}
