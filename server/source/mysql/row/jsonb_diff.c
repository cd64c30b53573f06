/* A partial JSON update is a list of diffs:
 *
 *   operation (1) | size, path | size, binary value (unless it removes)     ...repeated
 *
 * The document is parsed only along the diffs' paths. Each container on a path becomes a list of
 * nodes, and whatever the diffs do not touch is written straight from its binary form. */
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

struct jsonb_diff {
    enum operation operation;
    struct span path;
    struct mysql_jsonb_value value;
};

static bool read_diff(struct input *c, struct jsonb_diff *out)
{
    uint64_t operation, size;
    struct span value = { 0 };
    if (!input_le(c, 1, &operation) || operation > REMOVE || !input_packed(c, &size) ||
        !input_span(c, size, &out->path) ||
        (operation != REMOVE && (!input_packed(c, &size) || !input_span(c, size, &value))))
        return false;
    out->operation = (enum operation)operation;
    out->value = mysql_jsonb_root(value);
    return true;
}

/* Paths, such as $.a."b c"[2][last-1]. A leg is one step of a path: a key or an array index. */

struct leg {
    bool member;
    struct span key;
    uint64_t index;
    bool from_end;
};

static bool skip_prefix(struct input *path, const char *word)
{
    size_t size = strlen(word);
    return path->left >= size && memcmp(path->at, word, size) == 0 && input_skip(path, size);
}

static struct span read_until(struct input *path, uint8_t one, uint8_t other)
{
    size_t size = 0;
    while (size < path->left && path->at[size] != one && path->at[size] != other)
        size++;
    struct span text = { path->at, size };
    *path = (struct input){ path->at + size, path->left - size };
    return text;
}

/* The server writes \u only for control characters. */
static bool read_escape(struct input *path, struct buf *key)
{
    static const char letters[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
    struct span s;
    if (skip_prefix(path, "u00")) {
        if (!input_span(path, 2, &s) || !isxdigit(s.data[0]) || !isxdigit(s.data[1]))
            return false;
        utf8_add(key, (uint32_t)strtoul((char[]){ (char)s.data[0], (char)s.data[1], 0 }, NULL, 16));
        return true;
    }
    const char *found =
        input_span(path, 1, &s) ? memchr(letters, *s.data, sizeof letters - 1) : NULL;
    if (found)
        buf_add_byte(key, (uint8_t)plain[found - letters]);
    return found != NULL;
}

/* A quoted key is unescaped into keys. That buffer has room for all the paths, so it is never
 * reallocated and *key stays valid. */
static bool read_key(struct input *path, struct buf *keys, struct span *key)
{
    if (!skip_prefix(path, "\"")) {
        *key = read_until(path, '.', '[');
        return true;
    }
    size_t start = keys->size;
    for (;;) {
        buf_add_span(keys, read_until(path, '"', '\\'));
        *key = (struct span){ keys->data + start, keys->size - start };
        if (skip_prefix(path, "\""))
            return true;
        if (!skip_prefix(path, "\\") || !read_escape(path, keys))
            return false;
    }
}

static bool read_leg(struct input *path, struct buf *keys, struct leg *leg)
{
    *leg = (struct leg){ .member = skip_prefix(path, "."), .key = span_of("") };
    if (leg->member)
        return read_key(path, keys, &leg->key);
    if (!skip_prefix(path, "["))
        return false;
    leg->from_end = skip_prefix(path, "last");
    if ((!leg->from_end || skip_prefix(path, "-")) &&
        !number_parse(read_until(path, ']', ']'), &leg->index))
        return false;
    return skip_prefix(path, "]");
}

/* The parsed part of the document. Nodes refer to each other by index. The root has index 0, so as
 * a reference 0 means none. */

struct jsonb_node {
    struct span key;
    struct mysql_jsonb_value value;
    bool opened, object;
    size_t first, next, count;
};

struct jsonb_tree {
    struct buf *nodes;
    struct buf keys;
    struct mysql_jsonb_writer writer;
};

static struct jsonb_node *node_at(const struct jsonb_tree *t, size_t number)
{
    return (struct jsonb_node *)(void *)t->nodes->data + number;
}

static size_t add_node(struct jsonb_tree *t, struct span key, struct mysql_jsonb_value value,
                       size_t next)
{
    struct jsonb_node node = { .key = key, .value = value, .next = next };
    buf_add(t->nodes, &node, sizeof node);
    return t->nodes->size / sizeof node - 1;
}

static bool open_node(struct jsonb_tree *t, size_t number)
{
    struct jsonb_node node = *node_at(t, number);
    struct mysql_jsonb_container c;
    if (node.opened || !mysql_jsonb_is_container(node.value))
        return true;
    /* Each member uses some of the input, so more nodes than bytes means that members overlap. */
    if (!mysql_jsonb_open(node.value, &c) ||
        t->nodes->size / sizeof node + c.count > t->writer.budget)
        return false;
    for (size_t i = c.count; i-- > 0;) {
        struct span key = { 0 };
        struct mysql_jsonb_value member;
        if (!mysql_jsonb_member(&c, i, &key, &member))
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

/* Where a leg leads in the container parent: to the node member, which follows previous. If member
 * is 0, there is no such node, and a new one would follow previous. */
struct jsonb_location {
    size_t parent, previous, member;
};

static size_t *link_of(const struct jsonb_tree *t, struct jsonb_location p)
{
    return p.previous ? &node_at(t, p.previous)->next : &node_at(t, p.parent)->first;
}

static struct jsonb_location find_location(const struct jsonb_tree *t, size_t parent,
                                           const struct leg *leg)
{
    const struct jsonb_node *container = node_at(t, parent);
    struct jsonb_location p = { .parent = parent };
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

static bool insert_or_remove(struct jsonb_tree *t, struct jsonb_location p, const struct leg *leg,
                             const struct jsonb_diff *diff)
{
    if (diff->operation == REMOVE && p.member) {
        *link_of(t, p) = node_at(t, p.member)->next;
        node_at(t, p.parent)->count--;
        return true;
    }
    if (diff->operation == INSERT && !(leg->member && p.member)) {
        size_t added = add_node(t, leg->key, diff->value, *link_of(t, p));
        *link_of(t, p) = added;
        node_at(t, p.parent)->count++;
        return true;
    }
    return false;
}

static bool apply_diff(struct jsonb_tree *t, const struct jsonb_diff *diff)
{
    struct input path = input_over(diff->path);
    size_t at = 0;
    if (!skip_prefix(&path, "$"))
        return false;
    while (path.left > 0) {
        struct leg leg;
        if (!read_leg(&path, &t->keys, &leg) || !open_node(t, at))
            return false;
        if (!node_at(t, at)->opened || node_at(t, at)->object != leg.member) {
            /* A path treats any other value as an array with that one element. */
            if (leg.member || leg.index > 0)
                return false;
            continue;
        }
        struct jsonb_location p = find_location(t, at, &leg);
        if (path.left == 0 && diff->operation != REPLACE)
            return insert_or_remove(t, p, &leg, diff);
        if ((at = p.member) == 0)
            return false;
    }
    struct jsonb_node *node = node_at(t, at);
    *node = (struct jsonb_node){ .key = node->key, .value = diff->value, .next = node->next };
    return diff->operation == REPLACE;
}

static bool write_node(struct jsonb_tree *t, const struct jsonb_node *node)
{
    struct mysql_jsonb_writer *w = &t->writer;
    if (!node->opened)
        return mysql_jsonb_write_value(w, node->value);
    if (!mysql_jsonb_descend(w))
        return false;
    buf_add_byte(w->out, node->object ? '{' : '[');
    for (size_t at = node->first; at; at = node_at(t, at)->next) {
        const struct jsonb_node *member = node_at(t, at);
        if (!mysql_jsonb_write_lead(w, at == node->first, node->object ? &member->key : NULL) ||
            !write_node(t, member))
            return false;
    }
    buf_add_byte(w->out, node->object ? '}' : ']');
    w->depth--;
    return true;
}

static bool fail_malformed(struct error *err)
{
    return error_fatal(err, "value-malformed", "a partial JSON update is damaged, or does not fit");
}

bool mysql_jsonb_diff_apply(struct buf *out, struct span document, struct span diffs,
                            const struct mysql_value_format *format, struct buf *work,
                            struct error *err)
{
    if (diffs.size == 0)
        return mysql_jsonb_write_document(out, document, format, err);
    struct jsonb_tree t = {
        .nodes = work,
        .writer = { .out = out, .format = format, .budget = document.size + diffs.size },
    };
    work->size = 0;
    add_node(&t, (struct span){ 0 }, mysql_jsonb_root(document), 0);
    buf_reserve(&t.keys, diffs.size + 4);
    bool done = true;
    for (struct input c = input_over(diffs); done && c.left > 0;) {
        struct jsonb_diff diff;
        done = (read_diff(&c, &diff) && apply_diff(&t, &diff)) || fail_malformed(err);
    }
    done = done && (write_node(&t, node_at(&t, 0)) || mysql_jsonb_failure(&t.writer, err));
    buf_free(&t.keys);
    return done;
}
