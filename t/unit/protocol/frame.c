/* Replies, requests and the login scramble. */
#include "protocol/frame.h"

#include "protocol/canal_packet.pb-c.h"

#include "hex.h"
#include "t/unit/tap.h"

#define STORED "E3619321C1A937C46A0D8BD1DAC39F93B27D4458" /* of the password "canal" */
#define ANSWER "7de44690d8e53782cb61804a2455c284a3bbfb06"
#define IDENTITY "0a0164 120431303031" /* the destination d and the client 1001 */

static const uint8_t seed[SCRAMBLE_SEED_SIZE] = { 1, 2, 3, 4, 5, 6, 7, 8 };
static struct request r;

static void is_frame(struct buf *out, const char *hex, const char *name)
{
    ok(span_equal(buf_span(out), hex_bytes(hex)), "%s", name);
    buf_free(out);
}

static void test_replies(void)
{
    struct buf out = { 0 };
    frame_add_handshake(&out, seed);
    is_frame(&out, "00000010 1001 1801 2a0a 1208 0102030405060708", "the handshake");
    frame_add_ack(&out);
    is_frame(&out, "00000004 1001 1803", "success has no body");
    frame_add_error(&out, FRAME_REFUSED, "no");
    is_frame(&out, "0000000d 1001 1803 2a07 089003 12026e6f", "an error");
    frame_add_empty_batch(&out);
    is_frame(&out, "00000011 1001 1807 2a0b 08ffffffffffffffffff01", "an empty batch");
    frame_add_batch_head(&out, 1, 125);
    is_frame(&out, "00000083 1807 2a7f 0801", "a batch's lengths count its entries");
    frame_add_batch_head(&out, 128, 125);
    is_frame(&out, "00000085 1807 2a8001 088001", "and its id");
    frame_add_batch_head(&out, INT64_MAX, FRAME_ENTRIES_MAX);
    is_frame(&out, "7ffffff1 1807 2ae9ffffff07 08ffffffffffffffff7f", "the largest batch");
    is_number(frame_length(hex_bytes("ff020304").data), 0xff020304, "a length is read whole");
}

static enum request_result parse_packet(struct span packet, bool as_login)
{
    request_free(&r);
    return request_parse(&r, packet, as_login);
}

static enum request_result parse_body(Canal__PacketType type, struct span body, bool as_login)
{
    uint8_t packet[256] = { 0x18, (uint8_t)type, 0x2a, (uint8_t)body.size };
    memcpy(packet + 4, body.data, body.size);
    return parse_packet((struct span){ packet, 4 + body.size }, as_login);
}

#define PARSE(type, hex, as_login) parse_body(CANAL__PACKET_TYPE__##type, hex_bytes(hex), as_login)

static bool is_request(enum request_result result, enum request_type type, const char *destination)
{
    return result == REQUEST_PARSED && r.type == type && strcmp(r.destination, destination) == 0 &&
           strcmp(r.client_id, *destination ? "1001" : "") == 0;
}

static void test_logins(void)
{
    ok(is_request(parse_packet(hex_bytes("1802"), true), REQUEST_LOGIN, "") && !*r.user &&
           r.password.size == 0 && r.read_timeout_ms == 0,
       "a login may have no body");
    ok(is_request(PARSE(CLIENTAUTHENTICATION,
                        "0a0175 1203610062 1805 2006 2a0164 320431303031 3a0166", true),
                  REQUEST_LOGIN, "d") &&
           !strcmp(r.user, "u") && !strcmp(r.filter, "f") && r.read_timeout_ms == 5 &&
           r.write_timeout_ms == 6,
       "or every field");
    ok(span_equal(r.password, hex_bytes("610062")), "a password keeps its NUL");
    ok(is_request(PARSE(CLIENTROLLBACK, IDENTITY, true), REQUEST_LOGIN, "") && !strcmp(r.user, "d"),
       "a rollback can be read as a login");
    ok(is_request(PARSE(GET, IDENTITY "1801 2001 2802", true), REQUEST_LOGIN, "") &&
           !strcmp(r.user, "d"),
       "and so can a GET");
    ok(is_request(parse_packet(hex_bytes(""), true), REQUEST_LOGIN, ""), "and an empty frame");
}

static void test_requests(void)
{
    ok(is_request(PARSE(SUBSCRIPTION, IDENTITY "3a022e2a", false), REQUEST_SUBSCRIBE, "d") &&
           !strcmp(r.filter, ".*"),
       "subscribe");
    ok(is_request(PARSE(UNSUBSCRIPTION, IDENTITY, false), REQUEST_UNSUBSCRIBE, "d") && !*r.filter,
       "unsubscribe");
    ok(is_request(PARSE(GET, IDENTITY, false), REQUEST_GET, "d") && r.fetch_size == 0 &&
           r.wait_ms == 0,
       "a GET without a timeout does not wait");
    ok(is_request(PARSE(GET, IDENTITY "18e807 2005 f80101", false), REQUEST_GET, "d") &&
           r.fetch_size == 1000 && r.wait_ms == 5,
       "without a unit it counts milliseconds, and an unknown field does no harm");
    ok(is_request(PARSE(CLIENTACK, IDENTITY "18ffffffffffffffffff01", false), REQUEST_ACK, "d") &&
           r.batch_id == -1,
       "an ack of -1");
    ok(is_request(PARSE(CLIENTROLLBACK, IDENTITY, false), REQUEST_ROLLBACK, "d") && r.batch_id == 0,
       "a rollback without an id");
    ok(is_request(PARSE(HEARTBEAT, "ff", false), REQUEST_UNSUPPORTED, "") &&
           !strcmp(r.type_name, "HEARTBEAT"),
       "an unsupported type is named, its body unread");
    ok(is_request(parse_packet(hex_bytes("1863"), false), REQUEST_UNSUPPORTED, ""),
       "an unknown type");
    ok(is_request(parse_packet(hex_bytes(""), false), REQUEST_UNSUPPORTED, ""), "an empty frame");
}

static void test_bad_requests(void)
{
    is_number(parse_packet(span_of("GET / HTTP/1.1"), false), REQUEST_BAD_PACKET, "not a Packet");
    is_number(parse_packet(hex_bytes("1806 2a05 00"), true), REQUEST_BAD_PACKET, "a cut Packet");
    ok(PARSE(CLIENTACK, "0a05 64", false) == REQUEST_BAD_BODY && r.type == REQUEST_ACK,
       "a cut body still has its type");
    ok(PARSE(GET, "0a03640078", false) == REQUEST_BAD_BODY && !*r.destination,
       "a NUL does not shorten a destination");
    is_number(PARSE(SUBSCRIPTION, IDENTITY "3a026100", false), REQUEST_BAD_BODY, "nor a filter");
    is_number(PARSE(CLIENTAUTHENTICATION, "0a027500", true), REQUEST_BAD_BODY, "nor a user");
}

static void test_waits(void)
{
    static const struct {
        int64_t timeout;
        int32_t unit;
        int64_t wait_ms;
    } cases[] = {
        { -1, 3, 0 },
        { 0, 2, REQUEST_WAIT_FOR_EVER },
        { -2, 2, REQUEST_WAIT_FOR_EVER },
        { 1, 0, 1 },
        { 2000000, 0, 2 },
        { 1001, 1, 2 },
        { 7, 2, 7 },
        { 7, 3, 7000 },
        { 2, 4, 120000 },
        { 2, 5, 7200000 },
        { 2, 6, 172800000 },
        { 7, 7, 7 },
        { 7, -1, 7 },
        { INT64_MAX, 0, 9223372036855 },
        { INT64_MAX / 2, 6, REQUEST_WAIT_FOR_EVER },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Canal__Get get = CANAL__GET__INIT;
        get.has_timeout = get.has_unit = true;
        get.timeout = cases[i].timeout;
        get.unit = cases[i].unit;
        uint8_t body[32];
        struct span packed = { body, canal__get__pack(&get, body) };
        ok(parse_body(CANAL__PACKET_TYPE__GET, packed, false) == REQUEST_PARSED &&
               r.wait_ms == cases[i].wait_ms,
           "a timeout of %lld in unit %d", (long long)get.timeout, get.unit);
    }
}

static void test_scramble(void)
{
    static const struct {
        const char *name, *stored, *answer;
        bool clear_text;
        enum scramble_result result;
    } cases[] = {
        { "the right answer", STORED, ANSWER, false, SCRAMBLE_ACCEPTED },
        { "either case", "e3619321c1a937c46a0d8bd1dac39f93b27d4458",
          "7DE44690D8E53782CB61804A2455C284A3BBFB06", false, SCRAMBLE_ACCEPTED },
        { "digits after the answer", STORED, ANSWER "00", false, SCRAMBLE_ACCEPTED },
        { "a wrong last digit", STORED, "7de44690d8e53782cb61804a2455c284a3bbfb07", false,
          SCRAMBLE_REFUSED },
        { "the stored digest", STORED, STORED, true, SCRAMBLE_REFUSED },
        { "no answer", STORED, "", false, SCRAMBLE_REFUSED },
        { "a short answer", STORED, "7de44690", false, SCRAMBLE_MALFORMED },
        { "not hex", STORED, ANSWER "zz", false, SCRAMBLE_MALFORMED },
        { "clear text", STORED, "canal", false, SCRAMBLE_MALFORMED },
        { "clear text where allowed", STORED, "canal", true, SCRAMBLE_ACCEPTED },
        { "wrong clear text", STORED, "Canal", true, SCRAMBLE_REFUSED },
        { "a scramble where clear text is allowed", STORED, ANSWER, true, SCRAMBLE_ACCEPTED },
        { "a stored value that is no digest", STORED "00", ANSWER, true, SCRAMBLE_REFUSED },
    };
    char answer[SCRAMBLE_TEXT_SIZE + 1];
    scramble_make(answer, span_of("canal"), (struct span){ seed, sizeof seed });
    is_text(answer, ANSWER, "the scramble is canal's");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        is_number(
            scramble_check(cases[i].stored, seed, span_of(cases[i].answer), cases[i].clear_text),
            cases[i].result, cases[i].name);
    is_number(scramble_check(STORED, (uint8_t[SCRAMBLE_SEED_SIZE]){ 0 }, span_of(ANSWER), false),
              SCRAMBLE_REFUSED, "the answer to another seed");
}

int main(void)
{
    test_replies();
    test_logins();
    test_requests();
    test_bad_requests();
    test_waits();
    test_scramble();
    request_free(&r);
    return done_testing();
}
