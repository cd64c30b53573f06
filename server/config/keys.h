/* keys.h: the table of every key that canald knows. It drives reading, comparing and printing. */
#pragma once

#include "config/settings.h"

/* What the keys fill: the settings, and the values from which some of them are worked out. */
struct server_values {
    struct server_settings settings;
    char *destinations, *destinations_expr;
    char *zk_password_file, *zk_password_credential, *zk_previous_password_file;
    bool zk_clear_password;
};

struct instance_values {
    struct instance_settings settings; /* first, so that a pointer to it leads back here */
    char *data_dir;
    char *password_file, *password_credential;
    bool latin1_holds_utf8;
    bool druid;
    char *druid_key;
};

enum key_scope {
    KEY_SERVER,   /* read from canal.properties */
    KEY_INSTANCE, /* read from instance.properties, else from canal.properties */
    KEY_KAFKA,    /* the same, in that mode alone, into a struct kafka_settings */
};

enum key_type {
    KEY_TEXT,    /* char * */
    KEY_PATH,    /* char *, taken from the configuration directory */
    KEY_LIST,    /* char *: some of the choices, between commas */
    KEY_BOOL,    /* bool */
    KEY_EITHER,  /* bool: the second of two choices */
    KEY_CHOICE,  /* an enum in the order of the choices */
    KEY_NUMBER,  /* int64_t */
    KEY_ADDRESS, /* the host and port of a struct endpoint */
    /* These have no field, and * in their names stands for any text. */
    KEY_OVERRIDE, /* another key's value for one instance */
    KEY_PRODUCER, /* read by kafka_options.c */
    KEY_IGNORED,  /* canal's; cannot change what is delivered */
    KEY_REFUSED,  /* canal's; could, unless it is blank or matches one of the choices */
};

struct config_key {
    const char *name;
    enum key_scope scope;
    enum key_type type;
    size_t offset;        /* in the scope's values */
    const char *fallback; /* the default as it would be written, or NULL */
    const char *help;     /* what the key is; for a refused key, the remedy */
    const char *choices;  /* between commas */
    int64_t min, max;     /* if min is negative, every negative number means 0 */
    int64_t unset;        /* a number's or a choice's value when it has no default */
    bool secret;
    bool live; /* a server key that a reload applies */
};

extern const struct config_key keys[];
extern const size_t key_count;

static inline bool key_has_field(const struct config_key *k)
{
    return k->type < KEY_OVERRIDE;
}

/* NULL if the name is unknown. */
const struct config_key *key_find(const char *name);
/* The known name that name is probably a slip for, or NULL. */
const char *key_nearest(const char *name);
/* The known name that name is but for its case, its separators and one letter, or NULL. */
const char *key_find_misspelt(const char *name);
/* Whether name differs from known by no more than its case and two letters, or three if long. */
bool key_is_typo(const char *name, const char *known);
/* Whether the key is one for TLS, a filter or a login, which does harm if it is passed over. */
bool key_is_for_safety(const char *known);
/* Whether an unknown name was probably meant as such a key. */
bool key_is_near_miss(const char *name);
/* Whether a part of the name, between dots, is a word for TLS or SASL. */
bool key_mentions_tls(const char *name);
