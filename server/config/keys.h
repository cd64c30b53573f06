/* keys.h: the keys that canald knows. Their tables drive reading, comparing and printing.
 * The keys of a source, an output or the cluster are in its own folder: see config/module.h. */
#pragma once

#include "config/settings.h"

/* What the keys fill: the settings, and the values from which some settings are derived. */
struct server_values {
    struct server_settings settings;
    char *destinations, *destinations_expr;
};

struct instance_values {
    struct instance_settings settings; /* first, so that a pointer to it leads back here */
    char *data_dir;
    char *password_file, *password_credential;
    bool latin1_holds_utf8;
    bool druid;
    char *druid_key;
    void **module_values; /* each module's struct by its index, or NULL where it is not read */
};

enum key_scope {
    KEY_SERVER,   /* read from canal.properties */
    KEY_INSTANCE, /* read from instance.properties, else from canal.properties */
    KEY_UPSTREAM, /* the same, but a follower has its upstream's value and may not set its own */
};

enum key_type {
    KEY_TEXT,    /* char * */
    KEY_PATH,    /* char *, relative to the configuration directory */
    KEY_LIST,    /* char *: some of the choices, between commas */
    KEY_BOOL,    /* bool */
    KEY_EITHER,  /* bool: the second of two choices */
    KEY_CHOICE,  /* an enum in the order of the choices */
    KEY_SOURCE,  /* const struct config_module *: one of the kind CONFIG_SOURCE */
    KEY_OUTPUT,  /* the same, of the kind CONFIG_OUTPUT */
    KEY_NUMBER,  /* int64_t */
    KEY_ADDRESS, /* the host and port of a struct endpoint */
    /* These have no field, and * in their names stands for any text. */
    KEY_OVERRIDE, /* another key's value for one instance */
    KEY_CUSTOM,   /* read by its module's own code */
    KEY_IGNORED,  /* a key of canal's that cannot change what is delivered */
    KEY_REFUSED,  /* a key of canal's that could: it must be blank or match one of the choices */
};

struct config_key {
    const char *name;
    enum key_scope scope;
    enum key_type type;
    size_t offset;        /* in the struct that the key's table fills */
    const char *fallback; /* the default as it would be written, or NULL */
    const char *help;     /* what the key is; for a refused key, the remedy */
    const char *choices;  /* between commas */
    int64_t min, max;     /* if min is negative, every negative number means 0 */
    int64_t unset;        /* a number's or a choice's value when it has no default */
    bool secret;
    bool live; /* a server key that a reload applies */
};

/* For the rows of a table: { "NAME", KEY_FIELD(INSTANCE, NUMBER, tag, field), "5", "help", ... } */
#define KEY_FIELD(scope, type, tag, field) KEY_##scope, KEY_##type, offsetof(struct tag, field)
#define KEY_RANGE(least, most) .min = (least), .max = (most)
#define KEY_KIB INT64_C(1024)
#define KEY_GIB (KEY_KIB * KEY_KIB * KEY_KIB)
#define KEY_DAY INT64_C(86400) /* in seconds */

/* The keys of struct server_values and of struct instance_values. Each table ends with { 0 }. */
extern const struct config_key server_keys[], instance_keys[];

/* Makes the keys of table known, for config_add_module. table may be NULL. */
void keys_add(const struct config_key *table);
/* Removes the ignored key PREFIX.*, in whatever case, if there is one. Call keys_add first. */
void keys_stop_ignoring(const char *prefix);
/* Every known key, the modules' too, in the order in which key_find tries them. */
size_t keys_count(void);
const struct config_key *keys_at(size_t index);

static inline bool key_has_field(const struct config_key *k)
{
    return k->type < KEY_OVERRIDE;
}

/* The first key whose name or pattern matches name, or NULL. */
const struct config_key *key_find(const char *name);
