/* address.h: the HOST:PORT by which clients and the other servers know this one. */
#pragma once

#include "instance/leadership.h"

/* canal.register.ip, else canal.ip, else the first IPv4 address of an interface that is up. */
MUST_CHECK bool address_choose(const struct server_settings *s, char out[LEADERSHIP_ADDRESS_SIZE],
                               struct error *err);
