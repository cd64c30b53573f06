/* hex.h: bytes written out in a test. */
#pragma once

#include <stdlib.h>

#include "protocol/buf.h"

/* Pairs of digits, with blanks between pairs ignored. The result is valid until the next call. */
static inline struct span hex_bytes(const char *hex)
{
    static uint8_t bytes[4096];
    size_t size = 0;
    for (; *(hex += strspn(hex, " ")) && size < sizeof bytes; hex += 2)
        bytes[size++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
    return (struct span){ bytes, size };
}
