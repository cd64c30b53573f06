#include "admin/control_protocol.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/input.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

int control_address(const char *state_dir, struct sockaddr_un *address)
{
    int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t room = sizeof address->sun_path;
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (dir >= 0 &&
        (size_t)snprintf(address->sun_path, room, "%s/" CONTROL_SOCKET, state_dir) >= room)
        snprintf(address->sun_path, room, "/proc/self/fd/%d/" CONTROL_SOCKET, dir);
    return dir;
}

void control_add_head(struct buf *out, uint8_t kind, size_t size)
{
    buf_add_byte(out, kind);
    buf_add_le(out, CONTROL_HEAD_SIZE - 1, size);
}

size_t control_message_size(const uint8_t head[CONTROL_HEAD_SIZE])
{
    return head[1] | (size_t)head[2] << 8 | (size_t)head[3] << 16 | (size_t)head[4] << 24;
}

void control_add_message(struct buf *out, json_t *message)
{
    char *text = xcheck(json_dumps(message, JSON_COMPACT));
    control_add_head(out, CONTROL_JSON, strlen(text));
    buf_add_text(out, text);
    free(text);
    json_decref(message);
}

/* JSON_ALLOW_NUL, because a row's key in a repair request may hold a zero byte. */
json_t *control_parse_message(struct span bytes)
{
    json_t *message = json_loadb((const char *)bytes.data, bytes.size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(message))
        return message;
    json_decref(message);
    return NULL;
}

json_t *control_pack(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_t *value = json_vpack_ex(NULL, 0, format, args);
    va_end(args);
    return xcheck(value);
}

void control_set(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        xcheck(NULL);
}

void control_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        xcheck(NULL);
}

json_t *control_text(const char *text)
{
    if (!text)
        return json_null();
    struct buf repaired = { 0 };
    utf8_add_repaired(&repaired, span_of(text));
    json_t *string = xcheck(json_string(buf_text(&repaired)));
    buf_free(&repaired);
    return string;
}

json_t *control_count(int64_t number)
{
    return number < 0 ? json_null() : xcheck(json_integer(number));
}

json_t *control_error(const struct error *err)
{
    return control_pack("{so so so}", "code", control_text(err->code), "cause",
                        control_text(err->cause), "remedy",
                        control_text(err->remedy[0] ? err->remedy : NULL));
}

const char *control_get_text(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

int64_t control_get_count(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

bool control_get_flag(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}
