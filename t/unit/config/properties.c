#include "config/properties.h"
#include "fixture.h"

/* Each pair as LINE:KEY=VALUE| in the file's order, or the error. */
static void reads_bytes(struct span bytes, const char *expected, const char *name)
{
    struct properties p = { 0 };
    struct error err;
    struct buf got = { 0 };
    bool parsed = properties_parse(&p, "f", bytes, &err);
    for (const struct property *item = p.first; parsed && item; item = item->next) {
        if (properties_get(&p, item->key) == item)
            buf_printf(&got, "%zu:%s=%s|", item->line, item->key, item->value);
    }
    is_text(parsed ? buf_text(&got) : err.cause, expected, name);
    buf_free(&got);
    properties_free(&p);
}

#define READS(text, expected, name)                                                                \
    reads_bytes((struct span){ (const uint8_t *)(text), sizeof(text) - 1 }, expected, name)

static void test_syntax(void)
{
    READS("", "", "an empty file");
    READS("a=1\nb:2\nc 3\nd\t=\t4\ne : = 5\nf\ng=", "1:a=1|2:b=2|3:c=3|4:d=4|5:e== 5|6:f=|7:g=|",
          "every separator, and no last newline");
    READS("k h:3306", "1:k=h:3306|", "the first separator ends the key");
    READS("a=1\r\nb=2\rc=3\n\r\r\nd=4", "1:a=1|2:b=2|3:c=3|6:d=4|", "CRLF and lone CR");
    READS("a=1\n   b=2 \t\n\f\tc=3", "1:a=1|2:b=2|3:c=3|", "indents and trailing blanks");
    READS("# a\\\nb=1\n  ! c\n;d=2\n[e]\n", "2:b=1|4:;d=2|5:[e]=|", "comments are Java's");
    READS("a=x ; y # z", "1:a=x ; y # z|", "there are no trailing comments");
    READS("\na=1,\\\n   2,\\\r\n#3\nb=4\\", "2:a=1,2,#3|5:b=4|", "continued lines");
    READS("a=1\\\n\nb=2", "1:a=1|3:b=2|", "an empty line ends a continuation");
    READS("a=1\\\\\nb=2", "1:a=1\\|2:b=2|", "a doubled backslash does not continue");
    READS("a\\ b\\=c\\:d=1", "1:a b=c:d=1|", "escaped separators in a key");
    READS("a=.*\\\\..*\nb=.*\\..*\nc=1\\t2\\ ", "1:a=.*\\..*|2:b=.*..*|3:c=1\t2|", "escapes");
    READS("a=1\nb=2\na=3\nA=4", "2:b=2|3:a=3|4:A=4|", "the last duplicate wins");
}

static void test_encodings(void)
{
    static const char bad_escape[] =
        "f:2: \\u is not followed by the four hex digits of a character";
    READS("a=\\u4e2d\\uD83D\\uDE00", "1:a=中😀|", "UTF-16 escapes");
    READS("a=1\nb=db\\.x,\\\n db\\user\nc=2", bad_escape, "a malformed escape names its line");
    READS("\nb=\\ud83dx", bad_escape, "half a surrogate pair");
    READS("\nb=x\\u0000y", bad_escape, "a zero would cut the value short");
    READS("\357\273\277a=1\n\357\273\277# b\n", "1:a=1|", "byte order marks");
    READS("# \326\320\225\\\na=中\nb=\351", "f:3: the line is not UTF-8", "Latin-1 is not guessed");
    READS("# \326\320\225\\\na=中\n  !\351", "2:a=中|", "comments are not decoded");
    READS("a=1\r\n\326\320=1", "f:2: the line is not UTF-8", "a key in GBK");
    READS("a=1,\\\n2,\\\n#\326\320", "f:3: the line is not UTF-8", "GBK in a continued line");
    READS("a=\225\\\nb=1", "f:1: the line is not UTF-8", "GBK that ends in a backslash's byte");
    READS("\357\273\277a=\\u4e2d,\\\r\n  中\r\n", "1:a=中,中|", "a mark, CRLF and escapes at once");
    READS("\377\376a\0=\0\x2d\x4e\x3d\xd8\0\xde\r\0\n\0b\0", "f is in UTF-16", "UTF-16LE");
    READS("\376\377\0a\0=\x4e\x2d", "f is in UTF-16", "UTF-16BE");
    READS("a\0=\0x\0", "f holds zero bytes, as UTF-16 and binary files do", "UTF-16 with no mark");
}

static void test_long_lines(void)
{
    size_t wrong = 0;
    for (int size = 1; size < 1700; size++) {
        char *text = xasprintf("#%0*d\nk=%0*d\nz=1", size, 0, size, 7);
        struct properties p = { 0 };
        struct error err;
        wrong += !properties_parse(&p, "f", span_of(text), &err) || p.by_key.count != 2 ||
                 strlen(p.first->value) != (size_t)size || p.last->line != 3;
        properties_free(&p);
        free(text);
    }
    is_number((long long)wrong, 0, "lines of every length are read whole");
}

static void test_writing(void)
{
    struct buf line = { 0 };
    properties_write(&line, "k", "a\\.中\n\033[0m\302\233b");
    is_text(buf_text(&line), "k=a\\\\.中\\u000A\\u001B[0m\\u009Bb\n", "controls are escaped");
    reads_bytes(buf_span(&line), "1:k=a\\.中\n\033[0m\302\233b|", "and read back");
    buf_free(&line);
}

int main(void)
{
    test_syntax();
    test_encodings();
    test_long_lines();
    test_writing();
    return done_testing();
}
