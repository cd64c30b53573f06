libserver_a_SOURCES += \
    server/output/mq/envelope.h \
    server/output/mq/routes.c server/output/mq/routes.h

if WITH_KAFKA
libserver_a_SOURCES += \
    server/output/mq/copies.c server/output/mq/copies.h \
    server/output/mq/encoder.c server/output/mq/encoder.h \
    server/output/mq/partition.c server/output/mq/partition.h
endif
