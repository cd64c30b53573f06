#include "protocol/frame.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/canal_packet.pb-c.h"

enum {
    TEXTS_MAX = 5, /* a login has the most */
    NO_WAIT = -1,
    MILLISECONDS = 2,
    SPARE_BYTES = 64 * 1024, /* for unpacking, beyond the message's own size */
    ALLOCATION_BYTES = 32,   /* what an allocation costs beyond its size */
};

static void *allocate_within(void *budget, size_t size)
{
    size_t *left = budget;
    if (size + ALLOCATION_BYTES > *left)
        return NULL;
    *left -= size + ALLOCATION_BYTES;
    return malloc(size);
}

static void release(void *budget, void *memory)
{
    (void)budget;
    free(memory);
}

/* protobuf-c keeps unknown fields, at some forty times the size of a small one. A message with
 * thousands of them is taken for undecodable. */
static ProtobufCMessage *unpack(const ProtobufCMessageDescriptor *form, struct span bytes)
{
    size_t budget = bytes.size + SPARE_BYTES;
    ProtobufCAllocator allocator = { allocate_within, release, &budget };
    return protobuf_c_message_unpack(form, &allocator, bytes.size, bytes.data);
}

/* Copies the texts of one request into its own memory. */
struct text_copier {
    char *at;
    bool saw_nul;
};

static struct span keep_bytes(struct text_copier *k, ProtobufCBinaryData bytes)
{
    struct span kept = { (const uint8_t *)k->at, bytes.len };
    if (bytes.len > 0)
        memcpy(k->at, bytes.data, bytes.len);
    k->at += bytes.len;
    *k->at++ = '\0';
    return kept;
}

static const char *keep_text(struct text_copier *k, ProtobufCBinaryData bytes)
{
    const char *text = (const char *)keep_bytes(k, bytes).data;
    k->saw_nul |= strlen(text) != bytes.len;
    return text;
}

static int64_t wait_ms(int64_t timeout, int32_t unit)
{
    /* The units are Java's TimeUnit, from nanoseconds to days. */
    static const struct {
        int64_t ms, parts;
    } units[] = { { 1, 1000000 }, { 1, 1000 },    { 1, 1 },       { 1000, 1 },
                  { 60000, 1 },   { 3600000, 1 }, { 86400000, 1 } };
    if (timeout == NO_WAIT)
        return 0;
    if (unit < 0 || (size_t)unit >= COUNT_OF(units))
        unit = MILLISECONDS;
    int64_t ms;
    if (timeout <= 0 || __builtin_mul_overflow(timeout, units[unit].ms, &ms))
        return REQUEST_WAIT_FOR_EVER;
    return (ms - 1) / units[unit].parts + 1;
}

static void read_login(struct request *r, struct text_copier *k, const void *message)
{
    const Canal__ClientAuth *m = message;
    r->user = keep_text(k, m->username);
    r->password = keep_bytes(k, m->password);
    r->read_timeout_ms = m->net_read_timeout;
    r->write_timeout_ms = m->net_write_timeout;
    r->destination = keep_text(k, m->destination);
    r->client_id = keep_text(k, m->client_id);
    r->filter = keep_text(k, m->filter);
}

/* Field 5 is a number in Get and a text in ClientAuth. Java skips a field of the wrong kind,
 * but protobuf-c refuses the message, so this one pairing is spelt out. */
static void read_get_as_login(struct request *r, struct text_copier *k, const void *message)
{
    const Canal__Get *m = message;
    r->user = keep_text(k, m->destination);
    r->password = keep_bytes(k, m->client_id);
}

static void read_subscription(struct request *r, struct text_copier *k, const void *message)
{
    const Canal__Sub *m = message;
    r->destination = keep_text(k, m->destination);
    r->client_id = keep_text(k, m->client_id);
    r->filter = keep_text(k, m->filter);
}

static void read_get(struct request *r, struct text_copier *k, const void *message)
{
    const Canal__Get *m = message;
    r->destination = keep_text(k, m->destination);
    r->client_id = keep_text(k, m->client_id);
    r->fetch_size = m->fetch_size;
    r->wait_ms = wait_ms(m->timeout, m->unit);
}

static void read_batch_id(struct request *r, struct text_copier *k, const void *message)
{
    const Canal__ClientAck *m = message;
    r->destination = keep_text(k, m->destination);
    r->client_id = keep_text(k, m->client_id);
    r->batch_id = m->batch_id;
}

struct request_form {
    enum request_type type;
    const ProtobufCMessageDescriptor *body;
    void (*read)(struct request *r, struct text_copier *k, const void *message);
};

static struct request_form form_of(Canal__PacketType type, bool as_login)
{
    if (as_login && type == CANAL__PACKET_TYPE__GET)
        return (struct request_form){ REQUEST_LOGIN, &canal__get__descriptor, read_get_as_login };
    switch (as_login ? CANAL__PACKET_TYPE__CLIENTAUTHENTICATION : type) {
    case CANAL__PACKET_TYPE__CLIENTAUTHENTICATION:
        return (struct request_form){ REQUEST_LOGIN, &canal__client_auth__descriptor, read_login };
    case CANAL__PACKET_TYPE__SUBSCRIPTION:
        return (struct request_form){ REQUEST_SUBSCRIBE, &canal__sub__descriptor,
                                      read_subscription };
    case CANAL__PACKET_TYPE__UNSUBSCRIPTION:
        return (struct request_form){ REQUEST_UNSUBSCRIBE, &canal__sub__descriptor,
                                      read_subscription };
    case CANAL__PACKET_TYPE__GET:
        return (struct request_form){ REQUEST_GET, &canal__get__descriptor, read_get };
    case CANAL__PACKET_TYPE__CLIENTACK:
        return (struct request_form){ REQUEST_ACK, &canal__client_ack__descriptor, read_batch_id };
    case CANAL__PACKET_TYPE__CLIENTROLLBACK:
        return (struct request_form){ REQUEST_ROLLBACK, &canal__client_ack__descriptor,
                                      read_batch_id };
    default:
        return (struct request_form){ .type = REQUEST_UNSUPPORTED };
    }
}

static const char *type_name(const Canal__Packet *p)
{
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&canal__packet_type__descriptor, (int)p->type);
    return p->has_type && value ? value->name : "UNKNOWN";
}

static bool read_body(struct request *r, struct request_form form, ProtobufCBinaryData body)
{
    ProtobufCMessage *message = unpack(form.body, (struct span){ body.data, body.len });
    if (!message)
        return false;
    struct request read = *r;
    read.texts = xmalloc(body.len + TEXTS_MAX);
    struct text_copier keeper = { .at = read.texts };
    form.read(&read, &keeper, message);
    protobuf_c_message_free_unpacked(message, NULL);
    if (keeper.saw_nul) {
        request_free(&read);
        return false;
    }
    *r = read;
    return true;
}

enum request_result request_parse(struct request *r, struct span packet, bool as_login)
{
    *r = (struct request){
        .type_name = "", .destination = "", .client_id = "", .filter = "", .user = ""
    };
    Canal__Packet *p = (Canal__Packet *)unpack(&canal__packet__descriptor, packet);
    if (!p)
        return REQUEST_BAD_PACKET;
    struct request_form form = form_of(p->type, as_login);
    r->type = form.type;
    r->type_name = type_name(p);
    bool read = form.type == REQUEST_UNSUPPORTED || read_body(r, form, p->body);
    canal__packet__free_unpacked(p, NULL);
    return read ? REQUEST_PARSED : REQUEST_BAD_BODY;
}

void request_free(struct request *r)
{
    free(r->texts);
    *r = (struct request){ 0 };
}
