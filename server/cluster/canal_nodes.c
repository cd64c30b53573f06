#include "cluster/canal_nodes.h"

#include <stdio.h>

#include <jansson.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/canal_cursor.h"

static json_t *text_of(const char *text)
{
    struct buf repaired = { 0 };
    utf8_add_repaired(&repaired, span_of(text));
    json_t *string = xcheck(json_string(buf_text(&repaired)));
    buf_free(&repaired);
    return string;
}

/* Takes object over. */
static char *dump(json_t *object)
{
    char *text = xcheck(json_dumps(xcheck(object), JSON_COMPACT | JSON_SORT_KEYS));
    json_decref(object);
    return text;
}

char *canal_nodes_running(const char *address)
{
    return dump(json_pack("{sb so}", "active", true, "address", text_of(address)));
}

bool canal_nodes_read_running(struct span body, char address[LEADERSHIP_ADDRESS_SIZE])
{
    json_t *object = json_loadb((const char *)body.data, body.size, 0, NULL);
    const char *text = json_string_value(json_object_get(object, "address"));
    snprintf(address, LEADERSHIP_ADDRESS_SIZE, "%s", text && text[0] ? text : "?");
    bool active = !json_is_false(json_object_get(object, "active"));
    json_decref(object);
    return active;
}

struct canal_nodes_origin canal_nodes_origin(const struct instance_settings *s)
{
    struct canal_nodes_origin o = { .source = source_ops_of(s),
                                    .master.port = s->master.port,
                                    .standby.port = s->standby.port };
    snprintf(o.master.host, sizeof o.master.host, "%s",
             s->master.host ? s->master.host : "localhost");
    snprintf(o.standby.host, sizeof o.standby.host, "%s",
             s->standby.host ? s->standby.host : o.master.host);
    return o;
}

/* Returns canal's member "postion", or NULL if the source has none for position. */
static json_t *pack_position(const struct source_ops *source, const char *position, bool *standby)
{
    struct canal_position p = { .timestamp_ms = -1, .server_id = -1 };
    if (!source->to_canal_position || !source->to_canal_position(position, &p))
        return NULL;
    json_t *at = xcheck(json_pack("{so sb so sI}", "gtid", text_of(buf_text(&p.gtid)), "included",
                                  false, "journalName", text_of(buf_text(&p.journal_name)),
                                  "position", (json_int_t)p.offset));
    if (p.timestamp_ms >= 0)
        json_object_set_new(at, "timestamp", json_integer(p.timestamp_ms));
    if (p.server_id >= 0)
        json_object_set_new(at, "serverId", json_integer(p.server_id));
    *standby = p.standby;
    buf_free(&p.journal_name);
    buf_free(&p.gtid);
    return at;
}

/* Sorted, the key "@type" comes first, which is where canal looks for it. */
char *canal_nodes_cursor(const struct canal_nodes_origin *o, const char *position)
{
    bool standby = false;
    json_t *at = pack_position(o->source, position, &standby);
    if (!at)
        return NULL;
    return dump(json_pack("{ss s{si s{so sI}} so so}", "@type",
                          "com.alibaba.otter.canal.protocol.position.LogPosition", "identity",
                          "slaveId", -1, "sourceAddress", "address",
                          text_of(standby ? o->standby.host : o->master.host), "port",
                          (json_int_t)(standby ? o->standby.port : o->master.port), "postion", at,
                          CANAL_CURSOR_WHOLE_POSITION, text_of(position)));
}
