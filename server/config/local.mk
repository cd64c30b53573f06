libserver_a_SOURCES += \
    server/config/config.c server/config/config.h \
    server/config/destinations.c server/config/destinations.h \
    server/config/follower.c server/config/follower.h \
    server/config/keys.c server/config/keys.h \
    server/config/lookup.c server/config/lookup.h \
    server/config/module.c server/config/module.h \
    server/config/networks.c server/config/networks.h \
    server/config/oversize.c server/config/oversize.h \
    server/config/password.c server/config/password.h \
    server/config/properties.c server/config/properties.h \
    server/config/settings.h \
    server/config/similar_keys.c server/config/similar_keys.h \
    server/config/unknown_keys.c server/config/unknown_keys.h \
    server/config/validate.c server/config/validate.h \
    server/config/values.c server/config/values.h
