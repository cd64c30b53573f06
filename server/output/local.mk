libserver_a_SOURCES += \
    server/output/output.h \
    server/output/outputs.c

include server/output/canal/local.mk
include server/output/kafka/local.mk
include server/output/mq/local.mk
