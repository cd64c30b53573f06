libserver_a_SOURCES += \
    server/source/mysql/preflight/checker.c server/source/mysql/preflight/checker.h \
    server/source/mysql/preflight/definitions.c \
    server/source/mysql/preflight/retention.c server/source/mysql/preflight/retention.h \
    server/source/mysql/preflight/unlogged.c server/source/mysql/preflight/unlogged.h
