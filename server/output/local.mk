libserver_a_SOURCES += \
    server/output/output.h

if WITH_KAFKA
libserver_a_SOURCES += \
    server/output/runner.c server/output/runner.h
endif

include server/output/canal/local.mk
include server/output/kafka/local.mk
include server/output/mq/local.mk
