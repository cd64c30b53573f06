/* lookup.h: finds a key's text in the environment and the files, and says where it was found. */
#pragma once

#include "config/properties.h"

/* A key in environment overrides one in instance, which overrides one in server. */
struct lookup {
    struct properties environment, instance, server;
    const char *dir;  /* the configuration directory */
    const char *name; /* of the instance; NULL while server keys are read */
    bool quiet;       /* log no warnings */
    /* For a follower: where the keys of the scope KEY_UPSTREAM are found and expanded. */
    const struct lookup *upstream;
};

/* Reads the environment and canal.properties. l needs lookup_close even after a failure. */
MUST_CHECK bool lookup_open(struct lookup *l, struct error *err);
void lookup_close(struct lookup *l);

/* NULL if no layer has the key. */
const struct property *lookup_find(const struct lookup *l, const char *key);

struct expansion {
    char *text;  /* trimmed; the caller frees it */
    bool secret; /* some of it is a secret key's value */
};

/* Replaces each ${KEY} and ${KEY:DEFAULT} in the value of p. */
MUST_CHECK bool lookup_expand(const struct lookup *l, const struct property *p,
                              struct expansion *out, struct error *err);

/* These put "FILE:LINE: KEY: " before the message, for the line whose value of key is used. */
PRINTF_LIKE(3) void lookup_warn(const struct lookup *l, const char *key, const char *format, ...);
/* Returns false, as the functions of error.h do. */
bool lookup_add_location(const struct lookup *l, const char *key, struct error *err);
/* As lookup_add_location, but for the line of p, even if another line overrides p. */
bool lookup_add_line_location(const struct property *p, const char *key, struct error *err);
