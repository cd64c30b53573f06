/* control_protocol.h: the messages between canalctl and the daemon, and helpers for their JSON.
 * Any thread.
 *
 *     kind (1) | size (4, little-endian) | JSON object, or entries as in a batch
 *
 * A connection carries one command. The daemon greets with {"protocol"}, and canalctl sends
 * {"command", "instance", ...}. The last reply is the result, or {"error", "status"} with the exit
 * code. Results are what --json prints, and so are public; the rest is not. */
#pragma once

#include <sys/un.h>

#include <jansson.h>

#include "base/error.h"
#include "protocol/buf.h"

#define CONTROL_SOCKET "control.sock"

enum {
    CONTROL_PROTOCOL = 1,
    CONTROL_HEAD_SIZE = 5,
    CONTROL_MAX_REQUEST = 1 << 20,
    CONTROL_JSON = 'J',
    CONTROL_ENTRIES = 'E',
};

/* Sets address to the control socket in state_dir, however long that path is. Returns a descriptor
 * that must stay open while address is in use, or -1 with errno set. */
int control_address(const char *state_dir, struct sockaddr_un *address);

void control_add_head(struct buf *out, uint8_t kind, size_t size);
size_t control_message_size(const uint8_t head[CONTROL_HEAD_SIZE]);
/* Appends message with its head to out, and frees message. */
void control_add_message(struct buf *out, json_t *message);
/* NULL unless the bytes are a JSON object. */
json_t *control_parse_message(struct span bytes);

/* As json_pack, but it cannot fail. Pass text from a user or a source as "o" with control_text. */
json_t *control_pack(const char *format, ...);
/* These take over the caller's reference to value. */
void control_set(json_t *object, const char *key, json_t *value);
void control_append(json_t *array, json_t *value);
/* Any bytes as a string, repaired if they are not UTF-8. NULL gives null. */
json_t *control_text(const char *text);
/* A negative number, which means "not known", gives null. */
json_t *control_count(int64_t number);
/* err as an object with the members "code", "cause" and "remedy". */
json_t *control_error(const struct error *err);

/* These give NULL, -1 and false for a member that is missing or of another type. */
const char *control_get_text(const json_t *object, const char *key);
int64_t control_get_count(const json_t *object, const char *key);
bool control_get_flag(const json_t *object, const char *key);
