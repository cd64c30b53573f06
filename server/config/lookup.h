/* lookup.h: finds a key's text in the environment and the files, and says where it stood. */
#pragma once

#include "config/properties.h"

/* The earlier of the three hides the later. */
struct layers {
    struct properties environment, instance, server;
    const char *dir;  /* the configuration directory */
    const char *name; /* of the instance; NULL while server keys are read */
    bool quiet;       /* log no warnings */
};

/* Reads the environment and canal.properties. l needs layers_close even after a failure. */
MUST_CHECK bool layers_open(struct layers *l, struct error *err);
void layers_close(struct layers *l);

/* NULL if no layer has the key. */
const struct property *layers_find(const struct layers *l, const char *key);

struct expansion {
    char *text;  /* trimmed; the caller frees it */
    bool secret; /* some of it is a secret key's value */
};

/* Replaces each ${KEY} and ${KEY:DEFAULT} in the value of p. */
MUST_CHECK bool layers_expand(const struct layers *l, const struct property *p,
                              struct expansion *out, struct error *err);

/* These put "FILE:LINE: KEY: " before the message, for the place where key is in force. */
PRINTF_LIKE(3) void layers_warn(const struct layers *l, const char *key, const char *format, ...);
/* Returns false. */
bool layers_blame(const struct layers *l, const char *key, struct error *err);
/* The same for one line, which may be hidden by another. */
bool layers_blame_line(const struct property *p, const char *key, struct error *err);
