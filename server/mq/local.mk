libserver_a_SOURCES += server/source/mysql/ddl/emptied.c server/source/mysql/ddl/emptied.h
libserver_a_SOURCES += server/mq/check.h server/mq/publisher.h
if WITH_KAFKA
libserver_a_SOURCES += \
    server/mq/check.c \
    server/mq/copies.c server/mq/copies.h \
    server/mq/cutter.c server/mq/cutter.h \
    server/mq/envelope.h \
    server/mq/library.c server/mq/library.h \
    server/mq/partition.c server/mq/partition.h \
    server/mq/producer.c server/mq/producer.h \
    server/mq/publisher.c
endif

dist_man_MANS += man/canald-kafka.7
