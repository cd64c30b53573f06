/* Long lists are nearly always plain names: shop\.orders, shop.orders or shop\.(orders|items).
 * These go into a hash table, so their number costs nothing and they cannot outgrow PCRE2's limit
 * on the size of a pattern. An unescaped dot, which matches any character, is stored as ANY, and a
 * name is looked up once as it is and once with ANY in each place.
 *
 * Every other piece of the list is compiled by itself. There is no JIT, which needs writable code.
 */
#include "schema/patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <ctype.h>
#include <inttypes.h>
#include <pcre2.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/text.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    ANY = 0xFF,       /* never part of UTF-8 */
    MAX_SHARED = 128, /* bytes around a group that is written out once for each alternative */
    MATCH_HEAP_KIB = 8192,
    /* Ten bytes such as (a){9000}, compile to 64 KiB. So canald.limit.filter.length limits the
     * compiled list too: to this many times the setting, and a little more. */
    COMPILED_FACTOR = 16,
    COMPILED_SLACK = 1 << 20,
    MAX_OVERLAP_MATCHES = 1 << 20, /* after which patterns_may_overlap gives up */
};

struct code {
    pcre2_code *compiled;
    bool open_ended;   /* it ends in .*, so it matches every extension of a name that it matches */
    struct buf prefix; /* every name that it matches starts so */
};

struct patterns {
    struct map names;
    bool any_dots;
    bool unusual; /* see is_unusual */
    struct code *codes;
    size_t code_count, code_room;
    int64_t max_steps;
    uint64_t bytes, max_bytes; /* of the codes */
};

static bool is_name_byte(uint8_t c)
{
    return c >= 0x80 || !strchr("\\^$.[]|()?*+{}", c);
}

/* The size of the start of text that holds only names' characters and dots. */
static size_t plain_size(const char *text)
{
    const char *at = text;
    while (*at) {
        if (at[0] == '\\' && ispunct((uint8_t)at[1]))
            at += 2;
        else if (*at == '.' || is_name_byte((uint8_t)*at))
            at++;
        else
            break;
    }
    return (size_t)(at - text);
}

/* Returns false, having added nothing, if piece is more than a name with at most one unescaped dot.
 */
static bool add_name(struct patterns *p, const char *piece)
{
    if (piece[plain_size(piece)])
        return false;
    struct buf key = { 0 };
    size_t dots = 0;
    utf8_add_folded(&key, span_of(piece));
    size_t size = 0;
    for (size_t i = 0; i < key.size; i++) {
        bool any = key.data[i] == '.';
        dots += any;
        i += key.data[i] == '\\';
        key.data[size++] = any ? ANY : key.data[i];
    }
    key.size = size;
    if (dots <= 1)
        map_put(&p->names, buf_span(&key), p);
    p->any_dots |= dots == 1;
    buf_free(&key);
    return dots <= 1;
}

/* Two forms that canal's engine takes and PCRE2 does not. canal puts ^ before each piece, which
 * swallows the first * of *.*; and in [\w-.] the hyphen stands for itself. */
static void add_translated(struct buf *out, const char *piece)
{
    for (const char *at = piece + (piece[0] == '*'); *at; at++) {
        buf_add_byte(out, (uint8_t)*at);
        if (at[0] == '\\' && at[1]) {
            buf_add_byte(out, (uint8_t) * ++at);
            if (strchr("dswDSW", at[0]) && at[1] == '-')
                buf_add_byte(out, '\\');
        }
    }
}

/* Whether piece ends in .* and so matches every extension of a name that it matches. False where
 * that is hard to tell: with an assertion, or with alternatives outside one leading group. */
static bool is_open_ended(const char *piece)
{
    size_t size = strlen(piece);
    size -= size > 0 && piece[size - 1] == '$';
    const char *rest = piece + (piece[0] == '^');
    rest += rest[0] == '(' ? strcspn(rest, ")") : 0;
    return size >= 2 && memcmp(piece + size - 2, ".*", 2) == 0 &&
           (size == 2 || piece[size - 3] != '\\') && !strchr(rest, '|') && !strstr(piece, "(?!") &&
           !strstr(piece, "(?=") && !strstr(piece, "(*");
}

/* Whether piece has syntax that may quote brackets, or make the case of a letter matter. */
static bool is_unusual(const char *piece)
{
    static const char *const marks[] = { "(*", "[:", "\\Q", "\\E", "\\c", "\\p", "\\P" };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strstr(piece, marks[i]))
            return true;
    }
    for (const char *at = piece; (at = strstr(at, "(?")); at++) {
        if (at[2] != ':')
            return true;
    }
    return false;
}

/* at is a [. Returns the ] that closes it, or the last byte. */
static const char *class_end(const char *at)
{
    at += at[1] == '^';
    at += at[1] == ']';
    for (bool named = false; at[1];) {
        at++;
        if (at[0] == '\\' && at[1])
            at++;
        else if (at[0] == '[' && at[1] == ':')
            named = true;
        else if (at[0] == ']' && !(named && at[-1] == ':'))
            break;
        else if (at[0] == ']')
            named = false;
    }
    return at;
}

static bool has_outer_alternatives(const char *at)
{
    for (size_t depth = 0; *at; at++) {
        if (at[0] == '\\' && at[1])
            at++;
        else if (*at == '[')
            at = class_end(at);
        else if (*at == '|' && depth == 0)
            return true;
        else if (*at == '(')
            depth++;
        else if (*at == ')' && depth > 0)
            depth--;
    }
    return false;
}

bool patterns_is_simple(const char *piece)
{
    return !is_unusual(piece) && !has_outer_alternatives(piece);
}

void patterns_add_prefix(struct buf *out, const char *piece)
{
    if (!patterns_is_simple(piece))
        return;
    for (const char *at = piece + (piece[0] == '^'); *at;) {
        bool escaped = at[0] == '\\' && ispunct((uint8_t)at[1]);
        if (!escaped && !is_name_byte((uint8_t)*at))
            return;
        const char *start = at + escaped;
        for (at = start + 1; ((uint8_t)*at & 0xC0) == 0x80;) /* the rest of a UTF-8 character */
            at++;
        if (*at && strchr("?*{", *at))
            return;
        buf_add(out, start, (size_t)(at - start));
    }
}

static bool add_code(struct patterns *p, const char *piece, struct error *err)
{
    const uint32_t options = PCRE2_ANCHORED | PCRE2_CASELESS | PCRE2_DOTALL | PCRE2_UTF |
                             PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
    struct buf text = { 0 };
    int status;
    PCRE2_SIZE offset;
    add_translated(&text, piece);
    pcre2_code *code =
        pcre2_compile(buf_span(&text).data, text.size, options, &status, &offset, NULL);
    buf_free(&text);
    if (!code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(status, reason, sizeof reason);
        error_set(err, "\"%.200s\" is not a valid pattern: %s", piece, (const char *)reason);
        return error_hint(err, "A filter is a comma list of regular expressions for SCHEMA.TABLE.");
    }
    if (p->code_count == p->code_room) {
        p->code_room = 2 * p->code_room + 1;
        p->codes = xrealloc(p->codes, p->code_room, sizeof *p->codes);
    }
    struct code *added = &p->codes[p->code_count++];
    *added = (struct code){ .compiled = code, .open_ended = is_open_ended(piece) };
    patterns_add_prefix(&added->prefix, piece);
    p->unusual |= is_unusual(piece);
    size_t size = 0;
    pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    p->bytes += size;
    if (p->bytes <= p->max_bytes)
        return true;
    error_set(err, "the filter takes more than %" PRIu64 " bytes when compiled", p->max_bytes);
    return error_hint(err, "Use fewer patterns and smaller counts in {}, or raise "
                           "canald.limit.filter.length.");
}

/* HEAD(A|B|C)TAIL or A|B|C, with every part plain. */
struct pattern_alternatives {
    struct span head;
    const char *first, *tail;
};

static bool find_group(const char *piece, struct pattern_alternatives *g)
{
    const char *at = piece + plain_size(piece);
    bool bracketed = *at == '(';
    *g = (struct pattern_alternatives){ .head = { (const uint8_t *)piece, 0 }, .first = piece };
    if (bracketed) {
        g->head.size = (size_t)(at - piece);
        g->first = at + (strncmp(at, "(?:", 3) == 0 ? 3 : 1);
    }
    for (at = g->first; *(at += plain_size(at)) == '|';)
        at++;
    if (*at != (bracketed ? ')' : '\0'))
        return false;
    g->tail = at + bracketed;
    size_t tail_size = plain_size(g->tail);
    return !g->tail[tail_size] && g->head.size + tail_size <= MAX_SHARED;
}

static bool add_piece(struct patterns *p, const char *piece, struct error *err)
{
    struct pattern_alternatives g;
    if (!find_group(piece, &g))
        return add_code(p, piece, err);
    struct buf name = { 0 };
    bool added = true;
    const char *at = g.first;
    do {
        size_t size = plain_size(at);
        name.size = 0;
        buf_add_span(&name, g.head);
        buf_add(&name, at, size);
        buf_add_text(&name, g.tail);
        if (!add_name(p, buf_text(&name)))
            added = add_code(p, buf_text(&name), err);
        at += size;
    } while (added && *at++ == '|');
    buf_free(&name);
    return added;
}

/* Returns the first comma that is not escaped or inside (), [] or {}; else the end. */
static const char *piece_end(const char *at)
{
    for (size_t depth = 0; *at && (*at != ',' || depth > 0); at++) {
        if (at[0] == '\\' && at[1]) {
            at++;
        } else if (*at == '[') {
            at = class_end(at);
        } else if (*at == '{') {
            size_t size = 1 + strcspn(at + 1, "{}");
            at += at[size] == '}' ? size : 0;
        } else {
            depth += *at == '(';
            depth -= *at == ')' && depth > 0;
        }
    }
    return at;
}

bool patterns_next_item(const char **rest, struct span *item)
{
    while (*rest && **rest) {
        const char *end = piece_end(*rest);
        *item = text_trim((struct span){ (const uint8_t *)*rest, (size_t)(end - *rest) });
        *rest = end + (*end == ',');
        if (item->size > 0)
            return true;
    }
    return false;
}

static bool add_list(struct patterns *p, const char *list, struct error *err)
{
    bool added = true;
    for (struct span item; added && patterns_next_item(&list, &item);) {
        char *piece = text_copy(item);
        added = add_piece(p, piece, err);
        free(piece);
    }
    return added;
}

bool patterns_validate_names(const char *list, struct error *err)
{
    bool good = true;
    for (struct span item; good && patterns_next_item(&list, &item);) {
        char *piece = text_copy(item);
        good = strpbrk(piece, ".\\[$") && !strpbrk(piece, "`%;");
        if (!good)
            error_set(err, "\"%.200s\" is not a pattern for SCHEMA.TABLE", piece);
        free(piece);
    }
    return good ||
           error_hint(err, "Write a comma list such as shop.cards,private\\\\..*, and a dot "
                           "for any backtick, %% or semicolon that a name has.");
}

struct patterns *patterns_new(const char *list, const struct filter_settings *limits,
                              struct error *err)
{
    struct span text = span_of(list ? list : "");
    if (text.size > (uint64_t)limits->max_length) {
        error_set(err, "the filter has %zu bytes, and the limit is %" PRId64, text.size,
                  limits->max_length);
        error_hint(err, "Shorten it, or raise canald.limit.filter.length.");
        return NULL;
    }
    if (!utf8_valid(text)) {
        error_set(err, "the filter is not UTF-8");
        return NULL;
    }
    struct patterns *p = xcalloc(1, sizeof *p);
    p->max_steps = limits->max_steps;
    p->max_bytes = (uint64_t)limits->max_length * COMPILED_FACTOR + COMPILED_SLACK;
    if (add_list(p, (const char *)text.data, err))
        return p;
    patterns_free(p);
    return NULL;
}

void patterns_free(struct patterns *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->code_count; i++) {
        pcre2_code_free(p->codes[i].compiled);
        buf_free(&p->codes[i].prefix);
    }
    free(p->codes);
    map_clear(&p->names, NULL);
    free(p);
}

bool patterns_empty(const struct patterns *p)
{
    return p->names.count == 0 && p->code_count == 0;
}

static bool has_name(const struct patterns *p, struct span name)
{
    struct buf folded = { 0 }, masked = { 0 };
    utf8_add_folded(&folded, name);
    bool found = map_get(&p->names, buf_span(&folded)) != NULL;
    for (size_t at = 0, end; p->any_dots && !found && at < folded.size; at = end) {
        uint32_t c;
        end = at + utf8_decode((struct span){ folded.data + at, folded.size - at }, &c);
        masked.size = 0;
        buf_add(&masked, folded.data, at);
        buf_add_byte(&masked, ANY);
        buf_add(&masked, folded.data + end, folded.size - end);
        found = map_get(&p->names, buf_span(&masked)) != NULL;
    }
    buf_free(&folded);
    buf_free(&masked);
    return found;
}

static bool has_prefix(const struct patterns *p, struct span prefix)
{
    struct buf folded = { 0 };
    utf8_add_folded(&folded, prefix);
    bool found = false;
    for (struct map_walk w = { 0 }; !found && map_next(&p->names, &w);) {
        size_t at = 0;
        for (size_t i = 0; i < w.key.size && at < folded.size; i++) {
            uint32_t c;
            if (w.key.data[i] == ANY)
                at += utf8_decode((struct span){ folded.data + at, folded.size - at }, &c);
            else if (w.key.data[i] == folded.data[at])
                at++;
            else
                break;
        }
        found = at == folded.size;
    }
    buf_free(&folded);
    return found;
}

struct matcher {
    const struct patterns *patterns;
    enum patterns_extent extent;
    pcre2_match_data *data;
    pcre2_match_context *context;
    bool exhausted; /* a match has hit a limit, so no result counts */
};

/* Returns whether code matches name. That means nothing if m->exhausted is set. */
static bool match_code(struct matcher *m, const pcre2_code *code, struct span name)
{
    if (!m->data) {
        m->data = xcheck(pcre2_match_data_create(1, NULL));
        m->context = xcheck(pcre2_match_context_create(NULL));
        pcre2_set_heap_limit(m->context, MATCH_HEAP_KIB);
        pcre2_set_match_limit(m->context, (uint32_t)m->patterns->max_steps);
    }
    uint32_t options =
        m->extent == PATTERNS_SOME_EXTENSION ? PCRE2_PARTIAL_HARD : PCRE2_ENDANCHORED;
    int status = pcre2_match(code, name.data, name.size, 0, options, m->data, m->context);
    if (status >= 0 || status == PCRE2_ERROR_PARTIAL)
        return true;
    m->exhausted |= status != PCRE2_ERROR_NOMATCH;
    return false;
}

/* Pattern 0 stands for all the plain names, and the codes follow it. */
static bool match_pattern(struct matcher *m, size_t index, struct span name)
{
    const struct patterns *p = m->patterns;
    if (index > 0)
        return (m->extent != PATTERNS_EVERY_EXTENSION || p->codes[index - 1].open_ended) &&
               match_code(m, p->codes[index - 1].compiled, name);
    if (p->names.count == 0 || m->extent == PATTERNS_EVERY_EXTENSION)
        return false;
    return m->extent == PATTERNS_WHOLE_NAME ? has_name(p, name) : has_prefix(p, name);
}

bool patterns_find(const struct patterns *p, const struct patterns_query *q, bool *found,
                   struct error *err)
{
    struct matcher m = { .patterns = p, .extent = q->extent };
    *found = false;
    for (size_t i = 0; i <= p->code_count && !*found && !m.exhausted; i++) {
        *found = match_pattern(&m, i, q->name);
        for (size_t j = 0; *found && j < q->excluded_count; j++)
            *found = !match_pattern(&m, i, buf_span(&q->excluded[j]));
    }
    pcre2_match_data_free(m.data);
    pcre2_match_context_free(m.context);
    if (!m.exhausted)
        return true;
    error_fatal(err, "filter-too-costly", "matching the filter against %.*s takes too much effort",
                (int)q->name.size, (const char *)q->name.data);
    return error_hint(err, "Simplify nested repeats such as (a+)+ in the filter, or raise "
                           "canald.limit.filter.steps.");
}

bool patterns_match(const struct patterns *p, struct span name, bool *matches, struct error *err)
{
    return patterns_find(p, &(struct patterns_query){ .name = name }, matches, err);
}

/* What the patterns of one list are tried against. */
struct overlap {
    const struct patterns *other, *excluded;
    size_t matches; /* an upper bound of those made so far */
};

/* Whether o->other may match, and o->excluded may spare, the name `start` or, unless `whole`, some
 * name that starts so. True if that cannot be told. */
static bool may_share(struct overlap *o, struct span start, bool whole)
{
    o->matches += o->other->code_count + o->excluded->code_count;
    o->matches += whole ? 0 : o->other->names.count;
    if (start.size == 0 || o->matches > MAX_OVERLAP_MATCHES)
        return true;
    struct error unused;
    bool found;
    struct patterns_query q = { start, .extent = PATTERNS_WHOLE_NAME };
    if (!whole)
        q.extent = PATTERNS_SOME_EXTENSION;
    if (!patterns_empty(o->other) && !o->other->unusual &&
        patterns_find(o->other, &q, &found, &unused) && !found)
        return false;
    if (!whole)
        q.extent = PATTERNS_EVERY_EXTENSION;
    return o->excluded->unusual || !patterns_find(o->excluded, &q, &found, &unused) || !found;
}

/* key is one of patterns.names. Every table's name has a dot, so in a key without one, that is what
 * ANY stands for. */
static bool may_share_name(struct overlap *o, struct span key)
{
    const uint8_t *any = memchr(key.data, ANY, key.size);
    if (!any)
        return may_share(o, key, true);
    size_t offset = (size_t)(any - key.data);
    if (memchr(key.data, '.', key.size))
        return may_share(o, (struct span){ key.data, offset }, false);
    char *name = text_copy(key);
    name[offset] = '.';
    bool may = may_share(o, span_of(name), true);
    free(name);
    return may;
}

static bool may_share_any(const struct patterns *p, struct overlap o)
{
    for (struct map_walk w = { 0 }; map_next(&p->names, &w);) {
        if (may_share_name(&o, w.key))
            return true;
    }
    for (size_t i = 0; i < p->code_count; i++) {
        if (may_share(&o, buf_span(&p->codes[i].prefix), false))
            return true;
    }
    return patterns_empty(p);
}

bool patterns_may_overlap(const struct patterns *a, const struct patterns *b,
                          const struct patterns *excluded)
{
    return may_share_any(a, (struct overlap){ .other = b, .excluded = excluded }) &&
           may_share_any(b, (struct overlap){ .other = a, .excluded = excluded });
}
