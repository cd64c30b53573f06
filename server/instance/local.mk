libserver_a_SOURCES += \
    server/instance/consumer.c server/instance/consumer.h \
    server/instance/durable.c server/instance/durable.h \
    server/instance/filter_check.c server/instance/filter_check.h \
    server/instance/instance.c server/instance/instance.h \
    server/instance/leadership.h \
    server/instance/reader.c server/instance/reader.h \
    server/instance/registry.c server/instance/registry.h \
    server/instance/sources.c server/instance/sources.h \
    server/instance/stats.h
