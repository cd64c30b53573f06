libserver_a_SOURCES += \
    server/instance/backoff.h \
    server/instance/consumer.c server/instance/consumer.h \
    server/instance/durable.c server/instance/durable.h \
    server/instance/feed.c server/instance/feed.h \
    server/instance/feed_error.c server/instance/feed_error.h \
    server/instance/feed_history.c server/instance/feed_history.h \
    server/instance/filter_check.c server/instance/filter_check.h \
    server/instance/group.c server/instance/group.h \
    server/instance/instance.c server/instance/instance.h \
    server/instance/leadership.h \
    server/instance/lone_consumer.c server/instance/lone_consumer.h \
    server/instance/reader.c server/instance/reader.h \
    server/instance/registry.c server/instance/registry.h \
    server/instance/scope.c server/instance/scope.h \
    server/instance/shared_reader.c server/instance/shared_reader.h \
    server/instance/sources.c server/instance/sources.h \
    server/instance/stats.h
