libserver_a_SOURCES += \
    server/output/mq/encoder.c server/output/mq/encoder.h \
    server/output/mq/partition.c server/output/mq/partition.h \
    server/output/mq/producer.h \
    server/output/mq/routes.c server/output/mq/routes.h \
    server/output/mq/runner.c server/output/mq/runner.h \
    server/output/mq/settings.h
