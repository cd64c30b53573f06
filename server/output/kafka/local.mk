libserver_a_SOURCES += \
    server/output/kafka/kafka.c server/output/kafka/kafka.h \
    server/output/kafka/options.c server/output/kafka/options.h \
    server/output/kafka/settings.h

if WITH_KAFKA
libserver_a_SOURCES += \
    server/output/kafka/client.c server/output/kafka/client.h \
    server/output/kafka/preflight.c server/output/kafka/preflight.h \
    server/output/kafka/producer.c server/output/kafka/producer.h
endif
